//! The facts that a reader of a folder needs: its files, and what the vault holds on the queries that wrote them.

mod listing;

use futures_util::try_join;

pub(crate) use self::listing::list;
use super::for_reader::touched;
use super::{Gathered, Sources, key_history, manifest};
use crate::config::Rules;
use crate::judge::folder::FolderListing;
use crate::judge::{Facts, proof};
use crate::model::error::Error;
use crate::model::query::EngineId;
use crate::model::uri::S3Uri;
use crate::vault::Vault;

/// What has been done since the last such note, for a progress bar.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Progress {
    FilesListed(usize),
    QueriesFound(usize),
    QueryRead,
}

#[derive(Clone, Copy)]
pub(crate) struct SealRequest<'a> {
    pub vault: &'a Vault,
    pub rules: &'a Rules,
    pub listing: &'a FolderListing,
    /// Whether the vault has anything under `touched/`. Most have not, which spares a read for each query.
    pub has_touched_marks: bool,
}

/// Reads the record at `record_uri`, and all that its seal stands on. Gives `None` if it has no valid seal.
pub(crate) async fn sealed<'a>(
    sources: &'a Sources,
    SealRequest { vault, rules, listing, has_touched_marks }: SealRequest<'_>,
    engine: EngineId,
    record_uri: &S3Uri,
) -> Result<Option<Gathered<'a>>, Error> {
    let Some(record) = vault.record_at(record_uri).await? else { return Ok(None) };
    let (uri, mut facts) = (record.uri.clone(), Facts::new(record, Ok(None)));
    facts.iam_error = manifest::identify_earlier_writers(sources, rules, &mut facts.record).await;
    let history = facts.history(rules);
    let Some(seal) = history.valid_seal() else { return Ok(None) };
    rules.must_watch(&uri)?;

    let memory = sources.budget.reserve(seal.size).await;
    let files_and_receipts = async {
        let files = vault.sealed_files(&uri, seal).await?;
        let watched = proof::plan_of_seal(seal, rules).by_receipts;
        let uris = files.iter().map(|file| file.uri.as_str());
        let wanted =
            Vec::from_iter(uris.filter(|file| proof::needs_receipt(&watched, file) && listing.must_prove(file)));
        let receipts = vault.receipts_of_files(&wanted, None).await?;
        Ok::<_, Error>((files, receipts))
    };
    let metadata = key_history::needed_metadata(history);
    let ((sealed_files, receipts), (versions, metadata), touched) = try_join!(
        files_and_receipts,
        key_history::read_versions_and_metadata(sources, &uri, metadata.as_ref()),
        touched(sources, has_touched_marks.then_some(engine)),
    )?;
    (facts.versions, facts.metadata) = (versions, metadata);
    (facts.sealed_files, facts.receipts, facts.touched) = (Some(sealed_files), receipts, touched);
    Ok(Some(Gathered { facts, stored: None, _memory: Some(memory) }))
}
