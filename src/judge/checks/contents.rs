//! Is the list what the query produced? These checks need no listing.

use std::cmp::Reverse;

use itertools::{EitherOrBoth, Itertools};

use crate::judge::SealState;
use crate::model::check::Check;
use crate::model::finding::{Findings, Tally};
use crate::model::manifest::Manifest;
use crate::model::query::{EngineId, Query, StatementKind};
use crate::model::text::counted;

pub(crate) fn of_entries(manifest: &Manifest, query: &Query, seal: &SealState) -> Findings {
    let seal = if let SealState::Replaced(Ok(sealed)) = seal { Some(sealed) } else { None };
    let mut findings = foreign_entries(manifest, query, seal.is_some());
    // malformed
    findings.add_tally(Check::Malformed, &manifest.malformed, |lines| {
        let first = manifest.first_fault.as_deref().unwrap_or_default();
        format!("{} not s3://bucket/key: {first}", counted(lines.count, "line is", "lines are"))
    });
    // duplicate-entry
    findings.add_tally(Check::DuplicateEntry, &manifest.duplicates, |files| {
        format!("{} listed more than once", files.files_are())
    });
    // omitted-file
    if let Some(seal) = seal {
        findings = findings.and(differences(manifest, query, seal));
    } else if query.kind == StatementKind::Insert && query.succeeded() && manifest.count() == 0 {
        findings.add(Check::OmittedFile, "it lists nothing, but an INSERT of no rows writes no manifest");
    }
    findings
}

pub(super) fn omission(omitted: &Tally, total: usize) -> String {
    let verb = if omitted.count == 1 { "is" } else { "are" };
    format!("{} of the query's {} {verb} not listed", omitted.count, counted(total, "file", "files"))
}

/// The engine ids of this run that the entries have, the commonest first.
pub(crate) fn own_engine_ids(manifest: &Manifest, query: &Query) -> Vec<EngineId> {
    let own = manifest.engines().filter_map(|(id, count)| Some((Reverse(count), id.filter(|id| query.ran(*id))?)));
    own.sorted().map(|(_, id)| id).collect()
}

/// `foreign-entry`. A seal says more exactly than the names do which entries are the query's.
fn foreign_entries(manifest: &Manifest, query: &Query, is_sealed: bool) -> Findings {
    let own = own_engine_ids(manifest, query).first().copied();
    let is_named_otherwise = |id: Option<EngineId>| id.is_none() || id != own;
    let goes_by_names =
        !is_sealed && !query.has_other_engine && manifest.engines().any(|(id, _)| is_named_otherwise(id));
    let [mut outside, mut of_another_run] = <[Tally; 2]>::default();
    for (_, entry) in manifest.entries() {
        if !query.may_have_written(entry) {
            outside.add(entry);
        } else if goes_by_names && is_named_otherwise(EngineId::of(entry)) {
            of_another_run.add(entry);
        }
    }
    let outside = foreign(&outside, || format!("outside {}", query.locations.iter().join(" and ")));
    outside.and(foreign(&of_another_run, || "not named as this run's files are".into()))
}

fn differences(manifest: &Manifest, query: &Query, seal: &Manifest) -> Findings {
    let [mut unsealed, mut omitted] = <[Tally; 2]>::default();
    for side in manifest.sorted().merge_join_by(seal.sorted(), Ord::cmp) {
        match side {
            // One outside the query's location is counted as that.
            EitherOrBoth::Left(entry) if query.may_have_written(entry) => unsealed.add(entry),
            EitherOrBoth::Right(file) => omitted.add(file),
            _ => {}
        }
    }
    let mut findings = foreign(&unsealed, || "not in the sealed manifest".into());
    findings.add_tally(Check::OmittedFile, &omitted, |files| omission(files, seal.count()));
    findings
}

fn foreign(entries: &Tally, cause: impl FnOnce() -> String) -> Findings {
    let mut findings = Findings::default();
    findings.add_tally(Check::ForeignEntry, entries, |entries| format!("{} {}", entries.entries_are(), cause()));
    findings
}
