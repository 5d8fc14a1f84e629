//! Who wrote each data file. Dates cannot show that, since a file can be swapped while its query runs.
//!
//! Under a watched location, a file is proven if the query's caller has a receipt for the ETag in place. Elsewhere no
//! events come, and it is proven if the bucket has kept every version and they all have that ETag.

use chrono::TimeDelta;

use super::{Facts, FoundFile, History};
use crate::Time;
use crate::config::Rules;
use crate::model::check::Check;
use crate::model::finding::{Findings, Tally};
use crate::model::manifest::Manifest;
use crate::model::principal::PrincipalId;
use crate::model::query::{EngineId, Query};
use crate::model::receipt::FileReceipts;
use crate::model::record::{ProofPlan, Seal};
use crate::model::uri::S3Uri;

/// A lifecycle rule can expire an old version after a day, and with it the sign of a swap.
const VERSIONS_LAST: TimeDelta = TimeDelta::days(1);

/// The files of a result that are not proven, by what is known of them.
#[derive(Debug, Default)]
pub(crate) struct FileProofs {
    /// A receipt or a version has another ETag than the file in place.
    pub rewritten: Tally,
    /// Only others than the caller have a receipt.
    pub by_others: Tally,
    /// The receipt may be on its way.
    pub awaiting_receipts: Tally,
    pub unprovable: Tally,
    /// What a seal keeps of this.
    pub plan: ProofPlan,
}

/// What there is to prove files with.
pub(crate) struct Sources<'a> {
    /// If it is not known, no receipt proves anything.
    pub caller: Option<&'a PrincipalId>,
    pub receipts: &'a FileReceipts,
    pub plan: ProofPlan,
    /// Whether the listing at hand is early enough for its versions to count.
    pub has_fresh_versions: bool,
}

impl FileProofs {
    pub(crate) fn of<'a>(files: impl Iterator<Item = (&'a str, &'a FoundFile)>, sources: Sources) -> Self {
        let mut proofs = Self::default();
        for (uri, file) in files {
            let needs_receipt = needs_receipt(&sources.plan.by_receipts, uri);
            let receipts = if needs_receipt { sources.receipts.of(uri) } else { &[] };
            let is_by_the_caller = |caller| receipts.iter().any(|receipt| receipt.principal.is_same_as(caller));
            if file.has_two_etags || receipts.iter().any(|receipt| receipt.etag != file.etag) {
                proofs.rewritten.add(uri);
            } else if needs_receipt {
                match sources.caller {
                    Some(caller) if is_by_the_caller(caller) => {}
                    Some(_) if !receipts.is_empty() => proofs.by_others.add(uri),
                    _ => proofs.awaiting_receipts.add(uri),
                }
            } else {
                let is_proven_now = sources.has_fresh_versions && !file.has_null_version;
                if !sources.plan.by_versions && !is_proven_now {
                    proofs.unprovable.add(uri);
                }
            }
        }
        proofs.plan = ProofPlan { by_versions: proofs.unprovable.count == 0, ..sources.plan };
        proofs
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.awaiting_receipts.count == 0 && self.unprovable.count == 0
    }

    /// `changed-file`.
    pub(crate) fn findings(&self) -> Findings {
        let mut findings = Findings::default();
        findings.add_tally(Check::ChangedFile, &self.rewritten, |files| {
            format!("{} written more than once, with different bytes", files.files_are())
        });
        findings.add_tally(Check::ChangedFile, &self.by_others, |files| {
            format!("{} written by another principal than the manifest is", files.files_are())
        });
        findings
    }
}

/// The proofs of a manifest's files, if they were listed.
pub(crate) fn of_result(facts: &Facts, history: History) -> Option<FileProofs> {
    let (listing, (manifest, query)) = (facts.listing.as_ref()?, facts.files_to_check()?);
    let sources = Sources {
        caller: history.original_in_place(facts).and_then(|original| original.principal()),
        receipts: &facts.receipts,
        plan: plan(facts, manifest, history.rules),
        has_fresh_versions: !facts.is_intact() && versions_count(query, facts.listed_at?),
    };
    Some(FileProofs::of(listing.found(manifest), sources))
}

pub(crate) fn versions_count(query: &Query, listed_at: Time) -> bool {
    listed_at - query.completed < VERSIONS_LAST
}

/// How the files of the manifest in place are to be proven.
pub(crate) fn plan(facts: &Facts, manifest: &Manifest, rules: &Rules) -> ProofPlan {
    match facts.record.seal.as_ref().filter(|_| facts.is_intact()) {
        Some(seal) => plan_of_seal(seal, rules),
        None => ProofPlan {
            by_receipts: rules.watch.iter().filter(|it| manifest.lists_any_under(it)).cloned().collect(),
            by_versions: false,
        },
    }
}

/// A seal goes by the locations that were watched when it was made. One of format 1 has proven nothing.
pub(crate) fn plan_of_seal(seal: &Seal, rules: &Rules) -> ProofPlan {
    seal.proof.clone().unwrap_or_else(|| ProofPlan { by_receipts: rules.watch.clone(), by_versions: false })
}

/// The guard keeps a receipt only for a name that Athena gives.
pub(crate) fn needs_receipt(watched: &[S3Uri], file: &str) -> bool {
    watched.iter().any(|location| location.holds(file)) && EngineId::find_in(file).is_some()
}
