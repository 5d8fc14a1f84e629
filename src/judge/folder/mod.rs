//! A reader's judgement of a folder or a table: is every file in it one that a listed writer's query wrote?

mod listing;
mod seal;

use std::collections::HashSet;

use chrono::TimeDelta;

pub(crate) use self::listing::{FolderListing, Folders};
pub(crate) use self::seal::SealedFiles;
use super::answer::{Answer, Awaits, Reader};
use super::checks::files;
use super::proof::FileProofs;
use crate::Time;
use crate::model::check::Check;
use crate::model::finding::{Findings, Tally};
use crate::model::object::DataFile;
use crate::model::query::EngineId;
use crate::model::report::{FolderSummary, NotChecked, Report, Verdict};
use crate::model::text::counted;

/// How far the reader's clock may be behind Athena's. An engine id from further ahead is made up.
const CLOCK_BEHIND: TimeDelta = TimeDelta::minutes(5);

/// `seals` are all that the index has for the listing's engine ids. The caller names the report's subject.
pub(crate) fn answer(listing: FolderListing, mut seals: Vec<SealedFiles>, reader: Reader) -> Answer {
    seals.sort_by_key(|seal| seal.engine);
    let rest = Unsealed::of(&listing, &seals, reader);
    let mut findings = of_seals(&seals);
    // stray-file
    findings.add_tally(Check::StrayFile, &rest.stray, |files| {
        format!(
            "{} in no valid seal. So is any file from before the guard, from before it could verify folders, or older \
             than its records: --since takes those as they are",
            files.files_are()
        )
    });
    // missing-file
    if listing.files.is_empty() {
        findings.add(Check::MissingFile, "there is no file to read");
    }

    // Waiting is of no use once something is against the folder that no event can take back.
    findings = findings.and(doubts(&seals, false));
    let mut awaits = Awaits::Nothing;
    if findings.verdict() != Verdict::Untrusted {
        let mut passing = doubts(&seals, true);
        if let Some(example) = rest.awaiting_seals.examples.first() {
            passing.add_gap(
                "no-seal",
                format!("{} new and not sealed yet, such as {example}", rest.awaiting_seals.files_are()),
            );
        }
        if !passing.is_empty() {
            (findings, awaits) = (findings.and(passing), Awaits::Time);
        }
    }

    let mut report = Report::new(None, None, findings, reader.now);
    report.retryable = awaits != Awaits::Nothing;
    if rest.taken_as_they_are > 0 || seals.iter().any(|seal| matches!(seal.is_proven, Ok(false))) {
        report.not_checked.push(NotChecked::FileWriters);
    }
    report.not_checked.push(NotChecked::Completeness);
    report.folder = Some(FolderSummary {
        files: listing.files.len(),
        queries: seals.iter().filter(|seal| !seal.positions.is_empty()).count(),
        older_files: rest.taken_as_they_are,
        ..FolderSummary::default()
    });
    if report.verdict == Verdict::Trusted {
        let files = listing.files.into_iter();
        report.files =
            Some(files.map(|(uri, file)| DataFile { uri: uri.into(), etag: file.etag, size: file.size }).collect());
    }
    Answer { report, awaits }
}

/// The answer for a table whose rows are not the files of its folders. Nothing is against it, and nothing for it.
pub(crate) fn not_covered(reason: &str, now: Time) -> Answer {
    let mut report = Report::new(None, None, Findings::default().with_gap("not-covered", reason), now);
    report.verdict = Verdict::Unusable;
    report.folder = Some(FolderSummary { not_covered: true, ..FolderSummary::default() });
    Answer { report, awaits: Awaits::Nothing }
}

/// The files that no seal accounts for.
#[derive(Default)]
struct Unsealed {
    stray: Tally,
    awaiting_seals: Tally,
    taken_as_they_are: usize,
}

impl Unsealed {
    fn of(listing: &FolderListing, seals: &[SealedFiles], reader: Reader) -> Self {
        let mut is_sealed = vec![false; listing.files.len()];
        for position in seals.iter().flat_map(|seal| &seal.positions) {
            is_sealed[*position] = true;
        }
        let sealed_engines: HashSet<EngineId> = seals.iter().map(|seal| seal.engine).collect();
        let seal_may_come = |engine: EngineId| {
            !sealed_engines.contains(&engine)
                && engine.started() <= reader.now + CLOCK_BEHIND
                && reader.while_events_may_come(engine.started(), Awaits::Time) != Awaits::Nothing
        };
        let mut unsealed = Self::default();
        for ((uri, file), _) in listing.files.iter().zip(is_sealed).filter(|(_, is_sealed)| !is_sealed) {
            if listing.is_taken_as_it_is(file) {
                unsealed.taken_as_they_are += 1;
            } else if EngineId::of(uri.as_str()).is_some_and(seal_may_come) {
                unsealed.awaiting_seals.add(uri.as_str());
            } else {
                unsealed.stray.add(uri.as_str());
            }
        }
        unsealed
    }
}

fn of_seals(seals: &[SealedFiles]) -> Findings {
    let total = |tally: fn(&SealedFiles) -> &Tally| Tally::sum(seals.iter().map(tally));
    let proofs = FileProofs {
        rewritten: total(|seal| &seal.proofs.rewritten),
        by_others: total(|seal| &seal.proofs.by_others),
        ..FileProofs::default()
    };
    // changed-file
    let mut findings = files::changed_since_the_seal(&total(|seal| &seal.changed)).and(proofs.findings());
    // stray-file
    findings.add_tally(Check::StrayFile, &total(|seal| &seal.written_again), |files| {
        format!("{} sealed, but written again after the query", files.files_are())
    });
    // missing-file
    findings.add_tally(Check::MissingFile, &total(|seal| &seal.missing), |files| {
        format!("{} gone from a folder that still holds others of the same query", files.files_are())
    });
    findings.and(seals.iter().flat_map(|seal| seal.findings.clone()))
}

/// One `cannot-verify` for all the queries that are in doubt, either for now or for good.
fn doubts(seals: &[SealedFiles], may_pass: bool) -> Findings {
    let all = seals.iter().filter_map(|seal| Some((&seal.query, seal.is_proven.as_ref().err()?)));
    let mut doubts = all.filter(|(_, doubt)| (doubt.awaits != Awaits::Nothing) == may_pass);
    let Some((query, doubt)) = doubts.next() else { return Findings::default() };
    let others = match doubts.count() {
        0 => String::new(),
        count => format!(" ({} in doubt too)", counted(count, "more query is", "more queries are")),
    };
    Findings::default().with_gap(doubt.cause, format!("query {query}: {}{others}", doubt.message))
}
