//! The stored reports. Their keys, `reports/<day>/<verdict>/<id>`, say enough to count them without reading one.

use std::cmp::Reverse;
use std::sync::Arc;
use strum::VariantArray;

use chrono::{NaiveDate, SubsecRound};
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use crate::Time;
use crate::aws::{Cursor, Depth, Store};
use crate::model::error::Error;
use crate::model::object::Listed;
use crate::model::report::{Report, Verdict};
use crate::model::uri::S3Uri;
use crate::vault::Vault;

const AT_ONCE: usize = 64;
/// Past 256 pages in one folder, each range takes several.
const MAX_RANGES: u64 = 256;
/// Every report fits SNS, which takes a quarter of this.
const MAX_REPORT_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Archive {
    store: Arc<dyn Store>,
    vault: Vault,
}

/// What a listing shows of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// The day of its event, in UTC.
    pub day: NaiveDate,
    pub verdict: Verdict,
    pub id: ReportId,
    /// When it was stored, in whole seconds.
    pub stored: Time,
}

impl Entry {
    /// A listing does not show the time of the event. Within the event's day, the time of storing stands in for it.
    fn is_before(&self, time: Time) -> bool {
        (self.day, self.stored) < (time.date_naive(), time.trunc_subsecs(0))
    }
}

/// The 16 hex digits of a report's `id`, as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReportId(u64);

impl ReportId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_hex = text.len() == 16 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        u64::from_str_radix(text, 16).ok().filter(|_| is_hex).map(Self)
    }
}

impl std::fmt::Display for ReportId {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

/// Some of one day's reports of one verdict.
#[derive(Clone)]
struct Range {
    day: NaiveDate,
    verdict: Verdict,
    from: Cursor,
    until: ReportId,
}

impl Archive {
    pub(crate) fn new(store: Arc<dyn Store>, vault: Vault) -> Self {
        Self { store, vault }
    }

    /// The reports with these verdicts from `since` until now, the newest first. It reads none of them.
    pub(crate) async fn list(&self, since: Time, verdicts: &[Verdict]) -> Result<Vec<Entry>, Error> {
        self.list_between(since, Time::MAX_UTC, verdicts).await
    }

    /// A report is in exactly one of two periods that meet.
    pub(crate) async fn list_between(
        &self,
        since: Time,
        until: Time,
        verdicts: &[Verdict],
    ) -> Result<Vec<Entry>, Error> {
        let days = self.days().await?.into_iter().filter(|day| (since.date_naive()..=until.date_naive()).contains(day));
        let whole = |(day, &verdict)| Range { day, verdict, from: Cursor::Start, until: ReportId(u64::MAX) };
        let mut ranges: Vec<Range> = days.cartesian_product(verdicts.iter().unique()).map(whole).collect();
        let mut entries = Vec::new();
        while !ranges.is_empty() {
            // Each page is a task of its own, so that its XML is parsed on whichever core is free.
            let tasks = std::mem::take(&mut ranges).into_iter().map(|range| tokio::spawn(self.clone().page(range)));
            let mut pages = stream::iter(tasks).buffer_unordered(AT_ONCE);
            while let Some(page) = pages.next().await {
                let (found, rest) = page.map_err(|error| Error::Transient(error.to_string()))??;
                entries.extend(found.into_iter().filter(|entry| !entry.is_before(since) && entry.is_before(until)));
                ranges.extend(rest);
            }
        }
        entries.sort_unstable_by_key(|entry| Reverse((entry.day, entry.stored, entry.id)));
        Ok(entries)
    }

    /// Reads the reports, in the order given. One that has expired since the listing is left out.
    pub(crate) fn load(&self, entries: Vec<Entry>) -> impl Stream<Item = Result<Report, Error>> + Unpin {
        let uris = entries.into_iter().map(|entry| self.uri(entry.day, entry.verdict, entry.id));
        self.read_all(uris)
    }

    /// An id does not say where its report is filed, so each place is tried, from today back.
    pub(crate) async fn find(&self, id: ReportId) -> Result<Option<Report>, Error> {
        let places = self.days().await?.into_iter().rev().cartesian_product(Verdict::VARIANTS.iter().rev());
        self.read_all(places.map(|(day, &verdict)| self.uri(day, verdict, id))).try_next().await
    }

