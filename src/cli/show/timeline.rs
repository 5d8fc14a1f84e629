//! The writes to one key, and what the guard did about them, in order of time.

use itertools::Itertools;

use crate::Time;
use crate::cli::output::table;
use crate::model::object::ETag;
use crate::model::principal::Request;
use crate::model::record::{Record, SavedReport};
use crate::model::report::Action;
use crate::render::brief_who;

/// A key can have a thousand receipts. A record has fewer writes than this.
const MAX_LATEST_WRITES: usize = 30;

#[derive(Default)]
struct Row {
    time: Time,
    what: String,
    who: String,
    etag: String,
    reports: String,
}

pub(super) fn timeline(record: &Record) -> String {
    let mut rows = Vec::new();
    if let Some(query) = &record.query {
        rows.push(Row { time: query.submitted, what: "query submitted".into(), ..Row::default() });
    }
    let first_and_latest = record.writes.iter().take(1).chain(record.writes.iter().skip(1).tail(MAX_LATEST_WRITES));
    for write in first_and_latest {
        let reports = record.reports_on(&write.sequencer).map(verdict_and_id).join(", ");
        rows.push(written(record, &write.request(), Some(&write.etag), reports));
    }
    if let Some(query) = &record.query {
        let what = format!("query {}", query.state.to_string().to_lowercase());
        rows.push(Row { time: query.completed, what, ..Row::default() });
    }
    for report in record.all_reports() {
        // A report can be about a write that no event told of, or that the record has dropped.
        if record.writes.iter().all(|write| write.sequencer != report.write) {
            rows.push(written(record, &report.event, report.etag.as_ref(), verdict_and_id(report)));
        }
        match report.action {
            Action::None => {}
            Action::Failed => rows.push(by_the_guard(report.time, "failed to undo")),
            action => rows.push(by_the_guard(report.time, action.into_str())),
        }
    }
    if let Some(intent) = &record.intent {
        rows.push(by_the_guard(intent.report.time, "still trying to undo"));
    }
    rows.sort_by_key(|row| row.time);
    let cells = |row: Row| [row.time.format("%F %T%.3f").to_string(), row.what, row.who, row.etag, row.reports];
    table(&["TIME (UTC)", "WHAT", "WHO", "ETAG", "REPORT"], rows.into_iter().map(cells))
}

fn written(record: &Record, request: &Request, etag: Option<&ETag>, reports: String) -> Row {
    let is_sealed = record.seal.as_ref().is_some_and(|seal| Some(&seal.etag) == etag);
    let start: String = etag.map_or("", ETag::as_str).chars().take(8).collect();
    Row {
        time: request.time.unwrap_or_default(),
        what: "written".into(),
        who: brief_who(request).unwrap_or("?".into()),
        etag: if is_sealed { format!("{start} (the seal's)") } else { start },
        reports,
    }
}

fn by_the_guard(time: Time, what: &str) -> Row {
    Row { time, what: what.into(), who: "the guard".into(), ..Row::default() }
}

fn verdict_and_id(report: &SavedReport) -> String {
    format!("{} {}", report.verdict, report.id)
}
