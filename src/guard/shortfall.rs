//! The vault or the bucket did not do its part, so the reports must not say that all went as ruled.

use super::Guard;
use super::entry::Entry;
use super::job::Stall;
use crate::guard::act::Shortfall;
use crate::judge::{Facts, Ruling};
use crate::model::check::Check;
use crate::model::error::{Error, Fact};
use crate::model::finding::Findings;
use crate::model::record::{Saved, Sequencer};
use crate::model::report::{Action, Report, Verdict};

impl Guard {
    /// Gives the reports to send in place of the entry's.
    pub(super) async fn own_up(
        &self,
        facts: &Facts,
        ruling: &Ruling,
        Entry { record, due, causes, .. }: Entry,
        shortfall: &Shortfall,
    ) -> Result<Vec<Report>, Stall> {
        let is_remedied = |write: &Sequencer| ruling.remedy.as_ref().is_some_and(|remedy| remedy.write == *write);
        let correction = |(write, ruled): &(Sequencer, Report)| {
            let action = if is_remedied(write) { Action::Failed } else { Action::None };
            let report = corrected(write, ruled, action, shortfall);
            Saved { write: write.clone(), causes: causes.clone(), report }
        };
        let unfulfilled =
            ruling.reports.iter().filter(|(write, it)| is_remedied(write) || it.verdict == Verdict::Trusted);
        let corrections: Vec<Saved> = unfulfilled.map(correction).collect();
        let mut reports: Vec<Report> = corrections.iter().map(|saved| saved.report.clone()).collect();
        if matches!(shortfall.error, Error::Transient(_)) {
            reports.retain(|report| report.action == Action::Failed);
            return Err(Stall { error: shortfall.error.clone(), reports });
        }

        // Earlier reports can be untrue too: the forgery is still there, and the seal may be what was refused.
        let is_untrue = |Saved { write, report, .. }: &&Saved| {
            report.verdict == Verdict::Trusted
                || is_remedied(write) && report.evidence.is_some() && report.action != Action::Failed
        };
        let untrue: Vec<&str> = record.reports.iter().filter(is_untrue).map(|saved| &*saved.report.id).collect();
        // A refusal is final, so the rest is sent now.
        reports.extend(due.into_iter().filter(|report| !untrue.contains(&&*report.id)));
        self.retract(facts, &untrue, corrections).await?;
        Ok(reports)
    }

    /// Puts the corrections on record, if the vault takes that much, so that no redelivery sends what is untrue.
    async fn retract(&self, facts: &Facts, untrue: &[&str], corrections: Vec<Saved>) -> Result<(), Error> {
        let Fact::Known(stored) = Fact::of(self.vault.load(&facts.record.uri).await)? else { return Ok(()) };
        let mut record = stored.record.clone();
        // What an earlier delivery saved, it may also have done.
        record.reports.retain(|saved| !untrue.contains(&&*saved.report.id) || facts.record.reports.contains(saved));
        corrections.into_iter().for_each(|saved| record.add_report(saved));
        Fact::of(self.vault.save(&record, Some(&stored)).await.map(Some)).map(drop)
    }
}

fn corrected(write: &Sequencer, ruled: &Report, action: Action, shortfall: &Shortfall) -> Report {
    let findings =
        Findings::default().and(ruled.findings.clone()).with(Check::CannotVerify, shortfall.error.to_string());
    let mut report = Report {
        verdict: ruled.verdict.max(Verdict::Untrusted),
        action,
        findings: findings.into_iter().collect(),
        evidence: ruled.evidence.clone().filter(|_| shortfall.has_evidence),
        exposed_seconds: None,
        ..ruled.clone()
    };
    report.identify(Some(write));
    report
}
