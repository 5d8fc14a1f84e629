//! Opens a record of format 1.
//!
//! That format saved a report before doing what it told of, and did not note whether it was sent. It counted on the
//! redelivery of the events that caused it. So such a redelivery is what shows that the work may be unfinished.

use serde::Deserialize;

use super::{Author, Change, Intent, Record, SavedReport, Seal, Sequencer, Write};
use crate::Time;
use crate::model::arn::Arn;
use crate::model::object::ETag;
use crate::model::principal::{Identity, PrincipalId, Requester};
use crate::model::query::Query;
use crate::model::report::{Action, Report, Verdict};
use crate::model::uri::S3Uri;

#[derive(Deserialize)]
pub(super) struct OldRecord {
    uri: S3Uri,
    writes: Vec<OldWrite>,
    query: Option<Query>,
    seal: Option<Seal>,
    reports: Vec<OldReport>,
    waits: Vec<(String, u32)>,
}

#[derive(Deserialize)]
struct OldWrite {
    order: Sequencer,
    request: OldRequest,
    looked_up: bool,
    etag: ETag,
    version: Option<String>,
}

#[derive(Deserialize)]
struct OldRequest {
    name: Option<String>,
    time: Time,
    principal: PrincipalId,
    arn: Option<Arn>,
    source_ip: Option<String>,
    request_id: Option<String>,
}

#[derive(Deserialize)]
struct OldReport {
    write: Sequencer,
    causes: Vec<Sequencer>,
    report: Report,
}

impl From<OldRecord> for Record {
    fn from(old: OldRecord) -> Self {
        let saved = |OldReport { write, mut causes, report }| {
            if !causes.contains(&write) {
                causes.push(write.clone());
            }
            SavedReport { format_1_causes: causes, ..SavedReport::new(&write, report) }
        };
        let reports: Vec<SavedReport> = old.reports.into_iter().map(saved).collect();
        let trusted = reports.iter().rfind(|saved| saved.verdict == Verdict::Trusted);
        let made_for = trusted.map(|saved| saved.format_1_causes.clone()).unwrap_or_default();
        Self {
            writes: old.writes.into_iter().map(Write::from).collect(),
            query: old.query,
            seal: old.seal.map(|seal| Seal { made_for, ..seal }),
            reports,
            waits: old.waits,
            ..Self::new(old.uri)
        }
    }
}

impl From<OldWrite> for Write {
    fn from(OldWrite { order, request, looked_up, etag, version }: OldWrite) -> Self {
        let OldRequest { name: event_name, time, principal, arn, source_ip, request_id } = request;
        let identity = match arn {
            Some(arn) => Identity::Arn(arn),
            None if looked_up => Identity::NotInIam,
            None => Identity::NotLookedUp,
        };
        let author = Author::Event(Requester { principal, identity, event_name, source_ip, request_id });
        Self { sequencer: order, time, author, etag, version, size: None, sha256: None }
    }
}

impl Record {
    /// Takes up what an earlier release may have left unfinished when it handled these events.
    pub(crate) fn resume_format_1(&mut self, events: &[Sequencer]) {
        let is_redelivered = |saved: &mut SavedReport| saved.format_1_causes.iter().any(|cause| events.contains(cause));
        for saved in self.reports.extract_if(.., is_redelivered).collect::<Vec<_>>() {
            let change = match saved.action {
                Action::Restored => Some(Change::Restore),
                Action::Quarantined => Some(Change::Remove),
                Action::None | Action::Failed => None,
            };
            // A report of an action may be untrue, and its evidence may be missing, so it becomes an intent. Any
            // other report is dropped, for the guard to make it again from what it finds.
            if change.is_some() || saved.verdict == Verdict::Forged {
                let report =
                    SavedReport { evidence: None, exposed_seconds: None, ..saved.with_action(Action::None, &self.uri) };
                let earlier = self.intent.replace(Intent { change, fingerprint: None, report });
                let earlier = earlier.map(|intent| intent.report).filter(|report| report.write != saved.write);
                self.outbox.extend(earlier.map(|report| SavedReport { superseded: true, ..report }));
            } else if saved.shows_tampering() && saved.evidence.is_none() {
                // The bytes that it tells of may be gone by now, so it could not be made again.
                self.outbox.push(SavedReport { format_1_causes: Vec::new(), ..saved });
            }
        }
    }
}
