//! The one report that serves the topics, the log, the CLI and the `verify` function.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::Time;
use crate::model::check::Check;
use crate::model::finding::{Finding, Findings};
use crate::model::keys;
use crate::model::object::{DataFile, Digest, ETag};
use crate::model::principal::Request;
use crate::model::query::{Query, QueryId, QueryState};
use crate::model::record::{Sequencer, Write};
use crate::model::uri::S3Uri;

pub(crate) const SCHEMA: u32 = 1;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Verdict {
    Trusted,
    Unusable,
    Untrusted,
    Forged,
}

/// What the guard set out to do, or that it could not.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Action {
    None,
    Quarantined,
    Restored,
    Failed,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Severity {
    Info,
    Warning,
    High,
    Critical,
}

/// What no check could cover.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum NotChecked {
    Writer,
    FileWriters,
    Contents,
    Completeness,
}

/// Marks a report that the canary caused.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Test {
    Heartbeat,
    Alert,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub schema: u32,
    /// A hash of the write, the verdict, the action and the checks, so duplicates share it.
    pub id: String,
    pub verdict: Verdict,
    pub action: Action,
    /// When it was judged.
    pub time: Time,
    pub object: Subject,
    pub event: Request,
    /// The write that can be Athena's, if the report is about another.
    pub original: Option<Request>,
    pub query: QuerySummary,
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    pub evidence: Option<S3Uri>,
    /// How long the object was in place until the guard set out to remove it.
    pub exposed_seconds: Option<f64>,
    pub seal: Option<SealLinks>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<DataFile>>,
    /// From `verify`: there is no answer yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retryable: bool,
    /// From `verify`: the manifest is missing because the statement wrote none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_manifest: bool,
    /// On the alert topic: further alerts like this one go only to the verdict topic for now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more_held_back: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<Test>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub bucket: Option<String>,
    pub key: Option<String>,
    pub etag: Option<ETag>,
    pub version_id: Option<String>,
    pub sha256: Option<Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct QuerySummary {
    pub id: Option<QueryId>,
    pub workgroup: Option<String>,
    pub state: Option<QueryState>,
    pub completed: Option<Time>,
    pub table: Option<String>,
    pub location: Option<S3Uri>,
}

/// Where a trusted manifest's immutable copy and file list are. Step Functions wants bucket and key apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SealLinks {
    pub manifest: S3Uri,
    pub files: S3Uri,
    pub bucket: String,
    pub manifest_key: String,
    pub files_key: String,
}

/// What a report is made from.
pub(crate) struct Draft<'a> {
    pub uri: Option<&'a S3Uri>,
    pub write: Option<&'a Write>,
    pub query: Option<&'a Query>,
    pub findings: Findings,
    pub action: Action,
}

impl<'a> Draft<'a> {
    /// A report on one request, with no word of a query.
    pub(crate) fn on(uri: &'a S3Uri, write: Option<&'a Write>, findings: Findings) -> Self {
        Self { uri: Some(uri), write, query: None, findings, action: Action::None }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let is_late = self.write.zip(self.query).is_some_and(|(write, query)| write.time() > query.completed);
        self.findings.verdict(is_late)
    }

    pub(crate) fn report(self, now: Time) -> Report {
        let (verdict, uri, write, query) = (self.verdict(), self.uri, self.write, self.query);
        let mut report = Report {
            schema: SCHEMA,
            id: String::new(),
            verdict,
            action: self.action,
            time: now,
            object: Subject {
                bucket: uri.map(|uri| uri.bucket().to_owned()),
                key: uri.map(|uri| uri.key().to_owned()),
                etag: write.and_then(|write| write.etag.clone()),
                version_id: write.and_then(|write| write.version.clone()),
                sha256: None,
            },
            event: write.map(|write| write.request.clone()).unwrap_or_default(),
            original: None,
            query: QuerySummary {
                id: query.map(|query| query.id.clone()).or_else(|| keys::query_id(uri?)),
                workgroup: query.map(|query| query.workgroup.clone()),
                state: query.map(|query| query.state),
                completed: query.map(|query| query.completed),
                table: query.and_then(|query| query.table.clone()),
                location: query.and_then(|query| query.locations.first().cloned()),
            },
            findings: self.findings.into_iter().collect(),
            not_checked: Vec::new(),
            evidence: None,
            exposed_seconds: None,
            seal: None,
            files: None,
            retryable: false,
            no_manifest: false,
            more_held_back: false,
            test: None,
        };
        report.identify(write.map(|write| &write.sequencer));
        report
    }
}

impl Report {
    pub(crate) fn identify(&mut self, write: Option<&Sequencer>) {
        let subject = self.uri().map(|uri| uri.to_string()).or_else(|| self.query.id.as_ref().map(QueryId::to_string));
        let (write, checks) = (write.map_or("", Sequencer::as_str), self.checks().join(","));
        let identity = format!("{write}\n{}\n{}\n{checks}\n{}", self.verdict, self.action, subject.unwrap_or_default());
        self.id = Digest::of(identity).as_str()[..16].to_owned();
    }

    pub(crate) fn uri(&self) -> Option<S3Uri> {
        Some(S3Uri::new(self.object.bucket.as_ref()?, self.object.key.as_ref()?))
    }

    pub(crate) fn checks(&self) -> impl Iterator<Item = Check> {
        self.findings.iter().map(|finding| finding.check)
    }

    pub(crate) fn has(&self, check: Check) -> bool {
        self.checks().contains(&check)
    }

    /// Whether people must hear of it.
    pub(crate) fn is_alert(&self) -> bool {
        self.severity() != Severity::Info
    }

    pub(crate) fn severity(&self) -> Severity {
        match self.verdict {
            Verdict::Forged => Severity::Critical,
            Verdict::Untrusted if self.checks().eq([Check::CannotVerify]) => Severity::Warning,
            Verdict::Untrusted => Severity::High,
            Verdict::Trusted | Verdict::Unusable => Severity::Info,
        }
    }

    pub(crate) fn to_json(&self) -> String {
        crate::to_json(self)
    }
}
