//! The second round of reads: a manifest's data files, and their receipts.

use futures_util::join;

use super::Sources;
use super::listing::EarlyPages;
use crate::aws::Depth;
use crate::aws::task::Task;
use crate::config::Rules;
use crate::judge::{Facts, Places, proof};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::manifest::Manifest;
use crate::model::object::Digest;
use crate::model::receipt::FileReceipts;
use crate::model::uri::S3Uri;
use crate::vault::FirstReceipts;

/// Reads that were started before they were known to be needed. What they turn out to lack is read later.
#[derive(Default)]
pub(super) struct Prefetched {
    pub pages: EarlyPages,
    receipts: Option<Task<FirstReceipts>>,
}

impl Prefetched {
    /// Most CTAS queries write to the folder beside their manifest, so its key alone says what to read.
    pub(super) fn of_table_folder(sources: &Sources, manifest: &S3Uri, depth: Depth) -> Self {
        let Some((folder, id)) = keys::table_folder(manifest).zip(keys::query_id(manifest)) else {
            return Self::default();
        };
        let receipts =
            sources.vault.clone().map(|vault| Task::start(async move { vault.first_receipts(id.as_str()).await }));
        Self { pages: sources.lister.first_pages([folder], depth), receipts }
    }
}

/// With `all_versions`, every place is listed whole and with its versions, as a reader's own query needs.
pub(super) async fn read(sources: &Sources, facts: &mut Facts, rules: &Rules, all_versions: bool, early: Prefetched) {
    let Some((manifest, query)) = facts.files_to_check() else { return };
    let places = Places::of(query, manifest, rules, facts.is_intact() && !all_versions);
    // Versions are the proof where no receipts are kept, and a seal has that proof already.
    let depth_of = |prefix: &S3Uri| {
        let has_receipts = sources.vault.is_some() && rules.watches(prefix) && !query.has_other_engine;
        if all_versions || !has_receipts && !facts.is_intact() { Depth::Versions } else { Depth::All }
    };
    let ranges = places.prefixes.iter().map(|prefix| (prefix.clone(), depth_of(prefix))).collect();
    let read_receipts = async {
        if places.gap.is_some() {
            return Ok(FileReceipts::default());
        }
        receipts(sources, facts, manifest, rules, early.receipts).await
    };
    let ((mut listing, errors), receipts) =
        join!(sources.lister.list(query, manifest, ranges, early.pages), read_receipts);
    listing.has_gap |= places.gap.is_some();

    let seal = facts.record.seal.as_ref().filter(|_| facts.is_intact()).zip(sources.vault.as_ref());
    if let Some((seal, vault)) = seal.filter(|(seal, _)| Digest::of(listing.files_json(manifest)) != seal.files_sha256)
    {
        let sealed_files = vault.sealed_files(&facts.record.uri, seal).await;
        facts.sealed_files = facts.or_note(sealed_files);
    }
    (facts.listing, facts.listed_at) = (Some(listing), Some(sources.now()));
    facts.gaps.extend(places.gap);
    facts.errors.extend(errors);
    facts.receipts = facts.or_note(receipts).unwrap_or_default();
}

async fn receipts(
    sources: &Sources,
    facts: &Facts,
    manifest: &Manifest,
    rules: &Rules,
    early: Option<Task<FirstReceipts>>,
) -> Result<FileReceipts, Error> {
    let Some(vault) = sources.vault.as_ref().filter(|_| facts.history(rules).wants_receipts(facts)) else {
        return Ok(FileReceipts::default());
    };
    let watched = proof::plan(facts, manifest, rules).by_receipts;
    let files =
        Vec::from_iter(manifest.entries().map(|(_, uri)| uri).filter(|uri| proof::needs_receipt(&watched, uri)));
    let at_hand = match early.filter(|_| !files.is_empty()) {
        Some(task) => Some(task.result().await?),
        None => None,
    };
    vault.receipts_of_files(&files, at_hand).await
}
