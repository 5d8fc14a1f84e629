//! `verify` over the manifests and SELECT results that are already in a bucket. It streams, and never seals.

mod walk;

use std::future::ready;
use std::time::Duration;

use chrono::TimeDelta;
use futures_util::stream::{self, TryChunksError};
use futures_util::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;

use crate::Time;
use crate::aws::ATHENA_BATCH;
use crate::aws::queries::PacedAthena;
use crate::config::Rules;
use crate::gather::Sources;
use crate::judge::ReaderOptions;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::keys::{is_select_result, query_id};
use crate::model::object::Listed;
use crate::model::query::{QueryId, QueryStatus};
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use crate::verify::{Known, Target, Verifier};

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
    /// A SELECT result with no sign of tampering, whose writer, workgroup or query is not a listed one. Anyone may run a
    /// SELECT, so the guard does not report these either.
    UnlistedSelect,
}

pub(crate) struct Scanner<'a> {
    sources: &'a Sources,
    verifier: Verifier<'a>,
    athena: PacedAthena,
}

/// Athena's answer, and the manifest that it is about.
type Described = (Result<Option<QueryStatus>, Error>, Listed);

impl<'a> Scanner<'a> {
    pub(crate) fn new(sources: &'a Sources, rules: &'a Rules) -> Self {
        let options = ReaderOptions { looks_back: true, allows_unproven_files: true, ..ReaderOptions::default() };
        let verifier = Verifier::new(sources, rules, options, Duration::ZERO);
        Self { sources, verifier, athena: PacedAthena::new(sources.cloud.athena.clone()) }
    }

    /// `on_found` hears of each result before its verdict, for a progress bar.
    pub(crate) fn scan(
        &'a self,
        prefixes: &[S3Uri],
        since: Time,
        on_found: impl Fn(&S3Uri) + 'a,
    ) -> impl Stream<Item = Result<Scanned, Error>> + 'a {
        let mut prefixes: Vec<_> = prefixes.iter().cloned().sorted().collect();
        prefixes.dedup_by(|later, earlier| earlier.holds(later));
        walk::results(&*self.sources.cloud.store, &prefixes)
            .try_filter(move |file| ready(file.modified >= since))
            .inspect_ok(move |file| on_found(&file.uri))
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
        let answers = self.athena.describe(&ids).await?;
        let query = |file: &Listed| {
            let answer = query_id(&file.uri).and_then(|id| answers.get(ids.iter().position(|asked| *asked == id)?));
            answer.cloned().unwrap_or(Ok(None)).map(|execution| execution.map(QueryStatus::from))
        };
        Ok(files.into_iter().map(|file| (query(&file), file)).collect())
    }

    async fn judge(&self, (query, file): Described) -> Scanned {
        let query = match query {
            Ok(Some(QueryStatus::Running(_))) => return Scanned::StillRunning,
            // After an error the verifier asks again, and says what is wrong.
            query => query.ok().map(|status| status.and_then(QueryStatus::ended)),
        };
        let is_forgotten =
            query == Some(None) && query_id(&file.uri).is_some() && self.sources.now() - file.modified > HISTORY;
        if is_forgotten && self.sources.vault.is_none() {
            return Scanned::TooOld;
        }
        let is_select = is_select_result(&file.uri);
        match self.verifier.verify_knowing(&Target::Result(file.uri), Known::new(query, file.size)).await.report {
            report if is_forgotten && report.has(Check::UnknownQuery) => Scanned::TooOld,
            report
                if is_select && report.is_alert() && !report.shows_tampering() && !report.has(Check::CannotVerify) =>
            {
                Scanned::UnlistedSelect
            }
            report => Scanned::Judged(Box::new(Report { files: None, ..report })),
        }
    }
}
