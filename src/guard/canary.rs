//! The guard's part in tests of a deployment: its answer to the canary, which proves the path from the bucket to the
//! topics, and the mark on a forgery that `selftest` made.

use super::Guard;
use super::event::Event;
use super::job::JobState;
use crate::aws::Put;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::heartbeat::{Answer, Ping};
use crate::model::report::{Report, Test, Verdict};

const MAX_PING_BYTES: u64 = 1024;
const SELFTEST_TABLE: &str = "manifest_guard_selftest_";

pub(super) async fn answer(guard: &Guard, event: &Event, state: &mut JobState) -> Result<(), Error> {
    let received = guard.sources.now();
    let object = guard.sources.cloud.store.get(&event.uri, MAX_PING_BYTES).await?;
    // What someone else has written since is not the canary's word.
    let object = object.filter(|object| event.write().is_some_and(|write| write.etag == object.etag));
    let ping: Ping = object.and_then(|object| serde_json::from_slice(&object.body?).ok()).unwrap_or_default();
    let marked = |test, verdict| {
        let mut report = Report { verdict, test: Some(test), ..event.report(Findings::default(), received) };
        report.identify(Some(&event.sequencer));
        report
    };
    // It is never `trusted`: a program that acts on that verdict would take the canary for a manifest.
    let mut reports = vec![marked(Test::Heartbeat, Verdict::Unusable)];
    reports.extend(ping.test_alert.then(|| marked(Test::Alert, Verdict::Untrusted)));
    guard.send(reports, state).await.into_iter().collect::<Result<(), _>>()?;
    if let Some(nonce) = ping.nonce {
        let answer = Answer { written: event.time, received, published: guard.sources.now() };
        guard.vault.put_once(&guard.vault.heartbeat_uri(&nonce), Put::new(crate::to_json(&answer))).await?;
    }
    guard.notifier.send_digest().await
}

/// `selftest` overwrites the sealed manifest of its own table. A stranger can neither name another query's table nor
/// write as its caller, and so cannot pass a real forgery off as a test.
pub(super) fn marked_if_a_selftest(mut report: Report) -> Report {
    let table = report.query.table.as_deref().and_then(|table| table.rsplit('.').next());
    let caller = report.original.as_ref().and_then(|original| original.principal.as_ref());
    let is_by_the_caller = caller.zip(report.event.principal.as_ref()).is_some_and(|(a, b)| a.is_same_as(b));
    if table.is_some_and(|name| name.starts_with(SELFTEST_TABLE)) && is_by_the_caller && report.has(Check::Replaced) {
        report.test = Some(Test::Selftest);
    }
    report
}
