//! The read-time question: can this manifest be trusted now? Nothing here writes.

mod many;
pub(crate) mod scan;
mod target;

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

pub(crate) use self::many::Many;
pub(crate) use self::target::Target;
use crate::config::{Rules, WATCH};
use crate::gather::{Ask, Gatherer, Stage};
use crate::judge::checks::origin;
use crate::judge::{self, Facts, Reader};
use crate::model::check::Check;
use crate::model::error::{Error, Fact};
use crate::model::finding::Findings;
use crate::model::manifest::MAX_BYTES;
use crate::model::query::{Query, QueryId, QueryStatus, Running};
use crate::model::record::Record;
use crate::model::report::{Action, Draft, Report, Verdict};
use crate::model::uri::S3Uri;

pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// One look may take this long beyond the wait, which is enough for a manifest at the limit.
pub(crate) const GRACE: Duration = Duration::from_secs(45);
const ATHENA_IS_SLOW: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const POLL_AT_LEAST_EVERY: Duration = Duration::from_millis(250);
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub(crate) struct Verifier<'a> {
    pub gatherer: &'a Gatherer,
    pub rules: &'a Rules,
    /// For the query to end, and for its seal.
    pub wait: Duration,
    /// Whether the caller acts on `no_manifest`, which makes it worth waiting out `wait` for a record.
    pub allows_no_manifest: bool,
    /// Whether the caller hands out the seal's URIs, which must then exist.
    pub needs_seal_parts: bool,
    /// For a look back at manifests that the guard never saw.
    pub forgives_no_record: bool,
    pub expected_bytes: u64,
}

/// A report, and what could still change it.
struct Look(Report, Awaits);

enum Awaits {
    Nothing,
    /// Athena, or the end of an outage.
    Time,
    /// The guard, which will change this record from how it is here.
    Record(Box<Record>),
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(gatherer: &'a Gatherer, rules: &'a Rules, wait: Duration) -> Self {
        Self {
            gatherer,
            rules,
            wait,
            allows_no_manifest: false,
            needs_seal_parts: false,
            forgives_no_record: false,
            expected_bytes: MAX_BYTES,
        }
    }

    /// `query` is Athena's answer, if the caller has it.
    pub(crate) async fn verify(&self, target: &Target, mut query: Option<Fact<Query>>) -> Report {
        let (deadline, mut pause) = (Instant::now() + self.wait, FIRST_PAUSE);
        loop {
            let look = timeout_at(deadline + GRACE, self.look(target, &mut query, deadline)).await;
            let look = look.unwrap_or(Err(Error::Transient("AWS did not answer in time".into())));
            let Look(report, awaits) = look.unwrap_or_else(|error| self.unanswered(target, query.as_ref(), error));
            let next_look = deadline.min(Instant::now() + LOOK_AT_LEAST_EVERY);
            match awaits {
                _ if Instant::now() >= deadline => return report,
                Awaits::Nothing => return report,
                Awaits::Time => sleep_until(next_look.min(Instant::now() + pause)).await,
                Awaits::Record(seen) => drop(timeout_at(next_look, self.until_changed(&seen)).await),
            }
            pause = (pause * 2).min(LOOK_AT_LEAST_EVERY);
        }
    }

