//! What a reader asks about.

use std::fmt;
use std::str::FromStr;

use crate::model::keys;
use crate::model::query::QueryId;
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Query(QueryId),
    Manifest(S3Uri),
}

impl Target {
    pub(crate) fn query_id(&self) -> Option<QueryId> {
        match self {
            Self::Query(id) => Some(id.clone()),
            Self::Manifest(uri) => keys::query_id(uri),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither a query id nor the s3:// URI of a *-manifest.csv")]
pub(crate) struct NotATarget(String);

impl FromStr for Target {
    type Err = NotATarget;

    /// Takes the quotes that `jq` and the AWS CLI leave round an id.
    fn from_str(text: &str) -> Result<Self, NotATarget> {
        let bare = text.trim_matches(|it: char| it.is_whitespace() || ['"', '\u{feff}'].contains(&it));
        let query = QueryId::parse(&bare.to_lowercase()).map(Self::Query);
        let manifest = || S3Uri::parse(bare).filter(keys::is_manifest).map(Self::Manifest);
        query.or_else(manifest).ok_or_else(|| NotATarget(crate::model::text::clip(text, 200)))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Query(id) => id.fmt(out),
            Self::Manifest(uri) => uri.fmt(out),
        }
    }
}
