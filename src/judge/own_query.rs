//! A reader that started the query knows who its caller is, and so may need no event.

use chrono::TimeDelta;

use super::checks::origin::describe_writer;
use super::{Facts, FoundFile, Reader};
use crate::model::check::Check;
use crate::model::finding::Findings;
use crate::model::principal::Requester;
use crate::model::query::{Query, StatementKind};
use crate::model::record::Write;
use crate::model::uri;

/// It is well within the day after which a lifecycle rule can expire a version.
const MAX_AGE: TimeDelta = TimeDelta::hours(1);

/// `unlisted-writer`: the result's caller must be the reader.
pub(super) fn of_caller(write: &Write, reader: &Requester) -> Findings {
    if write.principal().is_none_or(|caller| caller.is_same_as(&reader.principal)) {
        return Findings::default();
    }
    let (writer, reader) = (describe_writer(write), reader.principal.as_str());
    Findings::one(Check::UnlistedWriter, format!("{writer} wrote it, and not {reader}, who started the query"))
}

/// Whether the statement is sure to have written a result, so that a lone version cannot be a forger's.
pub(crate) fn always_writes_a_result(query: &Query) -> bool {
    match query.kind {
        StatementKind::Select | StatementKind::Unload => query.succeeded(),
        // Only the SQL shows that a CTAS is no Iceberg one, and `exclusive` says that the SQL was understood.
        StatementKind::Ctas => query.succeeded() && query.exclusive && !query.has_other_engine,
        StatementKind::Insert | StatementKind::NoResult | StatementKind::Unknown => false,
    }
}

/// Athena wrote one version of each object. If that is the only one, and nobody can delete any, it is Athena's.
pub(super) fn is_proven_by_versions(facts: &Facts, reader: Reader) -> bool {
    let Some(query) = facts.query.ended().filter(|query| always_writes_a_result(query)) else { return false };
    let is_locked = |object: &str| {
        let lock = uri::split(object).and_then(|(bucket, _)| facts.version_locks.get(bucket));
        lock.is_some_and(|lock| lock.covers(object))
    };
    let result_is_proven = match (&facts.versions.versions[..], facts.object()) {
        ([only], Some(object)) => only.is_versioned() && only.etag == object.etag && is_locked(only.uri.as_str()),
        _ => false,
    };
    let file_is_proven =
        |(uri, file): (&str, &FoundFile)| file.versions == 1 && !file.has_null_version && is_locked(uri);
    let files_are_proven = match (&facts.listing, &facts.manifest) {
        (Some(listing), Some(manifest)) => listing.found(manifest).all(file_is_proven),
        _ => query.kind == StatementKind::Select,
    };
    reader.now - query.completed < MAX_AGE && result_is_proven && files_are_proven
}
