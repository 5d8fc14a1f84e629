//! What the canary writes, and what the guard answers.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::uri::S3Uri;

const CANARY: &str = "_manifest-guard/canary";

/// The one key that the canary's role can write.
pub(crate) fn canary_uri(watched: &S3Uri) -> S3Uri {
    watched.join(CANARY)
}

/// The location that a canary's key is in.
pub(crate) fn watched_by(canary: &S3Uri) -> Option<S3Uri> {
    S3Uri::parse(canary.as_str().strip_suffix(CANARY)?)
}

/// The `Location` of the `Heartbeat` metric. CloudWatch takes only ASCII in a dimension.
pub(crate) fn location_dimension(watched: &S3Uri) -> String {
    percent_encoding::utf8_percent_encode(watched.as_str(), percent_encoding::CONTROLS).to_string()
}

/// The input of the canary function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CanaryInput {
    /// The one watched prefix to write to. Without it, the canary writes to each.
    pub location: Option<S3Uri>,
    #[serde(flatten)]
    pub ping: Ping,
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
