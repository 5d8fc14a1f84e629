//! `verify` over the manifests that are already in a bucket. It streams, and never seals.

mod walk;

use std::future::ready;
use std::time::Duration;

use chrono::TimeDelta;
use futures_util::stream::{self, TryChunksError};
use futures_util::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use tokio::time::sleep;

pub(crate) use self::walk::manifests;
use crate::Time;
use crate::aws::ATHENA_BATCH;
use crate::aws::pace::Pace;
use crate::config::Rules;
use crate::gather::Gatherer;
use crate::model::check::Check;
use crate::model::error::{Error, Fact};
use crate::model::keys::query_id;
use crate::model::object::Listed;
use crate::model::query::{Execution, Query, QueryId, QueryStatus};
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use crate::verify::{Target, Verifier};

/// Athena keeps a query for 45 days from its start, and a manifest is written at its end.
const HISTORY: TimeDelta = TimeDelta::days(44);
const BATCHES_AHEAD: usize = 3;
const AT_ONCE: usize = 64;

#[derive(Debug)]
pub(crate) enum Scanned {
    Judged(Box<Report>),
    /// Older than Athena's history, and not on record: there is nothing to compare it with.
    TooOld,
    StillRunning,
}

pub(crate) struct Scanner<'a> {
    gatherer: &'a Gatherer,
    rules: &'a Rules,
    batches: Pace,
    single_calls: Pace,
}

/// A query, unless it still runs, and its manifest.
type Described = (Option<Fact<Query>>, Listed);

impl<'a> Scanner<'a> {
    pub(crate) fn new(gatherer: &'a Gatherer, rules: &'a Rules) -> Self {
        Self { gatherer, rules, batches: Pace::of_batches(), single_calls: Pace::of_single_calls() }
    }

    /// `on_found` hears of each manifest before its verdict, for a progress bar.
    pub(crate) fn scan(
        &'a self,
        prefixes: &[S3Uri],
        since: Time,
        on_found: impl Fn() + 'a,
    ) -> impl Stream<Item = Result<Scanned, Error>> + 'a {
        let mut prefixes: Vec<_> = prefixes.iter().cloned().sorted().collect();
        prefixes.dedup_by(|later, earlier| earlier.holds(later));
        manifests(&*self.gatherer.cloud.store, &prefixes)
            .try_filter(move |file| ready(file.modified >= since))
            .inspect_ok(move |_| on_found())
            .try_chunks(ATHENA_BATCH)
            .map_err(|TryChunksError(_, error)| error)
            .map_ok(|files| self.describe(files))
            .try_buffer_unordered(BATCHES_AHEAD)
            .map_ok(|described| stream::iter(described).map(Ok))
            .try_flatten()
            .map_ok(move |described| async move { Ok(self.judge(described).await) })
            .try_buffer_unordered(AT_ONCE)
    }

    async fn describe(&self, files: Vec<Listed>) -> Result<Vec<Described>, Error> {
        let ids: Vec<QueryId> = files.iter().filter_map(|file| query_id(&file.uri)).unique().collect();
        let mut answers = if ids.is_empty() { Vec::new() } else { self.ask_in_a_batch(&ids).await? };
        // A batch does not always say why it left a query out.
        for (id, answer) in ids.iter().zip(&mut answers).filter(|(_, answer)| answer.is_err()) {
            self.single_calls.wait().await;
            *answer = self.gatherer.cloud.athena.execution(id).await;
        }
        let query = |file: &Listed| {
            let answer = query_id(&file.uri).and_then(|id| answers.get(ids.iter().position(|asked| *asked == id)?));
            match answer.cloned().unwrap_or(Ok(None)).map(|execution| execution.map(QueryStatus::from)) {
                Ok(Some(progress)) => progress.ended().map(Fact::Known),
                Ok(None) => Some(Fact::Absent),
                Err(error) => Some(Fact::OutOfReach(error.to_string())),
            }
        };
        Ok(files.into_iter().map(|file| (query(&file), file)).collect())
    }

    /// If Athena is throttling, someone else needs the quota more.
    async fn ask_in_a_batch(&self, ids: &[QueryId]) -> Result<Vec<Result<Option<Execution>, Error>>, Error> {
        let mut pauses = [1, 4, 15].into_iter().map(Duration::from_secs);
        loop {
            self.batches.wait().await;
            match (self.gatherer.cloud.athena.executions(ids).await, pauses.next()) {
                (Err(Error::Transient(_)), Some(pause)) => sleep(pause).await,
                (answer, _) => return answer,
            }
        }
    }

    async fn judge(&self, (query, file): Described) -> Scanned {
        let Some(query) = query else { return Scanned::StillRunning };
        let is_forgotten =
            query == Fact::Absent && query_id(&file.uri).is_some() && self.gatherer.now() - file.modified > HISTORY;
        if is_forgotten && self.gatherer.vault.is_none() {
            return Scanned::TooOld;
        }
        let verifier = Verifier {
            forgives_no_record: true,
            expected_bytes: file.size,
            ..Verifier::new(self.gatherer, self.rules, Duration::ZERO)
        };
        match verifier.verify(&Target::Manifest(file.uri), Some(query)).await {
            report if is_forgotten && report.has(Check::UnknownQuery) => Scanned::TooOld,
            report => Scanned::Judged(Box::new(Report { files: None, ..report })),
        }
    }
}
