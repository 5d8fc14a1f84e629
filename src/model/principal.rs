//! Who made a request, and what else an event says of it.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::arn::Arn;

/// `AWS:AROA…:<session name>`, `AWS:AIDA…`, a bare id, or a service's name. It is never an ARN.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PrincipalId(String);

/// The two kinds of principal that IAM can put an ARN to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PrincipalType {
    Role,
    User,
}

impl PrincipalId {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The part that the caller cannot choose.
    pub(crate) fn unique_id(&self) -> &str {
        self.parts().0
    }

    pub(crate) fn session(&self) -> Option<&str> {
        self.parts().1
    }

    pub(crate) fn kind(&self) -> Option<PrincipalType> {
        match self.unique_id().get(..4)? {
            "AROA" => Some(PrincipalType::Role),
            "AIDA" => Some(PrincipalType::User),
            _ => None,
        }
    }

    /// Whether both are the same session of the same principal.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }

    /// The unique id and the session name, however the event spelt them.
    pub(crate) fn parts(&self) -> (&str, Option<&str>) {
        let bare = self.0.strip_prefix("AWS:").unwrap_or(&self.0);
        bare.split_once(':').map_or((bare, None), |(id, session)| (id, Some(session)))
    }
}

/// What IAM has said of a principal's unique id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Identity {
    /// IAM has not been asked, or did not answer.
    NotLookedUp,
    /// The principal is deleted, or belongs to another account.
    NotInIam,
    /// It is stored, because the role can be deleted later.
    Arn(Arn),
}

/// Who made a request to S3, as its event tells it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Requester {
    pub principal: PrincipalId,
    pub identity: Identity,
    pub event_name: Option<String>,
    pub source_ip: Option<String>,
    pub request_id: Option<String>,
}

impl Requester {
    pub(crate) fn new(principal: PrincipalId) -> Self {
        Self { principal, identity: Identity::NotLookedUp, event_name: None, source_ip: None, request_id: None }
    }

    pub(crate) fn arn(&self) -> Option<&Arn> {
        match &self.identity {
            Identity::Arn(arn) => Some(arn),
            _ => None,
        }
    }

    /// Whether IAM may yet put an ARN to the principal.
    pub(crate) fn needs_lookup(&self) -> bool {
        self.identity == Identity::NotLookedUp && self.principal.kind().is_some()
    }

    /// The ARN if it is known, and otherwise the unique id.
    pub(crate) fn name(&self) -> &str {
        self.arn().map_or(self.principal.unique_id(), Arn::as_str)
    }

    pub(crate) fn request_at(&self, time: Time) -> Request {
        Request {
            name: self.event_name.clone(),
            time: Some(time),
            principal: Some(self.principal.clone()),
            arn: self.arn().cloned(),
            source_ip: self.source_ip.clone(),
            request_id: self.request_id.clone(),
        }
    }
}

/// A request as a report shows it. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub name: Option<String>,
    pub time: Option<Time>,
    pub principal: Option<PrincipalId>,
    pub arn: Option<Arn>,
    pub source_ip: Option<String>,
    pub request_id: Option<String>,
}
