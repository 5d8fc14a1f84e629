//! What `show` prints: the summary, the key's timeline, the diff and the next step.

use anstyle::Style;
use bytes::Bytes;
use itertools::Itertools;

use super::diff::diff;
use crate::Time;
use crate::cli::output::table;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::object::ETag;
use crate::model::principal::Request;
use crate::model::record::{Record, SavedReport};
use crate::model::report::{Action, Report, Verdict};
use crate::model::text::printable;
use crate::render::{Links, Summary, brief_who};

const BOLD: Style = Style::new().bold();

/// A report can outlive its record, and a record has no report while its query runs.
pub(super) struct Case {
    pub(super) report: Option<Report>,
    pub(super) record: Option<Record>,
}

pub(super) struct Comparison {
    pub(super) evidence: Bytes,
    pub(super) sealed: Option<Bytes>,
}

pub(super) fn render(case: &Case, comparison: Option<&Result<Comparison, Error>>, links: &Links) -> String {
    let mut page = match (&case.report, &case.record) {
        (Some(report), _) => Summary::of_alert(report, links).without_next().to_string(),
        (None, record) => record.iter().map(|it| format!("no verdict yet: {}\n", printable(it.uri.as_str()))).collect(),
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
    section("Next", next_steps(case, links));
    page
}

fn timeline(record: &Record) -> String {
    let row = |time: Time, cells: [String; 4]| (time, cells);
    let moment = |time, what: String| row(time, [what, String::new(), String::new(), String::new()]);
    let write = |request: &Request, etag: Option<&ETag>, reports: String| {
        let is_sealed = record.seal.as_ref().is_some_and(|seal| Some(&seal.etag) == etag);
        let etag = etag.map_or("", ETag::as_str).chars().take(8).collect::<String>();
        let etag = if is_sealed { etag + " (the seal's)" } else { etag };
        row(
            request.time.unwrap_or_default(),
            ["written".into(), brief_who(request).unwrap_or("?".into()), etag, reports],
        )
    };
    let told = |report: &SavedReport| format!("{} {}", report.verdict, report.id);

    let mut rows = Vec::from_iter(record.query.iter().map(|query| moment(query.submitted, "query submitted".into())));
    let writes = record.writes.iter();
    rows.extend(
        writes.map(|it| write(&it.request(), Some(&it.etag), record.reports_on(&it.sequencer).map(told).join(", "))),
    );
    rows.extend(
        record.query.iter().map(|it| moment(it.completed, format!("query {}", it.state.to_string().to_lowercase()))),
    );
    for report in record.all_reports() {
        // A report can be about a write that no event told of, or that the record has dropped.
        if record.writes.iter().all(|write| write.sequencer != report.write) {
            rows.push(write(&report.event, report.etag.as_ref(), told(report)));
        }
        let done = match report.action {
            Action::None => continue,
            Action::Failed => "failed to undo",
            action => action.into_str(),
        };
        rows.push(row(report.time, [done.into(), "the guard".into(), String::new(), String::new()]));
    }
    rows.sort_by_key(|(time, _)| *time);
    let cells = rows.into_iter().map(|(time, cells)| [time.format("%F %T%.3f").to_string()].into_iter().chain(cells));
    table(&["TIME (UTC)", "WHAT", "WHO", "ETAG", "REPORT"], cells)
}

fn next_steps(case: &Case, links: &Links) -> Vec<String> {
    let Some(report) = &case.report else {
        return vec!["Look again when the query has ended and its events are in.".into()];
    };
    let has_alerts = case.record.iter().flat_map(Record::all_reports).any(|saved| saved.verdict >= Verdict::Untrusted);
    let advice = match (report.action, report.verdict) {
        (Action::Restored, _) => "Run again whatever read this manifest between the write and the restore.",
        (Action::Quarantined, _) => "Run the query again, and whatever read this manifest before it was removed.",
        (Action::Failed, _) | (_, Verdict::Forged) => "Stop the pipelines that read this manifest: it was not undone.",
        _ if report.has(Check::DeniedWrite) => "Nothing was changed. Find out why the principal tried.",
        _ if report.has(Check::UnlistedReader) => "Nothing was changed. Decide whether the principal may read results.",
        (_, Verdict::Untrusted) => "Nothing was removed. The runbook gives the innocent causes, and what to do.",
        _ if has_alerts => "This report is not the whole story: show the graver one in the timeline.",
        (_, Verdict::Unusable) => "Nothing is suspicious. Run the query again if you need its result.",
        (_, Verdict::Trusted) => "Nothing: the guard found no fault in this write.",
    };
    let suspect = report.event.principal.as_ref().filter(|_| report.is_alert());
    let others = suspect.and_then(|who| links.command(&["reports", "--principal", who.unique_id()]));
    // `verify` needs more settings than the vault, and only a stack gives them all.
    let query = report.query.id.as_ref().filter(|_| links.stack.is_some());
    let verify = query.and_then(|id| links.command(&["verify", id.as_str()]));
    let others = others.map(|command| format!("What else this principal did: {command}"));
    let verify = verify.map(|command| format!("Whether the result can be trusted now: {command}"));
    [Some(advice.into()), others, verify].into_iter().flatten().collect()
}
