//! What a manifest and its files were when the guard found them genuine.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Sequencer;
use crate::model::object::{Digest, ETag, Encryption, Object};
use crate::model::uri::S3Uri;

/// Up to this size the record holds a copy of the seal's two objects, so that a restore needs no further read.
const INLINE_BYTES: usize = 48 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seal {
    /// The ETag of the original. A restored copy can have another.
    pub etag: ETag,
    pub size: u64,
    pub sha256: Digest,
    pub files_sha256: Digest,
    pub encryption: Encryption,
    pub inline: Option<Inline>,
    /// A seal of format 1 has none.
    #[serde(default)]
    pub proof: Option<ProofPlan>,
    /// The events that the guard had in hand when it sealed. If one comes again, `trusted` may not have been said.
    #[serde(default)]
    pub made_for: Vec<Sequencer>,
}

/// How the files of a result are proven.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProofPlan {
    /// The watched locations that held its files. A file there that has an engine id needs a receipt.
    pub by_receipts: Vec<S3Uri>,
    /// Whether a listing of versions proved all of the other files.
    pub by_versions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Inline {
    pub manifest: String,
    pub files: String,
}

/// The two objects that a seal has under `seals/`.
#[derive(Clone, Debug)]
pub(crate) struct SealObjects {
    pub manifest: Bytes,
    /// A JSON array of `DataFile`s.
    pub files: Bytes,
}

impl Seal {
    pub(crate) fn new(
        object: &Object,
        sha256: Digest,
        objects: &SealObjects,
        proof: ProofPlan,
        made_for: &[Sequencer],
    ) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let is_small = objects.manifest.len() + objects.files.len() <= INLINE_BYTES;
        Self {
            etag: object.etag.clone(),
            size: object.size,
            sha256,
            files_sha256: Digest::of(&objects.files),
            encryption: object.encryption.clone(),
            inline: is_small.then(|| Inline { manifest: text(&objects.manifest), files: text(&objects.files) }),
            proof: Some(proof),
            made_for: made_for.to_vec(),
        }
    }

    pub(crate) fn inline_objects(&self) -> Option<SealObjects> {
        let Inline { manifest, files } = self.inline.clone()?;
        Some(SealObjects { manifest: manifest.into(), files: files.into() })
    }

    pub(super) fn matches_its_hashes(&self) -> bool {
        self.inline.as_ref().is_none_or(|inline| {
            Digest::of(&inline.manifest) == self.sha256 && Digest::of(&inline.files) == self.files_sha256
        })
    }
}
