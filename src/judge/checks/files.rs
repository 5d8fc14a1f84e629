//! Are the data files as the query left them, and are they all listed?

use std::collections::HashMap;

use super::contents::omission;
use crate::judge::{Facts, FileListing, History, proof};
use crate::model::check::Check;
use crate::model::finding::{Findings, Tally};
use crate::model::manifest::Manifest;
use crate::model::query::Query;

pub(crate) fn of_files(facts: &Facts, history: History, query: &Query) -> Findings {
    let (Some(listing), Some(manifest)) = (&facts.listing, &facts.manifest) else { return Findings::default() };
    let mut findings = Findings::default();

    // omitted-file
    findings.add_tally(Check::OmittedFile, &listing.omitted(), |files| {
        if listing.has_seen_enough() {
            return format!("at least {} of the query's files are not listed", files.count);
        }
        omission(files, files.count + listing.found(manifest).count())
    });
    // stray-file
    findings.add_tally(Check::StrayFile, &listing.stray, |files| {
        format!("{} beside the query's, and not of its writing", files.files_are())
    });
    // missing-file
    if listing.is_whole() {
        let gone: Tally = listing.not_found(manifest).filter(|uri| query.may_have_written(uri)).collect();
        findings.add_tally(Check::MissingFile, &gone, |files| format!("{} listed but gone", files.files_are()));
    }
    // changed-file
    findings = findings.and(of_changes(facts, listing, manifest, query));
    if let Some(proofs) = proof::of_result(facts, history) {
        findings = findings.and(proofs.findings());
    }
    findings.and(of_touched(facts))
}

/// `changed-file`, by the mark of a release that kept no receipts.
pub(crate) fn of_touched(facts: &Facts) -> Findings {
    let Some(engine) = facts.touched else { return Findings::default() };
    let message = format!("an unlisted principal wrote a file with this query's engine id {}", engine.as_str());
    Findings::one(Check::ChangedFile, message)
}

/// A sealed file is compared with the seal. Any other must be dated within the run, and before the manifest.
fn of_changes(facts: &Facts, listing: &FileListing, manifest: &Manifest, query: &Query) -> Findings {
    if let Some(sealed) = &facts.sealed_files {
        let sealed: HashMap<_, _> = sealed.iter().map(|file| (&*file.uri, (&file.etag, file.size))).collect();
        let differing = listing.found(manifest).filter(|(uri, file)| sealed.get(uri) != Some(&(&file.etag, file.size)));
        changed_since_the_seal(&differing.map(|(uri, _)| uri).collect())
    } else if let Some(object) = facts.object().filter(|_| !facts.is_intact()) {
        let run = query.earliest()..=query.latest().min(object.modified);
        let outside = listing.found(manifest).filter(|(_, file)| !run.contains(&file.modified));
        changed(&outside.map(|(uri, _)| uri).collect(), "dated outside the query's run, or after the manifest")
    } else {
        Findings::default()
    }
}

pub(crate) fn changed_since_the_seal(files: &Tally) -> Findings {
    changed(files, "not as when the manifest was sealed")
}

fn changed(files: &Tally, how: &str) -> Findings {
    let mut findings = Findings::default();
    findings.add_tally(Check::ChangedFile, files, |files| format!("{} {how}", files.files_are()));
    findings
}
