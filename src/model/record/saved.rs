//! Reports and intents as a record stores them. The public report can gain fields without changing these.

use serde::{Deserialize, Serialize};

use super::Sequencer;
use crate::Time;
use crate::model::finding::{Finding, Findings};
use crate::model::object::{Digest, ETag};
use crate::model::principal::Request;
use crate::model::report::{Action, NotChecked, QuerySummary, Report, Verdict};
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedReport {
    /// The write that the report is about.
    pub write: Sequencer,
    pub id: String,
    pub verdict: Verdict,
    pub action: Action,
    pub time: Time,
    pub etag: Option<ETag>,
    pub version: Option<String>,
    pub sha256: Option<Digest>,
    pub event: Request,
    pub original: Option<Request>,
    pub query: QuerySummary,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    pub evidence: Option<S3Uri>,
    pub exposed_seconds: Option<f64>,
    pub superseded: bool,
    /// Only from format 1: the events whose redelivery shows that this report may be unsent. See `format_1.rs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub format_1_causes: Vec<Sequencer>,
}

impl SavedReport {
    pub(crate) fn new(write: &Sequencer, report: Report) -> Self {
        Self {
            write: write.clone(),
            id: report.id,
            verdict: report.verdict,
            action: report.action,
            time: report.time,
            etag: report.object.etag,
            version: report.object.version_id,
            sha256: report.object.sha256,
            event: report.event,
            original: report.original,
            query: report.query,
            findings: report.findings,
            not_checked: report.not_checked,
            evidence: report.evidence,
            exposed_seconds: report.exposed_seconds,
            superseded: report.superseded,
            format_1_causes: Vec::new(),
        }
    }

    /// `uri` is the key of the record that holds it.
    pub(crate) fn to_report(&self, uri: &S3Uri) -> Report {
        let saved = self.clone();
        let mut report = Report {
            id: saved.id,
            verdict: saved.verdict,
            action: saved.action,
            event: saved.event,
            original: saved.original,
            query: saved.query,
            findings: saved.findings,
            not_checked: saved.not_checked,
            evidence: saved.evidence,
            exposed_seconds: saved.exposed_seconds,
            superseded: saved.superseded,
            ..Report::new(Some(uri), None, Findings::default(), saved.time)
        };
        (report.object.etag, report.object.version_id, report.object.sha256) =
            (saved.etag, saved.version, saved.sha256);
        report
    }

    /// The same report with another action, and so with another id.
    pub(crate) fn with_action(&self, action: Action, uri: &S3Uri) -> Self {
        let mut report = Report { action, ..self.to_report(uri) };
        report.identify(Some(&self.write));
        Self::new(&self.write, report)
    }

    pub(crate) fn shows_tampering(&self) -> bool {
        self.findings.iter().any(|finding| finding.check.is_sign_of_tampering())
    }
}

/// A change that the guard is about to make to the bucket, or may have made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// It is `None` once an attempt is known to have failed, so that nobody else's deletion passes for the guard's.
    pub change: Option<Change>,
    /// The fingerprint of the object that is to go. An intent that was made from a report of format 1 has none.
    pub fingerprint: Option<String>,
    /// What is wrong with that object. It has no action and no evidence until the outcome is known.
    pub report: SavedReport,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Change {
    Restore,
    Remove,
}
