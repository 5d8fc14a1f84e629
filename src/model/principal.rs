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

    /// The unique id and the session name, however the event spelt them.
    pub(crate) fn parts(&self) -> (&str, Option<&str>) {
        let bare = self.0.strip_prefix("AWS:").unwrap_or(&self.0);
        bare.split_once(':').map_or((bare, None), |(id, session)| (id, Some(session)))
    }
}

/// One request to S3: a report's `event`. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub name: Option<String>,
    pub time: Option<Time>,
    pub principal: Option<PrincipalId>,
    /// Kept because the role can be deleted later.
    pub arn: Option<Arn>,
    pub source_ip: Option<String>,
    pub request_id: Option<String>,
}
