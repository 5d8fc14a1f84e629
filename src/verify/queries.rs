//! Finds a reader's queries. The vault's records stand in for Athena: past its history, and while it fails or is slow.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::aws::queries::{BURST, PacedAthena};
use crate::gather::Sources;
use crate::model::error::Error;
use crate::model::query::{Query, QueryId, QueryStatus};

const ATHENA_IS_SLOW: Duration = Duration::from_secs(1);
/// Athena gets at least this long for an answer, however short the reader's wait is.
const ATHENA_IS_DOWN: Duration = Duration::from_secs(3);

pub(super) struct QueryFinder<'a> {
    sources: &'a Sources,
    athena: PacedAthena,
    deadline: Instant,
    /// Once Athena has been slow for one query, the others do not wait for it before they try the vault.
    is_slow: AtomicBool,
    /// Once it has outlasted the reader's wait, it is not asked again.
    is_down: AtomicBool,
}

impl<'a> QueryFinder<'a> {
    pub(super) fn new(sources: &'a Sources, deadline: Instant) -> Self {
        let athena = PacedAthena::new(sources.cloud.athena.clone());
        Self { sources, athena, deadline, is_slow: AtomicBool::new(false), is_down: AtomicBool::new(false) }
    }

    pub(super) async fn find(&self, id: &QueryId) -> Result<Option<QueryStatus>, Error> {
        let mut asking = pin!(self.ask_athena(id));
        let head_start = if self.is_slow.load(Ordering::Relaxed) { Duration::ZERO } else { ATHENA_IS_SLOW };
        let prompt_answer = timeout(head_start, &mut asking).await.ok();
        match prompt_answer {
            Some(Ok(Some(status))) => return Ok(Some(status)),
            Some(_) => {}
            None => self.is_slow.store(true, Ordering::Relaxed),
        }
        if let Some(vault) = &self.sources.vault
            && let Some(query) = vault.query(id).await?
        {
            return Ok(Some(QueryStatus::Ended(query)));
        }
        match prompt_answer {
            Some(answer) => answer,
            None => asking.await,
        }
    }

    async fn ask_athena(&self, id: &QueryId) -> Result<Option<QueryStatus>, Error> {
        if !self.is_down.load(Ordering::Relaxed) {
            let limit = self.deadline.saturating_duration_since(Instant::now()).max(ATHENA_IS_DOWN);
            match self.athena.one(id, limit).await {
                Some(description) => return Ok(description?.map(QueryStatus::from)),
                None => self.is_down.store(true, Ordering::Relaxed),
            }
        }
        Err(Error::Transient("Athena did not answer in time".into()))
    }

    /// The queries that one batch shows to have ended. Each of the others is asked about alone, which tells why not.
    pub(super) async fn ended_among(&self, ids: &[QueryId]) -> Vec<Query> {
        // Single calls answer sooner, and a burst of them need not wait for its turn.
        if ids.len() <= BURST as usize || self.is_down.load(Ordering::Relaxed) {
            return Vec::new();
        }
        let Some(batch) = self.athena.batch(ids, ATHENA_IS_SLOW).await else {
            self.is_slow.store(true, Ordering::Relaxed);
            return Vec::new();
        };
        batch.into_iter().flatten().filter_map(|description| QueryStatus::from(description.ok()??).ended()).collect()
    }
}
