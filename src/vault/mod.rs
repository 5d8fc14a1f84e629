//! The vault's layout, and how each thing in it is written.

pub(crate) mod alerts;
pub(crate) mod archive;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::NaiveDate;
use futures_util::try_join;

use crate::aws::{Cursor, Depth, Outcome, Pin, Put, Store};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::manifest::Manifest;
use crate::model::object::{DataFile, Digest, ETag};
use crate::model::query::{EngineId, QueryId};
use crate::model::record::{Record, Seal, SealParts};
use crate::model::report::{Report, SealLinks, Verdict};
use crate::model::uri::S3Uri;

const MAX_RECORD_BYTES: u64 = 16 << 20;
/// A file list takes up to six times its manifest's bytes, if every character must be escaped.
const MAX_SEAL_BYTES: u64 = 8 * crate::model::manifest::MAX_BYTES;

#[derive(Clone)]
pub(crate) struct Vault {
    store: Arc<dyn Store>,
    root: S3Uri,
}

/// A record as the vault held it, to swap against.
#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub record: Record,
    etag: ETag,
}

/// Proof that the vault holds a copy of an object. Only this module can make one.
#[derive(Debug)]
pub(crate) struct Evidence {
    of: S3Uri,
    etag: ETag,
}

impl Evidence {
    /// The object that was copied, and its ETag then.
    pub(crate) fn subject(&self) -> (&S3Uri, &ETag) {
        (&self.of, &self.etag)
    }
}

impl Vault {
    pub(crate) fn new(store: Arc<dyn Store>, bucket: &str) -> Self {
        Self { store, root: S3Uri::new(bucket, "") }
    }

    /// `<area>/<query id>/<name>`. Nothing is shared between queries, so each thing expires with its own.
    fn place(&self, area: &str, manifest: &S3Uri, name: &str) -> S3Uri {
        let id = keys::query_id(manifest);
        self.root.join(&format!("{area}/{}/{name}", id.as_ref().map_or("none", QueryId::as_str)))
    }

    pub(crate) fn record_uri(&self, manifest: &S3Uri) -> S3Uri {
        self.place("records", manifest, &Digest::of(manifest.as_str()).as_str()[..32])
    }

