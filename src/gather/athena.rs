//! Asking Athena about a query, and waiting for it to end.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Gatherer;
use super::task::Task;
use crate::model::query::{QueryId, QueryStatus};

impl Gatherer {
    /// Polls while the query runs, for at least `patience`. Also gives whether it had to.
    pub(crate) fn ask_athena(&self, id: QueryId, patience: Duration) -> Task<Option<(QueryStatus, bool)>> {
        let (athena, deadline) = (self.cloud.athena.clone(), Instant::now() + patience);
        Task::start(async move {
            let mut pause = Duration::ZERO;
            loop {
                let progress = athena.execution(&id).await?.map(QueryStatus::from);
                if !matches!(progress, Some(QueryStatus::Running(_))) || Instant::now() >= deadline {
                    return Ok(progress.map(|progress| (progress, !pause.is_zero())));
                }
                // Athena's quota is shared with the user's own pollers.
                pause = (pause * 3 / 2).clamp(Duration::from_millis(80), Duration::from_secs(1));
                sleep(pause.min(deadline - Instant::now())).await;
            }
        })
    }
}
