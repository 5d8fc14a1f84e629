//! The rule of each check, as a pure function.

pub(crate) mod contents;
pub(crate) mod files;
pub(crate) mod origin;

use super::{Facts, Sealed};
use crate::model::check::Check;
use crate::model::error::Fact;
use crate::model::finding::Findings;
use crate::model::manifest::{MAX_BYTES, MAX_LINES};
use crate::model::query::Query;
use crate::model::report::NotChecked;

/// Judges the object in place, whoever wrote it.
pub(crate) fn of_object(facts: &Facts) -> Findings {
    let mut findings = Findings::default();
    facts.gaps.iter().for_each(|why| findings.add(Check::CannotVerify, why));
    let (object, query) = match (&facts.object, facts.query.known()) {
        (Fact::OutOfReach(why), _) => return findings.with(Check::CannotVerify, why),
        (Fact::Known(object), Some(query)) => (object, query),
        // A query that Athena does not know may be another account's, so there is nothing to compare with.
        _ => return findings,
    };
    findings = findings.and(origin::of_object(object, facts.foreign_owner.as_deref(), query)).and(of_outcome(query));
    let seal = match &facts.sealed {
        Some(Sealed::Replaced(sealed)) => Some(&**sealed),
        _ => None,
    };
    if seal.is_some() {
        findings.add(Check::Replaced, "the bytes differ from those that were sealed");
    }
    match &facts.manifest {
        Some(manifest) => findings.and(contents::of_entries(manifest, query, seal)).and(files::of_files(facts, query)),
        None if query.is_client_encrypted() => {
            findings.with(Check::CannotVerify, "the result is encrypted by the client (CSE_KMS): use SSE_KMS instead")
        }
        None => {
            let limits = format!("the limit of {} MiB and {MAX_LINES} lines", MAX_BYTES >> 20);
            let check = if seal.is_some() { Check::Malformed } else { Check::CannotVerify };
            findings.with(check, format!("the manifest, of {} bytes, is past {limits}", object.size))
        }
    }
}

pub(crate) fn of_outcome(query: &Query) -> Findings {
    match query.succeeded() {
        true => Findings::default(),
        false => Findings::one(Check::FailedQuery, format!("the query ended as {}", query.state)),
    }
}

pub(crate) fn of_absence(query: Option<&Query>) -> Findings {
    query.map(of_outcome).unwrap_or_default().with(Check::MissingManifest, "the manifest is not there")
}

pub(crate) fn not_checked(query: &Fact<Query>, is_writer_known: bool) -> Vec<NotChecked> {
    let of_contents = match query {
        Fact::Known(query) if query.exclusive => None,
        // A whole partition that was dropped from the list leaves no trace in the folders that are looked at.
        Fact::Known(_) => Some(NotChecked::Completeness),
        _ => Some(NotChecked::Contents),
    };
    (!is_writer_known).then_some(NotChecked::Writer).into_iter().chain(of_contents).collect()
}
