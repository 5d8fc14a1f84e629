//! The flow for the events of one manifest: gather, judge, store, act, and report.
//!
//! The guard can crash between any two steps, and another instance can be at the same key. So the steps come in the
//! order that the invariants in `model/record/mod.rs` ask for, and whoever loses a race starts a new round.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use futures_util::future::try_join_all;
use futures_util::{join, try_join};

use super::event::Event;
use super::job::{Job, JobState, Retry};
use super::{Deadlines, Guard, within};
use crate::aws::{Outcome, Put};
use crate::gather::{self, Gathered, GuardRequest};
use crate::judge::{self, Decision, Evidence, Facts, Occasion, QueryLookup, Remedy};
use crate::model::error::Error;
use crate::model::record::{Intent, Record, SavedReport, Sequencer, Write};
use crate::model::report::{Report, Verdict};
use crate::model::uri::S3Uri;
use crate::vault::{self, Stored};

/// S3 can merge two writes into one event, so from this attempt on an object is judged without its own.
const LAST_WAIT_FOR_AN_EVENT: u32 = 4;
const MAX_ROUNDS: usize = 12;

pub(super) async fn handle(
    guard: &Guard,
    job: &Job<'_>,
    state: &mut JobState,
    deadlines: Deadlines,
) -> Result<(), Error> {
    let mut flow = Flow::new(guard, job, state);
    let finished = within(deadlines.work, flow.run_rounds()).await;
    // Whatever became of the rounds, what is in the outbox has happened.
    let sent = within(deadlines.send, flow.send_reports()).await;
    finished.and(sent)
}

struct Flow<'a> {
    guard: &'a Guard,
    job: &'a Job<'a>,
    state: &'a mut JobState,
    writes: Vec<Write>,
    sequencers: Vec<Sequencer>,
    /// The attempt that the last round made to change the bucket.
    attempt: Option<Attempt>,
    /// The record's outbox, as last seen.
    outbox: Vec<SavedReport>,
    trusted: Option<Report>,
}

struct Attempt {
    intent: Intent,
    evidence: Option<S3Uri>,
    /// Whether S3 said that the change was made.
    result: Result<bool, Error>,
}

enum Next {
    Finish,
    AnotherRound,
}

impl<'a> Flow<'a> {
    fn new(guard: &'a Guard, job: &'a Job<'a>, state: &'a mut JobState) -> Self {
        let writes = job.events().filter_map(Event::write).collect();
        let sequencers = job.events().map(|event| event.sequencer.clone()).collect();
        Self { guard, job, state, writes, sequencers, attempt: None, outbox: Vec::new(), trusted: None }
    }

    async fn run_rounds(&mut self) -> Result<(), Error> {
        for _ in 0..MAX_ROUNDS {
            if let Next::Finish = self.round().await? {
                return Ok(());
            }
        }
        Err(Error::Transient(format!("{} keeps changing", self.job.uri())))
    }

    async fn round(&mut self) -> Result<Next, Error> {
        let gathered = self.gather().await?;
        let (facts, stored) = (&gathered.facts, gathered.stored.as_ref());
        if stored.is_some_and(|stored| stored.record.is_outbox_full()) {
            self.send_reports().await?;
            return Ok(Next::AnotherRound);
        }

        let mut decision = self.judge(facts);
        if let Some(error) = &facts.record_error {
            return Err(error.clone());
        }
        if !self.store_what_the_record_will_name(facts, &mut decision).await? {
            return Ok(Next::AnotherRound);
        }

        let record = self.updated_record(facts, &decision);
        if let Some((remedy, intent)) = decision.remedy.as_ref().zip(decision.intent.clone()) {
            // The next round sees what came of it, and makes the report.
            self.save_the_intent_and_act(facts, (&record, stored), intent, remedy).await;
            return Ok(Next::AnotherRound);
        }
        if !self.guard.vault.save(&record, stored).await? {
            return Ok(Next::AnotherRound);
        }
        self.finish(facts, record, decision)
    }

