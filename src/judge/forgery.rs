//! When the object in place is `forged`. The guard removes what is, so this rule must never fit Athena's own bytes.

use super::{Facts, History, SealState, checks};
use crate::Time;
use crate::model::check::{Check, Class};
use crate::model::finding::Findings;
use crate::model::object::ETag;
use crate::model::query::Query;
use crate::model::record::Write;
use crate::model::report::{Report, Verdict};

/// A report on the object in place, which `write` made.
pub(super) fn report_in_place(facts: &Facts, history: History, write: &Write, findings: Findings, now: Time) -> Report {
    let is_forged = is_forged(facts, history, write, &findings);
    let mut report = history.report(write, findings, now);
    report.object.sha256 = facts.sha256.clone();
    report.not_checked = checks::not_checked(facts, write);
    if is_forged {
        report.verdict = Verdict::Forged;
        report.identify(Some(&write.sequencer));
    }
    report
}

/// It takes two independent signals, so that no one wrong setting or belief about Athena can remove a manifest.
fn is_forged(facts: &Facts, history: History, write: &Write, findings: &Findings) -> bool {
    let Some(query) = history.query.ended() else { return false };
    if write.time <= query.completed || !findings.has_class(Class::Origin) || !findings.has_class(Class::Contents) {
        return false;
    }
    if is_a_copy_of_the_original(facts, history, write, query) {
        return false;
    }
    let is_compared_with_a_seal = matches!(facts.seal, SealState::Replaced(_));
    is_compared_with_a_seal
        || has_what_athena_never_writes(facts, findings)
        || !may_be_athenas(facts, history, write, query)
}

fn is_a_copy_of_the_original(facts: &Facts, history: History, write: &Write, query: &Query) -> bool {
    history.original().is_some_and(|original| {
        !history.is_original(write) && original.time <= query.last_moment() && has_the_bytes_of(facts, original)
    })
}

fn has_the_bytes_of(facts: &Facts, write: &Write) -> bool {
    facts.object().is_some_and(|object| object.etag == write.etag)
        || facts.sha256.is_some() && facts.sha256 == write.sha256
}

/// A planted file can give Athena's own manifest an `omitted-file`, and its own manifest can be past the size limit.
fn has_what_athena_never_writes(facts: &Facts, findings: &Findings) -> bool {
    let has_bad_lines = findings.has(Check::Malformed) && facts.manifest.is_some();
    has_bad_lines || findings.has(Check::DuplicateEntry) || findings.has(Check::ForeignEntry)
}

/// Whether the object may hold the bytes of a write that is dated early enough to be Athena's.
fn may_be_athenas(facts: &Facts, history: History, write: &Write, query: &Query) -> bool {
    let Some(object) = facts.object() else { return false };
    // Under SSE-KMS a copy gets a new ETag. If the guard never saw the bytes, only their size can be compared.
    let may_be_a_copy =
        |early: &Write| object.encryption.is_kms() && early.sha256.is_none() && early.size == Some(object.size);
    let mut early_writes = history.record.writes.iter().chain([write]).filter(|it| it.time <= query.last_moment());
    // Of the early writes that a storm pushed out of the record, only the ETags are left.
    let may_be_a_copy_of_a_forgotten_write = |etag: &ETag| *etag == object.etag || object.encryption.is_kms();
    early_writes.any(|early| has_the_bytes_of(facts, early) || may_be_a_copy(early))
        || history.record.other_etags.iter().any(may_be_a_copy_of_a_forgotten_write)
}
