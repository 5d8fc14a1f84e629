//! Asks Athena about many queries, within 40% of its quotas. The user's own jobs share them.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::Athena;
use super::rate_limit::RateLimit;
use crate::model::error::Error;
use crate::model::query::{Execution, QueryId};

/// So many calls may go at once, which spares a small job any wait.
pub(crate) const BURST: u32 = 4;

/// Athena's answer about one query. It is `None` if Athena does not know the id.
pub(crate) type Description = Result<Option<Execution>, Error>;

pub(crate) struct PacedAthena {
    athena: Arc<dyn Athena>,
    batches: RateLimit,
    single_calls: RateLimit,
}

impl PacedAthena {
    pub(crate) fn new(athena: Arc<dyn Athena>) -> Self {
        Self {
            athena,
            // The quota of BatchGetQueryExecution is 10 a second, and that of GetQueryExecution is 100.
            batches: RateLimit::new(BURST, Duration::from_secs(1) / 4),
            single_calls: RateLimit::new(BURST, Duration::from_secs(1) / 40),
        }
    }

    /// Waits for a turn, and gives `None` if Athena then takes longer than `limit`.
    pub(crate) async fn one(&self, id: &QueryId, limit: Duration) -> Option<Description> {
        self.single_calls.wait().await;
        tokio::time::timeout(limit, self.athena.execution(id)).await.ok()
    }

    /// The same for at most `ATHENA_BATCH` ids. It gives one description for each id, in order.
    pub(crate) async fn batch(&self, ids: &[QueryId], limit: Duration) -> Option<Result<Vec<Description>, Error>> {
        self.batches.wait().await;
        tokio::time::timeout(limit, self.athena.executions(ids)).await.ok()
    }

    /// A batch for a caller that can wait. It backs off for a few seconds while Athena throttles, since someone else
    /// then needs the quota more.
    /// It asks singly about each query that the batch left out, since a batch does not always say why.
    pub(crate) async fn describe(&self, ids: &[QueryId]) -> Result<Vec<Description>, Error> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let ask = || async {
            self.batches.wait().await;
            self.athena.executions(ids).await
        };
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(3);
        let mut descriptions = ask.retry(backoff).when(Error::is_transient).await?;
        for (id, description) in ids.iter().zip(&mut descriptions).filter(|(_, description)| description.is_err()) {
            self.single_calls.wait().await;
            *description = self.athena.execution(id).await;
        }
        Ok(descriptions)
    }
}
