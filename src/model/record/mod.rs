//! All that the guard remembers of one manifest. Events come in any order, and only they say who wrote.
//!
//! # Invariants
//!
//! 1. A record changes only by compare-and-swap, and one that cannot be read is never overwritten.
//! 2. `writes` is sorted by sequencer, and holds each write once.
//! 3. `query` has ended, so it never changes.
//! 4. The objects of `seal`, and the evidence that a report links to, were stored before the record that names them.
//! 5. The guard changes the bucket only while `intent` says so. An intent claims nothing, and names no evidence.
//!    It stays until its outcome is known, or until no instance can still be acting on it.
//! 6. A report is saved only when all that it says has happened.
//! 7. A report leaves `outbox` only once it is on the topics and in the vault. A `trusted` report alone skips the
//!    outbox, which spares every genuine query a write: a redelivery makes it again from the seal.
//! 8. The record stays small under a storm. `compact` says what it forgets.

mod format_1;
mod saved;
mod seal;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use self::saved::{Change, Intent, SavedReport};
pub(crate) use self::seal::{ProofPlan, Seal, SealObjects};
pub(crate) use self::write::{Author, Sequencer, Write};
use crate::model::object::{Digest, ETag};
use crate::model::principal::Requester;
use crate::model::query::Query;
use crate::model::report::Verdict;
use crate::model::uri::S3Uri;

/// Raise it with any change to what a record holds: an older build then leaves the record alone.
pub(crate) const FORMAT: u32 = 2;

const LATEST_WRITES: usize = 12;
const LATEST_REPORTS: usize = 16;
const FULL_OUTBOX: usize = 32;
const MAX_OTHER_ETAGS: usize = 256;
const MAX_WAITS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub format: u32,
    pub uri: S3Uri,
    pub writes: Vec<Write>,
    /// The ETags of early versions that no write in `writes` made: restores under SSE-KMS, and forgotten writes.
    pub other_etags: Vec<ETag>,
    pub query: Option<Query>,
    pub seal: Option<Seal>,
    pub intent: Option<Intent>,
    /// The reports that are still to be sent, the oldest first.
    pub outbox: Vec<SavedReport>,
    /// The other reports, the oldest first. They keep the guard from repeating itself, and `show` prints them.
    pub reports: Vec<SavedReport>,
    /// By SQS message id, how many of its deliveries only waited for Athena.
    pub waits: Vec<(String, u32)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("has format {0}, which is newer than this build's ({FORMAT}): upgrade manifest-guard")]
    Newer(u32),
    #[error("is corrupt: {0}")]
    Corrupt(String),
}

impl Record {
    pub(crate) fn new(uri: S3Uri) -> Self {
        Self {
            format: FORMAT,
            uri,
            writes: Vec::new(),
            other_etags: Vec::new(),
            query: None,
            seal: None,
            intent: None,
            outbox: Vec::new(),
            reports: Vec::new(),
            waits: Vec::new(),
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let corrupt = |error: serde_json::Error| Unreadable::Corrupt(error.to_string());
        let record: Self = match serde_json::from_slice::<Header>(bytes).map_err(corrupt)?.format {
            0 => return Err(Unreadable::Corrupt("there is no format 0".into())),
            1 => serde_json::from_slice::<format_1::OldRecord>(bytes).map_err(corrupt)?.into(),
            FORMAT => serde_json::from_slice(bytes).map_err(corrupt)?,
            newer => return Err(Unreadable::Newer(newer)),
        };
        match record.damage() {
            Some(damage) => Err(Unreadable::Corrupt(damage.into())),
            None => Ok(record),
        }
    }

    /// Finds what parses, but could lead to a wrong verdict or to a restore of other bytes than were sealed.
    fn damage(&self) -> Option<&'static str> {
        let is_plausible = |time: crate::Time| (0..1 << 40).contains(&time.timestamp());
        let query_times = self.query.iter().flat_map(|query| [query.submitted, query.completed]);
        if !self.writes.is_sorted_by(|a, b| a.sequencer < b.sequencer) {
            Some("its writes are out of order")
        } else if !self.seal.as_ref().is_none_or(Seal::matches_its_hashes) {
            Some("its seal does not match its hash")
        } else if !query_times.chain(self.writes.iter().map(|write| write.time)).all(is_plausible) {
            Some("it holds an impossible time")
        } else {
            None
        }
    }

