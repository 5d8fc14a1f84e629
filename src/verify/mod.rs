//! The question at read time: can these rows be trusted now? Nothing here writes.
//!
//! `Verifier::verify` repeats one attempt, until nothing more can change its answer or the reader's wait is over.

mod folder;
mod many;
mod queries;
pub(crate) mod scan;
mod status;
mod target;

use std::time::Duration;

use futures_util::try_join;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

pub(crate) use self::folder::{FolderOptions, FolderTarget, FolderVerifier, MAX_FILES};
use self::queries::QueryFinder;
pub(crate) use self::status::{Reply, Status};
pub(crate) use self::target::Target;
use crate::config::Rules;
use crate::gather::{self, ReaderRequest, Sources};
use crate::judge::checks::{self, origin};
use crate::judge::{self, Answer, Awaits, Reader, ReaderOptions};
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::manifest::MAX_BYTES;
use crate::model::query::{Query, QueryId, QueryStatus, Running, StatementKind};
use crate::model::record::Record;
use crate::model::report::{Report, Verdict};
use crate::model::uri::S3Uri;
use crate::vault::Stored;

pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(60);
/// One attempt may take this long beyond the wait, which is enough for a manifest at the limit.
pub(crate) const GRACE: Duration = Duration::from_secs(45);
const SHORTEST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// While only the record is polled, a whole attempt is still made this often.
const ATTEMPT_AT_LEAST_EVERY: Duration = Duration::from_secs(4);

pub(crate) struct Verifier<'a> {
    sources: &'a Sources,
    rules: &'a Rules,
    options: ReaderOptions,
    /// When to stop waiting for queries to end, and for their events.
    deadline: Instant,
    queries: QueryFinder<'a>,
}

/// What is known of a target before an attempt.
pub(crate) struct Known {
    /// Athena's answer, if it is final. The inner `None` says that Athena does not know the query.
    pub query: Option<Option<Query>>,
    /// A wrong guess costs one more read.
    pub manifest_bytes: u64,
    /// The record as the last attempt found it.
    record: Option<Record>,
}

impl Known {
    pub(crate) fn new(query: Option<Option<Query>>, manifest_bytes: u64) -> Self {
        Self { query, manifest_bytes, record: None }
    }
}

impl<'a> Verifier<'a> {
    /// The wait starts now, and all that this verifier is asked shares it.
    pub(crate) fn new(sources: &'a Sources, rules: &'a Rules, options: ReaderOptions, wait: Duration) -> Self {
        let deadline = Instant::now() + wait;
        Self { sources, rules, options, deadline, queries: QueryFinder::new(sources, deadline) }
    }

    pub(crate) async fn verify(&self, target: &Target) -> Reply {
        self.verify_knowing(target, Known::new(None, MAX_BYTES)).await
    }

    pub(crate) async fn verify_knowing(&self, target: &Target, mut known: Known) -> Reply {
        let start = Instant::now();
        loop {
            let began = Instant::now();
            let attempt = timeout_at(self.deadline.max(began) + GRACE, self.attempt(target, &mut known)).await;
            let (Answer { report, awaits }, error) = match attempt.unwrap_or_else(|_| Err(no_answer())) {
                Ok(answer) => (answer, None),
                Err(error) => (self.unanswered(target, &known, &error), Some(error)),
            };
            if awaits == Awaits::Nothing || Instant::now() >= self.deadline {
                return Reply::new(report, error.as_ref(), &self.options);
            }
            // A large result is not listed more than half of the time.
            let pause = pause_after(start);
            match (awaits, &known.record) {
                (Awaits::Record, Some(seen)) => {
                    let latest = self.deadline.min(Instant::now() + ATTEMPT_AT_LEAST_EVERY);
                    let _ = timeout_at(latest, self.until_the_record_changes(seen, pause)).await;
                }
                _ => sleep_until(self.deadline.min(Instant::now() + pause.max(began.elapsed() / 2))).await,
            }
        }
    }

    async fn attempt(&self, target: &Target, known: &mut Known) -> Result<Answer, Error> {
        if known.query.is_none() {
            known.query = match self.find_query(target.query_id()).await? {
                Some(QueryStatus::Running(running)) => return self.still_running(target, running),
                status => Some(status.and_then(QueryStatus::ended)),
            };
        }
        let asked = known.query.clone().flatten();
        let uri = match (target, &asked) {
            (Target::Result(uri), _) => uri,
            (Target::Query(_), None) => return Ok(self.refusal(target, None, origin::unknown_query())),
            (Target::Query(_), Some(query)) => match self.key_to_look_at(query) {
                Some(uri) => uri,
                None => return Ok(judge::answer_without_a_key(query, self.reader(&self.options))),
            },
        };
        self.rules.must_watch(uri)?;
        match asked.as_ref().filter(|query| query.reused_a_result()) {
            Some(query) if query.result() == Some(uri) => self.judge_reused(target, query, uri, known).await,
            _ => self.judge(uri, asked.as_ref(), self.options.clone(), known).await,
        }
    }

