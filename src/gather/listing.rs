//! Lists prefixes in concurrent ranges, split at the manifest's own entries.
//!
//! The ranges tile each prefix from its start to its end, so whatever the entries are, no file is missed. Splitting
//! is paid for by files really found, so entries that do not exist cannot multiply the requests.

use std::collections::VecDeque;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Gatherer;
use super::task::Task;
use crate::aws::{Cursor, Depth, Page};
use crate::judge::{Places, Survey};
use crate::model::error::{Error, Fact};
use crate::model::manifest::Manifest;
use crate::model::query::Query;
use crate::model::uri::{self, S3Uri};

/// A range has this many fewer entries than its page has rows, so that a few unlisted files cost no second request.
const SPARE_ROWS: usize = 20;
const LONGEST_RANGE: usize = 1000 - SPARE_ROWS;
/// Shorter ones would gain little time for each further request.
const SHORTEST_RANGE: usize = 700;
const MAX_IN_FLIGHT: usize = 128;
const FREE_SPLITS: usize = 16;
const FILES_A_SPLIT: usize = 240;

/// Pages that were asked for before they were known to be needed.
#[derive(Default)]
pub(super) struct EarlyPages {
    pages: Vec<(S3Uri, Cursor, Task<Page>)>,
    /// Whether to split a prefix before its first page has shown that it holds many files.
    is_eager: bool,
}

impl EarlyPages {
    fn take(&mut self, range: &Range) -> Option<Task<Page>> {
        let at = self.pages.iter().position(|(prefix, from, _)| prefix == range.prefix && *from == range.from)?;
        Some(self.pages.swap_remove(at).2)
    }
}

struct Range<'a> {
    prefix: &'a S3Uri,
    from: Cursor,
    /// The rank of the first entry in the range. Absent while the range is not to be split.
    rank: Option<usize>,
    /// The last URI in the range, unless it runs to the prefix's end.
    until: Option<&'a str>,
}

impl<'a> Range<'a> {
    fn whole(prefix: &'a S3Uri, manifest: &Manifest, is_eager: bool) -> Self {
        Self { prefix, from: Cursor::Start, rank: is_eager.then(|| manifest.rank(prefix.as_str())), until: None }
    }

    /// Shortens this range to one page's worth of entries, and gives the rest.
    fn split(&mut self, manifest: &'a Manifest) -> Option<Self> {
        // S3's time grows with a page's rows, so what the free splits can cover is spread evenly over them.
        let even = manifest.count().saturating_sub(LONGEST_RANGE).div_ceil(FREE_SPLITS);
        let entries = even.clamp(SHORTEST_RANGE, LONGEST_RANGE);
        let rank = self.rank? + if matches!(self.from, Cursor::Few(..)) { entries } else { LONGEST_RANGE };
        let is_inside = |cut: &&str| self.prefix.holds(cut) && self.until.is_none_or(|until| *cut < until);
        let cut = manifest.at_rank(rank - 1).filter(is_inside)?;
        let from = Cursor::Few(uri::split(cut)?.1.to_owned(), entries + SPARE_ROWS);
        Some(Self { prefix: self.prefix, from, rank: Some(rank), until: self.until.replace(cut) })
    }

    /// Drops what the page has beyond this range, and gives what is left of the range.
    fn advance(self, page: &mut Page, manifest: &Manifest) -> Option<Self> {
        let last = page.files.last().map(|file| file.uri.as_str());
        let is_covered = self.until.zip(last).is_some_and(|(until, last)| last >= until);
        let rank = last.map(|last| manifest.rank(last) + usize::from(manifest.lists(last))).or(self.rank);
        page.files.retain(|file| self.until.is_none_or(|until| file.uri.as_str() <= until));
        Some(Self { from: page.next.take().filter(|_| !is_covered)?, rank, ..self })
    }
}

impl Gatherer {
    pub(super) fn first_pages(&self, prefixes: impl IntoIterator<Item = S3Uri>) -> EarlyPages {
        let start = |prefix: S3Uri| (prefix.clone(), Cursor::Start, self.page(prefix, Cursor::Start));
        EarlyPages { pages: prefixes.into_iter().map(start).collect(), is_eager: false }
    }

    /// For a manifest that looks genuine: asks now for the ranges that `survey` will begin with.
    pub(super) fn first_ranges(&self, early: &mut EarlyPages, manifest: &Manifest) {
        early.is_eager = true;
        let prefixes: Vec<S3Uri> = early.pages.iter().map(|(prefix, ..)| prefix.clone()).collect();
        let ranges = prefixes.iter().flat_map(|prefix| {
            let mut range = Range::whole(prefix, manifest, true);
            std::iter::from_fn(move || {
                range = range.split(manifest)?;
                Some((prefix.clone(), range.from.clone()))
            })
        });
        for (prefix, from) in ranges.take(FREE_SPLITS) {
            early.pages.push((prefix.clone(), from.clone(), self.page(prefix, from)));
        }
    }

    /// Each page is a task of its own, so that its XML is parsed on whichever core is free.
    fn page(&self, prefix: S3Uri, from: Cursor) -> Task<Page> {
        let (store, slots) = (self.cloud.store.clone(), self.listings.clone());
        Task::start(async move {
            let _slot = slots.acquire().await;
            store.list(&prefix, &from, Depth::All).await
        })
    }

    /// Gives the survey, and why any place is missing from it.
    pub(super) async fn survey(
        &self,
        query: &Query,
        manifest: &Manifest,
        places: Places,
        mut early: EarlyPages,
    ) -> Result<(Survey, Vec<String>), Error> {
        let (mut survey, mut gaps) = (Survey::new(query, manifest), Vec::from_iter(places.gap));
        let whole = |prefix| Range::whole(prefix, manifest, early.is_eager);
        let mut ranges: VecDeque<Range> = places.prefixes.iter().map(whole).collect();
        let (mut in_flight, mut splits) = (FuturesUnordered::new(), FREE_SPLITS);
        while !survey.has_seen_enough() {
            while in_flight.len() < MAX_IN_FLIGHT
                && let Some(mut range) = ranges.pop_front()
            {
                if splits > 0
                    && let Some(rest) = range.split(manifest)
                {
                    ranges.push_front(rest);
                    splits -= 1;
                }
                let page = early.take(&range).unwrap_or_else(|| self.page(range.prefix.clone(), range.from.clone()));
                in_flight.push(async move { (range, page.result().await) });
            }
            let Some((range, page)) = in_flight.next().await else { break };
            if let Some(mut page) = Fact::of(page.map(Some))?.or_note(&mut gaps) {
                ranges.extend(range.advance(&mut page, manifest));
                splits += page.files.len() / FILES_A_SPLIT;
                survey.add(page.files, query, manifest);
            }
        }
        survey.has_gap = !gaps.is_empty();
        Ok((survey, gaps))
    }
}