    async fn gather(&mut self) -> Result<Gathered<'a>, Error> {
        let request = GuardRequest {
            uri: self.job.uri(),
            rules: &self.guard.deployment.rules,
            writes: &self.writes,
            events: &self.sequencers,
            own_intent: self.attempt.as_ref().map(|attempt| &attempt.intent),
            own_evidence: self.attempt.as_ref().and_then(|attempt| attempt.evidence.as_ref()),
        };
        let gathered = gather::for_guard(&self.guard.sources, request).await?;
        if let Some(stored) = &gathered.stored {
            self.outbox = stored.record.outbox.clone();
        }
        Ok(gathered)
    }

    fn judge(&mut self, facts: &Facts) -> Decision {
        let attempt = self.attempt.as_ref();
        let occasion = Occasion {
            rules: &self.guard.deployment.rules,
            mode: self.guard.deployment.mode,
            in_hand: &self.sequencers,
            may_wait_for_an_event: self.job.attempt(Some(&facts.record)) < LAST_WAIT_FOR_AN_EVENT,
            carried_out: attempt.filter(|attempt| attempt.result == Ok(true)).map(|attempt| &attempt.intent),
            now: self.guard.sources.now(),
        };
        let mut decision = judge::decide(facts, occasion);
        if let Some(Attempt { result: Err(error), .. }) = attempt {
            decision.give_up_the_remedy(error.clone(), &facts.record);
        }
        if let Some(Attempt { intent, evidence, .. }) = attempt {
            for report in decision.held_back.iter_mut().filter(|report| report.write == intent.report.write) {
                report.evidence = evidence.clone();
            }
        }
        log(facts, &decision);
        self.state.unfinished = decision.all_that_is_known(&facts.record);
        decision
    }

    /// Stores the new seal's objects and the evidence of the new reports. Gives false if the object has changed.
    async fn store_what_the_record_will_name(&self, facts: &Facts, decision: &mut Decision) -> Result<bool, Error> {
        let (vault, uri) = (&self.guard.vault, self.job.uri());
        let seal = async {
            let Some(new) = &decision.new_seal else { return Ok(()) };
            vault.put_seal(uri, &new.seal, &new.objects, new.engine).await
        };
        let mut links = Vec::new();
        for new in &mut decision.reports {
            links.push(link_evidence(vault, facts, &mut new.report, new.evidence));
        }
        let ((), are_linked) = try_join!(seal, try_join_all(links))?;
        Ok(are_linked.into_iter().all(|is_linked| is_linked))
    }

    fn updated_record(&self, facts: &Facts, decision: &Decision) -> Record {
        let mut record = decision.apply_to(facts, &self.guard.deployment.rules, &self.sequencers);
        if waits_for_athena(facts) {
            self.job.messages().for_each(|message| record.note_wait(&message.id, message.deliveries));
        }
        record
    }

    /// The intent names no evidence, so both are stored at the same time. The bucket is changed only after both.
    async fn save_the_intent_and_act(
        &mut self,
        facts: &Facts,
        (record, over): (&Record, Option<&Stored>),
        intent: Intent,
        remedy: &Remedy,
    ) {
        let (vault, Some(object)) = (&self.guard.vault, facts.object()) else { return };
        let (saved, kept) =
            join!(vault.save(record, over), vault.keep_object(&record.uri, object, facts.sha256.as_ref()));
        let evidence = kept.as_ref().ok().and_then(Option::as_ref).map(|evidence| evidence.place().clone());
        let result = match (saved, kept) {
            // Another instance changed the record first, so the last attempt's outcome may still be unsaved.
            (Ok(false), _) => return,
            (Ok(true), Ok(Some(evidence))) => self.change_the_bucket(&evidence, &intent, remedy).await,
            (Ok(true), Ok(None)) => Ok(false),
            (Err(error), _) | (_, Err(error)) => Err(error),
        };
        tracing::debug!(change = ?intent.change, ?result, "tried to undo the write");
        if result == Ok(true) {
            self.state.unfinished = vec![judge::report_of_change(facts, &intent, self.guard.sources.now())];
        }
        self.attempt = Some(Attempt { intent, evidence, result });
    }

    /// The only change that the guard makes to a result bucket. It takes proof of the evidence, and that ETag.
    async fn change_the_bucket(
        &self,
        evidence: &vault::Evidence,
        intent: &Intent,
        remedy: &Remedy,
    ) -> Result<bool, Error> {
        let (store, uri) = (&self.guard.sources.cloud.store, self.job.uri());
        let outcome = match remedy {
            Remedy::Remove => store.delete(uri, evidence.etag()).await?,
            Remedy::Restore(bytes, encryption) => {
                let put = Put {
                    replaces: Some(evidence.etag()),
                    encryption: Some(encryption),
                    restores_over: intent.fingerprint.as_deref(),
                    ..Put::new(bytes.clone())
                };
                store.put(uri, put).await?
            }
        };
        Ok(outcome == Outcome::Done)
    }

    /// The record is saved. What is left is to send its reports, and to have the messages come again if need be.
    fn finish(&mut self, facts: &Facts, record: Record, decision: Decision) -> Result<Next, Error> {
        let trusted = decision.reports.iter().find(|new| new.report.verdict == Verdict::Trusted);
        self.trusted = trusted.zip(record.seal.as_ref()).map(|(new, seal)| Report {
            seal: Some(self.guard.vault.seal_links(&record.uri, seal)),
            ..new.report.to_report(&record.uri)
        });
        self.state.retry = decision.waits_for.map(|why| self.retry_after_a_wait(facts, why));
        (self.outbox, self.state.unfinished) = (record.outbox, decision.held_back);
        decision.error.map_or(Ok(Next::Finish), Err)
    }

    fn retry_after_a_wait(&self, facts: &Facts, why: String) -> Retry {
        let attempt =
            if waits_for_athena(facts) { self.job.fewest_deliveries() } else { self.job.attempt(Some(&facts.record)) };
        let mut retry = Retry::after(attempt, why);
        // Manifests that were planted together would all come back together, and find the rate limit spent again.
        if facts.query == QueryLookup::PutOff {
            let spread = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.job.uri()) % 100;
            retry.delay += retry.delay * spread as u32 / 100;
        }
        retry
    }

    async fn send_reports(&mut self) -> Result<(), Error> {
        let (uri, outbox) = (self.job.uri(), std::mem::take(&mut self.outbox));
        let reports = outbox.iter().map(|saved| saved.to_report(uri)).chain(self.trusted.take()).collect();
        let results = self.guard.send(reports, self.state).await;
        let sent = outbox.into_iter().zip(&results).filter(|(_, result)| result.is_ok()).map(|(saved, _)| saved.id);
        let marked = self.guard.vault.mark_sent(uri, &Vec::from_iter(sent)).await;
        results.into_iter().chain([marked]).collect()
    }
}