    /// `query` is the one that wrote the result, if Athena knows it.
    async fn judge(
        &self,
        uri: &S3Uri,
        query: Option<&Query>,
        mut options: ReaderOptions,
        known: &mut Known,
    ) -> Result<Answer, Error> {
        let is_own_query = options.own_query.is_some();
        let request =
            ReaderRequest { uri, rules: self.rules, query, is_own_query, expected_bytes: known.manifest_bytes };
        let identify_the_reader = async {
            let Some(reader) = &mut options.own_query else { return Ok(()) };
            self.sources.directory.identify(reader, |reader| self.rules.list_match(reader, uri)).await
        };
        let (gathered, ()) = try_join!(gather::for_reader(self.sources, request), identify_the_reader)?;
        let facts = &gathered.facts;
        if let Some(error) = facts.all_errors().next() {
            return Err(error.clone());
        }

        let mut answer = judge::answer(facts, self.reader(&options));
        if let Some(error) = facts.iam_error.as_ref().filter(|_| origin::only_awaits_iam(&answer.report)) {
            return Err(error.clone());
        }
        if answer.report.verdict == Verdict::Trusted && facts.is_intact() {
            let seal = facts.record.seal.as_ref().zip(self.sources.vault.as_ref());
            answer.report.seal = seal.map(|(seal, vault)| vault.seal_links(uri, seal));
        }
        known.record = Some(gathered.stored.map_or_else(|| Record::new(uri.clone()), |stored| stored.record));
        Ok(answer)
    }

    /// A reused result is judged by the query that wrote it, which the reader did not start.
    async fn judge_reused(
        &self,
        target: &Target,
        asked: &Query,
        uri: &S3Uri,
        known: &mut Known,
    ) -> Result<Answer, Error> {
        let findings = checks::of_outcome(asked).and(origin::of_workgroup(asked, self.rules));
        if !findings.is_empty() {
            return Ok(self.refusal(target, Some(asked), findings));
        }
        let writer = self.find_query(keys::query_id(uri)).await?.and_then(QueryStatus::ended);
        let options = ReaderOptions { own_query: None, ..self.options.clone() };
        let mut answer = self.judge(uri, writer.as_ref(), options, known).await?;
        answer.report.query = asked.into();
        Ok(answer)
    }

    async fn find_query(&self, id: Option<QueryId>) -> Result<Option<QueryStatus>, Error> {
        match id {
            Some(id) => self.queries.find(&id).await,
            None => Ok(None),
        }
    }

    /// An UPDATE names a `.csv` that it never writes, and needs no watched location to have written none.
    fn key_to_look_at<'q>(&self, query: &'q Query) -> Option<&'q S3Uri> {
        query
            .result()
            .filter(|uri| query.kind != StatementKind::NoResult || query.manifest.is_some() || self.rules.watches(uri))
    }

    /// Polls the record alone, since a whole attempt would list every file each time.
    async fn until_the_record_changes(&self, seen: &Record, pause: Duration) {
        let Some(vault) = &self.sources.vault else { return };
        loop {
            sleep(pause.min(LONGEST_PAUSE / 4)).await;
            let is_news = |Stored { record, .. }: Stored| Record { waits: seen.waits.clone(), ..record } != *seen;
            if vault.load(&seen.uri).await.map_or(true, |stored| stored.is_some_and(is_news)) {
                return;
            }
        }
    }

    fn still_running(&self, target: &Target, Running { result, workgroup, state }: Running) -> Result<Answer, Error> {
        result.iter().filter(|uri| keys::is_manifest(uri)).try_for_each(|uri| self.rules.must_watch(uri))?;
        let findings = Findings::default().with_gap("running", format!("the query is still {state}"));
        let mut report = Report { retryable: true, ..self.refusal(target, None, findings).report };
        (report.query.workgroup, report.query.state) = (Some(workgroup), Some(state));
        Ok(Answer { report, awaits: Awaits::Time })
    }

    fn unanswered(&self, target: &Target, known: &Known, error: &Error) -> Answer {
        let query = known.query.as_ref().and_then(Option::as_ref);
        let Answer { report, .. } = self.refusal(target, query, Findings::default().with_error(error));
        Answer::of_error(report, error)
    }

    fn refusal(&self, target: &Target, query: Option<&Query>, findings: Findings) -> Answer {
        let uri = match target {
            Target::Result(uri) => Some(uri),
            Target::Query(_) => query.and_then(Query::result),
        };
        let mut report = Report::new(uri, query, findings, self.sources.now());
        report.query.id = target.query_id();
        report.identify(None);
        Answer { report, awaits: Awaits::Nothing }
    }

    fn reader<'r>(&'r self, options: &'r ReaderOptions) -> Reader<'r> {
        Reader { rules: self.rules, options, has_vault: self.sources.vault.is_some(), now: self.sources.now() }
    }
}

/// An answer is most likely to come soon, so the pause grows with the wait so far.
fn pause_after(start: Instant) -> Duration {
    (start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

fn no_answer() -> Error {
    Error::Transient("AWS did not answer in time".into())
}
