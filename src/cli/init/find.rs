//! Looks around the account. Flags can stand in for all of it, so a read that fails is only a warning.

use chrono::{TimeDelta, Utc};
use futures_util::{StreamExt, join, stream};
use itertools::Itertools;

use crate::aws;
use crate::aws::Cloud;
use crate::aws::sdk::Session;
use crate::bucket::discovery::{Discovery, Sample};
use crate::cli::output::note;
use crate::model::error::Error;
use crate::model::manifest::Manifest;
use crate::model::uri::S3Uri;

/// As far back as Athena's history goes.
const HISTORY: TimeDelta = TimeDelta::days(45);
const QUERIES_A_WORKGROUP: usize = 200;
const MAX_SAMPLES: usize = 100;
const SAMPLES_AT_ONCE: usize = 16;
const MAX_SAMPLE_BYTES: u64 = 4 << 20;

/// The answers that came, with one warning for those that did not.
pub(super) fn or_warn<T>(what: &str, answers: impl IntoIterator<Item = Result<T, Error>>) -> Vec<T> {
    let (found, faults): (Vec<_>, Vec<_>) = answers.into_iter().partition_result();
    if let Some(error) = faults.first() {
        let more = if faults.len() > 1 { format!(", and {} more", faults.len() - 1) } else { String::new() };
        note(format!("warning: {what} may be missed: {error}{more}"));
    }
    found
}

pub(super) async fn discover(session: &Session) -> Discovery {
    let names = or_warn("workgroups", [aws::workgroups::workgroup_names(session).await]).concat();
    let (workgroups, queries) = join!(
        aws::workgroups::workgroups(session, &names),
        aws::workgroups::recent_queries(session, &names, Utc::now() - HISTORY, QUERIES_A_WORKGROUP)
    );
    Discovery {
        workgroups: or_warn("result locations and keys", workgroups),
        queries: or_warn("data buckets and keys", queries).concat(),
    }
}

pub(super) async fn samples(cloud: &Cloud, discovery: &Discovery, results: &[S3Uri]) -> Vec<Sample> {
    let reads = discovery.worth_sampling(results).take(MAX_SAMPLES).map(|(query, uri)| async move {
        Ok(cloud.store.get(uri, MAX_SAMPLE_BYTES).await?.map(|object| Sample {
            key: query.kms_key.clone().zip(object.encryption.kms_key),
            file: object.body.and_then(Manifest::parse).and_then(|manifest| S3Uri::parse(manifest.at_rank(0)?)),
        }))
    });
    let reads: Vec<_> = stream::iter(reads).buffered(SAMPLES_AT_ONCE).collect().await;
    or_warn("the buckets that INSERTs write to", reads).into_iter().flatten().collect()
}
