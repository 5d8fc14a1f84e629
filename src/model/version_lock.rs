//! The part of a bucket policy that lets nobody delete a version. Under it, a key with one version was written once.

use serde_json::Value;
use wildmatch::WildMatch;

use super::uri;

/// The resources on which a policy denies `s3:DeleteObjectVersion` to everyone, with no condition.
#[derive(Debug, Default)]
pub(crate) struct VersionLock {
    /// Each matches `bucket/key`.
    resources: Vec<WildMatch>,
}

impl VersionLock {
    /// A statement that is not plainly such a denial is passed over, which can only make a reader wait for the guard.
    pub(crate) fn of_policy(policy: &str) -> Self {
        let policy: Value = serde_json::from_str(policy).unwrap_or_default();
        let denials = items(&policy["Statement"]).iter().filter(|statement| denies_to_everyone(statement));
        let arns = denials.flat_map(|statement| texts(&statement["Resource"])).filter(|arn| !arn.contains("${"));
        let resources = arns.filter_map(|arn| if arn == "*" { Some(arn) } else { Some(arn.split_once(":s3:::")?.1) });
        Self { resources: resources.map(WildMatch::new).collect() }
    }

    pub(crate) fn covers(&self, uri: &str) -> bool {
        uri::without_scheme(uri).is_some_and(|path| self.resources.iter().any(|resource| resource.matches(path)))
    }
}

fn denies_to_everyone(statement: &Value) -> bool {
    let principal = &statement["Principal"];
    let is_for_everyone = principal == "*" || texts(&principal["AWS"]).any(|name| name == "*");
    let mut actions = texts(&statement["Action"]).map(WildMatch::new_case_insensitive);
    statement["Effect"] == "Deny"
        && is_for_everyone
        && statement.get("Condition").is_none()
        && actions.any(|action| action.matches("s3:DeleteObjectVersion"))
}

/// A policy may give a list of one as that item alone.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}
