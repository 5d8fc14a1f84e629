//! What a reader asks about.

use std::fmt;
use std::str::FromStr;

use crate::model::keys;
use crate::model::query::QueryId;
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Query(QueryId),
    /// A manifest or a SELECT result.
    Result(S3Uri),
}

impl Target {
    pub(crate) fn query_id(&self) -> Option<QueryId> {
        match self {
            Self::Query(id) => Some(id.clone()),
            Self::Result(uri) => keys::query_id(uri),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither a query id nor the s3:// URI of a *-manifest.csv or a SELECT result")]
pub(crate) struct NotATarget(String);

impl FromStr for Target {
    type Err = NotATarget;

    fn from_str(text: &str) -> Result<Self, NotATarget> {
        let bare = unquoted(text);
        let query = QueryId::parse(&bare.to_lowercase()).map(Self::Query);
        let result =
            || S3Uri::parse(bare).filter(|uri| keys::is_manifest(uri) || keys::is_select_result(uri)).map(Self::Result);
        query.or_else(result).ok_or_else(|| NotATarget(crate::model::text::clip(text, 200)))
    }
}

/// Drops the quotes that `jq` and the AWS CLI leave round a value.
pub(super) fn unquoted(text: &str) -> &str {
    text.trim_matches(|it: char| it.is_whitespace() || ['"', '\u{feff}'].contains(&it))
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Query(id) => id.fmt(out),
            Self::Result(uri) => uri.fmt(out),
        }
    }
}
