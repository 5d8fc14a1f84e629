//! Did Athena write this, for this query?

use chrono::TimeDelta;

use crate::config::{ListMatch, WORKGROUPS, WRITERS};
use crate::judge::History;
use crate::model::arn::Arn;
use crate::model::check::Check;
use crate::model::error::Fact;
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::object::Object;
use crate::model::query::EncryptionOption;
use crate::model::query::Query;
use crate::model::record::Write;
use crate::model::text::span;

/// Allows for the clocks of S3 and Athena to differ.
const LATE: TimeDelta = TimeDelta::seconds(5);

pub(crate) fn of_writer(write: &Write, list_match: ListMatch) -> Findings {
    of_list_match(write, list_match, Check::UnlistedWriter, WRITERS)
}

/// Gives `check` if the principal is not in the list that `setting` names.
pub(crate) fn of_list_match(write: &Write, list_match: ListMatch, check: Check, setting: &str) -> Findings {
    match list_match {
        ListMatch::Listed => Findings::default(),
        ListMatch::Unlisted => Findings::one(check, format!("{} is not in {setting}", who(write))),
        ListMatch::Unknown => Findings::one(
            Check::CannotVerify,
            format!("IAM did not say who {} is: it takes iam:ListRoles and iam:ListUsers", who(write)),
        ),
    }
}

fn who(write: &Write) -> &str {
    let id = || write.request.principal.as_ref().map(|principal| principal.unique_id());
    write.request.arn.as_ref().map(Arn::as_str).or_else(id).unwrap_or("an unknown principal")
}

/// Judges one write by its event, the writes before it and the query.
pub(crate) fn of_write(history: History, write: &Write) -> Findings {
    let findings = if write.is_inferred() { Findings::default() } else { of_principal(history, write) };
    match history.query {
        Fact::Known(query) => findings.and(of_timing(history, write, query)).and(of_query(history, query)),
        Fact::Absent if keys::query_id(&history.record.uri).is_none() => {
            findings.with(Check::UnknownQuery, "the file name is no query id")
        }
        Fact::Absent => findings.and(unknown_query()),
        Fact::OutOfReach(why) => findings.with(Check::CannotVerify, why),
    }
}

pub(crate) fn unknown_query() -> Findings {
    Findings::one(
        Check::UnknownQuery,
        "Athena knows no such query in this account and region, in its 45 days of history",
    )
}

fn of_principal(history: History, write: &Write) -> Findings {
    let findings = of_writer(write, history.list_match(write));
    let mut others = history.before(write).iter().filter(|earlier| earlier.session() != write.session());
    if let Some(rival) = others.clone().find(|earlier| history.list_match(earlier) == ListMatch::Listed) {
        let name = rival.session().and_then(|(_, name)| name);
        let name = name.map(|name| format!(" (session {name:?})")).unwrap_or_default();
        findings.with(Check::SecondWriter, format!("{}{name} wrote this key earlier", who(rival)))
    } else if let Some(unnamed) = others.find(|earlier| history.list_match(earlier) == ListMatch::Unknown) {
        findings.and(of_writer(unnamed, ListMatch::Unknown))
    } else {
        findings
    }
}

fn of_timing(history: History, write: &Write, query: &Query) -> Findings {
    let mut findings = Findings::default();
    let delay = write.time() - query.completed;
    if delay > LATE {
        findings.add(Check::LateWrite, format!("written {} after the query completed", span(delay)));
    }
    // Before completion, that is Athena's own retry.
    if delay > TimeDelta::zero() && history.before(write).iter().any(|earlier| earlier.etag != write.etag) {
        findings.add(Check::Overwritten, "written over an earlier manifest after the query completed");
    }
    findings
}

fn of_query(history: History, query: &Query) -> Findings {
    let mut findings = Findings::default();
    if !history.rules.allows_workgroup(&query.workgroup) {
        findings.add(Check::UnlistedWorkgroup, format!("workgroup {} is not in {WORKGROUPS}", query.workgroup));
    }
    match &query.manifest {
        Some(uri) if *uri == history.record.uri => {}
        Some(uri) => findings.add(Check::WrongLocation, format!("the query's manifest is {uri}")),
        None => findings.add(Check::WrongLocation, "the query writes no manifest"),
    }
    findings
}

/// Judges what the object itself says of its origin.
pub(crate) fn of_object(object: &Object, foreign_owner: Option<&str>, query: &Query) -> Findings {
    let mut findings = Findings::default();
    if let Some(owner) = foreign_owner {
        findings.add(Check::ForeignOwner, format!("the object belongs to another account (canonical id {owner})"));
    }
    if query.encryption != Some(EncryptionOption::SseKms) {
        return findings;
    }
    let is_kms = object.encryption.is_kms();
    // A query may name its key by ARN or by id. An alias cannot be compared with what S3 gives.
    let wanted = query.kms_key.as_deref().filter(|key| !key.contains("alias/")).map(key_id);
    match (wanted, object.encryption.kms_key.as_deref().map(key_id)) {
        _ if !is_kms => findings.add(Check::WrongEncryption, "the query asked for SSE-KMS, and the object lacks it"),
        (Some(wanted), Some(used)) if wanted != used => {
            findings.add(Check::WrongEncryption, format!("the query asked for KMS key {wanted}, not {used}"));
        }
        _ => {}
    }
    findings
}

fn key_id(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(_, id)| id)
}
