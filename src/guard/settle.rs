//! The flow for the events of one manifest: gather, judge, act, and say what is to be reported.

use std::time::Duration;

use super::Guard;
use super::entry::changed_write;
use super::job::{Job, Progress, Retry, Stall};
use crate::gather::{Ask, Gathered, Stage};
use crate::guard::act::{self, Acted, Deposit};
use crate::judge::{self, Facts};
use crate::model::check::Check;
use crate::model::error::{Error, Fact};
use crate::vault::Stored;

/// An event often comes just before its query completes.
const PATIENCE: Duration = Duration::from_secs(2);
/// S3 can merge two writes into one event, so on this attempt an object is judged without its own.
const LAST_WAIT_FOR_AN_EVENT: u32 = 4;
const MAX_LOOKS: usize = 8;

impl Guard {
    pub(super) async fn settle(&self, job: &Job<'_>) -> Result<Progress, Stall> {
        let ask = Ask {
            uri: job.uri(),
            rules: &self.deployment.rules,
            writes: &Vec::from_iter(job.creations().map(|(write, _)| write.clone())),
            query: None,
            patience: PATIENCE,
            expected_bytes: job.creations().map(|(_, size)| size).max().unwrap_or_default(),
            surveys_sealed: false,
            needs_seal_parts: false,
        };
        // Whoever loses a race, for the record or for the key, gets no progress and looks again.
        for _ in 0..MAX_LOOKS {
            let Gathered { stored, stage } = self.gatherer.gather(ask).await?;
            let progress = match stage {
                Stage::Running(running, record) => self.wait(job, *record, &stored, running).await,
                Stage::Ended(facts, _memory) => self.conclude(job, &facts, &stored).await?,
            };
            if let Some(progress) = progress {
                return Ok(progress);
            }
        }
        Err(Error::Transient(format!("{} keeps changing", job.uri())).into())
    }

    async fn conclude(&self, job: &Job<'_>, facts: &Facts, over: &Fact<Stored>) -> Result<Option<Progress>, Stall> {
        let (rules, mode, attempt) = (&self.deployment.rules, self.deployment.mode, job.attempt(Some(&facts.record)));
        let mut ruling = judge::rule(facts, rules, mode, attempt < LAST_WAIT_FOR_AN_EVENT, self.gatherer.now());

        let evidence_at = act::place_evidence(&self.vault, facts, &mut ruling).await?;
        let entry = self.enter(facts, &ruling, job.causes());
        let deposit =
            Deposit { facts, record: &entry.record, over, seal_parts: entry.seal_parts.as_ref(), evidence_at };
        let outcome = act::carry_out(&self.vault, &*self.gatherer.cloud.store, deposit, &ruling).await;

        let (mut reports, refusal) = match outcome {
            Ok(Acted::Done) => (entry.due, None),
            Ok(Acted::Stale) => return Ok(None),
            Err(shortfall) => (self.own_up(facts, &ruling, entry, &shortfall).await?, Some(shortfall.error)),
        };
        act::confirm_evidence(&self.vault, &ruling, &mut reports).await?;
        // A refusal that no report tells of needs one of its own.
        if let Some(error) = refusal.filter(|_| !reports.iter().any(|report| report.has(Check::CannotVerify))) {
            return Err(Stall { error, reports });
        }
        let lacks_seal = act::drop_unsealed(&self.vault, facts, &ruling, &mut reports).await?;
        let retry = if ruling.awaits_event {
            Some(Retry::after(attempt, "the event of the object in place has not come"))
        } else {
            let is_changed = changed_write(&ruling).is_some();
            (lacks_seal && is_changed).then(|| Retry::after(attempt, "what was restored must be sealed again"))
        };
        Ok(Some(Progress { reports, retry }))
    }
}
