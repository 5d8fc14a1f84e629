//! `evidence/<query id>/<name>`: the bytes of a forged manifest. The name comes from the bytes, so a forger who writes
//! the same again and again fills the vault no further.

use super::{Vault, until_not_raced};
use crate::aws::{Outcome, Pin, Put};
use crate::model::error::Error;
use crate::model::object::{Digest, ETag, NULL_VERSION, Object};
use crate::model::record::SavedReport;
use crate::model::uri::S3Uri;

/// Proof that the vault holds a copy of the object in place. Only this module can make one.
#[derive(Debug)]
pub(crate) struct Evidence {
    place: S3Uri,
    etag: ETag,
}

impl Evidence {
    pub(crate) fn place(&self) -> &S3Uri {
        &self.place
    }

    /// The ETag of the object that was copied.
    pub(crate) fn etag(&self) -> &ETag {
        &self.etag
    }
}

impl Vault {
    /// Bytes that the guard has downloaded are named by their SHA-256, and others by their ETag.
    fn evidence_uri(&self, manifest: &S3Uri, sha256: Option<&Digest>, etag: &ETag) -> S3Uri {
        let by_etag = || format!("etag-{}", &Digest::of(etag.as_str()).as_str()[..32]);
        self.place("evidence", manifest, &sha256.map_or_else(by_etag, Digest::to_string))
    }

    /// Where the bytes that a report is about are kept, if they are.
    pub(crate) fn evidence_of(&self, manifest: &S3Uri, report: &SavedReport) -> Option<S3Uri> {
        Some(self.evidence_uri(manifest, report.sha256.as_ref(), report.etag.as_ref()?))
    }

    pub(crate) async fn has_evidence(&self, place: &S3Uri) -> Result<bool, Error> {
        self.store.exists(place).await
    }

    /// Keeps the object in place, from its bytes if they are at hand. Gives `None` if it has changed since it was read.
    pub(crate) async fn keep_object(
        &self,
        manifest: &S3Uri,
        object: &Object,
        sha256: Option<&Digest>,
    ) -> Result<Option<Evidence>, Error> {
        let place = self.evidence_uri(manifest, sha256, &object.etag);
        let is_kept = match &object.body {
            Some(body) => self.put_once(&place, Put::new(body.clone())).await.map(|()| true)?,
            None => self.copy_once(manifest, Pin::ETag(&object.etag), &place).await?,
        };
        Ok(is_kept.then(|| Evidence { place, etag: object.etag.clone() }))
    }

    /// Keeps a version that is no longer in place. Gives false if neither the vault nor the bucket has its bytes.
    pub(crate) async fn keep_version(
        &self,
        manifest: &S3Uri,
        version: Option<&str>,
        place: &S3Uri,
    ) -> Result<bool, Error> {
        if self.has_evidence(place).await? {
            return Ok(true);
        }
        // While versioning is suspended every write has the null id, so that now names a later write.
        let Some(version) = version.filter(|id| *id != NULL_VERSION) else { return Ok(false) };
        match self.copy_once(manifest, Pin::Version(version), place).await {
            // A forger can choose a KMS key that the guard lacks, and must not hold up later restores by that.
            Err(error) if !error.is_transient() => {
                tracing::warn!("an old version was not kept as evidence: {error}");
                Ok(false)
            }
            copied => copied,
        }
    }

    /// Gives false if the source is gone.
    async fn copy_once(&self, from: &S3Uri, pin: Pin<'_>, to: &S3Uri) -> Result<bool, Error> {
        Ok(until_not_raced(to, || self.store.copy(from, pin, to)).await? != Outcome::Gone)
    }
}