    /// A record that cannot be read is a refusal, so that it is never overwritten.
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
        let page = self.store.list(&self.root.join(&format!("records/{id}/")), &Cursor::Start, Depth::All).await?;
        Ok(page.files.into_iter().map(|file| file.uri).collect())
    }

    pub(crate) async fn record_at(&self, uri: &S3Uri) -> Result<Option<Record>, Error> {
        Ok(self.load_at(uri).await?.map(|stored| stored.record))
    }

    /// Compare-and-swap. Gives false if another writer came first.
    pub(crate) async fn save(&self, record: &Record, over: Option<&Stored>) -> Result<bool, Error> {
        if over.map_or(record.writes.is_empty() && record.reports.is_empty(), |stored| stored.record == *record) {
            return Ok(true);
        }
        let put = Put { replaces: over.map(|stored| &stored.etag), ..Put::new(crate::to_json(record)) };
        Ok(self.store.put(&self.record_uri(&record.uri), put).await? == Outcome::Done)
    }

    pub(crate) fn seal_links(&self, manifest: &S3Uri, seal: &Seal) -> SealLinks {
        let files = self.place("seals", manifest, &format!("{}.json", seal.files_sha256));
        let manifest = self.place("seals", manifest, &format!("{}.csv", seal.sha256));
        SealLinks {
            bucket: self.root.bucket().to_owned(),
            manifest_key: manifest.key().to_owned(),
            files_key: files.key().to_owned(),
            manifest,
            files,
        }
    }

    pub(crate) async fn put_seal(&self, manifest: &S3Uri, seal: &Seal, parts: &SealParts) -> Result<(), Error> {
        let links = self.seal_links(manifest, seal);
        let put = |body: &Bytes, sha256| Put { sha256: Some(sha256), ..Put::new(body.clone()) };
        try_join!(
            self.put_once(&links.manifest, put(&parts.manifest, &seal.sha256)),
            self.put_once(&links.files, put(&parts.files, &seal.files_sha256))
        )
        .map(drop)
    }

    /// A crash can leave a record whose seal lacks its parts.
    pub(crate) async fn has_seal_parts(&self, manifest: &S3Uri, seal: &Seal) -> Result<bool, Error> {
        let links = self.seal_links(manifest, seal);
        Ok(try_join!(self.has(&links.manifest), self.has(&links.files))? == (true, true))
    }

    pub(crate) async fn sealed_manifest(&self, manifest: &S3Uri, seal: &Seal) -> Result<Option<Manifest>, Error> {
        let inline = seal.inline_parts().map(|parts| parts.manifest);
        Ok(self
            .seal_part(inline, &self.seal_links(manifest, seal).manifest, &seal.sha256)
            .await?
            .and_then(Manifest::parse))
    }

    pub(crate) async fn sealed_files(&self, manifest: &S3Uri, seal: &Seal) -> Result<Vec<DataFile>, Error> {
        let (inline, uri) = (seal.inline_parts().map(|parts| parts.files), self.seal_links(manifest, seal).files);
        let json = self.seal_part(inline, &uri, &seal.files_sha256).await?.unwrap_or_default();
        serde_json::from_slice(&json).map_err(|_| Error::Permanent(format!("the sealed file list {uri} is gone")))
    }

    async fn seal_part(&self, inline: Option<Bytes>, uri: &S3Uri, sha256: &Digest) -> Result<Option<Bytes>, Error> {
        if inline.is_some() {
            return Ok(inline);
        }
        match self.store.get(uri, MAX_SEAL_BYTES).await?.map(|object| object.body.unwrap_or_default()) {
            Some(body) if Digest::of(&body) != *sha256 => Err(Error::Permanent(format!("the seal {uri} is corrupt"))),
            body => Ok(body),
        }
    }

    /// Evidence that was downloaded is named by its hash. Other evidence is named by what identifies its write.
    pub(crate) fn evidence_uri(&self, manifest: &S3Uri, sha256: Option<&Digest>, identity: &str) -> S3Uri {
        let by_write = || format!("write-{}", &Digest::of(format!("{identity}\n{manifest}")).as_str()[..32]);
        self.place("evidence", manifest, &sha256.map_or_else(by_write, Digest::to_string))
    }

    /// Keeps the object in place, from its bytes if they are at hand. Gives `None` if it has changed since.
    pub(crate) async fn keep(
        &self,
        (of, etag): (&S3Uri, &ETag),
        body: Option<&Bytes>,
        at: &S3Uri,
    ) -> Result<Option<Evidence>, Error> {
        let is_kept = match body {
            Some(body) => self.put_once(at, Put::new(body.clone())).await.map(|()| true)?,
            None => self.copy_once(of, Pin::ETag(etag), at).await?,
        };
        Ok(is_kept.then(|| Evidence { of: of.clone(), etag: etag.clone() }))
    }

    pub(crate) async fn has(&self, uri: &S3Uri) -> Result<bool, Error> {
        self.store.exists(uri).await
    }

    /// Gives false if the source is gone.
    pub(crate) async fn copy_once(&self, from: &S3Uri, pin: Pin<'_>, to: &S3Uri) -> Result<bool, Error> {
        Ok(until_unraced(to, || self.store.copy(from, pin, to)).await? != Outcome::Gone)
    }

    fn touched_uri(&self, engine: EngineId) -> S3Uri {
        self.root.join(&format!("touched/{}", engine.as_str()))
    }

    pub(crate) async fn mark_touched(&self, engine: EngineId) -> Result<(), Error> {
        self.put_once(&self.touched_uri(engine), Put::new(Bytes::new())).await
    }

    pub(crate) async fn is_touched(&self, engine: EngineId) -> Result<bool, Error> {
        Ok(self.store.get(&self.touched_uri(engine), 0).await?.is_some())
    }

    /// The folder of all reports. Below it are `<day>/<verdict>/<id>`.
    pub(crate) fn reports(&self) -> S3Uri {
        self.root.join("reports/")
    }

    pub(crate) fn report_uri(&self, day: NaiveDate, verdict: Verdict, id: &str) -> S3Uri {
        self.reports().join(&format!("{day}/{verdict}/{id}"))
    }

    /// A report is filed under its event's day, in UTC, so that duplicates have one key.
    pub(crate) async fn put_report(&self, report: &Report) -> Result<(), Error> {
        let day = report.event.time.unwrap_or(report.time).date_naive();
        self.put_once(&self.report_uri(day, report.verdict, &report.id), Put::new(report.to_json())).await
    }

    pub(crate) fn heartbeat_uri(&self, nonce: &str) -> S3Uri {
        self.root.join(&format!("heartbeats/{nonce}"))
    }

    /// Writes an object that never changes. If the key is taken, it already holds the same.
    pub(crate) async fn put_once(&self, uri: &S3Uri, put: Put<'_>) -> Result<(), Error> {
        match until_unraced(uri, || self.store.put(uri, put.clone())).await? {
            Outcome::Done | Outcome::Unmet => Ok(()),
            Outcome::Gone | Outcome::Raced => Err(Error::Permanent(format!("S3 did not store {uri}"))),
        }
    }
}

/// A lost race proves nothing: the other request may fail too.
async fn until_unraced<F>(uri: &S3Uri, request: impl Fn() -> F) -> Result<Outcome, Error>
where
    F: Future<Output = Result<Outcome, Error>>,
{
    for pause in [25, 50, 100, 200, 400] {
        match request().await? {
            Outcome::Raced => tokio::time::sleep(Duration::from_millis(pause)).await,
            outcome => return Ok(outcome),
        }
    }
    Err(Error::Transient(format!("other requests keep writing {uri}")))
}
