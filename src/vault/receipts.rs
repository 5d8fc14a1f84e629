//! `receipts/`: who wrote each data file, SELECT result and `.metadata`. `model/receipt.rs` has the form of the names.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Vault;
use crate::aws::range::KeyRange;
use crate::aws::task::Task;
use crate::aws::{Cursor, Depth, Page, Put};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::query::EngineId;
use crate::model::receipt::{self, FileReceipt, FileReceipts, KeyHash, Receipt};
use crate::model::uri::S3Uri;

/// A page holds the receipts of so many files, with room for a few more.
const FILES_A_RANGE: usize = 950;
/// Anyone can add to a group, by writing keys with its id in them. They cannot make a reader list without end.
const SPARE_ROWS_A_RANGE: usize = 2_000;
const MAX_ROWS_A_FILE: usize = 20;
const RANGES_AT_ONCE: usize = 64;

/// The first page of a group's receipts, which is all of them for most queries.
#[derive(Debug)]
pub(crate) struct FirstReceipts {
    group: String,
    page: Page,
}

impl Vault {
    /// The folder of all receipts. Below it is one for each group.
    pub(crate) fn receipts(&self) -> S3Uri {
        self.root.join("receipts/")
    }

    fn group_folder(&self, group: &str) -> S3Uri {
        self.receipts().join(&format!("{group}/"))
    }

    /// Reads a receipt from the name that a listing of the vault gives.
    pub(crate) fn receipt_at(&self, uri: &S3Uri) -> Result<Receipt, Error> {
        let name = uri.key().splitn(3, '/').nth(2).unwrap_or_default();
        Receipt::from_name(name).ok_or_else(|| Error::Permanent(format!("the receipt {uri} is corrupt")))
    }

    pub(crate) async fn put_receipt(&self, group: &str, receipt: &Receipt) -> Result<(), Error> {
        self.put_once(&self.group_folder(group).join(&receipt.name()), Put::new(Bytes::new())).await
    }

    /// The receipts of one key, in the order of its writes. Also gives whether they are all: about a page is the most.
    pub(crate) async fn receipts_of_key(&self, uri: &S3Uri) -> Result<(Vec<Receipt>, bool), Error> {
        let Some(group) = receipt::group_of(uri) else { return Ok((Vec::new(), true)) };
        let folder = self.group_folder(&group).join(&format!("{}/", KeyHash::of(uri.as_str())));
        let (mut range, mut receipts) = (Some(KeyRange::whole(folder, Depth::All)), Vec::new());
        while let Some(rest) = range.take_if(|_| receipts.len() < FILES_A_RANGE) {
            let page;
            (page, range) = rest.next_page(&*self.store).await?;
            receipts.extend(self.receipts_in(&page)?);
        }
        receipts.sort_by(|a, b| a.sequencer.cmp(&b.sequencer));
        Ok((receipts, range.is_none()))
    }

    pub(crate) async fn first_receipts(&self, group: &str) -> Result<FirstReceipts, Error> {
        let page = self.store.list(&self.group_folder(group), &Cursor::Start, Depth::All).await?;
        Ok(FirstReceipts { group: group.to_owned(), page })
    }

    /// The receipts of these data files. `at_hand` spares a request, if it is of one of their groups.
    pub(crate) async fn receipts_of_files(
        &self,
        files: &[&str],
        at_hand: Option<FirstReceipts>,
    ) -> Result<FileReceipts, Error> {
        let mut at_hand = at_hand;
        let groups = files.iter().filter_map(|&file| Some((keys::id_shared_by_files(file)?, file))).into_group_map();
        let mut reads = Vec::new();
        for (group, files) in groups.into_iter().sorted_by_key(|(group, _)| *group) {
            reads.push(self.receipts_of_group(group, files, at_hand.take_if(|first| first.group == group)));
        }
        Ok(FileReceipts::new(stream::iter(reads).buffer_unordered(RANGES_AT_ONCE).try_concat().await?))
    }

