//! An S3 object, as a read or a listing shows it.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use strum::{Display, EnumString};

use crate::Time;
use crate::model::uri::S3Uri;

/// Without quotes. It does not identify a write: equal bytes can share one, and under SSE-KMS they do not.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ETag(Box<str>);

impl ETag {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.trim_matches('"').into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A SHA-256, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest(String);

impl Digest {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
pub(crate) enum ServerSideEncryption {
    #[serde(rename = "AES256")]
    #[strum(serialize = "AES256")]
    Aes256,
    #[serde(rename = "aws:kms")]
    #[strum(serialize = "aws:kms")]
    Kms,
    #[serde(rename = "aws:kms:dsse")]
    #[strum(serialize = "aws:kms:dsse")]
    DualLayerKms,
    /// Kept by name, so that a restore can ask for it again.
    #[serde(untagged)]
    #[strum(default)]
    Other(String),
}

/// Server-side encryption, in S3's words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Encryption {
    pub algorithm: Option<ServerSideEncryption>,
    pub kms_key: Option<String>,
}

impl Encryption {
    pub(crate) fn is_kms(&self) -> bool {
        matches!(self.algorithm, Some(ServerSideEncryption::Kms | ServerSideEncryption::DualLayerKms))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub etag: ETag,
    pub version: Option<String>,
    /// In whole seconds, so up to a second after the write.
    pub modified: Time,
    pub size: u64,
    pub encryption: Encryption,
    /// Absent if the object is larger than the reader would take.
    pub body: Option<Bytes>,
    /// If the guard put this object here, the fingerprint of the forgery that it replaced.
    pub restored_over: Option<String>,
}

impl Object {
    /// Tells this object from others at its key more exactly than the ETag alone does.
    pub(crate) fn fingerprint(&self) -> String {
        let (etag, version) = (self.etag.as_str(), self.version.as_deref().unwrap_or_default());
        Digest::of(format!("{etag} {version} {}", self.modified.timestamp())).as_str()[..32].to_owned()
    }
}

/// The id of a version that was written while versioning was off or suspended. The next such write replaces it.
pub(crate) const NULL_VERSION: &str = "null";

/// A row of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listed {
    pub uri: S3Uri,
    pub etag: ETag,
    pub size: u64,
    pub modified: Time,
    /// Present in a listing of versions.
    pub version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub id: String,
    pub is_latest: bool,
}

impl Listed {
    /// Whether a reader of the key gets this version.
    pub(crate) fn is_current(&self) -> bool {
        self.version.as_ref().is_none_or(|version| version.is_latest)
    }

    /// Whether S3 keeps this version when the key is written again.
    pub(crate) fn is_versioned(&self) -> bool {
        self.version.as_ref().is_some_and(|version| version.id != NULL_VERSION)
    }
}

/// What a versioned bucket holds for one key.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyVersions {
    /// The newest comes first.
    pub versions: Vec<Listed>,
    pub has_delete_marker: bool,
}

/// A file of a query's result, to be read with `If-Match`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DataFile {
    pub uri: String,
    pub etag: ETag,
    pub size: u64,
}
