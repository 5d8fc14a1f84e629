//! Finds what `show` tells of: a report, the history of its key, and what `verify` says of that key now.

use std::time::Duration;

use anyhow::bail;
use chrono::TimeDelta;
use futures_util::future::try_join_all;
use futures_util::join;

use crate::cli::context::Context;
use crate::cli::output::note;
use crate::judge::ReaderOptions;
use crate::model::error::Error;
use crate::model::keys;
use crate::model::record::{Record, SavedReport, Write};
use crate::model::report::{Action, Report, Verdict};
use crate::model::uri::S3Uri;
use crate::vault::Vault;
use crate::vault::archive::{Archive, ReportId};
use crate::verify::{Reply, Status, Target, Verifier};

/// The least that the stack's `EvidenceRetentionDays` allows.
const REPORTS_ARE_KEPT: TimeDelta = TimeDelta::days(30);

#[derive(Default)]
pub(super) struct Case {
    /// A record has no report while its query runs, and the first write of a SELECT result has none at all.
    pub report: Option<Report>,
    /// A report can outlive its record. For a key that is no manifest, this is made from the key's receipts.
    pub record: Option<Record>,
    /// What `verify` says now. There is none without the settings that it needs.
    pub now: Option<Reply>,
}

impl Case {
    pub(super) fn is_trusted_now(&self) -> bool {
        self.now.as_ref().is_some_and(|reply| reply.status == Status::Trusted)
    }
}

pub(super) async fn of_report(context: &Context, vault: &Vault, id: ReportId) -> anyhow::Result<Case> {
    let Some(report) = Archive::new(context.cloud.store.clone(), vault.clone()).find(id).await? else {
        bail!(
            "the vault has no report {id}: it may have expired or be another stack's. \
            The answers of verify and test alerts are not stored: for the former, give the query id"
        );
    };
    let Some(uri) = report.uri() else { return Ok(Case { report: Some(report), ..Case::default() }) };
    let target = Target::Result(uri.clone());
    let (record, now) = join!(history(vault, &uri), verify_now(context, &target));
    // The report may be about this very record, so it is shown all the same.
    let record = record.inspect_err(|error| note(format!("the timeline is missing: {error}"))).unwrap_or_default();
    Ok(Case { report: Some(report), record, now })
}

/// One case for each key that is named after the query.
pub(super) async fn of_result(context: &Context, vault: &Vault, target: &Target) -> anyhow::Result<Vec<Case>> {
    let records = match target {
        Target::Result(uri) => vec![history(vault, uri).await?],
        Target::Query(id) => try_join_all(vault.record_uris(id).await?.iter().map(|uri| vault.record_at(uri))).await?,
    };
    let mut cases = Vec::new();
    for record in records.into_iter().flatten() {
        let now = verify_now(context, &Target::Result(record.uri.clone())).await;
        let mut case = Case { report: None, record: Some(record), now };
        case.report = leading_report(context, vault, &case).await?;
        cases.push(case);
    }
    // A receipt holds only a hash of its key, so Athena must say where the result of a SELECT is.
    if cases.is_empty()
        && let Target::Query(_) = target
        && let Some(now) = verify_now(context, target).await
        && let Some(uri) = now.report.uri()
        && let Some(record) = history(vault, &uri).await?
    {
        cases.push(Case { report: None, record: Some(record), now: Some(now) });
    }
    if cases.is_empty() {
        bail!(
            "the vault has no record of {target}: the guard has seen no write of its result, or it has expired. \
            For a SELECT, give the s3:// URI of its result if you may not ask Athena"
        );
    }
    Ok(cases)
}

async fn history(vault: &Vault, uri: &S3Uri) -> Result<Option<Record>, Error> {
    if keys::is_manifest(uri) {
        return Ok(vault.load(uri).await?.map(|stored| stored.record));
    }
    let (receipts, _) = vault.receipts_of_key(uri).await?;
    let writes = Vec::from_iter(receipts.into_iter().map(Write::from));
    Ok((!writes.is_empty()).then(|| Record { writes, ..Record::new(uri.clone()) }))
}

/// The guard judged each write once. A data file can have changed since, and only `verify` looks again.
async fn verify_now(context: &Context, target: &Target) -> Option<Reply> {
    if matches!(target, Target::Result(uri) if !keys::is_manifest(uri) && !keys::is_select_result(uri)) {
        return None;
    }
    let (rules, sources) = (context.rules().ok()?, context.sources().ok()?);
    Some(Verifier::new(&sources, &rules, ReaderOptions::default(), Duration::ZERO).verify(target).await)
}

/// What the guard is still trying to undo, or else the gravest report.
async fn leading_report(context: &Context, vault: &Vault, case: &Case) -> Result<Option<Report>, Error> {
    let Some(record) = &case.record else { return Ok(None) };
    let saved = match &record.intent {
        Some(intent) => {
            let failure = record.reports_on(&intent.report.write).filter(|saved| saved.action == Action::Failed).last();
            Some(failure.unwrap_or(&intent.report))
        }
        None => record.all_reports().max_by_key(|saved| gravity(saved)),
    };
    let Some(saved) = saved else { return Ok(None) };
    let report = saved.to_report(&record.uri);

    // A record of format 1 says "restored" before the restore. The report was filed only after it.
    let is_recent = (context.cloud.clock)() - report.time < REPORTS_ARE_KEPT;
    let may_be_a_plan = !saved.format_1_causes.is_empty() && report.action != Action::None && is_recent;
    if may_be_a_plan && !case.is_trusted_now() && !vault.has_report(&report).await? {
        return Ok(Some(Report { action: Action::None, exposed_seconds: None, ..report }));
    }
    Ok(Some(report))
}

/// Of several forgeries the latest leads. Of lesser reports, one with evidence does.
fn gravity(saved: &SavedReport) -> impl Ord {
    (saved.verdict, saved.verdict == Verdict::Forged || saved.evidence.is_some(), saved.time)
}
