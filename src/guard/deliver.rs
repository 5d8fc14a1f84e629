//! The end of every job: its reports go out, and its messages go back if anything is left to do.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;
use tokio::time::Instant;

use super::job::{Job, Progress, Retry, Stall};
use super::route::Route;
use super::{Guard, Message, within};
use crate::judge::checks::origin;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::record::Write;
use crate::model::report::{Draft, Report};

/// An outage is reported from this attempt on.
const ATTEMPT_TO_REPORT: u32 = 3;

impl Guard {
    /// A refusal is reported at once. An outage is retried, and reported too if it lasts.
    pub(super) async fn stalled(&self, job: &Job<'_>, stall: Stall, deadline: Instant) -> Progress {
        let (uri, Stall { error, mut reports }) = (job.uri(), stall);
        let may_have_waited = job.route == Route::Manifest && job.messages().any(|message| message.deliveries > 1);
        let stored = if may_have_waited { within(deadline, self.vault.load(uri)).await.ok().flatten() } else { None };
        let record = stored.as_ref().map(|stored| &stored.record);
        let is_outage = matches!(error, Error::Transient(_));
        let is_due = |attempt| !is_outage || attempt >= ATTEMPT_TO_REPORT;
        if !is_due(job.attempt(record)) {
            reports.clear();
        }
        for arrival in job.arrivals.iter().filter(|arrival| is_due(arrival.attempt(record))) {
            let mut write = arrival.event.write.clone();
            if reports.iter().any(|report| report.has(Check::CannotVerify) && is_on(report, &write)) {
                continue;
            }
            let _ = within(deadline, self.gatherer.directory.identify(&mut write)).await;
            let mut findings = Findings::one(Check::CannotVerify, error.to_string());
            if job.route == Route::Manifest {
                findings = findings.and(origin::of_writer(&write, self.deployment.rules.list_match(&write, uri)));
            }
            reports.push(Draft::on(uri, Some(&write), findings).report(self.gatherer.now()));
        }
        Progress { reports, retry: is_outage.then(|| Retry::after(job.attempt(record), error)) }
    }

    /// Sends each report to the topics and the vault together. What fails brings the messages back.
    pub(super) async fn deliver(&self, job: &Job<'_>, mut progress: Progress, deadline: Instant) -> Progress {
        let sends = progress.reports.iter().filter(|report| report.test.is_none()).map(|report| async move {
            let (published, filed) =
                join!(within(deadline, self.notifier.send(report)), within(deadline, self.vault.put_report(report)));
            if let Err(why) = &filed
                && !why.is_transient()
            {
                tracing::error!(report = report.id, "the report is not in the vault: {why}");
                return published;
            }
            published.and(filed)
        });
        if let Some(error) = join_all(sends).await.into_iter().find_map(Result::err) {
            progress.retry.get_or_insert(Retry::after(job.deliveries(), error));
        }
        progress
    }

    /// Gives why, by message id.
    pub(super) async fn retry_later(
        &self,
        retries: Vec<(&Message, Retry)>,
        deadline: Instant,
    ) -> BTreeMap<String, String> {
        let each = retries.into_iter().unique_by(|(message, _)| &message.id).map(|(message, retry)| async move {
            message.retry_later(&*self.gatherer.cloud.queue, retry.delay, deadline).await;
            (message.id.clone(), retry.why)
        });
        join_all(Vec::from_iter(each)).await.into_iter().collect()
    }
}

fn is_on(Report { event, object, .. }: &Report, Write { request, etag, .. }: &Write) -> bool {
    (&event.request_id, event.time, &object.etag) == (&request.request_id, request.time, etag)
}
