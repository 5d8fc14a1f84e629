//! What the guard has decided about one manifest, and how that changes the record. `decide.rs` makes it.

use bytes::Bytes;

use super::Facts;
use crate::config::Rules;
use crate::model::error::Error;
use crate::model::object::Encryption;
use crate::model::query::EngineId;
use crate::model::record::{Intent, Record, SavedReport, Seal, SealObjects, Sequencer};
use crate::model::report::Action;

#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub reports: Vec<NewReport>,
    pub new_seal: Option<NewSeal>,
    /// What the record is to hold, in place of the intent that it has.
    pub intent: Option<Intent>,
    pub remedy: Option<Remedy>,
    /// Why the messages must come again, although nothing has failed.
    pub waits_for: Option<String>,
    /// Why the writes in `held_back` cannot be judged in full yet.
    pub error: Option<Error>,
    /// What is known of those writes. It is sent only if the error lasts.
    pub held_back: Vec<SavedReport>,
}

#[derive(Debug)]
pub(crate) struct NewReport {
    pub report: SavedReport,
    pub evidence: Evidence,
}

/// Where the bytes that a report is about can be had. They are stored before the report links to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    NotNeeded,
    InPlace,
    /// Perhaps in the vault already, or in an old version.
    NoLongerInPlace,
    /// Known to be in the vault.
    Stored,
}

#[derive(Debug)]
pub(crate) struct NewSeal {
    pub seal: Seal,
    pub objects: SealObjects,
    pub engine: Option<EngineId>,
}

#[derive(Debug)]
pub(crate) enum Remedy {
    Restore(Bytes, Encryption),
    Remove,
}

impl Decision {
    /// Drops the remedy, because an attempt at it has failed and the object is still in place.
    pub(crate) fn give_up_the_remedy(&mut self, error: Error, record: &Record) {
        if let (Some(_), Some(intent)) = (self.remedy.take(), &mut self.intent) {
            intent.change = None;
            self.held_back.push(intent.report.with_action(Action::Failed, &record.uri));
            self.error = Some(error);
        }
    }

    /// What people are to hear if the guard gets no further than this.
    pub(crate) fn all_that_is_known(&self, record: &Record) -> Vec<SavedReport> {
        let not_undone = self.intent.iter().filter(|_| self.remedy.is_some());
        let not_undone = not_undone.map(|intent| intent.report.with_action(Action::Failed, &record.uri));
        self.reports.iter().map(|new| &new.report).chain(&self.held_back).cloned().chain(not_undone).collect()
    }

    /// The record with all of this in it. The links to the evidence must be in the reports by now.
    pub(crate) fn apply_to(&self, facts: &Facts, rules: &Rules, in_hand: &[Sequencer]) -> Record {
        let mut record = facts.record.clone();
        record.intent = self.intent.clone();
        if let Some(new) = &self.new_seal {
            record.seal = Some(new.seal.clone());
        }
        for new in &self.reports {
            record.add_report(new.report.clone());
        }
        if let Some(object) = facts.object().filter(|object| !record.accounts_for(&object.etag)) {
            // A reader must account for every early version, and a restore has no write on record.
            if facts.is_intact() && facts.query.ended().is_some_and(|query| query.is_early(object.modified)) {
                record.account_for(&object.etag);
            }
        }
        record.compact(&[&facts.history(rules).writes_to_keep(), in_hand].concat());
        record
    }
}