fn waits_for_athena(facts: &Facts) -> bool {
    matches!(facts.query, QueryLookup::Running(_) | QueryLookup::PutOff)
}

/// Stores the bytes that a report is about, and links to them. Gives false if the object in place has changed.
async fn link_evidence(
    vault: &vault::Vault,
    facts: &Facts,
    report: &mut SavedReport,
    from: Evidence,
) -> Result<bool, Error> {
    let uri = &facts.record.uri;
    match (from, facts.object(), vault.evidence_of(uri, report)) {
        (Evidence::InPlace, Some(object), _) => {
            let kept = vault.keep_object(uri, object, facts.sha256.as_ref()).await?;
            report.evidence = kept.map(|evidence| evidence.place().clone());
            return Ok(report.evidence.is_some());
        }
        (Evidence::NoLongerInPlace, _, Some(place)) => {
            report.evidence = vault.keep_version(uri, report.version.as_deref(), &place).await?.then_some(place);
        }
        (Evidence::Stored, _, place) => report.evidence = place,
        _ => {}
    }
    Ok(true)
}

fn log(facts: &Facts, decision: &Decision) {
    let verdicts = || Vec::from_iter(decision.reports.iter().map(|new| new.report.verdict.into_str())).join(",");
    tracing::debug!(
        writes = facts.record.writes.len(),
        statement = ?facts.query.ended().map(|query| query.kind),
        completed = ?facts.query.ended().map(|query| query.completed),
        etag = facts.object().map(|object| object.etag.as_str()),
        entries = facts.manifest.as_ref().map(|manifest| manifest.count()),
        is_sealed = facts.record.seal.is_some(),
        verdicts = verdicts(),
        intent = ?decision.intent.as_ref().and_then(|intent| intent.change),
        waits_for = decision.waits_for,
        "judged"
    );
}
