//! The name of an S3 object or prefix.

use std::fmt;

use serde::{Deserialize, Serialize};

const SCHEME: &str = "s3://";
pub(crate) const MAX_KEY_BYTES: usize = 1024;

/// `s3://bucket/key`, where the key is literal: nothing in it is decoded or normalised.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct S3Uri(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not of the form s3://bucket/key")]
pub(crate) struct NotAUri(String);

/// The bucket and key of `s3://bucket/key`.
pub(crate) fn split(text: &str) -> Option<(&str, &str)> {
    let (bucket, key) = text.strip_prefix(SCHEME)?.split_once('/')?;
    (is_bucket(bucket) && key.len() <= MAX_KEY_BYTES).then_some((bucket, key))
}

/// `bucket/key`, as it stands in an ARN.
pub(crate) fn without_scheme(uri: &str) -> Option<&str> {
    uri.strip_prefix(SCHEME)
}

/// Buckets made before 2018 can have capitals and underscores.
pub(crate) fn is_bucket(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

/// What follows the last `/`.
pub(crate) fn file_name(uri: &str) -> &str {
    &uri[memchr::memrchr(b'/', uri.as_bytes()).map_or(0, |slash| slash + 1)..]
}

impl S3Uri {
    pub(crate) fn new(bucket: &str, key: &str) -> Self {
        Self([SCHEME, bucket, "/", key].concat())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        split(text).map(|_| Self(text.to_owned()))
    }

    /// A location as people write it: in any S3 scheme or none, with or without the final `/`.
    pub(crate) fn folder(text: &str) -> Option<Self> {
        let path = match text.split_once("://") {
            Some((scheme, path)) => ["s3", "s3a", "s3n"].contains(&&*scheme.to_lowercase()).then_some(path)?,
            None => text,
        };
        Self::parse(&[SCHEME, path, if path.ends_with('/') { "" } else { "/" }].concat())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn bucket(&self) -> &str {
        self.parts().0
    }

    pub(crate) fn key(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&str, &str) {
        self.0[SCHEME.len()..].split_once('/').unwrap_or_default()
    }

    pub(crate) fn file_name(&self) -> &str {
        file_name(&self.0)
    }

    pub(crate) fn join(&self, rest: &str) -> Self {
        Self([&self.0, rest].concat())
    }

    /// Whether `uri` is under this prefix.
    pub(crate) fn holds(&self, uri: impl AsRef<str>) -> bool {
        uri.as_ref().starts_with(&self.0)
    }

    /// This folder with each `//` made one `/`, as Athena does to a table's location.
    pub(crate) fn collapsed(&self) -> Self {
        let key: String = self.key().split('/').filter(|part| !part.is_empty()).flat_map(|part| [part, "/"]).collect();
        Self::new(self.bucket(), &key)
    }
}

impl TryFrom<String> for S3Uri {
    type Error = NotAUri;

    fn try_from(text: String) -> Result<Self, NotAUri> {
        if split(&text).is_some() { Ok(Self(text)) } else { Err(NotAUri(text)) }
    }
}

impl From<S3Uri> for String {
    fn from(uri: S3Uri) -> Self {
        uri.0
    }
}

impl AsRef<str> for S3Uri {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for S3Uri {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Undoes the form encoding that keys have in events and listings, once.
pub(crate) fn decode_key(encoded: &str) -> String {
    let mut key = Vec::with_capacity(encoded.len());
    key.extend(percent_encoding::percent_decode_str(&encoded.replace('+', " ")));
    String::from_utf8(key).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
