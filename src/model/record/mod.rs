//! All that the guard remembers of one manifest. Events come in any order, and only they know who wrote.

mod seal;
mod write;

use serde::{Deserialize, Serialize};

pub(crate) use self::seal::{Seal, SealParts};
pub(crate) use self::write::{Sequencer, Write};
use crate::model::object::Digest;
use crate::model::query::Query;
use crate::model::report::{Action, Report};
use crate::model::uri::S3Uri;

/// Raise it with any change to what a record holds: an older build then leaves the record alone.
pub(crate) const FORMAT: u32 = 1;

const LATEST_WRITES: usize = 12;
const MAX_REPORTS: usize = 32;
const MAX_WAITS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub format: u32,
    pub uri: S3Uri,
    /// In `Sequencer`.
    pub writes: Vec<Write>,
    pub query: Option<Query>,
    pub seal: Option<Seal>,
    /// Saved before acting, so that a redelivery can finish the job and send them.
    pub reports: Vec<Saved>,
    /// By message id, how many deliveries went on waiting for the query.
    pub waits: Vec<(String, u32)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// The write that the report is about.
    pub write: Sequencer,
    /// The events whose handling made the report, and whose redelivery must send it.
    pub causes: Vec<Sequencer>,
    pub report: Report,
}

impl Saved {
    /// If it was not sent, its causes come again. They bring back its write only if that was one of them, and never
    /// the bytes.
    fn can_be_made_again(&self) -> bool {
        self.causes.contains(&self.write) && self.report.object.sha256.is_none() && self.report.action == Action::None
    }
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
        Self { format: FORMAT, uri, writes: vec![], query: None, seal: None, reports: vec![], waits: vec![] }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let corrupt = |error: serde_json::Error| Unreadable::Corrupt(error.to_string());
        match serde_json::from_slice::<Header>(bytes).map_err(corrupt)?.format {
            FORMAT => serde_json::from_slice::<Self>(bytes).map_err(corrupt)?.checked(),
            newer if newer > FORMAT => Err(Unreadable::Newer(newer)),
            other => Err(Unreadable::Corrupt(format!("there is no format {other}"))),
        }
    }

    /// Refuses what parses but could lead to a wrong verdict, or to a restore of other bytes than were sealed.
    fn checked(self) -> Result<Self, Unreadable> {
        let is_intact = |seal: &Seal| {
            let Some(inline) = &seal.inline else { return true };
            Digest::of(&inline.manifest) == seal.sha256 && Digest::of(&inline.files) == seal.files_sha256
        };
        let is_plausible = |time: crate::Time| (0..1 << 40).contains(&time.timestamp());
        let query_times = self.query.iter().flat_map(|query| [query.submitted, query.completed]);
        let problem = if !self.writes.is_sorted_by(|a, b| a.sequencer < b.sequencer) {
            "its writes are out of order"
        } else if !self.seal.as_ref().is_none_or(is_intact) {
            "its seal does not match its hash"
        } else if !query_times.chain(self.writes.iter().map(Write::time)).all(is_plausible) {
            "it holds an impossible time"
        } else {
            return Ok(self);
        };
        Err(Unreadable::Corrupt(problem.into()))
    }

    pub(crate) fn add_write(&mut self, write: Write) {
        if let Err(at) = self.writes.binary_search_by(|known| known.sequencer.cmp(&write.sequencer)) {
            self.writes.insert(at, write);
        }
    }

    /// Keeps the first telling of each report.
    pub(crate) fn add_report(&mut self, saved: Saved) {
        if self.reports.iter().all(|known| known.report.id != saved.report.id) {
            self.reports.push(saved);
        }
    }

    pub(crate) fn reports_on<'a>(&'a self, write: &'a Write) -> impl Iterator<Item = &'a Report> {
        self.reports.iter().filter(|saved| saved.write == write.sequencer).map(|saved| &saved.report)
    }

    pub(crate) fn note_wait(&mut self, message: &str, deliveries: u32) {
        self.waits.retain(|(id, _)| id != message);
        self.waits.push((message.to_owned(), deliveries));
        self.waits.drain(..self.waits.len().saturating_sub(MAX_WAITS));
    }

    /// A message's deliveries, less those that only waited for the query. A redrive starts the count again.
    pub(crate) fn attempts(&self, message: &str, deliveries: u32) -> u32 {
        let waited = self.waits.iter().find(|(id, waited)| id == message && *waited < deliveries);
        deliveries - waited.map_or(0, |(_, waited)| *waited)
    }

    /// Keeps the record small under a storm: the latest writes and `needed` stay, with their reports.
    /// So do the latest of the reports that no redelivery could make again.
    pub(crate) fn compact(&mut self, needed: &[Sequencer]) {
        let mut older = self.writes.len().saturating_sub(LATEST_WRITES);
        if older > 0 {
            self.writes.retain(|write| {
                let is_older = older > 0;
                older = older.saturating_sub(1);
                !is_older || needed.contains(&write.sequencer)
            });
            let is_kept =
                |order: &Sequencer| needed.contains(order) || self.writes.iter().any(|w| w.sequencer == *order);
            self.reports.retain(|saved| is_kept(&saved.write) || !saved.can_be_made_again());
        }
        let mut excess = self.reports.len().saturating_sub(MAX_REPORTS);
        self.reports.retain(|saved| {
            let stays = excess == 0 || needed.contains(&saved.write);
            excess -= usize::from(!stays);
            stays
        });
    }
}
