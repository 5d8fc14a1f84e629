//! A reader's judgement: can the object in place be trusted now?

use chrono::TimeDelta;

use super::checks::{self, origin};
use super::{Facts, Sealed};
use crate::Time;
use crate::config::{Rules, VAULT};
use crate::model::check::Check;
use crate::model::error::Fact;
use crate::model::finding::Findings;
use crate::model::query::{Query, StatementKind};
use crate::model::record::{Record, Write};
use crate::model::report::{Action, Draft, Report, Verdict};

/// After this long, an event that has not come is not coming.
const PATIENCE: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a> {
    pub rules: &'a Rules,
    pub has_vault: bool,
    /// Takes a manifest that the guard never saw as it would if the list of writers were `*`.
    pub forgives_no_record: bool,
    pub now: Time,
}

/// A report that is `retryable` may change once the guard has caught up.
pub(crate) fn answer(facts: &Facts, reader: Reader) -> Report {
    let history = facts.history(reader.rules);
    let object = match &facts.object {
        Fact::Known(object) => object,
        Fact::Absent => return answer_without_manifest(Some(facts), facts.query.known(), reader),
        Fact::OutOfReach(_) => return history.draft(None, checks::of_object(facts)).report(reader.now),
    };
    let is_sealed = matches!(facts.sealed, Some(Sealed::Same { .. }));
    let inferred = Write::inferred(object);
    let write = if is_sealed { history.original() } else { history.author(facts) }.unwrap_or(&inferred);
    let mut findings = origin::of_write(history, write).and(checks::of_object(facts));
    let mut retryable = false;
    if let Some((why, may_pass)) = (findings.is_empty() && !is_sealed).then(|| unsealed(facts, write, reader)).flatten()
    {
        findings.add(Check::CannotVerify, why);
        retryable = may_pass;
    }
    let mut report = history.report(write, findings, Action::None, reader.now);
    report.retryable = retryable;
    report.object.etag = Some(object.etag.clone());
    report.object.version_id = object.version.clone();
    report.object.sha256 = facts.sha256.clone();
    report.not_checked = checks::not_checked(&facts.query, !write.is_inferred());
    report
}

/// Why a manifest with no finding and no seal is still not trusted, and whether that may pass.
fn unsealed(facts: &Facts, write: &Write, reader: Reader) -> Option<(String, bool)> {
    let record = &facts.record;
    let mut earlier = record.reports.iter().map(|saved| &saved.report).filter(|it| it.verdict != Verdict::Trusted);
    let refusal = earlier.rfind(|report| report.object.etag == write.etag);
    let takes_anyone = reader.rules.takes_anyone(&record.uri) || reader.forgives_no_record && record.writes.is_empty();
    Some(match refusal {
        Some(report) => (format!("the guard did not seal it: its report {} says {}", report.id, report.verdict), false),
        None if reader.has_vault && reader.now - write.time() < PATIENCE && !reader.forgives_no_record => {
            ("the guard has not sealed it yet".into(), true)
        }
        None if !write.is_inferred() => ("the vault has no seal of it".into(), false),
        None if takes_anyone => return None,
        None if reader.has_vault => ("the guard has no record of who wrote it".into(), false),
        None => {
            (format!("only the guard knows who wrote it: set {VAULT}, or take any writer with --writers '*'"), false)
        }
    })
}

/// The answer when no manifest is there. `facts` is absent if the query names no place for one.
pub(crate) fn answer_without_manifest(facts: Option<&Facts>, query: Option<&Query>, reader: Reader) -> Report {
    let record = facts.map(|facts| &facts.record);
    let is_record_known = facts.is_none_or(|facts| facts.gaps.is_empty());
    let wrote_none = is_record_known && query.is_some_and(|query| may_have_written_none(query, record, reader));
    let findings = match wrote_none {
        true => Findings::one(Check::MissingManifest, "the statement wrote no manifest"),
        false => checks::of_absence(query),
    };
    let draft = Draft { uri: record.map(|record| &record.uri), write: None, query, findings, action: Action::None };
    Report { no_manifest: wrote_none, ..draft.report(reader.now) }
}

fn may_have_written_none(query: &Query, record: Option<&Record>, reader: Reader) -> bool {
    query.succeeded()
        && record.is_none_or(|record| record.writes.is_empty())
        && match query.kind {
            StatementKind::NoManifest => true,
            // Only the vault can tell an INSERT of no rows from one whose manifest was deleted.
            StatementKind::Insert | StatementKind::Unknown => reader.has_vault,
            StatementKind::Ctas | StatementKind::Unload => false,
        }
}

impl Reader<'_> {
    /// Whether `no_manifest` rests on the lack of a record that may yet come.
    pub(crate) fn expects_record(&self, query: &Query) -> bool {
        query.kind != StatementKind::NoManifest && self.now - query.completed < PATIENCE
    }
}
