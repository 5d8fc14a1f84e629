//! What the watch remembers between runs. It is one object in the vault.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::aws::{Outcome, Put, Store};
use crate::model::error::Error;
use crate::model::object::ETag;
use crate::model::uri::S3Uri;

const KEY: &str = "watch/state.json";
/// Each location takes little more than its bucket's policy, which is at most 20 KB.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// This makes the object change daily, so the vault's lifecycle rule expires it only after the stack is gone.
    pub day: NaiveDate,
    pub locations: BTreeMap<S3Uri, Seen>,
    /// Losses that people have not been told of yet.
    pub unsent: Vec<String>,
}

/// A location as it was last seen. What has never been read is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Seen {
    pub policy: Option<String>,
    pub is_versioned: Option<bool>,
    pub sends_events: Option<bool>,
    /// The settings that people were told can no longer be read.
    pub unreadable: Vec<String>,
}

pub(super) struct Saved {
    pub state: State,
    etag: Option<ETag>,
}

pub(super) struct StateFile {
    store: Arc<dyn Store>,
    uri: S3Uri,
}

impl StateFile {
    pub(super) fn new(store: Arc<dyn Store>, vault: &str) -> Self {
        Self { store, uri: S3Uri::new(vault, KEY) }
    }

    pub(super) async fn load(&self) -> Result<Saved, Error> {
        let Some(object) = self.store.get(&self.uri, MAX_BYTES).await? else {
            return Ok(Saved { state: State::default(), etag: None });
        };
        // Nobody can delete from the vault, so refusing a corrupt state would end the watch.
        let state = serde_json::from_slice(&object.body.unwrap_or_default()).unwrap_or_else(|error| {
            tracing::warn!("{} is corrupt, so the watch starts afresh: {error}", self.uri);
            State::default()
        });
        Ok(Saved { state, etag: Some(object.etag) })
    }

    /// Gives false if another run has saved since `over` was loaded.
    pub(super) async fn save(&self, state: &State, over: &Saved) -> Result<bool, Error> {
        if *state == over.state {
            return Ok(true);
        }
        let put = Put { replaces: over.etag.as_ref(), ..Put::new(crate::to_json(state)) };
        Ok(self.store.put(&self.uri, put).await? == Outcome::Done)
    }
}
