//! The guard: a batch of SQS messages in, reports out, and the messages that must come again.
//!
//! `job.rs` sorts a batch into jobs. `manifest.rs` is the flow for a manifest, `object.rs` for any other key, and
//! `canary.rs` for the heartbeat. A job that fails ends in `failure.rs`.

pub(crate) mod alerts;
mod canary;
mod deployment;
pub(crate) mod event;
mod failure;
mod job;
mod manifest;
mod message;
mod object;
mod route;

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{join_all, maybe_done};
use futures_util::{StreamExt, join, stream};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use self::alerts::Notifier;
pub(crate) use self::deployment::Deployment;
use self::job::{Job, JobState, Retry};
pub(crate) use self::message::Message;
use self::route::Route;
use crate::aws::Cloud;
use crate::gather::Sources;
use crate::model::error::Error;
use crate::model::report::Report;
use crate::vault::Vault;

const MAX_JOBS_AT_ONCE: usize = 64;
const MAX_REPORTS_AT_ONCE: usize = 64;
/// A manifest's report can say that its files are proven only if their receipts are stored first.
const HEAD_START_FOR_RECEIPTS: Duration = Duration::from_millis(500);
/// From this attempt on, a message counts as stuck.
const STUCK_ATTEMPT: u32 = 4;

pub(crate) struct Guard {
    deployment: Deployment,
    sources: Sources,
    vault: Vault,
    notifier: Notifier,
}

#[derive(Debug, Default)]
pub(crate) struct Handled {
    /// By id, the messages that must come again, and why.
    pub failed: BTreeMap<String, String>,
    /// Each report that the guard set out to send.
    pub reports: Vec<Report>,
    /// How many jobs keep failing.
    pub stuck: usize,
}

/// Each step has a deadline of its own, so that one that hangs leaves the next ones their time.
#[derive(Clone, Copy)]
struct Deadlines {
    work: Instant,
    send: Instant,
    report_failure: Instant,
    retry_later: Instant,
}

impl Guard {
    pub(crate) fn new(cloud: Cloud, deployment: Deployment, memory_bytes: u64) -> Self {
        let vault = Vault::new(cloud.store.clone(), &deployment.vault);
        Self {
            notifier: Notifier::new(&cloud, vault.clone(), deployment.channels.clone()),
            sources: Sources::new(cloud, Some(&deployment.vault), memory_bytes),
            vault,
            deployment,
        }
    }

    pub(crate) async fn warm_up(&self) {
        self.sources.warm_up(&self.deployment.rules).await;
    }

    /// Never fails as a whole, and returns well within `time_left`.
    pub(crate) async fn handle(&self, messages: &[Message], time_left: Duration) -> Handled {
        let start = Instant::now();
        let by = |percent| start + time_left * percent / 100;
        let deadlines = Deadlines { work: by(55), send: by(70), report_failure: by(88), retry_later: by(94) };
        let (jobs, mut retries) = Job::all_in(messages, &self.deployment);

        let (first, rest): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.stores_a_receipt());
        let mut first = pin!(maybe_done(self.run_all(first, deadlines)));
        let _ = timeout(HEAD_START_FOR_RECEIPTS, &mut first).await;
        let ((), rest) = join!(&mut first, self.run_all(rest, deadlines));

        let mut handled = Handled::default();
        for (job, state) in first.take_output().into_iter().flatten().chain(rest) {
            handled.reports.extend(state.reports);
            handled.stuck += usize::from(state.failed_attempt.is_some_and(|attempt| attempt >= STUCK_ATTEMPT));
            if let Some(retry) = state.retry {
                retries.extend(job.messages().map(|message| (message, retry.clone())));
            }
        }
        let mut calls = Vec::new();
        for (message, Retry { why, delay }) in retries {
            if handled.failed.insert(message.id.clone(), why).is_none() {
                calls.push(message.retry_later(&*self.sources.cloud.queue, delay, deadlines.retry_later));
            }
        }
        join_all(calls).await;
        handled
    }

    async fn run_all<'a>(&self, jobs: Vec<&'a Job<'a>>, deadlines: Deadlines) -> Vec<(&'a Job<'a>, JobState)> {
        let mut runs = Vec::new();
        for job in jobs {
            runs.push(async move { (job, self.run(job, deadlines).instrument(job.span()).await) });
        }
        stream::iter(runs).buffer_unordered(MAX_JOBS_AT_ONCE).collect().await
    }

    async fn run(&self, job: &Job<'_>, deadlines: Deadlines) -> JobState {
        job.log_events();
        let mut state = JobState::default();
        let result = match job.route {
            Route::Manifest => Box::pin(manifest::handle(self, job, &mut state, deadlines)).await,
            Route::Object => {
                within(deadlines.send, Box::pin(object::handle(self, job.first_event(), &mut state))).await
            }
            Route::Heartbeat => {
                within(deadlines.send, Box::pin(canary::answer(self, job.first_event(), &mut state))).await
            }
        };
        if let Err(error) = result {
            Box::pin(failure::handle(self, job, &mut state, error, deadlines.report_failure)).await;
        }
        state
    }

    /// Sends each report to the topics and to the vault. Gives one result for each, in order.
    async fn send(&self, reports: Vec<Report>, state: &mut JobState) -> Vec<Result<(), Error>> {
        let first = state.reports.len();
        state.reports.extend(reports.into_iter().map(canary::marked_if_a_selftest));
        let mut sends = Vec::new();
        for report in &state.reports[first..] {
            // A test must not show in the counts of `manifest-guard reports`.
            let file = async move { if report.test.is_some() { Ok(()) } else { self.vault.put_report(report).await } };
            sends.push(async move {
                let (published, filed) = join!(self.notifier.send(report), file);
                published.and(filed)
            });
        }
        stream::iter(sends).buffered(MAX_REPORTS_AT_ONCE).collect().await
    }
}

async fn within<T>(deadline: Instant, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout_at(deadline, work).await.map_err(|_| Error::Transient("AWS did not answer within the deadline".into()))?
}
