//! What the guard's instances share in order to limit alerts.
//!
//! | key, under `alerts/`                               | holds                                      | written             |
//! |----------------------------------------------------|--------------------------------------------|---------------------|
//! | `claims/<kind>/<window's start>`                   | the reports that may be sent as alerts     | by compare-and-swap |
//! | `notes/<time>-<rank>-<incident>-<report>-<count>`  | one thing that was held back, for a digest | once                |
//! | `digest`                                           | how far the digests have come              | by compare-and-swap |

use std::fmt;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::Vault;
use crate::Time;
use crate::aws::{Cursor, Depth, Outcome, Put};
use crate::model::alert::HeldReport;
use crate::model::error::Error;
use crate::model::incident::{Claims, Incident, IncidentKind};
use crate::model::object::ETag;
use crate::model::uri::S3Uri;

const MAX_BYTES: u64 = 1 << 20;
/// One digest covers about this many notes at most. The next one takes the rest.
pub(crate) const MAX_NOTES: usize = 50_000;

/// A value as the vault held it, to swap against. The default stands for a key that is free.
#[derive(Clone, Debug, Default)]
pub(crate) struct Versioned<T> {
    pub value: T,
    etag: Option<ETag>,
}

/// The order in which a digest names things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Rank {
    Sealed,
    Forgery,
    Tampering,
    Other,
}

/// A note's key. It says enough to count and order notes without reading them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NoteName {
    pub time: Time,
    pub rank: Rank,
    pub incident: String,
    pub report: String,
    /// How many events the note stands for.
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    pub incident: Incident,
    pub report: HeldReport,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DigestState {
    /// The name of the last note that a digest has covered.
    pub last_note: Option<String>,
    pub last_sent: Option<Time>,
    /// When an instance set out to send the next digest.
    pub claimed: Option<Time>,
}

impl NoteName {
    fn parse(name: &str) -> Option<Self> {
        let (time, rank, incident, report, count) = name.split('-').collect_tuple()?;
        Some(Self {
            time: Time::from_timestamp_millis(time.parse().ok()?)?,
            rank: rank.parse().ok()?,
            incident: incident.to_owned(),
            report: report.to_owned(),
            count: count.parse().ok()?,
        })
    }

    /// Text that sorts after the names of all earlier notes, and before all others.
    pub(crate) fn start_of(time: Time) -> String {
        format!("{:013}", time.timestamp_millis())
    }
}

impl fmt::Display for NoteName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { time, rank, incident, report, count } = self;
        write!(out, "{}-{rank}-{incident}-{report}-{count}", Self::start_of(*time))
    }
}

impl Vault {
    fn claims_uri(&self, kind: IncidentKind, window: Time) -> S3Uri {
        self.root.join(&format!("alerts/claims/{kind}/{}", window.format("%Y%m%dT%H%MZ")))
    }

    fn note_uri(&self, name: &str) -> S3Uri {
        self.root.join(&format!("alerts/notes/{name}"))
    }

    fn digest_state_uri(&self) -> S3Uri {
        self.root.join("alerts/digest")
    }

    pub(crate) async fn claims(&self, kind: IncidentKind, window: Time) -> Result<Versioned<Claims>, Error> {
        self.load_versioned(&self.claims_uri(kind, window)).await
    }

    /// Gives false if another instance came first.
    pub(crate) async fn swap_claims(
        &self,
        kind: IncidentKind,
        window: Time,
        claims: &Claims,
        over: &Versioned<Claims>,
    ) -> Result<bool, Error> {
        self.swap_versioned(&self.claims_uri(kind, window), claims, over).await
    }

    pub(crate) async fn digest_state(&self) -> Result<Versioned<DigestState>, Error> {
        self.load_versioned(&self.digest_state_uri()).await
    }

    /// Gives false if another instance came first.
    pub(crate) async fn swap_digest_state(
        &self,
        state: &DigestState,
        over: &Versioned<DigestState>,
    ) -> Result<bool, Error> {
        self.swap_versioned(&self.digest_state_uri(), state, over).await
    }

    pub(crate) async fn put_note(&self, name: &NoteName, note: &Note) -> Result<(), Error> {
        self.put_once(&self.note_uri(&name.to_string()), Put::new(crate::to_json(note))).await
    }

    /// Gives `None` if the note has expired or cannot be parsed.
    pub(crate) async fn note(&self, name: &NoteName) -> Result<Option<Note>, Error> {
        Ok(self.load_versioned(&self.note_uri(&name.to_string())).await?.value)
    }

    /// The notes whose names sort after `after`, up to the time `until`, the oldest first.
    pub(crate) async fn note_names(&self, after: &str, until: Time) -> Result<Vec<NoteName>, Error> {
        let mut names: Vec<NoteName> = Vec::new();
        let mut next = Some(Cursor::After(self.note_uri(after).key().to_owned()));
        while let Some(from) = next {
            let page = self.store.list(&self.note_uri(""), &from, Depth::All).await?;
            names.extend(page.files.iter().filter_map(|file| NoteName::parse(file.uri.file_name())));
            let has_enough = names.len() >= MAX_NOTES || names.last().is_some_and(|last| last.time > until);
            next = if has_enough { None } else { page.next };
        }
        names.retain(|name| name.time <= until);
        Ok(names)
    }

    /// What cannot be parsed counts as the default and is overwritten. At worst that repeats some alerts.
    async fn load_versioned<T: DeserializeOwned + Default>(&self, uri: &S3Uri) -> Result<Versioned<T>, Error> {
        let Some(object) = self.store.get(uri, MAX_BYTES).await? else { return Ok(Versioned::default()) };
        let value = serde_json::from_slice(&object.body.unwrap_or_default()).unwrap_or_else(|error| {
            tracing::warn!("{uri} is corrupt, and is ignored: {error}");
            T::default()
        });
        Ok(Versioned { value, etag: Some(object.etag) })
    }

    async fn swap_versioned<T: Serialize>(&self, uri: &S3Uri, value: &T, over: &Versioned<T>) -> Result<bool, Error> {
        let put = Put { replaces: over.etag.as_ref(), ..Put::new(crate::to_json(value)) };
        Ok(self.store.put(uri, put).await? == Outcome::Done)
    }
}
