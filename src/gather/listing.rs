//! Lists a query's places in concurrent ranges, split at the manifest's own entries.
//!
//! The ranges tile each prefix from its start to its end, so whatever the entries are, no file is missed. Splitting
//! is paid for by files really found, so entries that do not exist cannot multiply the requests.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;

use crate::aws::range::KeyRange;
use crate::aws::task::Task;
use crate::aws::{Cursor, Depth, Page, Store};
use crate::judge::FileListing;
use crate::model::error::Error;
use crate::model::manifest::Manifest;
use crate::model::query::Query;
use crate::model::uri::S3Uri;

/// A range has this many fewer entries than its page has rows, so that a few unlisted files cost no second request.
const SPARE_ROWS: usize = 20;
const LONGEST_RANGE: usize = 1000 - SPARE_ROWS;
/// Shorter ones would gain little time for each further request.
const SHORTEST_RANGE: usize = 700;
/// Lambda allows 1,024 open files.
const MAX_IN_FLIGHT: usize = 128;
const FREE_SPLITS: usize = 16;
const FILES_A_SPLIT: usize = 240;

pub(super) struct Lister {
    store: Arc<dyn Store>,
    /// All the manifests of a batch share these.
    connections: Arc<Semaphore>,
}

/// Pages that were asked for before they were known to be needed.
#[derive(Default)]
pub(super) struct EarlyPages {
    pages: Vec<(KeyRange, Task<Page>)>,
    /// Whether to split a prefix before its first page has shown that it holds many files.
    splits_at_once: bool,
}

impl EarlyPages {
    fn take(&mut self, range: &KeyRange) -> Option<Task<Page>> {
        let starts_alike =
            |early: &KeyRange| (&early.prefix, early.depth, &early.from) == (&range.prefix, range.depth, &range.from);
        let position = self.pages.iter().position(|(early, _)| starts_alike(early))?;
        Some(self.pages.swap_remove(position).1)
    }
}

struct Range {
    keys: KeyRange,
    /// The rank of the first entry in the range. There is none while the range is not to be split.
    rank: Option<usize>,
}

impl Range {
    fn whole(prefix: S3Uri, depth: Depth, manifest: &Manifest, may_split: bool) -> Self {
        Self { rank: may_split.then(|| manifest.rank(prefix.as_str())), keys: KeyRange::whole(prefix, depth) }
    }

    /// Shortens this range to one page's worth of entries, and gives the rest.
    fn split(&mut self, manifest: &Manifest) -> Option<Self> {
        // S3's time grows with a page's rows, so what the free splits can cover is spread evenly over them.
        let even = manifest.count().saturating_sub(LONGEST_RANGE).div_ceil(FREE_SPLITS);
        let entries = even.clamp(SHORTEST_RANGE, LONGEST_RANGE);
        let rank = self.rank? + if matches!(self.keys.from, Cursor::Few(..)) { entries } else { LONGEST_RANGE };
        let cut = S3Uri::parse(manifest.at_rank(rank - 1)?)?;
        if !self.keys.prefix.holds(&cut) || self.keys.until.as_ref().is_some_and(|until| cut >= *until) {
            return None;
        }
        let from = Cursor::Few(cut.key().to_owned(), entries + SPARE_ROWS);
        Some(Self { keys: KeyRange { from, ..self.keys.split_off(cut) }, rank: Some(rank) })
    }

    /// Drops what the page has beyond this range, and gives what is left of the range.
    fn advance(self, page: &mut Page, manifest: &Manifest) -> Option<Self> {
        let rank_after = |last: &S3Uri| manifest.rank(last.as_str()) + usize::from(manifest.lists(last.as_str()));
        let rank = page.last().map(rank_after).or(self.rank);
        Some(Self { keys: self.keys.advance(page)?, rank })
    }
}

impl Lister {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, connections: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }

    pub(super) fn first_pages(&self, prefixes: impl IntoIterator<Item = S3Uri>, depth: Depth) -> EarlyPages {
        let ranges = prefixes.into_iter().map(|prefix| KeyRange::whole(prefix, depth));
        EarlyPages { pages: ranges.map(|range| (range.clone(), self.page(range))).collect(), splits_at_once: false }
    }

    /// For a manifest that looks genuine: asks now for the ranges that `list` will begin with.
    pub(super) fn first_ranges(&self, early: &mut EarlyPages, manifest: &Manifest) {
        early.splits_at_once = true;
        let Some((first, _)) = early.pages.first() else { return };
        let mut range = Range::whole(first.prefix.clone(), first.depth, manifest, true);
        for _ in 0..FREE_SPLITS {
            let Some(rest) = range.split(manifest) else { return };
            early.pages.push((rest.keys.clone(), self.page(rest.keys.clone())));
            range = rest;
        }
    }

    /// Each page is a task of its own, so that its XML is parsed on whichever core is free.
    pub(super) fn page(&self, range: KeyRange) -> Task<Page> {
        let (store, connections) = (self.store.clone(), self.connections.clone());
        Task::start(async move {
            let _connection = connections.acquire().await;
            store.list(&range.prefix, &range.from, range.depth).await
        })
    }

    /// Also gives why any place is missing from the listing.
    pub(super) async fn list(
        &self,
        query: &Query,
        manifest: &Manifest,
        places: Vec<(S3Uri, Depth)>,
        mut early: EarlyPages,
    ) -> (FileListing, Option<Error>) {
        let (mut listing, mut first_error) = (FileListing::new(query, manifest), None);
        let whole = |(prefix, depth)| Range::whole(prefix, depth, manifest, early.splits_at_once);
        let mut ranges: VecDeque<Range> = places.into_iter().map(whole).collect();
        let (mut in_flight, mut splits) = (FuturesUnordered::new(), FREE_SPLITS);
        while !listing.has_seen_enough() {
            while in_flight.len() < MAX_IN_FLIGHT
                && let Some(mut range) = ranges.pop_front()
            {
                if splits > 0
                    && let Some(rest) = range.split(manifest)
                {
                    ranges.push_front(rest);
                    splits -= 1;
                }
                let page = early.take(&range.keys).unwrap_or_else(|| self.page(range.keys.clone()));
                in_flight.push(async move { (range, page.result().await) });
            }
            match in_flight.next().await {
                Some((range, Ok(mut page))) => {
                    ranges.extend(range.advance(&mut page, manifest));
                    splits += page.files.len() / FILES_A_SPLIT;
                    listing.add(page.files, query, manifest);
                }
                Some((_, Err(error))) => first_error = first_error.or(Some(error)),
                None => break,
            }
        }
        listing.has_gap = first_error.is_some();
        (listing, first_error)
    }
}
