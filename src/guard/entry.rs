//! Enters a ruling in the record, and picks the reports that the events in hand must send.

use super::Guard;
use crate::guard::act::is_ruled;
use crate::judge::{Facts, History, Ruling, Sealed};
use crate::model::record::{Record, Saved, SealParts, Sequencer};
use crate::model::report::{Report, Severity, Verdict};

pub(super) struct Entry {
    pub(super) record: Record,
    /// Those of a new seal, or of one that a report is about to name: a crash may have kept them from the vault.
    pub(super) seal_parts: Option<SealParts>,
    /// The ruling's reports, and those that an earlier delivery saved and may not have sent.
    pub(super) due: Vec<Report>,
    /// The events in hand.
    pub(super) causes: Vec<Sequencer>,
}

impl Guard {
    pub(super) fn enter(&self, facts: &Facts, ruling: &Ruling, causes: Vec<Sequencer>) -> Entry {
        let mut record = facts.record.clone();
        let (new_seal, new_parts) = ruling.seal.clone().unzip();
        record.seal = new_seal.or(record.seal);
        for (write, report) in &ruling.reports {
            record.add_report(Saved { write: write.clone(), causes: causes.clone(), report: report.clone() });
        }

        let history = History { record: &record, ..facts.history(&self.deployment.rules) };
        let is_due = |saved: &&Saved| {
            let is_acted_on = changed_write(ruling) == Some(&saved.write) && is_ruled(ruling, &saved.report);
            is_acted_on || causes.iter().any(|cause| saved.write == *cause || saved.causes.contains(cause))
        };
        let to_send = |saved: &Saved| match saved.report.verdict {
            Verdict::Trusted if is_withdrawn(saved, facts, &record, ruling) => None,
            Verdict::Trusted => {
                // A void seal may have given way to one of other bytes.
                let seal = history.valid_seal().filter(|it| saved.report.object.sha256.as_ref() == Some(&it.sha256))?;
                Some(Report { seal: Some(self.vault.seal_links(&record.uri, seal)), ..saved.report.clone() })
            }
            _ if is_answered(saved, &record, ruling) => None,
            _ => Some(saved.report.clone()),
        };
        let due: Vec<Report> = record.reports.iter().filter(is_due).filter_map(to_send).collect();

        let named_seal = record.seal.as_ref().filter(|_| due.iter().any(|report| report.seal.is_some()));
        let seal_parts = new_parts.or_else(|| named_seal?.inline_parts());
        record.compact(&[history.witnesses(), causes.clone()].concat());
        Entry { record, seal_parts, due, causes }
    }
}

/// A `trusted` that is sent again must not follow the report that withdrew it.
fn is_withdrawn(trusted: &Saved, facts: &Facts, record: &Record, ruling: &Ruling) -> bool {
    let stays_replaced = matches!(facts.sealed, Some(Sealed::Replaced(_))) && changed_write(ruling).is_none();
    let has_alert = record.reports.iter().any(|saved| saved.write == trusted.write && saved.report.is_alert());
    !is_ruled(ruling, &trusted.report) && (stays_replaced || has_alert)
}

/// A report that only says `cannot-verify` is no news once its write has been judged since.
fn is_answered(doubt: &Saved, record: &Record, ruling: &Ruling) -> bool {
    let later = record.reports.iter().skip_while(|saved| saved.report.id != doubt.report.id).skip(1);
    let mut judged_since = later.map(|saved| &saved.write).chain(ruling.reports.iter().map(|(write, _)| write));
    doubt.report.severity() == Severity::Warning
        && !is_ruled(ruling, &doubt.report)
        && judged_since.any(|write| *write == doubt.write)
}

/// The write that the ruling removes from the bucket.
pub(super) fn changed_write(ruling: &Ruling) -> Option<&Sequencer> {
    ruling.remedy.as_ref().filter(|remedy| remedy.change.is_some()).map(|remedy| &remedy.write)
}
