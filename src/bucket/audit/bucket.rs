//! The controls on a bucket's own configuration.

use super::{Outcome, key_not_granted};
use crate::model::account::Expiry;
use crate::model::object::Encryption;
use crate::model::text::counted;
use crate::model::uri::{S3Uri, file_name};

/// `route` is the queue, or the topic that passes events on to it. It is `None` if they do not reach the queue.
pub(crate) fn notification(route: Option<&str>, queue: &str) -> Outcome {
    match route {
        Some(route) => Outcome::pass(format!("events go to {route}")),
        None => Outcome::fail(
            "no rule sends all its ObjectCreated and ObjectRemoved events to the guard",
            format!(
                "Send them to {queue}. If Terraform or CDK owns the bucket's notifications, put the rule there, \
                 or it will be erased."
            ),
        ),
    }
}

/// Outside the watched locations, only its versions can show that a data file was written once.
pub(crate) fn provable_files(is_versioned: bool, bucket: &str) -> Outcome {
    if is_versioned {
        return Outcome::pass("its bucket keeps versions, which prove each file");
    }
    Outcome::fail(
        "verify refuses the files that queries write there, because its bucket has no versioning",
        enable_versioning(bucket),
    )
}

/// S3 tells only a bucket's owner whether it has versioning.
pub(crate) fn provable_files_elsewhere(bucket: &str) -> Outcome {
    Outcome::unknown(
        "verify refuses the files there unless the bucket has versioning, which only its own account can read",
        format!("In that account, check `aws s3api get-bucket-versioning --bucket {bucket}`."),
    )
}

fn enable_versioning(bucket: &str) -> String {
    format!("aws s3api put-bucket-versioning --bucket {bucket} --versioning-configuration Status=Enabled")
}

pub(crate) fn versioning(is_enabled: bool, bucket: &str) -> Outcome {
    if is_enabled {
        return Outcome::pass("enabled");
    }
    Outcome::fail("off, so an overwritten object is gone", enable_versioning(bucket))
}

pub(crate) fn ownership(is_enforced: bool, bucket: &str) -> Outcome {
    if is_enforced {
        return Outcome::pass("ACLs are off");
    }
    Outcome::fail(
        "ACLs are on, so a writer can own an object and share it",
        format!(
            "aws s3api put-bucket-ownership-controls --bucket {bucket} \
             --ownership-controls 'Rules=[{{ObjectOwnership=BucketOwnerEnforced}}]'"
        ),
    )
}

/// `granted` holds the keys that the stack may use on this bucket, if that is in question.
pub(crate) fn encryption(default: Option<&Encryption>, granted: Option<&[String]>, bucket: &str) -> Outcome {
    let Some(Encryption { algorithm: Some(algorithm), kms_key }) = default else {
        return Outcome::fail(
            "no default encryption",
            format!(
                "aws s3api put-bucket-encryption --bucket {bucket} --server-side-encryption-configuration \
                 'Rules=[{{ApplyServerSideEncryptionByDefault={{SSEAlgorithm=AES256}}}}]'"
            ),
        );
    };
    key_not_granted(kms_key.as_deref(), granted).unwrap_or_else(|| match kms_key {
        Some(key) => Outcome::pass(format!("{algorithm} with key {}", file_name(key))),
        None => Outcome::pass(algorithm.to_string()),
    })
}

pub(crate) fn public_access(off: &[&str], bucket: &str) -> Outcome {
    if off.is_empty() {
        return Outcome::pass("blocked");
    }
    let all = "BlockPublicAcls=true,IgnorePublicAcls=true,BlockPublicPolicy=true,RestrictPublicBuckets=true";
    Outcome::fail(
        format!("the bucket itself lacks {}", off.join(", ")),
        format!("aws s3api put-public-access-block --bucket {bucket} --public-access-block-configuration {all}"),
    )
}

/// With no `wanted` key, any that speaks of classification or sensitivity will do.
pub(crate) fn classification(tags: &[(String, String)], wanted: Option<&str>) -> Outcome {
    let is_wanted = |key: &str| match wanted {
        Some(wanted) => key == wanted,
        None => ["classification", "sensitivity"].iter().any(|word| key.to_lowercase().contains(word)),
    };
    match tags.iter().find(|(key, value)| is_wanted(key) && !value.trim().is_empty()) {
        Some((key, value)) => Outcome::pass(format!("{key}={value}")),
        None => Outcome::fail(
            "no classification tag",
            format!(
                "Tag the bucket with {}, or name your own key with --classification-tag.",
                wanted.unwrap_or("DataClassification")
            ),
        ),
    }
}

/// Compares the longest that a result can last with the shortest that its record or seal can.
pub(crate) fn retention(prefix: &S3Uri, results: &[Expiry], vault: &[Expiry]) -> Outcome {
    let covers = |rule: &&Expiry| !rule.selective && prefix.key().starts_with(&rule.prefix);
    let touches = |rule: &&Expiry| {
        ["records/", "seals/", "receipts/"]
            .iter()
            .any(|area| area.starts_with(&rule.prefix) || rule.prefix.starts_with(area))
    };
    let days = |days: i64| counted(days.unsigned_abs() as usize, "day", "days");
    let results = results.iter().filter(covers).map(|rule| rule.days).min();
    let Some(records) = vault.iter().filter(touches).map(|rule| rule.days).min() else {
        return Outcome::pass("records never expire");
    };
    let detail = |results: &str| format!("records last {}, results {results}", days(records));
    // A CTAS with no location of its own keeps its table there, and expiry would delete that too.
    let expire = format!("expire {prefix} within {}, if no table that you keep is stored there", days(records));
    match results {
        Some(results) if results <= records => Outcome::pass(detail(&days(results))),
        Some(results) => {
            Outcome::fail(detail(&days(results)), format!("Set RecordRetentionDays to {results}, or {expire}."))
        }
        None => Outcome::fail(detail("for ever"), format!("Add a lifecycle rule to {expire}.")),
    }
}
