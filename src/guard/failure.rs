//! What becomes of a job that failed, be it through an outage or a denial.
//!
//! Its messages come again until the dead-letter queue takes them, so a redrive can finish the job once the cause is
//! mended. From the third attempt on, people are told what is known so far. Those reports skip the outbox, since the
//! vault may be what is failing, and each further attempt makes them again.

use tokio::time::{Instant, timeout_at};

use super::job::{Job, JobState, Retry};
use super::route::Route;
use super::{Guard, within};
use crate::config::{ListMatch, WRITERS};
use crate::judge::checks::origin;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::record::SavedReport;
use crate::model::report::{Report, Verdict};

const ATTEMPT_TO_REPORT: u32 = 3;

pub(super) async fn handle(guard: &Guard, job: &Job<'_>, state: &mut JobState, error: Error, deadline: Instant) {
    // The lookups may hang as the job did, and must leave time to send.
    let lookups_end = Instant::now() + (deadline - Instant::now()) / 3;
    let attempt = attempt(guard, job, lookups_end).await;
    (state.retry, state.failed_attempt) = (Some(Retry::after(attempt, &error)), Some(attempt));
    if attempt < ATTEMPT_TO_REPORT {
        return;
    }
    let mut known = std::mem::take(&mut state.unfinished);
    for event in job.events() {
        if known.iter().any(|report| report.write == event.sequencer) {
            continue;
        }
        let mut event = event.clone();
        let _ = timeout_at(lookups_end, guard.sources.directory.name(&mut event.requester)).await;
        let list_match = guard.deployment.rules.list_match(&event.requester, &event.uri);
        let mut findings = Findings::default();
        if job.route == Route::Manifest && event.write().is_some() && list_match == ListMatch::Unlisted {
            findings = origin::of_requester(&event.requester, list_match, Check::UnlistedWriter, WRITERS);
        }
        known.push(SavedReport::new(&event.sequencer, event.report(findings, guard.sources.now())));
    }
    let reports = Vec::from_iter(known.iter().map(|saved| with_the_error(saved, job, &error)));
    let _ = timeout_at(deadline, async {
        // An outage of the vault fails the event of every data file.
        if job.route == Route::Manifest || guard.notifier.should_report(&reports[0]).await {
            guard.send(reports, state).await;
        }
    })
    .await;
}

/// The record knows which deliveries only waited for Athena, and so do not count.
async fn attempt(guard: &Guard, job: &Job<'_>, deadline: Instant) -> u32 {
    if job.route != Route::Manifest || job.attempt(None) == 1 {
        return job.attempt(None);
    }
    let stored = within(deadline, guard.vault.load(job.uri())).await.ok().flatten();
    job.attempt(stored.as_ref().map(|stored| &stored.record))
}

fn with_the_error(saved: &SavedReport, job: &Job, error: &Error) -> Report {
    let mut report = saved.to_report(job.uri());
    report.findings = Findings::default().with_error(error).and(report.findings).into_iter().collect();
    report.verdict = report.verdict.max(Verdict::Untrusted);
    report.identify(Some(&saved.write));
    report
}
