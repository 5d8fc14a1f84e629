//! Did Athena write this, for this query?

use itertools::Itertools;

use crate::config::{ListMatch, Rules, WORKGROUPS, WRITERS};
use crate::judge::{Facts, History, QueryLookup};
use crate::model::check::{Check, Class};
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::object::{Encryption, Listed};
use crate::model::principal::Requester;
use crate::model::query::{EncryptionOption, Query, StatementKind};
use crate::model::record::Write;
use crate::model::report::Report;
use crate::model::text::span;
use crate::model::uri::{S3Uri, file_name};

const IAM_DID_NOT_ANSWER: &str = "iam";

/// Judges one write by its event, the writes before it and the query.
pub(crate) fn of_write(history: History, write: &Write) -> Findings {
    let findings = of_writer(history, write).and(of_earlier_writers(history, write));
    match history.query {
        QueryLookup::Ended(query) => {
            findings.and(of_timing(history, write, query)).and(of_query(query, &history.record.uri, history.rules))
        }
        QueryLookup::Unknown if keys::query_id(&history.record.uri).is_none() => {
            findings.with(Check::UnknownQuery, "the file name is no query id")
        }
        QueryLookup::Unknown => findings.and(unknown_query()),
        QueryLookup::Failed(error) => findings.with_error(error),
        QueryLookup::Running(_) | QueryLookup::PutOff => findings.with_gap("running", "the query has not ended"),
    }
}

/// Whether a finding shows that the write itself is not Athena's, and not merely that a setting may be wrong.
pub(crate) fn is_tampering_by_a_write(check: Check) -> bool {
    check.is_sign_of_tampering() && (check.class() == Class::Origin || check == Check::SecondWriter)
}

/// `unlisted-writer`.
pub(crate) fn of_writer(history: History, write: &Write) -> Findings {
    match write.requester() {
        Some(requester) => of_requester(requester, history.list_match(write), Check::UnlistedWriter, WRITERS),
        None => Findings::default(),
    }
}

/// Gives `check`, which is `unlisted-writer` or `unlisted-reader`, if the requester is not in the list `setting`.
pub(crate) fn of_requester(requester: &Requester, list_match: ListMatch, check: Check, setting: &str) -> Findings {
    match list_match {
        ListMatch::Listed => Findings::default(),
        ListMatch::Unlisted => Findings::one(check, format!("{} is not in {setting}", requester.name())),
        ListMatch::Unknown => {
            Findings::default().with_gap(IAM_DID_NOT_ANSWER, format!("IAM did not say who {} is", requester.name()))
        }
    }
}

/// Whether the report would be another if IAM had answered.
pub(crate) fn awaits_iam(report: &Report) -> bool {
    report.cause() == Some(IAM_DID_NOT_ANSWER)
}

/// Whether nothing else is against the result.
pub(crate) fn only_awaits_iam(report: &Report) -> bool {
    awaits_iam(report) && report.checks().all(|check| check == Check::CannotVerify || check.class() == Class::Routine)
}

/// `second-writer`: one query has one caller.
fn of_earlier_writers(history: History, write: &Write) -> Findings {
    if write.requester().is_none() {
        return Findings::default();
    }
    let others = || history.before(write).iter().filter(|earlier| earlier.session() != write.session());
    if let Some(rival) = others().find(|earlier| history.list_match(earlier) == ListMatch::Listed) {
        return Findings::one(Check::SecondWriter, format!("{} wrote this key earlier", describe_writer(rival)));
    }
    let unnamed = others().find(|earlier| history.list_match(earlier) == ListMatch::Unknown);
    unnamed.map(|earlier| of_writer(history, earlier)).unwrap_or_default()
}

pub(crate) fn describe_writer(write: &Write) -> String {
    let Some(requester) = write.requester() else { return "an unknown principal".into() };
    let session = requester.principal.session().map(|name| format!(" (session {name:?})"));
    format!("{}{}", requester.name(), session.unwrap_or_default())
}

fn of_timing(history: History, write: &Write, query: &Query) -> Findings {
    let mut findings = Findings::default();
    // late-write
    if write.time > query.last_moment() {
        let delay = span(write.time - query.completed);
        findings.add(Check::LateWrite, format!("written {delay} after the query completed"));
    }
    // overwritten: during the run, only what an unlisted principal left there may be written over.
    let mut replaced = history.before(write).iter().filter(|earlier| earlier.etag != write.etag);
    if write.time > query.completed && history.replaced_other_bytes(write) {
        findings.add(Check::Overwritten, "written over an earlier result after the query completed");
    } else if replaced.clone().any(|earlier| history.list_match(earlier) == ListMatch::Listed) {
        findings.add(Check::Overwritten, "written over a listed writer's result, and either could be Athena's");
    } else if let Some(unnamed) = replaced.find(|earlier| history.list_match(earlier) == ListMatch::Unknown) {
        findings = findings.and(of_writer(history, unnamed));
    }
    findings
}

/// `unknown-query`.
pub(crate) fn unknown_query() -> Findings {
    let message = "Athena knows no such query in this account and region, in its 45 days of history";
    Findings::one(Check::UnknownQuery, message)
}

/// `unlisted-workgroup`.
pub(crate) fn of_workgroup(query: &Query, rules: &Rules) -> Findings {
    if rules.allows_workgroup(&query.workgroup) {
        return Findings::default();
    }
    Findings::one(Check::UnlistedWorkgroup, format!("workgroup {} is not in {WORKGROUPS}", query.workgroup))
}

