//! The `verify` function. It is no mode of `guard`, because whoever may invoke that can claim any principal.

use std::time::Duration;

use lambda_runtime::{Diagnostic, Error, LambdaEvent, service_fn};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::Instrument;

use super::telemetry::Telemetry;
use super::{WARM_UP, cloud, memory_budget, time_left};
use crate::Time;
use crate::config::{self, Rules, Settings};
use crate::gather::Sources;
use crate::judge::ReaderOptions;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::report::Report;
use crate::verify::{
    DEFAULT_WAIT, FolderOptions, FolderTarget, FolderVerifier, GRACE, MAX_FILES, Reply, Status, Target, Verifier,
};

/// A state of Step Functions holds 256 KiB.
const MAX_ANSWER_BYTES: usize = 200 << 10;
/// Lambda allows a reply of 6 MB.
const MAX_LARGE_ANSWER_BYTES: usize = 5 << 20;
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// About what one file of a folder takes in memory, with room for a long key.
const BYTES_A_FILE: u64 = 1024;

/// A misspelt `writers` must not pass for no demand at all.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    query_id: Option<String>,
    /// `s3://bucket/folder/`, in place of `query_id`.
    folder: Option<String>,
    /// In a folder, files from before this time are taken as they are.
    since: Option<Time>,
    wait: Option<f64>,
    writers: Option<Vec<String>>,
    workgroups: Option<Vec<String>>,
    allow_no_manifest: Option<bool>,
    allow_unproven_files: Option<bool>,
    /// The `UserId` that STS gives the caller, if the caller started the query.
    own_query: Option<String>,
    /// Whether the caller can take more than a state of Step Functions holds.
    large_reply: Option<bool>,
}

struct Function {
    sources: Sources,
    deployed: Rules,
    telemetry: Telemetry,
    max_files: usize,
}

pub(super) async fn serve(settings: &Settings) -> Result<(), Error> {
    let (deployed, vault) = (Rules::deployed(settings)?, settings.required(config::VAULT, config::bucket)?);
    let sources = Sources::new(cloud(settings).await?, Some(&vault), memory_budget(settings));
    let _ = tokio::time::timeout(WARM_UP, sources.warm_up(&deployed)).await;
    let max_files = MAX_FILES.min((memory_budget(settings) / BYTES_A_FILE) as usize);
    let function = Function { sources, deployed, max_files, telemetry: Telemetry::new(settings) };
    lambda_runtime::run(service_fn(|event| function.handle(event))).await
}

impl Function {
    async fn handle(&self, event: LambdaEvent<Box<RawValue>>) -> Result<Report, Diagnostic> {
        let mut json = serde_json::Deserializer::from_str(event.payload.get());
        let input: Input = serde_path_to_error::deserialize(&mut json).map_err(invalid)?;
        let rules = narrowed(&self.deployed, &input)?;
        let wait = input.wait.map_or(Ok(DEFAULT_WAIT), Duration::try_from_secs_f64);
        let wait = wait.map_err(|_| invalid("wait must be 0 or more seconds"))?;
        let options = ReaderOptions {
            allows_no_manifest: input.allow_no_manifest.unwrap_or_default(),
            allows_unproven_files: input.allow_unproven_files.unwrap_or_default(),
            own_query: input.own_query.as_deref().map(own_identity).transpose()?,
            ..ReaderOptions::default()
        };
        let verifier = |options| {
            let wait = wait.min(time_left(&event.context).saturating_sub(GRACE + TIME_TO_ANSWER));
            Verifier::new(&self.sources, &rules, options, wait)
        };
        let max_bytes = if input.large_reply == Some(true) { MAX_LARGE_ANSWER_BYTES } else { MAX_ANSWER_BYTES };
        let mut reply = match (&input.query_id, &input.folder) {
            (Some(id), None) if input.since.is_none() => {
                verify_result(&id.parse().map_err(invalid)?, options, verifier, max_bytes).await
            }
            (None, Some(folder)) if input.own_query.is_none() => {
                self.verify_folder(folder, input.since, &verifier(options), max_bytes).await?
            }
            _ => {
                return Err(invalid("give either query_id, which may have own_query, or folder, which may have since"));
            }
        };
        self.telemetry.record_answer(&mut reply);
        into_result(reply)
    }

    async fn verify_folder(
        &self,
        folder: &str,
        since: Option<Time>,
        verifier: &Verifier<'_>,
        max_bytes: usize,
    ) -> Result<Reply, Diagnostic> {
        let target =
            FolderTarget::folder(folder).ok_or_else(|| invalid("folder must start with s3:// and end in /"))?;
        if since.is_some_and(|since| since > self.sources.now()) {
            return Err(invalid("since is in the future, so no file would be checked"));
        }
        let options = FolderOptions { since, max_files: self.max_files, ..FolderOptions::default() };
        let span = tracing::debug_span!("verify", target = target.to_string());
        let mut reply = FolderVerifier::new(verifier, options).verify(&target).instrument(span).await;
        // The verdict is still of use to a caller that goes on to query the table.
        if is_too_long(&reply.report, max_bytes) {
            reply.report.files = None;
        }
        Ok(reply)
    }
}

async fn verify_result<'a>(
    target: &Target,
    options: ReaderOptions,
    verifier: impl Fn(ReaderOptions) -> Verifier<'a>,
    max_bytes: usize,
) -> Reply {
    let verify = async |options| {
        let span = tracing::debug_span!("verify", target = target.to_string());
        verifier(options).verify(target).instrument(span).await
    };
    let mut reply = verify(options.clone()).await;
    if is_too_long(&reply.report, max_bytes) && reply.report.seal.is_none() && options.own_query.is_some() {
        reply = verify(ReaderOptions { needs_seal: true, ..options }).await;
    }
    // The seal's file list stands in for one that is too long. With no seal, the answer is the only list there is.
    if is_too_long(&reply.report, max_bytes) && reply.report.seal.is_some() {
        reply.report.files = None;
    }
    reply
}

fn into_result(Reply { report, status }: Reply) -> Result<Report, Diagnostic> {
    let error_type = match status {
        Status::Trusted => return Ok(report),
        Status::Pending => "Pending",
        Status::Unusable => "Unusable",
        Status::Denied | Status::Untrusted => "Untrusted",
    };
    Err(Diagnostic { error_type: error_type.into(), error_message: report.to_json() })
}

fn invalid(problem: impl ToString) -> Diagnostic {
    Diagnostic { error_type: "InvalidInput".into(), error_message: problem.to_string() }
}

fn own_identity(user_id: &str) -> Result<Requester, Diagnostic> {
    let principal = PrincipalId::new(user_id.trim());
    let is_an_account_root = config::account(principal.unique_id()).is_ok();
    if config::unique_id(principal.unique_id()).is_err() && !is_an_account_root {
        return Err(invalid("own_query must be the UserId that sts:GetCallerIdentity gives, such as AROA…:session"));
    }
    Ok(Requester::new(principal))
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

fn is_too_long(report: &Report, max_bytes: usize) -> bool {
    // No file takes fewer than 32 bytes, which spares a long list from being turned into JSON to find out.
    let has_too_many = report.files.as_ref().is_some_and(|files| files.len() > max_bytes / 32);
    has_too_many || report.to_json().len() > max_bytes
}
