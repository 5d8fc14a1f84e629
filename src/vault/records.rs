//! `records/<query id>/<hash of the manifest's URI>`.

use super::{Vault, until_not_raced};
use crate::aws::{Outcome, Put};
use crate::model::error::Error;
use crate::model::object::{Digest, ETag};
use crate::model::query::{Query, QueryId};
use crate::model::record::Record;
use crate::model::uri::S3Uri;

const MAX_RECORD_BYTES: u64 = 16 << 20;

/// A record as the vault held it, to compare and swap against.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub record: Record,
    etag: ETag,
}

impl Vault {
    pub(crate) fn record_uri(&self, manifest: &S3Uri) -> S3Uri {
        self.place("records", manifest, &Digest::of(manifest.as_str()).as_str()[..32])
    }

    /// A record that cannot be read is an error, so that it is never overwritten.
    pub(crate) async fn load(&self, manifest: &S3Uri) -> Result<Option<Stored>, Error> {
        self.load_at(&self.record_uri(manifest)).await
    }

    async fn load_at(&self, uri: &S3Uri) -> Result<Option<Stored>, Error> {
        let Some(object) = self.store.get(uri, MAX_RECORD_BYTES).await? else { return Ok(None) };
        match Record::decode(&object.body.unwrap_or_default()) {
            Ok(record) if self.record_uri(&record.uri) == *uri => Ok(Some(Stored { record, etag: object.etag })),
            Ok(_) => Err(Error::Permanent(format!("the record {uri} is corrupt: it is about another key"))),
            Err(problem) => Err(Error::Permanent(format!("the record {uri} {problem}"))),
        }
    }

    /// Where the records of the keys named after a query are: its own, and any copies elsewhere.
    pub(crate) async fn record_uris(&self, id: &QueryId) -> Result<Vec<S3Uri>, Error> {
        self.first_keys(&self.root.join(&format!("records/{id}/"))).await
    }

    pub(crate) async fn record_at(&self, uri: &S3Uri) -> Result<Option<Record>, Error> {
        Ok(self.load_at(uri).await?.map(|stored| stored.record))
    }

    /// What the guard once learnt of a query from Athena.
    pub(crate) async fn query(&self, id: &QueryId) -> Result<Option<Query>, Error> {
        for uri in self.record_uris(id).await? {
            if let Some(query) = self.record_at(&uri).await?.and_then(|record| record.query) {
                return Ok(Some(query));
            }
        }
        Ok(None)
    }

    /// Takes these reports out of the manifest's outbox.
    pub(crate) async fn mark_sent(&self, manifest: &S3Uri, ids: &[String]) -> Result<(), Error> {
        if ids.is_empty() {
            return Ok(());
        }
        let attempt = || async {
            let Some(stored) = self.load(manifest).await? else { return Ok(Outcome::Gone) };
            let mut record = stored.record.clone();
            record.mark_sent(ids);
            Ok(if self.save(&record, Some(&stored)).await? { Outcome::Done } else { Outcome::Raced })
        };
        until_not_raced(&self.record_uri(manifest), attempt).await.map(drop)
    }

    /// Saves the record if the vault still holds `over`. Gives false if another writer came first.
    pub(crate) async fn save(&self, record: &Record, over: Option<&Stored>) -> Result<bool, Error> {
        let is_unchanged = match over {
            Some(stored) => stored.record == *record,
            None => record.writes.is_empty() && record.outbox.is_empty() && record.intent.is_none(),
        };
        if is_unchanged {
            return Ok(true);
        }
        let put = Put { replaces: over.map(|stored| &stored.etag), ..Put::new(crate::to_json(record)) };
        Ok(self.store.put(&self.record_uri(&record.uri), put).await? == Outcome::Done)
    }
}
