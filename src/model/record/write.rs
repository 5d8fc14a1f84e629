//! One write to a key, as its event told it.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::object::{ETag, Object};
use crate::model::principal::{PrincipalId, Request};
use crate::model::query::ROUNDING;

/// A write's place among the writes to its key: S3's `sequencer`, without leading zeros.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sequencer(String);

impl Sequencer {
    pub(crate) fn parse(hex: &str) -> Option<Self> {
        let is_hex = (1..=128).contains(&hex.len()) && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hex.then(|| Self(hex.trim_start_matches('0').to_uppercase()))
    }

    /// For a request that no S3 event told of. It comes after every sequencer, and `name` tells it from its like.
    pub(crate) fn unsequenced(name: &str) -> Self {
        Self(format!("~{name}"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Sequencer {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |order: &Self| (order.0.starts_with('~'), order.0.len());
        rank(self).cmp(&rank(other)).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Sequencer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Deletions and CloudTrail's requests take this form too, with no ETag, but only writes go on record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Write {
    #[serde(rename = "order")]
    pub sequencer: Sequencer,
    pub request: Request,
    /// Whether IAM was asked for the ARN and answered, be it that it knows no such principal.
    pub looked_up: bool,
    pub etag: Option<ETag>,
    pub version: Option<String>,
}

impl Write {
    /// The write that must have made `object`, when no event tells of it.
    pub(crate) fn inferred(object: &Object) -> Self {
        Self {
            sequencer: Sequencer::unsequenced(object.etag.as_str()),
            request: Request { time: Some(object.modified - ROUNDING), ..Request::default() },
            looked_up: false,
            etag: Some(object.etag.clone()),
            version: object.version.clone(),
        }
    }

    pub(crate) fn is_inferred(&self) -> bool {
        self.request.principal.is_none()
    }

    /// The writer's unique id and session name.
    pub(crate) fn session(&self) -> Option<(&str, Option<&str>)> {
        self.request.principal.as_ref().map(PrincipalId::parts)
    }

    pub(crate) fn time(&self) -> Time {
        self.request.time.unwrap_or_default()
    }

    pub(crate) fn has(&self, etag: &ETag) -> bool {
        self.etag.as_ref() == Some(etag)
    }

    /// Whether IAM may yet put an ARN to the principal.
    pub(crate) fn needs_arn(&self) -> bool {
        !self.looked_up && self.request.principal.as_ref().is_some_and(|who| who.kind().is_some())
    }
}
