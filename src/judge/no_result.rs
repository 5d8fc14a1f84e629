//! A reader's answer when no manifest or SELECT result is there. A reader may go on if the statement wrote none, so
//! that takes evidence: a deleted manifest must not pass for it.

use super::checks::{self, origin};
use super::{Answer, Awaits, Facts, History, Reader, own_query};
use crate::model::check::Check;
use crate::model::finding::Findings;
use crate::model::query::{Query, StatementKind};
use crate::model::record::{Change, Record};
use crate::model::report::{Action, Report};
use crate::model::uri::S3Uri;

/// For a query that names no key in a watched location, such as one with managed results.
pub(crate) fn answer_without_a_key(query: &Query, reader: Reader) -> Answer {
    let mut findings = checks::of_outcome(query).and(origin::of_workgroup(query, reader.rules));
    if query.kind == StatementKind::Unknown && findings.is_empty() {
        findings.add_gap("unknown-result", "its OutputLocation is not named as Athena's results are");
    }
    wrote_none(None, query, findings, reader)
}

pub(super) fn answer(facts: &Facts, reader: Reader) -> Answer {
    let (uri, query) = (&facts.record.uri, facts.query.ended());
    let missing = |findings: Findings, awaits| {
        let report = Report::new(Some(uri), query, findings.and(checks::of_absence(facts)), reader.now);
        Answer { report: Report { retryable: awaits != Awaits::Nothing, ..report }, awaits }
    };
    if let Some(findings) = why_it_was_quarantined(&facts.record) {
        return missing(findings, Awaits::Nothing);
    }
    let Some(query) = query else { return missing(Findings::default(), Awaits::Nothing) };
    let findings = origin::of_workgroup(query, reader.rules).and(origin::of_key(query, uri));
    if !query.succeeded() || once_existed(facts) {
        return missing(findings, Awaits::Nothing);
    }
    if query.kind == StatementKind::NoResult {
        return wrote_none(Some(uri), query, findings, reader);
    }
    if !query.may_write_no_manifest() || !reader.has_vault {
        return missing(findings, Awaits::Nothing);
    }
    // Athena writes the `.metadata` of an INSERT in any case. Its receipt shows that the query's events are arriving.
    if !origin::awaits_metadata(facts) {
        return wrote_none(Some(uri), query, findings.and(of_metadata_writers(facts, reader)), reader);
    }
    if !reader.options.allows_no_manifest || !findings.is_empty() {
        return missing(findings, Awaits::Nothing);
    }
    let message = "no event has come for its .metadata, so an INSERT of no rows cannot be told from a deleted manifest";
    missing(findings.with_gap("no-event", message), reader.while_events_may_come(query.completed, Awaits::Time))
}

fn wrote_none(uri: Option<&S3Uri>, query: &Query, findings: Findings, reader: Reader) -> Answer {
    let no_manifest = findings.is_empty();
    let findings = findings.with(Check::MissingManifest, "the statement wrote no manifest");
    Answer {
        report: Report { no_manifest, ..Report::new(uri, Some(query), findings, reader.now) },
        awaits: Awaits::Nothing,
    }
}

fn once_existed(facts: &Facts) -> bool {
    let has_versions = facts.versions.has_delete_marker || !facts.versions.versions.is_empty();
    has_versions || facts.was_deleted || !facts.record.writes.is_empty()
}

/// The findings on the object that the guard removed last, or set out to remove.
fn why_it_was_quarantined(record: &Record) -> Option<Findings> {
    let intended = record.intent.iter().find(|intent| intent.change == Some(Change::Remove)).map(|it| &it.report);
    let report = intended.or_else(|| record.all_reports().rfind(|saved| saved.action == Action::Quarantined))?;
    Some(Findings::default().and(report.findings.clone()))
}

/// The origin checks, on the `.metadata` in place of the manifest.
fn of_metadata_writers(facts: &Facts, reader: Reader) -> Findings {
    let history = facts.history(reader.rules);
    let record = Record { writes: history.metadata.to_vec(), ..Record::new(facts.record.uri.clone()) };
    let history = History { record: &record, ..history };
    let mut findings = Findings::default();
    for write in &record.writes {
        findings = findings.and(origin::of_write(history, write));
        findings = findings.and(reader.options.own_query.iter().flat_map(|own| own_query::of_caller(write, own)));
    }
    findings
}