    async fn receipts_of_group(
        &self,
        group: &str,
        files: Vec<&str>,
        at_hand: Option<FirstReceipts>,
    ) -> Result<Vec<FileReceipt>, Error> {
        let first = match at_hand {
            Some(first) => first,
            None => self.first_receipts(group).await?,
        };
        let mut receipts: Vec<FileReceipt> = self.receipts_in(&first.page)?.into_iter().map(Into::into).collect();
        if first.page.next.is_none() {
            return Ok(receipts);
        }
        // Receipts sort by the hash of their key, so the files' own hashes say where the rest are.
        let reached = receipts.last().map(|receipt| receipt.key);
        receipts.retain(|receipt| Some(receipt.key) < reached);
        let wanted = files.into_iter().map(KeyHash::of).filter(|key| Some(*key) >= reached).sorted().collect_vec();
        let mut reads = Vec::new();
        for keys in wanted.chunks(FILES_A_RANGE) {
            let (vault, folder, keys) = (self.clone(), self.group_folder(group), keys.to_vec());
            // Each range is a task of its own, so that its pages are parsed on whichever core is free.
            reads.push(async move {
                Task::start(async move { vault.receipts_in_range(folder, keys).await }).result().await
            });
        }
        receipts.extend(stream::iter(reads).buffer_unordered(RANGES_AT_ONCE).try_concat().await?);
        Ok(receipts)
    }

    /// `wanted` is sorted. After each page this skips to the next wanted key, so others' receipts cost few requests.
    async fn receipts_in_range(&self, folder: S3Uri, wanted: Vec<KeyHash>) -> Result<Vec<FileReceipt>, Error> {
        let start_of = |key: &KeyHash| Cursor::After(format!("{}{key}", folder.key()));
        let (mut receipts, mut rows, mut from) = (Vec::new(), 0, start_of(&wanted[0]));
        while rows < SPARE_ROWS_A_RANGE + MAX_ROWS_A_FILE * wanted.len() {
            let page = self.store.list(&folder, &from, Depth::All).await?;
            let found = self.receipts_in(&page)?;
            rows += found.len();
            let reached = found.last().map(|receipt| receipt.key);
            receipts.extend(found.into_iter().filter(|it| wanted.binary_search(&it.key).is_ok()).map(Into::into));
            let next_wanted = wanted.get(wanted.partition_point(|key| Some(*key) < reached));
            from = match (page.next, next_wanted) {
                (None, _) | (_, None) => return Ok(receipts),
                (Some(_), Some(key)) if reached.is_some_and(|reached| reached < *key) => start_of(key),
                (Some(next), Some(_)) => next,
            };
        }
        Err(Error::Permanent(format!("{folder} holds far more receipts than the query's files can explain")))
    }

    fn receipts_in(&self, page: &Page) -> Result<Vec<Receipt>, Error> {
        page.files.iter().map(|file| self.receipt_at(&file.uri)).collect()
    }

    fn deletion_uri(&self, manifest: &S3Uri) -> S3Uri {
        self.place("receipts/deleted", manifest, &KeyHash::of(manifest.as_str()).to_string())
    }

    /// Notes that a manifest was deleted, which tells its INSERT from one of no rows.
    pub(crate) async fn note_deletion(&self, manifest: &S3Uri) -> Result<(), Error> {
        self.put_once(&self.deletion_uri(manifest), Put::new(Bytes::new())).await
    }

    pub(crate) async fn was_deleted(&self, manifest: &S3Uri) -> Result<bool, Error> {
        self.store.exists(&self.deletion_uri(manifest)).await
    }

    pub(crate) async fn has_touched_marks(&self) -> Result<bool, Error> {
        let folder = self.root.join("touched/");
        let page = self.store.list(&folder, &Cursor::Few(folder.key().to_owned(), 1), Depth::All).await?;
        Ok(!page.files.is_empty() || page.next.is_some())
    }

    /// Before there were receipts, `touched/<engine id>` noted that an unlisted principal wrote a file with that id.
    pub(crate) async fn is_touched(&self, engine: EngineId) -> Result<bool, Error> {
        Ok(self.store.get(&self.root.join(&format!("touched/{}", engine.as_str())), 0).await?.is_some())
    }
}