    fn uri(&self, day: NaiveDate, verdict: Verdict, id: ReportId) -> S3Uri {
        self.vault.report_uri(day, verdict, &id.to_string())
    }

    fn read_all(&self, uris: impl Iterator<Item = S3Uri>) -> impl Stream<Item = Result<Report, Error>> + Unpin {
        let reads = stream::iter(uris).map(|uri| self.read(uri)).buffered(AT_ONCE);
        reads.filter_map(|read| future::ready(read.transpose()))
    }

    async fn read(&self, uri: S3Uri) -> Result<Option<Report>, Error> {
        let Some(object) = self.store.get(&uri, MAX_REPORT_BYTES).await? else { return Ok(None) };
        serde_json::from_slice(&object.body.unwrap_or_default())
            .map_err(|error| Error::Permanent(format!("the report {uri} is corrupt, or from a newer version: {error}")))
    }

    /// The days that have reports, the oldest first.
    async fn days(&self) -> Result<Vec<NaiveDate>, Error> {
        let (root, mut days, mut next) = (self.vault.reports(), Vec::new(), Some(Cursor::Start));
        while let Some(from) = next {
            let page = self.store.list(&root, &from, Depth::Folder).await?;
            let names = page.folders.iter().filter_map(|folder| folder.as_str().rsplit('/').nth(1));
            days.extend(names.filter_map(|name| name.parse::<NaiveDate>().ok()));
            next = page.next;
        }
        Ok(days)
    }

    /// One page of a range, and the ranges that cover the rest of it.
    async fn page(self, range: Range) -> Result<(Vec<Entry>, Vec<Range>), Error> {
        let Range { day, verdict, until, .. } = range;
        let page = self.store.list(&self.vault.report_uri(day, verdict, ""), &range.from, Depth::Folder).await?;
        let entry = |file: &Listed| {
            Some(Entry { day, verdict, id: ReportId::parse(file.uri.file_name())?, stored: file.modified })
        };
        let mut entries: Vec<Entry> = page.files.iter().filter_map(entry).collect();
        let last = entries.last().map(|entry| entry.id);
        entries.retain(|entry| entry.id <= until);
        let rest = match (page.next.filter(|_| last < Some(until)), last) {
            (None, _) => Vec::new(),
            (Some(_), Some(last)) if range.from == Cursor::Start => {
                let after = |id| Cursor::After(self.uri(day, verdict, id).key().to_owned());
                split_after(last).map(|(id, until)| Range { day, verdict, from: after(id), until }).collect()
            }
            (Some(from), _) => vec![Range { from, ..range }],
        };
        Ok((entries, rest))
    }
}

/// Ids are hashes, so the last of the first page tells how dense they are. This tiles the ids after it with ranges,
/// open below and closed above, that each hold about nine tenths of a page.
fn split_after(ReportId(last): ReportId) -> impl Iterator<Item = (ReportId, ReportId)> {
    let width = (last / 10 * 9).max(u64::MAX.div_ceil(MAX_RANGES));
    let cuts = std::iter::successors(Some(last), move |&cut| (cut < u64::MAX).then(|| cut.saturating_add(width)));
    cuts.map(ReportId).tuple_windows()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_tile_the_rest_of_the_ids() {
        for (last, count) in [(0, 256), (u64::MAX / 100, 111), (u64::MAX / 2, 2), (u64::MAX - 1, 1)] {
            let ranges: Vec<_> = split_after(ReportId(last)).collect();
            assert_eq!(ranges.len(), count, "{last}");
            assert_eq!((ranges[0].0, ranges[count - 1].1), (ReportId(last), ReportId(u64::MAX)));
            assert!(ranges.iter().tuple_windows().all(|(a, b)| a.0 < a.1 && a.1 == b.0));
        }
    }

    #[test]
    fn an_id_is_sixteen_lower_case_hex_digits() {
        assert_eq!(ReportId::parse("002c41d07be35a18").unwrap().to_string(), "002c41d07be35a18");
        for text in ["", "9f2c", "+f2c41d07be35a18", "9F2C41D07BE35A18", "9f2c41d07be35a180"] {
            assert_eq!(ReportId::parse(text), None, "{text}");
        }
    }
}
