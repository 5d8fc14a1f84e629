//! `seals/<query id>/<sha256>.csv` and `.json`: a sealed manifest and its file list.
//!
//! `engines/<engine id>/<query id>/<hash>` is an empty object that leads from a data file's name to its query's record.

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::try_join;

use super::Vault;
use crate::aws::Put;
use crate::model::error::Error;
use crate::model::manifest::{self, Manifest};
use crate::model::object::{DataFile, Digest};
use crate::model::query::EngineId;
use crate::model::record::{Seal, SealObjects};
use crate::model::report::SealLinks;
use crate::model::uri::S3Uri;

/// A file list takes up to six times its manifest's bytes, if every character must be escaped.
const MAX_SEAL_BYTES: u64 = 8 * manifest::MAX_BYTES;

impl Vault {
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

    /// Stores all that a record's seal stands on. `engine` is the id in the names of its files, if they have one.
    pub(crate) async fn put_seal(
        &self,
        manifest: &S3Uri,
        seal: &Seal,
        objects: &SealObjects,
        engine: Option<EngineId>,
    ) -> Result<(), Error> {
        let links = self.seal_links(manifest, seal);
        let checked = |body: &Bytes, sha256| Put { sha256: Some(sha256), ..Put::new(body.clone()) };
        let mut puts = vec![
            (links.manifest, checked(&objects.manifest, &seal.sha256)),
            (links.files, checked(&objects.files, &seal.files_sha256)),
        ];
        if let Some(engine) = engine {
            let record = self.record_uri(manifest);
            let name = record.key().trim_start_matches("records/");
            puts.push((self.engine_folder(engine).join(name), Put::new(Bytes::new())));
        }
        try_join_all(puts.iter().map(|(uri, put)| self.put_once(uri, put.clone()))).await.map(drop)
    }

    fn engine_folder(&self, engine: EngineId) -> S3Uri {
        self.root.join(&format!("engines/{}/", engine.as_str()))
    }

    /// Where the records are that may hold a seal of files with this engine id.
    pub(crate) async fn record_uris_of_engine(&self, engine: EngineId) -> Result<Vec<S3Uri>, Error> {
        let folder = self.engine_folder(engine);
        let entries = self.first_keys(&folder).await?;
        let names = entries.iter().filter_map(|entry| entry.key().strip_prefix(folder.key()));
        Ok(names.map(|name| self.root.join(&format!("records/{name}"))).collect())
    }

    /// Format 1 wrote a seal's objects beside its record, so a crash could leave the record without them.
    pub(crate) async fn has_seal_objects(&self, manifest: &S3Uri, seal: &Seal) -> Result<bool, Error> {
        let links = self.seal_links(manifest, seal);
        Ok(try_join!(self.store.exists(&links.manifest), self.store.exists(&links.files))? == (true, true))
    }

    pub(crate) async fn sealed_manifest(&self, manifest: &S3Uri, seal: &Seal) -> Result<Manifest, Error> {
        let (inline, uri) = (seal.inline_objects().map(|it| it.manifest), self.seal_links(manifest, seal).manifest);
        Manifest::parse(self.seal_object(inline, &uri, &seal.sha256).await?).ok_or_else(|| corrupt(&uri))
    }

    pub(crate) async fn sealed_files(&self, manifest: &S3Uri, seal: &Seal) -> Result<Vec<DataFile>, Error> {
        let (inline, uri) = (seal.inline_objects().map(|it| it.files), self.seal_links(manifest, seal).files);
        serde_json::from_slice(&self.seal_object(inline, &uri, &seal.files_sha256).await?).map_err(|_| corrupt(&uri))
    }

    async fn seal_object(&self, inline: Option<Bytes>, uri: &S3Uri, sha256: &Digest) -> Result<Bytes, Error> {
        if let Some(bytes) = inline {
            return Ok(bytes);
        }
        let object = self.store.get(uri, MAX_SEAL_BYTES).await?;
        let body = object.ok_or_else(|| Error::Permanent(format!("the seal {uri} is gone")))?.body.unwrap_or_default();
        if Digest::of(&body) == *sha256 { Ok(body) } else { Err(corrupt(uri)) }
    }
}

fn corrupt(uri: &S3Uri) -> Error {
    Error::Permanent(format!("the seal {uri} is corrupt"))
}
