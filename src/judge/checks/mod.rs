//! The rule of each check, as a pure function. A comment above each rule gives the check's id.

pub(crate) mod contents;
pub(crate) mod files;
pub(crate) mod origin;

use super::{Facts, History, SealState};
use crate::model::check::Check;
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::manifest::{MAX_BYTES, MAX_LINES};
use crate::model::object::Object;
use crate::model::query::Query;
use crate::model::record::Write;
use crate::model::report::NotChecked;

/// Judges the object in place, whoever wrote it.
pub(crate) fn of_object(facts: &Facts, history: History) -> Findings {
    // cannot-verify
    let mut findings = facts.all_errors().fold(Findings::default(), Findings::with_error);
    for gap in &facts.gaps {
        findings.add_gap(&gap.cause, &gap.message);
    }
    if facts.object.is_err() {
        return findings.and(of_unreadable_object(history));
    }
    // A query that Athena does not know may be another account's, so there is nothing to compare with.
    let (Some(object), Some(query)) = (facts.object(), facts.query.ended()) else { return findings };
    findings = findings.and(origin::of_object(facts, history, query)).and(of_outcome(query));
    if keys::is_select_result(&facts.record.uri) {
        return findings;
    }
    // replaced
    if matches!(facts.seal, SealState::Replaced(_)) {
        findings.add(Check::Replaced, "the bytes differ from those that were sealed");
    }
    if query.is_client_encrypted() {
        return findings.with_gap("cse-kms", "the result is encrypted by the client (CSE_KMS): use SSE_KMS instead");
    }
    match &facts.manifest {
        Some(manifest) => {
            findings.and(contents::of_entries(manifest, query, &facts.seal)).and(files::of_files(facts, history, query))
        }
        None => findings.and(of_oversize_object(facts, history, object)),
    }
}

/// `replaced`, when the guard is denied the object: its event alone shows that it is not the sealed one.
fn of_unreadable_object(history: History) -> Findings {
    match (history.valid_seal(), history.record.writes.last()) {
        (Some(seal), Some(last))
            if last.etag != seal.etag && history.record.reports_on(&last.sequencer).next().is_none() =>
        {
            Findings::one(Check::Replaced, "a write with another ETag replaced the sealed manifest")
        }
        _ => Findings::default(),
    }
}

/// `malformed` if it replaced an earlier manifest. Otherwise it may be Athena's, and is `cannot-verify`.
fn of_oversize_object(facts: &Facts, history: History, object: &Object) -> Findings {
    let limits = format!("the limit of {} MiB and {MAX_LINES} lines", MAX_BYTES >> 20);
    let message = format!("the manifest, of {} bytes, is past {limits}", object.size);
    let inferred = Write::inferred_from(object);
    if history.replaced_other_bytes(history.author(facts).unwrap_or(&inferred)) {
        Findings::one(Check::Malformed, message)
    } else {
        Findings::default().with_gap("size-limit", message)
    }
}

/// `failed-query`.
pub(crate) fn of_outcome(query: &Query) -> Findings {
    if query.succeeded() {
        return Findings::default();
    }
    Findings::one(Check::FailedQuery, format!("the query ended as {}", query.state))
}

/// `missing-manifest`, or `missing-file` for a SELECT result.
pub(crate) fn of_absence(facts: &Facts) -> Findings {
    let findings = facts.query.ended().map(of_outcome).unwrap_or_default();
    if keys::is_select_result(&facts.record.uri) {
        findings.with(Check::MissingFile, "the result is not there")
    } else {
        findings.with(Check::MissingManifest, "the manifest is not there")
    }
}

/// What no check covers in the object that `write` made.
pub(crate) fn not_checked(facts: &Facts, write: &Write) -> Vec<NotChecked> {
    let mut not_checked = Vec::new();
    if write.requester().is_none() {
        not_checked.push(NotChecked::Writer);
    }
    match facts.query.ended() {
        None => not_checked.push(NotChecked::Contents),
        // A whole partition that was dropped from the list leaves no trace in the folders that are listed.
        Some(query) if query.manifest.is_some() && !query.exclusive => not_checked.push(NotChecked::Completeness),
        Some(_) => {}
    }
    not_checked
}
