//! What a manifest and its files were when they were found genuine.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::model::object::{Digest, ETag, Encryption, Object};

/// Up to this size a seal's two parts also stand in the record, so that a restore needs no further read.
const INLINE_BYTES: usize = 48 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seal {
    /// The original write's. A restored copy can have another.
    pub etag: ETag,
    pub size: u64,
    pub sha256: Digest,
    pub files_sha256: Digest,
    pub encryption: Encryption,
    pub inline: Option<Inline>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Inline {
    pub manifest: String,
    pub files: String,
}

/// The two objects that a seal has under `seals/`.
#[derive(Clone, Debug)]
pub(crate) struct SealParts {
    pub manifest: Bytes,
    /// A JSON array of `DataFile`s.
    pub files: Bytes,
}

impl Seal {
    pub(crate) fn new(etag: ETag, object: &Object, sha256: Digest, parts: &SealParts) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let is_small = parts.manifest.len() + parts.files.len() <= INLINE_BYTES;
        Self {
            etag,
            size: object.size,
            sha256,
            files_sha256: Digest::of(&parts.files),
            encryption: object.encryption.clone(),
            inline: is_small.then(|| Inline { manifest: text(&parts.manifest), files: text(&parts.files) }),
        }
    }

    pub(crate) fn inline_parts(&self) -> Option<SealParts> {
        let Inline { manifest, files } = self.inline.clone()?;
        Some(SealParts { manifest: manifest.into(), files: files.into() })
    }
}
