//! A bucket's policy: how to put our statements into it, and take them out, with everything else left as it is.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::lock::{SID_PREFIX, label};
use crate::aws::bucket::Bucket;
use crate::model::error::Error;
use crate::model::uri::S3Uri;
use crate::model::version_lock::items;

/// S3's limit, which it applies to the policy without its white space.
pub(crate) const MAX_BYTES: usize = 20 * 1024;
/// In the older version of the language, `${…}` is plain text.
const VERSION: &str = "2012-10-17";

/// A bucket with no policy has one with no statements.
#[derive(Clone, Debug)]
pub(crate) struct Document(Map<String, Value>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PolicyError {
    #[error("the bucket's policy is not a JSON object: {0}")]
    Unreadable(String),
    #[error(
        "the policy would take {size} bytes, {ours} of them manifest-guard's, and S3 allows {MAX_BYTES}: \
         shorten the lists with * in role ARNs, or remove other statements"
    )]
    TooLarge { size: usize, ours: usize },
    #[error(
        "the prefix needs Version {VERSION}, in which the ${{…}} in the present policy would become a variable: \
         move the policy to that version first"
    )]
    OldVersion,
}

impl Default for Document {
    fn default() -> Self {
        Self(Map::from_iter([("Version".into(), VERSION.into()), ("Statement".into(), json!([]))]))
    }
}

impl Document {
    pub(crate) fn parse(text: Option<&str>) -> Result<Self, PolicyError> {
        let Some(text) = text else { return Ok(Self::default()) };
        serde_json::from_str(text).map(Self).map_err(|error| PolicyError::Unreadable(error.to_string()))
    }

    pub(crate) async fn read(bucket: &Bucket) -> Result<Self, Error> {
        Self::parse(bucket.policy().await?.as_deref()).map_err(|error| Error::Permanent(error.to_string()))
    }

    pub(crate) fn statements(&self) -> &[Value] {
        self.0.get("Statement").map_or(&[], items)
    }

    pub(crate) fn has_variables(&self) -> bool {
        self.0.get("Version").is_some_and(|version| version == VERSION)
    }

    /// Puts `ours` in the place of the statements for `locations`, or at the end. With none, it only removes those.
    pub(crate) fn with(&self, locations: &[S3Uri], ours: Vec<Value>) -> Result<Self, PolicyError> {
        let is_replaced = |statement: &Value| is_for(statement, locations);
        let at = self.statements().iter().position(is_replaced).unwrap_or(self.statements().len());
        let mut statements: Vec<_> = self.statements().iter().filter(|it| !is_replaced(it)).cloned().collect();
        let (mut merged, our_text) = (self.clone(), crate::to_json(&ours));
        if !self.has_variables() && our_text.contains("${") {
            if crate::to_json(&statements).contains("${") {
                return Err(PolicyError::OldVersion);
            }
            merged.0.insert("Version".into(), VERSION.into());
        }
        let grows = !ours.is_empty();
        statements.splice(at..at, ours);
        merged.0.insert("Statement".into(), statements.into());
        match merged.compact().len() {
            _ if merged.means_the_same_as(self) => Ok(self.clone()),
            size if grows && size > MAX_BYTES => Err(PolicyError::TooLarge { size, ours: our_text.len() }),
            _ => Ok(merged),
        }
    }

    /// The policy without any lock, for whichever location.
    pub(crate) fn without_locks(&self) -> Self {
        let others = self.statements().iter().filter(|statement| !sid(statement).starts_with(SID_PREFIX));
        let mut policy = self.clone();
        policy.0.insert("Statement".into(), others.cloned().collect());
        policy
    }

    /// S3 need not give a policy back in the order or the form in which it was put.
    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        canonical(&self.0.clone().into()) == canonical(&other.0.clone().into())
    }

    pub(crate) fn compact(&self) -> String {
        crate::to_json(&self.0)
    }

    pub(crate) fn pretty(&self) -> String {
        format!("{:#}\n", Value::from(self.0.clone()))
    }
}

pub(crate) fn sid(statement: &Value) -> &str {
    statement["Sid"].as_str().unwrap_or_default()
}

fn is_for(statement: &Value, locations: &[S3Uri]) -> bool {
    locations.iter().any(|location| sid(statement).starts_with(&label(location)))
}

fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) if items.len() == 1 => canonical(&items[0]),
        Value::Array(items) => format!("[{}]", items.iter().map(canonical).sorted().join(",")),
        Value::Object(fields) => {
            format!("{{{}}}", fields.iter().map(|(name, it)| format!("{name:?}:{}", canonical(it))).sorted().join(","))
        }
        other => other.to_string(),
    }
}
