//! What `show` prints: the summary, the key's timeline, the diff, who could read it, and the next step.

use anstyle::Style;
use bytes::Bytes;

use super::case::Case;
use super::diff::diff;
use super::exposure::{Exposure, is_about_other_keys};
use super::timeline::timeline;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::record::Record;
use crate::model::report::{Action, Report, Verdict};
use crate::model::text::printable;
use crate::render::{Links, Summary, one_line};
use crate::verify::{Reply, Status};

const BOLD: Style = Style::new().bold();

pub(super) struct Comparison {
    pub(super) evidence: Bytes,
    pub(super) sealed: Option<Bytes>,
}

pub(super) fn render(case: &Case, comparison: Option<&Result<Comparison, Error>>, links: &Links) -> String {
    let answer = leading_answer(case);
    let mut page = match (answer, &case.report) {
        (Some(answer), _) => Summary::of_answer(answer, links).without_next().to_string(),
        (None, Some(report)) => Summary::of_alert(report, links).without_next().to_string(),
        (None, None) => {
            case.record.iter().map(|it| format!("no verdict yet: {}\n", printable(it.uri.as_str()))).collect()
        }
    };
    let mut section = |heading: &str, lines: Vec<String>| {
        page += &format!("\n{BOLD}{heading}{BOLD:#}\n");
        lines.iter().for_each(|line| page += &format!("  {line}\n"));
    };
    if let Some(record) = &case.record {
        section("Timeline", timeline(record).lines().map(String::from).collect());
    }
    match comparison {
        Some(Ok(Comparison { evidence, sealed: Some(sealed) })) => {
            section("The evidence (+) against the seal (-)", diff(evidence, Some(sealed)));
        }
        Some(Ok(Comparison { evidence, sealed: None })) => {
            section("The evidence (there is no seal to compare it with)", diff(evidence, None));
        }
        Some(Err(error)) => section("The evidence", vec![format!("no diff: {}", printable(&error.to_string()))]),
        None => {}
    }
    let report = answer.or(case.report.as_ref());
    if let Some(exposure) = report.and_then(|report| Exposure::of(report, case.record.as_ref())) {
        section("Who read it", exposure.lines());
    }
    if let Some(reply) = &case.now {
        section("Now", vec![now(reply, answer.is_some())]);
    }
    let steps = match report {
        Some(report) => next_steps(case, report, links),
        None => vec!["Look again when the query has ended and its events are in, or run verify.".into()],
    };
    section("Next", steps);
    page
}

/// The answer of `verify` leads if the guard has no report, or had found no fault where there is one now.
fn leading_answer(case: &Case) -> Option<&Report> {
    let Reply { report: answer, status } = case.now.as_ref()?;
    let leads = match (status, &case.report) {
        (Status::Pending | Status::Denied, _) => false,
        (_, None) => true,
        (_, Some(report)) => !report.is_alert() && answer.verdict > report.verdict,
    };
    leads.then_some(answer)
}

fn now(Reply { report, status }: &Reply, is_shown_above: bool) -> String {
    let why = || printable(report.findings.first().map_or("", |finding| &finding.message));
    match status {
        _ if is_shown_above => "The verdict above is what verify says now.".into(),
        Status::Trusted => "verify trusts the result that is in place now.".into(),
        Status::Denied => format!("Not checked, so all of this is only what the guard saw at the time: {}", why()),
        Status::Pending => format!("verify has no answer yet: {}", why()),
        Status::Unusable | Status::Untrusted => format!("verify says {}", one_line(report)),
    }
}

fn next_steps(case: &Case, report: &Report, links: &Links) -> Vec<String> {
    let mut steps = vec![advice(case, report).to_owned()];
    let is_suspect = report.is_alert() && !report.checks().all(|check| is_about_other_keys(report, check));
    let suspect = report.event.principal.as_ref().filter(|_| is_suspect);
    if let Some(command) = suspect.and_then(|who| links.command(&["reports", "--principal", who.unique_id()])) {
        steps.push(format!("What else this principal did: {command}"));
    }
    // `verify` needs more settings than the vault, and only a stack gives them all.
    let is_answered = case.now.as_ref().is_some_and(|reply| !matches!(reply.status, Status::Pending | Status::Denied));
    let query = report.query.id.as_ref().filter(|_| links.stack.is_some() && !is_answered);
    if let Some(command) = query.and_then(|id| links.command(&["verify", id.as_str()])) {
        steps.push(format!("Whether the result can be trusted now: {command}"));
    }
    steps
}

fn advice(case: &Case, report: &Report) -> &'static str {
    let has_alerts = case.record.iter().flat_map(Record::all_reports).any(|saved| saved.verdict >= Verdict::Untrusted);
    let was_left_in_place = report.action == Action::Failed || report.verdict == Verdict::Forged;
    match report.action {
        Action::Restored => "Run again whatever read this manifest between the write and the restore.",
        Action::Quarantined => "Run the query again, and whatever read this manifest before it was removed.",
        _ if was_left_in_place && (report.superseded || case.is_trusted_now()) => {
            "These bytes are no longer in place. Run again whatever read them."
        }
        _ if was_left_in_place => "Stop the pipelines that read this manifest: it was not undone.",
        _ if report.has(Check::DeniedWrite) => "Nothing was changed. Find out why the principal tried.",
        _ if report.has(Check::UnlistedReader) => "Nothing was changed. Decide whether the principal may read results.",
        _ if report.is_alert() => "Nothing was removed. The runbook gives the innocent causes, and what to do.",
        _ if has_alerts => "This report is not the whole story: show the graver one in the timeline.",
        _ if report.verdict == Verdict::Unusable => {
            "Nothing is suspicious. Run the query again if you need its result."
        }
        _ if case.is_trusted_now() => "Nothing: no fault was found.",
        _ => {
            "The guard found no fault when this was written. Only verify can tell whether its files have changed since."
        }
    }
}
