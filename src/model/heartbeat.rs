//! What the canary writes, and what the guard answers.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::uri::S3Uri;

/// The one key that the canary's role can write.
pub(crate) fn canary_uri(watched: &S3Uri) -> S3Uri {
    watched.join("_manifest-guard/canary")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ping {
    /// If present, the guard leaves an `Answer` of this name in the vault.
    pub nonce: Option<String>,
    pub test_alert: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub written: Time,
    pub received: Time,
    pub published: Time,
}
