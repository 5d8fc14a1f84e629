//! One write to a key.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::object::{Digest, ETag, Listed, Object};
use crate::model::principal::{PrincipalId, Request, Requester};
use crate::model::query::ROUNDING;

/// A request's place among the requests to its key: the `sequencer` of its S3 event, without leading zeros.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sequencer(String);

impl Sequencer {
    pub(crate) fn parse(hex: &str) -> Option<Self> {
        let digits = hex.trim_start_matches('0');
        let is_valid = !hex.is_empty() && digits.len() <= 128 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid.then(|| Self(digits.to_uppercase()))
    }

    /// For a request that has no S3 event. It sorts after every real sequencer, and `name` tells it from its like.
    pub(crate) fn stand_in(name: &str) -> Self {
        Self(format!("~{name}"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Sequencer {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |sequencer: &Self| (sequencer.0.starts_with('~'), sequencer.0.len());
        rank(self).cmp(&rank(other)).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Sequencer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Author {
    /// An S3 event said who wrote.
    Event(Requester),
    /// The write is known only from the object that it left.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Write {
    pub sequencer: Sequencer,
    pub time: Time,
    pub author: Author,
    pub etag: ETag,
    pub version: Option<String>,
    /// Receipts and records of format 1 do not have it.
    pub size: Option<u64>,
    /// It is known once the guard has seen the write's bytes in place.
    pub sha256: Option<Digest>,
}

impl Write {
    /// The write that must have made `object`, when no event tells of it. Its time is the earliest possible.
    pub(crate) fn inferred_from(object: &Object) -> Self {
        Self {
            sequencer: Sequencer::stand_in(object.etag.as_str()),
            time: object.modified - ROUNDING,
            author: Author::Unknown,
            etag: object.etag.clone(),
            version: object.version.clone(),
            size: Some(object.size),
            sha256: None,
        }
    }

    /// Only the ETags are compared if the write or the listed version has no version id.
    pub(crate) fn may_have_made(&self, listed: &Listed) -> bool {
        match (&self.version, &listed.version) {
            (Some(id), Some(version)) if listed.is_versioned() => *id == version.id,
            _ => self.etag == listed.etag,
        }
    }

    pub(crate) fn requester(&self) -> Option<&Requester> {
        match &self.author {
            Author::Event(requester) => Some(requester),
            Author::Unknown => None,
        }
    }

    pub(crate) fn requester_mut(&mut self) -> Option<&mut Requester> {
        match &mut self.author {
            Author::Event(requester) => Some(requester),
            Author::Unknown => None,
        }
    }

    pub(crate) fn principal(&self) -> Option<&PrincipalId> {
        self.requester().map(|requester| &requester.principal)
    }

    /// The writer's unique id and session name.
    pub(crate) fn session(&self) -> Option<(&str, Option<&str>)> {
        self.principal().map(PrincipalId::parts)
    }

    pub(crate) fn request(&self) -> Request {
        match &self.author {
            Author::Event(requester) => requester.request_at(self.time),
            Author::Unknown => Request { time: Some(self.time), ..Request::default() },
        }
    }
}