    /// Whether these events made the seal. A `trusted` report skips the outbox, so it may then be unsent.
    pub(crate) fn may_owe_trusted(&self, events: &[Sequencer]) -> bool {
        self.seal.iter().flat_map(|seal| &seal.made_for).any(|cause| events.contains(cause))
    }

    /// Notes which bytes an ETag stands for, once they have been seen in place.
    pub(crate) fn note_sha256(&mut self, etag: &ETag, sha256: &Digest) {
        for write in self.writes.iter_mut().filter(|write| write.etag == *etag) {
            write.sha256 = Some(sha256.clone());
        }
    }

    /// A write that is on record already only gains its writer's ARN, if it lacked that.
    pub(crate) fn add_write(&mut self, write: Write) {
        match self.writes.binary_search_by(|known| known.sequencer.cmp(&write.sequencer)) {
            Err(place) => {
                let twin = self.writes.iter().find(|twin| twin.etag == write.etag);
                let sha256 = twin.and_then(|twin| twin.sha256.clone());
                self.writes.insert(place, Write { sha256, ..write });
            }
            Ok(place) if self.writes[place].requester().is_some_and(Requester::needs_lookup) => {
                self.writes[place].author = write.author;
            }
            Ok(_) => {}
        }
    }

    pub(crate) fn accounts_for(&self, etag: &ETag) -> bool {
        self.writes.iter().any(|write| write.etag == *etag) || self.other_etags.contains(etag)
    }

    pub(crate) fn account_for(&mut self, etag: &ETag) {
        if !self.other_etags.contains(etag) && self.other_etags.len() < MAX_OTHER_ETAGS {
            self.other_etags.push(etag.clone());
        }
    }

    /// Sent or not, the oldest first.
    pub(crate) fn all_reports(&self) -> impl DoubleEndedIterator<Item = &SavedReport> {
        self.reports.iter().chain(&self.outbox)
    }

    pub(crate) fn reports_on<'a>(&'a self, write: &'a Sequencer) -> impl Iterator<Item = &'a SavedReport> {
        self.all_reports().filter(move |saved| saved.write == *write)
    }

    pub(crate) fn add_report(&mut self, report: SavedReport) {
        if report.verdict == Verdict::Trusted {
            if self.reports.iter().all(|known| known.id != report.id) {
                self.reports.push(report);
            }
        } else if self.outbox.iter().all(|known| known.id != report.id) {
            self.reports.retain(|known| known.id != report.id);
            self.outbox.push(report);
        }
    }

    pub(crate) fn is_outbox_full(&self) -> bool {
        self.outbox.len() >= FULL_OUTBOX
    }

    pub(crate) fn mark_sent(&mut self, ids: &[String]) {
        self.reports.extend(self.outbox.extract_if(.., |saved| ids.contains(&saved.id)));
    }

    pub(crate) fn note_wait(&mut self, message_id: &str, receive_count: u32) {
        self.waits.retain(|(id, _)| id != message_id);
        self.waits.push((message_id.to_owned(), receive_count));
        self.waits.drain(..self.waits.len().saturating_sub(MAX_WAITS));
    }

    /// A message's deliveries, less those that only waited for Athena. A redrive starts the count again.
    pub(crate) fn attempts(&self, message_id: &str, receive_count: u32) -> u32 {
        let waited = self.waits.iter().find(|(id, waited)| id == message_id && *waited < receive_count);
        receive_count - waited.map_or(0, |(_, waited)| *waited)
    }

    /// Forgets all but the latest writes and reports, the `needed` writes, and the reports on the writes that stay.
    pub(crate) fn compact(&mut self, needed: &[Sequencer]) {
        let older = self.writes.len().saturating_sub(LATEST_WRITES);
        let forgotten: Vec<Write> =
            self.writes.extract_if(..older, |write| !needed.contains(&write.sequencer)).collect();
        for write in forgotten {
            if self.query.as_ref().is_none_or(|query| query.is_early(write.time)) {
                self.account_for(&write.etag);
            }
        }
        let older = self.reports.len().saturating_sub(LATEST_REPORTS);
        let is_on_record = |saved: &SavedReport| self.writes.iter().any(|write| write.sequencer == saved.write);
        self.reports.extract_if(..older, |saved| !is_on_record(saved)).for_each(drop);
    }
}
