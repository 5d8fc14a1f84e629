//! `Custom::Settings`: reads the stack's parameters as the guard will, and composes what CloudFormation cannot.

use std::collections::HashMap;

use anyhow::{anyhow, bail};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::config::{self, BadSetting, Settings};
use crate::model::uri::S3Uri;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters {
    service_token: String,
    bucket: String,
    prefix: String,
    data_buckets: String,
    writers: String,
    readers: String,
    workgroups: String,
}

/// The physical id is the bucket's name.
pub(super) fn check(properties: &Value, id: &mut Option<String>) -> anyhow::Result<HashMap<String, String>> {
    let given = Parameters::deserialize(properties)?;
    // The old bucket would keep its rule: by the time CloudFormation removes it, the role is for the new one.
    if let Some(bucket) = id.as_ref().filter(|bucket| **bucket != given.bucket) {
        bail!("ResultsBucket cannot change from {bucket}: deploy another stack for {}", given.bucket);
    }
    let attributes = attributes(&given).map_err(|bad| anyhow!("the parameter {bad}"))?;
    *id = Some(given.bucket);
    Ok(attributes)
}

fn attributes(given: &Parameters) -> Result<HashMap<String, String>, BadSetting> {
    let settings = Settings::from_iter([
        ("ResultsPrefix", S3Uri::new(&given.bucket, &given.prefix).as_str()),
        ("DataBuckets", &given.data_buckets),
        ("Writers", &given.writers),
        ("Readers", &given.readers),
        ("Workgroups", &given.workgroups),
    ]);
    let watch = settings.required("ResultsPrefix", config::location)?;
    let buckets = settings.list("DataBuckets", config::bucket)?;
    settings.list("Workgroups", config::workgroup)?;
    settings.principals("Readers")?;
    let part = |at| given.service_token.split(':').nth(at).unwrap_or_default();
    let (partition, account) = (part(1), part(4));
    settings.principals("Writers")?.suit(&watch, account).map_err(|problem| BadSetting { name: "Writers", problem })?;
    Ok(HashMap::from([
        ("Watch".into(), watch.to_string()),
        ("DataLocations".into(), buckets.iter().map(|bucket| S3Uri::new(bucket, "")).join(",")),
        ("DataBucketArns".into(), buckets.iter().map(|bucket| format!("arn:{partition}:s3:::{bucket}")).join(",")),
    ]))
}
