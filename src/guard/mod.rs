//! The guard: a batch of messages in, reports out, and the messages that must come again.
//!
//! `job` sorts the batch. `settle` is the flow for a manifest, `principal` for any other key, and `deliver` ends both.

mod act;
pub(crate) mod alerts;
mod canary;
mod deliver;
mod deployment;
mod entry;
pub(crate) mod event;
mod job;
mod principal;
mod route;
mod settle;
mod shortfall;
mod wait;

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::deployment::Deployment;
use self::job::{Job, Progress, Stall};
use self::route::Route;
use crate::aws::{Cloud, Queue, ReceiptHandle};
use crate::gather::Gatherer;
use crate::guard::alerts::Notifier;
use crate::model::error::Error;
use crate::model::query::EngineId;
use crate::model::report::Report;
use crate::vault::Vault;

const MAX_JOBS_AT_ONCE: usize = 64;

pub(crate) struct Guard {
    deployment: Deployment,
    gatherer: Gatherer,
    vault: Vault,
    notifier: Notifier,
    /// Engine ids that this instance has put in `touched/`.
    touched: Mutex<HashSet<EngineId>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub id: String,
    pub body: String,
    /// Including this one.
    pub deliveries: u32,
    /// Absent if it did not come through a queue.
    pub receipt: Option<ReceiptHandle>,
}

impl Message {
    /// If SQS fails, the message still comes again, after the queue's visibility timeout.
    pub(crate) async fn retry_later(&self, queue: &dyn Queue, delay: Duration, deadline: Instant) {
        if let Some(receipt) = &self.receipt
            && let Err(error) = within(deadline, queue.retry_later(receipt, delay)).await
        {
            tracing::warn!(message_id = self.id, "the message was not handed back: {error}");
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Handled {
    /// By id, the messages that must come again, and why.
    pub failed: BTreeMap<String, String>,
    /// Each report that the guard set out to send.
    pub reports: Vec<Report>,
}

impl Guard {
    pub(crate) fn new(cloud: Cloud, deployment: Deployment, memory_bytes: u64) -> Self {
        let vault = Vault::new(cloud.store.clone(), &deployment.vault);
        Self {
            notifier: Notifier::new(&cloud, vault.clone(), deployment.channels.clone()),
            vault,
            gatherer: Gatherer::new(cloud, Some(&deployment.vault), memory_bytes),
            touched: Mutex::default(),
            deployment,
        }
    }

    pub(crate) async fn warm_up(&self) {
        self.gatherer.warm_up(&self.deployment.rules).await;
    }

    /// Never fails as a whole, and returns well within `time_left`.
    pub(crate) async fn handle(&self, messages: &[Message], time_left: Duration) -> Handled {
        let start = Instant::now();
        // Each step has a deadline of its own, so that one that hangs leaves the next ones their time.
        let by = |percent| start + time_left * percent / 100;
        let (jobs, mut retries) = Job::all_in(messages, &self.deployment);
        let runs = jobs.iter().map(|job| async move {
            let progress = match within(by(60), self.work(job)).await {
                Ok(progress) => progress,
                Err(stall) => self.stalled(job, stall, by(68)).await,
            };
            (job, self.deliver(job, progress, by(86)).await)
        });
        let runs: Vec<_> = stream::iter(Vec::from_iter(runs)).buffer_unordered(MAX_JOBS_AT_ONCE).collect().await;

        let mut reports = Vec::new();
        for (job, progress) in runs {
            reports.extend(progress.reports);
            retries.extend(progress.retry.iter().flat_map(|retry| job.messages().map(|it| (it, retry.clone()))));
        }
        Handled { failed: self.retry_later(retries, by(94)).await, reports }
    }

    async fn work(&self, job: &Job<'_>) -> Result<Progress, Stall> {
        match job.route {
            Route::Manifest => Box::pin(self.settle(job)).await,
            Route::Principal => self.check_principal(&job.arrivals[0]).await,
            Route::Heartbeat => Ok(Box::pin(self.answer_canary(&job.arrivals[0].event)).await?),
        }
    }
}

async fn within<T, E: From<Error>>(deadline: Instant, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    timeout_at(deadline, work).await.map_err(|_| Error::Transient("AWS did not answer within the deadline".into()))?
}
