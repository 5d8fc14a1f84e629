//! The guard's answer to the canary, which proves the path from the bucket to the topics.

use super::Guard;
use super::job::Progress;
use crate::aws::Put;
use crate::guard::event::Event;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::heartbeat::{Answer, Ping};
use crate::model::report::{Draft, Report, Test, Verdict};

const MAX_PING_BYTES: u64 = 1024;

impl Guard {
    pub(super) async fn answer_canary(&self, Event { uri, write, .. }: &Event) -> Result<Progress, Error> {
        let received = self.gatherer.now();
        let object = self.gatherer.cloud.store.get(uri, MAX_PING_BYTES).await?;
        // What someone else has written since is not the canary's word.
        let body = object.filter(|object| write.has(&object.etag)).and_then(|object| object.body);
        let ping: Ping = body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let marked = |test, verdict| {
            let draft = Draft::on(uri, Some(write), Findings::default());
            let mut report = Report { verdict, test: Some(test), ..draft.report(received) };
            report.identify(Some(&write.sequencer));
            report
        };
        // Never `trusted`: a program that acts on that verdict would take the canary for a manifest.
        let mut reports = vec![marked(Test::Heartbeat, Verdict::Unusable)];
        reports.extend(ping.test_alert.then(|| marked(Test::Alert, Verdict::Untrusted)));
        for report in &reports {
            self.notifier.send(report).await?;
        }
        if let Some(nonce) = ping.nonce {
            let answer = Answer { written: write.time(), received, published: self.gatherer.now() };
            self.vault.put_once(&self.vault.heartbeat_uri(&nonce), Put::new(crate::to_json(&answer))).await?;
        }
        self.notifier.send_digest().await?;
        Ok(reports.into())
    }
}
