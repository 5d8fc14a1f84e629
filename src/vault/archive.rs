//! The stored reports. Their keys, `reports/<day>/<verdict>/<id>`, say enough to count them without reading one.

use std::cmp::Reverse;
use std::sync::Arc;
use strum::VariantArray;

use chrono::{NaiveDate, SubsecRound};
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use crate::Time;
use crate::aws::range::KeyRange;
use crate::aws::task::Task;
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
struct Range {
    day: NaiveDate,
    verdict: Verdict,
    keys: KeyRange,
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
        let whole = |(day, &verdict)| Range {
            day,
            verdict,
            keys: KeyRange::whole(self.vault.report_uri(day, verdict, ""), Depth::Folder),
        };
        let mut ranges: Vec<Range> = days.cartesian_product(verdicts.iter().unique()).map(whole).collect();
        let mut entries = Vec::new();
        while !ranges.is_empty() {
            // Each page is a task of its own, so that its XML is parsed on whichever core is free.
            let tasks =
                std::mem::take(&mut ranges).into_iter().map(|range| Task::start(self.clone().page(range)).result());
            let mut pages = stream::iter(tasks).buffer_unordered(AT_ONCE);
            while let Some(page) = pages.next().await {
                let (found, rest) = page?;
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
        let Range { day, verdict, keys } = range;
        let is_first_page = keys.from == Cursor::Start;
        let (page, rest) = keys.next_page(&*self.store).await?;
        let entry = |file: &Listed| {
            Some(Entry { day, verdict, id: ReportId::parse(file.uri.file_name())?, stored: file.modified })
        };
        let entries: Vec<Entry> = page.files.iter().filter_map(entry).collect();
        let Some(mut rest) = rest else { return Ok((entries, Vec::new())) };
        let mut ranges = Vec::new();
        if is_first_page && let Some(last) = entries.last() {
            for cut in cuts_after(last.id) {
                let following = rest.split_off(self.uri(day, verdict, cut));
                ranges.push(Range { day, verdict, keys: std::mem::replace(&mut rest, following) });
            }
        }
        ranges.push(Range { day, verdict, keys: rest });
        Ok((entries, ranges))
    }
}

/// Ids are hashes, so the last of the first page tells how dense they are. This cuts the ids after it into ranges that
/// each hold about nine tenths of a page.
fn cuts_after(ReportId(last): ReportId) -> impl Iterator<Item = ReportId> {
    let width = (last / 10 * 9).max(u64::MAX.div_ceil(MAX_RANGES));
    std::iter::successors(last.checked_add(width), move |cut| cut.checked_add(width)).map(ReportId)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn denser_ids_are_cut_into_more_ranges() {
        for (last, count) in [(0, 255), (u64::MAX / 100, 110), (u64::MAX / 2, 1), (u64::MAX - 1, 0)] {
            assert_eq!(cuts_after(ReportId(last)).count(), count, "{last}");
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