    /// Polls the record alone: a whole look would list every file each time.
    async fn until_changed(&self, seen: &Record) {
        let Some(vault) = &self.gatherer.vault else { return };
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            pause = (pause * 5 / 4).min(POLL_AT_LEAST_EVERY);
            let Ok(stored) = vault.load(&seen.uri).await else { return };
            let orders =
                |record: &Record| record.writes.iter().map(|write| write.sequencer.clone()).collect::<Vec<_>>();
            let is_news =
                |now: &Record| now.seal != seen.seal || now.reports != seen.reports || orders(now) != orders(seen);
            if stored.is_some_and(|stored| is_news(&stored.record)) {
                return;
            }
        }
    }

    async fn look(&self, target: &Target, query: &mut Option<Fact<Query>>, deadline: Instant) -> Result<Look, Error> {
        let patience = deadline.saturating_duration_since(Instant::now());
        if let (Target::Query(id), None) = (target, &query) {
            let mut progress = self.find_query(id, Duration::ZERO).await?;
            if let Some(QueryStatus::Running(running)) = &progress {
                running.manifest.iter().try_for_each(|uri| self.must_watch(uri))?;
                progress = self.find_query(id, patience).await?;
            }
            match progress {
                Some(QueryStatus::Ended(ended)) => *query = Some(Fact::Known(ended)),
                Some(QueryStatus::Running(running)) => return Ok(self.still_running(target, running)),
                None => return Ok(Look(self.report(target, None, origin::unknown_query()), Awaits::Nothing)),
            }
        }
        let known = query.as_ref().and_then(Fact::known);
        let Some(uri) = manifest_uri(target, known) else {
            return Ok(Look(judge::answer_without_manifest(None, known, self.reader()), Awaits::Nothing));
        };
        self.must_watch(uri)?;
        let ask = Ask {
            uri,
            rules: self.rules,
            writes: &[],
            query: query.as_ref(),
            patience,
            expected_bytes: self.expected_bytes,
            surveys_sealed: true,
            needs_seal_parts: self.needs_seal_parts,
        };
        Ok(match self.gatherer.gather(ask).await?.stage {
            Stage::Running(running, _) => self.still_running(target, running),
            Stage::Ended(facts, _memory) => {
                *query = facts.query.known().cloned().map(Fact::Known);
                self.answer(&facts)
            }
        })
    }

    fn must_watch(&self, uri: &S3Uri) -> Result<(), Error> {
        if self.rules.watches(uri) { Ok(()) } else { Err(Error::Permanent(format!("{uri} is outside {WATCH}"))) }
    }

    fn answer(&self, facts: &Facts) -> Look {
        let reader = self.reader();
        let mut report = judge::answer(facts, reader);
        if report.verdict == Verdict::Trusted {
            let surveyed = facts.survey.as_ref().zip(facts.manifest.as_ref());
            let seal = facts.sealed.as_ref().and(facts.record.seal.as_ref()).zip(self.gatherer.vault.as_ref());
            report.files = surveyed.map(|(survey, manifest)| survey.files(manifest).collect());
            report.seal = seal.map(|(seal, vault)| vault.seal_links(&facts.record.uri, seal));
        }
        let awaits_record = report.no_manifest && facts.query.known().is_some_and(|query| reader.expects_record(query));
        let may_change = report.retryable || self.allows_no_manifest && awaits_record;
        Look(report, if may_change { Awaits::Record(Box::new(facts.record.clone())) } else { Awaits::Nothing })
    }

    /// Asks Athena. The vault's record stands in for it: past its history, and while it fails or is slow.
    async fn find_query(&self, id: &QueryId, patience: Duration) -> Result<Option<QueryStatus>, Error> {
        let mut asking = pin!(self.gatherer.ask_athena(id.clone(), patience).result());
        let prompt = timeout(ATHENA_IS_SLOW, &mut asking).await.ok();
        if let (Some(vault), None | Some(Ok(None) | Err(_))) = (&self.gatherer.vault, &prompt) {
            for uri in vault.record_uris(id).await? {
                if let Some(query) = vault.record_at(&uri).await?.and_then(|record| record.query) {
                    return Ok(Some(QueryStatus::Ended(query)));
                }
            }
        }
        let answer = match prompt {
            Some(answer) => answer,
            None => asking.await,
        };
        Ok(answer?.map(|(progress, _)| progress))
    }

    fn still_running(&self, target: &Target, Running { workgroup, state, .. }: Running) -> Look {
        let Look(mut report, _) =
            self.unanswered(target, None, Error::Transient(format!("the query is still {state}")));
        (report.query.workgroup, report.query.state) = (Some(workgroup), Some(state));
        Look(report, Awaits::Time)
    }

    fn unanswered(&self, target: &Target, query: Option<&Fact<Query>>, error: Error) -> Look {
        let retryable = matches!(error, Error::Transient(_));
        let awaits = if retryable { Awaits::Time } else { Awaits::Nothing };
        let findings = Findings::one(Check::CannotVerify, error.to_string());
        Look(Report { retryable, ..self.report(target, query.and_then(Fact::known), findings) }, awaits)
    }

    fn report(&self, target: &Target, query: Option<&Query>, findings: Findings) -> Report {
        let draft = Draft { uri: manifest_uri(target, query), write: None, query, findings, action: Action::None };
        let mut report = draft.report(self.gatherer.now());
        if let Target::Query(id) = target {
            report.query.id = Some(id.clone());
            report.identify(None);
        }
        report
    }

    fn reader(&self) -> Reader<'a> {
        Reader {
            rules: self.rules,
            has_vault: self.gatherer.vault.is_some(),
            forgives_no_record: self.forgives_no_record,
            now: self.gatherer.now(),
        }
    }
}

fn manifest_uri<'a>(target: &'a Target, query: Option<&'a Query>) -> Option<&'a S3Uri> {
    match target {
        Target::Manifest(uri) => Some(uri),
        Target::Query(_) => query?.manifest.as_ref(),
    }
}
