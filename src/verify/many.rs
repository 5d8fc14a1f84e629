//! Many targets as one job: they share one wait, and Athena is asked about them in batches.

use futures_util::{Stream, StreamExt, stream};
use itertools::Itertools;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::{ATHENA_IS_SLOW, Target, Verifier};
use crate::aws::ATHENA_BATCH;
use crate::aws::pace::Pace;
use crate::model::error::Fact;
use crate::model::query::{Query, QueryId, QueryStatus};
use crate::model::report::Report;

const BATCHES_AHEAD: usize = 3;
const AT_ONCE: usize = 64;
/// Of the targets that ask Athena for themselves, and may go on to poll it.
const ASKING_AT_ONCE: usize = 8;
/// Single calls answer sooner, and this many need not wait for their pace.
const TOO_FEW_FOR_A_BATCH: usize = 4;

pub(crate) struct Many<'a> {
    verifier: Verifier<'a>,
    targets: &'a [Target],
    deadline: Instant,
    batches: Pace,
    single_calls: Pace,
    askers: Semaphore,
}

impl<'a> Many<'a> {
    /// The wait starts now.
    pub(crate) fn new(verifier: Verifier<'a>, targets: &'a [Target]) -> Self {
        let expected_bytes = verifier.expected_bytes / targets.len().clamp(1, AT_ONCE) as u64;
        Self {
            verifier: Verifier { expected_bytes, ..verifier },
            targets,
            deadline: Instant::now() + verifier.wait,
            batches: Pace::of_batches(),
            single_calls: Pace::of_single_calls(),
            askers: Semaphore::new(ASKING_AT_ONCE),
        }
    }

    /// In the order of the targets.
    pub(crate) fn reports(&self) -> impl Stream<Item = Report> {
        let described = async |targets: &'a [Target]| {
            let ended = self.ended(&targets.iter().filter_map(Target::query_id).unique().collect_vec()).await;
            let query = move |id| ended.iter().find(|query| query.id == id).cloned();
            stream::iter(targets).map(move |target| (target, target.query_id().and_then(&query)))
        };
        let described = stream::iter(self.targets.chunks(ATHENA_BATCH)).map(described).buffered(BATCHES_AHEAD);
        described.flatten().map(|(target, query)| self.verify(target, query)).buffered(AT_ONCE)
    }

    /// The queries that one batch shows to have ended. Each of the others is asked about alone, which tells why not.
    async fn ended(&self, ids: &[QueryId]) -> Vec<Query> {
        if ids.len() <= TOO_FEW_FOR_A_BATCH {
            return Vec::new();
        }
        self.batches.wait().await;
        let Ok(Ok(answers)) = timeout(ATHENA_IS_SLOW, self.verifier.gatherer.cloud.athena.executions(ids)).await else {
            return Vec::new();
        };
        answers.into_iter().filter_map(|answer| QueryStatus::from(answer.ok()??).ended()).collect()
    }

    async fn verify(&self, target: &Target, query: Option<Query>) -> Report {
        let mut _turn = None;
        if query.is_none() {
            _turn = self.askers.acquire().await.ok();
            self.single_calls.wait().await;
        }
        let wait = self.deadline.saturating_duration_since(Instant::now());
        Verifier { wait, ..self.verifier }.verify(target, query.map(Fact::Known)).await
    }
}
