//! The `verify` function. It is no mode of `guard`, because whoever may invoke that can claim any principal.

use std::time::Duration;

use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{WARM_UP, memory_budget, time_left};
use crate::aws::sdk::Session;
use crate::config::{self, Rules, Settings};
use crate::gather::Gatherer;
use crate::model::report::{Report, Verdict};
use crate::verify::{DEFAULT_WAIT, GRACE, Target, Verifier};

/// A state of Step Functions holds 256 KiB.
const MAX_ANSWER_BYTES: usize = 200 << 10;
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// A misspelt `writers` must not pass for no demand at all.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    query_id: String,
    wait: Option<f64>,
    writers: Option<Vec<String>>,
    workgroups: Option<Vec<String>>,
    allow_no_manifest: Option<bool>,
}

pub(super) async fn serve(settings: &Settings) -> Result<(), Error> {
    let (rules, owner) = (Rules::deployed(settings)?, settings.required(config::OWNER, config::account)?);
    let vault = settings.required(config::VAULT, config::bucket)?;
    let gatherer = Gatherer::new(Session::of_function().await.cloud(&owner), Some(&vault), memory_budget(settings));
    let _ = tokio::time::timeout(WARM_UP, gatherer.warm_up(&rules)).await;
    lambda_runtime::run(service_fn(|event| handle(&gatherer, &rules, event))).await
}

async fn handle(
    gatherer: &Gatherer,
    deployed: &Rules,
    event: LambdaEvent<Box<RawValue>>,
) -> Result<Report, Diagnostic> {
    let mut json = serde_json::Deserializer::from_str(event.payload.get());
    let input: Input = serde_path_to_error::deserialize(&mut json).map_err(invalid)?;
    let target: Target = input.query_id.parse().map_err(invalid)?;
    let rules = narrowed(deployed, &input)?;
    let wait = input.wait.map_or(Ok(DEFAULT_WAIT), Duration::try_from_secs_f64);
    let wait = wait.map_err(|_| invalid("wait must be 0 or more seconds"))?;
    let verifier = Verifier {
        allows_no_manifest: input.allow_no_manifest.unwrap_or_default(),
        needs_seal_parts: true,
        ..Verifier::new(gatherer, &rules, wait.min(time_left(&event.context).saturating_sub(GRACE + TIME_TO_ANSWER)))
    };
    let report = verifier.verify(&target, None).await;
    let error_type = match report.verdict {
        Verdict::Trusted => return Ok(fitted(report)),
        Verdict::Unusable if report.no_manifest && verifier.allows_no_manifest => return Ok(report),
        Verdict::Unusable => "Unusable",
        _ if report.retryable => "Pending",
        Verdict::Untrusted | Verdict::Forged => "Untrusted",
    };
    Err(Diagnostic { error_type: error_type.into(), error_message: report.to_json() })
}

fn invalid(problem: impl ToString) -> Diagnostic {
    Diagnostic { error_type: "InvalidInput".into(), error_message: problem.to_string() }
}

fn narrowed(deployed: &Rules, input: &Input) -> Result<Rules, Diagnostic> {
    let mut rules = deployed.clone();
    let lists = [("writers", config::WRITERS, &input.writers), ("workgroups", config::WORKGROUPS, &input.workgroups)];
    for (field, setting, list) in lists {
        let Some(list) = list else { continue };
        if list.concat().replace(',', "").trim().is_empty() {
            return Err(invalid(format!("{field} is empty: leave it out to take the deployed list")));
        }
        let demand = Settings::from_iter([(setting, list.join(","))]);
        rules = rules.narrowed(&demand).map_err(|bad| invalid(format!("{field}: {}", bad.problem)))?;
    }
    Ok(rules)
}

/// The seal's file list stands in for one that is too long. With no seal, the answer is the only list there is.
fn fitted(mut report: Report) -> Report {
    let has_too_many = report.files.as_ref().is_some_and(|files| files.len() > MAX_ANSWER_BYTES / 32);
    if report.seal.is_some() && (has_too_many || report.to_json().len() > MAX_ANSWER_BYTES) {
        report.files = None;
    }
    report
}