/// `wrong-location`, for a key that the query does not name.
pub(crate) fn of_key(query: &Query, uri: &S3Uri) -> Findings {
    match query.result() {
        Some(named) if named == uri => Findings::default(),
        Some(named) => Findings::one(Check::WrongLocation, format!("the query's result is {named}")),
        None => Findings::one(Check::WrongLocation, "the query writes no manifest"),
    }
}

fn of_query(query: &Query, uri: &S3Uri, rules: &Rules) -> Findings {
    let findings = of_workgroup(query, rules).and(of_key(query, uri));
    // wrong-location, for a key that the query names and never writes.
    if query.kind == StatementKind::NoResult && !findings.has(Check::WrongLocation) {
        return findings.with(Check::WrongLocation, "Athena names this key, but a statement of this kind writes none");
    }
    findings
}

/// Judges what the object in place, its versions and its `.metadata` say of its origin.
pub(crate) fn of_object(facts: &Facts, history: History, query: &Query) -> Findings {
    let mut findings = Findings::default();
    // foreign-owner
    if let Some(owner) = &facts.foreign_owner {
        findings.add(Check::ForeignOwner, format!("the object belongs to another account (canonical id {owner})"));
    }
    if keys::is_select_result(&facts.record.uri) {
        return findings.and(of_select_result(facts));
    }
    // Sealed bytes may since have been moved to another key, for example by UpdateObjectEncryption.
    if let Some(object) = facts.object().filter(|_| !facts.is_intact()) {
        findings = findings.and(of_encryption(&object.encryption, query));
    }
    match history.original_in_place(facts) {
        Some(original) => findings.and(of_original(history, original)),
        None => findings,
    }
}

/// Judges the original by the writes that followed it, and by its `.metadata`.
pub(crate) fn of_original(history: History, original: &Write) -> Findings {
    of_rivals(history, original).and(of_metadata(history, original))
}

/// `wrong-encryption`.
fn of_encryption(used: &Encryption, query: &Query) -> Findings {
    if query.encryption != Some(EncryptionOption::SseKms) {
        return Findings::default();
    }
    if !used.is_kms() {
        return Findings::one(Check::WrongEncryption, "the query asked for SSE-KMS, and the object lacks it");
    }
    // A query may name its key by ARN or by id. An alias cannot be compared with what S3 gives.
    let wanted = query.kms_key.as_deref().filter(|key| !key.contains("alias/")).map(file_name);
    match (wanted, used.kms_key.as_deref().map(file_name)) {
        (Some(wanted), Some(used)) if wanted != used => {
            Findings::one(Check::WrongEncryption, format!("the query asked for KMS key {wanted}, not {used}"))
        }
        _ => Findings::default(),
    }
}

/// `overwritten`: nothing keeps a SELECT result's bytes or column types, so any second ETag leaves them in doubt.
fn of_select_result(facts: &Facts) -> Findings {
    let has_two_etags = |writes: &[Write], versions: &[Listed]| {
        !writes.iter().map(|write| &write.etag).chain(versions.iter().map(|version| &version.etag)).all_equal()
    };
    if has_two_etags(&facts.record.writes, &facts.versions.versions) {
        Findings::one(Check::Overwritten, "the result was written more than once, with different bytes")
    } else if facts.metadata.as_ref().is_some_and(|it| has_two_etags(&it.writes, &it.versions.versions)) {
        Findings::one(Check::Overwritten, "the result's .metadata, which holds its column types, was overwritten")
    } else {
        Findings::default()
    }
}

/// `overwritten`: a forger may have written both before and after Athena, whose own write S3 dated a little late.
/// Only if the guard saw the rival replace a seal is it known that the original was there after completion.
fn of_rivals(history: History, original: &Write) -> Findings {
    let replaced_the_seal = |rival: &Write| {
        let intent = history.record.intent.iter().map(|intent| &intent.report);
        let mut reports = history.record.all_reports().chain(intent).filter(|saved| saved.write == rival.sequencer);
        reports.any(|saved| saved.findings.iter().any(|finding| finding.check == Check::Replaced))
    };
    match history.rivals(original).find(|rival| !replaced_the_seal(rival)) {
        None => Findings::default(),
        Some(rival) if history.list_match(rival) == ListMatch::Unknown => of_writer(history, rival),
        Some(rival) => {
            let message = format!("{} wrote other bytes early enough to be Athena's", describe_writer(rival));
            Findings::one(Check::Overwritten, message)
        }
    }
}

/// Whether the original alone cannot show who the caller is. An INSERT may write no manifest, so a forger's would be
/// the only one. And someone else who wrote before the original, or soon enough after it, may be the caller.
pub(crate) fn needs_metadata(history: History) -> bool {
    history.query.ended().is_some_and(Query::may_write_no_manifest) || history.is_contested()
}

/// Whether the manifest's writer is in doubt until the event of its `.metadata` comes.
pub(crate) fn awaits_metadata(facts: &Facts) -> bool {
    let has_receipt = facts.metadata.as_ref().is_some_and(|metadata| !metadata.writes.is_empty());
    !has_receipt && facts.query.ended().is_some_and(Query::may_write_no_manifest)
}

/// `second-writer`: Athena writes a query's `.metadata` as its caller too.
fn of_metadata(history: History, original: &Write) -> Findings {
    match history.other_writer_of_metadata(original) {
        Some(other) => {
            Findings::one(Check::SecondWriter, format!("{} wrote the query's .metadata", describe_writer(other)))
        }
        None => Findings::default(),
    }
}
