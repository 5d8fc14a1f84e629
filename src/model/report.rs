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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Verdict {
    Trusted,
    Unusable,
    Untrusted,
    Forged,
}

/// What the guard did to the object, or that it could not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Action {
    None,
    Quarantined,
    Restored,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Severity {
    Info,
    Warning,
    High,
    Critical,
}

/// What no check could cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum NotChecked {
    Writer,
    FileWriters,
    Contents,
    Completeness,
}

/// Marks a report that a test of the deployment caused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, Display, EnumString, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Test {
    Heartbeat,
    Alert,
    /// The forgery that `selftest --query` makes of its own table.
    Selftest,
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
    /// How long the object was in place until the guard had undone it.
    pub exposed_seconds: Option<f64>,
    pub seal: Option<SealLinks>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<DataFile>>,
    /// From `verify`, for a folder or a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<FolderSummary>,
    /// The guard found this object in place, and someone else replaced or deleted it before the guard was seen to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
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

impl From<&Query> for QuerySummary {
    fn from(query: &Query) -> Self {
        Self {
            id: Some(query.id.clone()),
            workgroup: Some(query.workgroup.clone()),
            state: Some(query.state),
            completed: Some(query.completed),
            table: query.table.clone(),
            location: query.locations.first().cloned(),
        }
    }
}

/// The counts are 0 if the folder could not be judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FolderSummary {
    /// Hidden files are left out.
    pub files: usize,
    /// The queries whose seals list those files.
    pub queries: usize,
    /// The files from before `--since`, which were taken as they are.
    pub older_files: usize,
    /// The table's rows are not the files of its folders, as with Iceberg or a view.
    pub not_covered: bool,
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

impl Report {
    /// A report on a key or a query, and on no request in particular.
    pub(crate) fn new(uri: Option<&S3Uri>, query: Option<&Query>, findings: Findings, now: Time) -> Self {
        let mut report = Self {
            schema: SCHEMA,
            id: String::new(),
            verdict: findings.verdict(),
            action: Action::None,
            time: now,
            object: Subject {
                bucket: uri.map(|uri| uri.bucket().to_owned()),
                key: uri.map(|uri| uri.key().to_owned()),
                ..Subject::default()
            },
            event: Request::default(),
            original: None,
            query: match query {
                Some(query) => QuerySummary::from(query),
                None => QuerySummary { id: uri.and_then(keys::query_id), ..QuerySummary::default() },
            },
            findings: findings.into_iter().collect(),
            not_checked: Vec::new(),
            evidence: None,
            exposed_seconds: None,
            seal: None,
            files: None,
            folder: None,
            superseded: false,
            retryable: false,
            no_manifest: false,
            more_held_back: false,
            test: None,
        };
        report.identify(None);
        report
    }

    /// Makes this a report on one request.
    pub(crate) fn on_request(mut self, sequencer: &Sequencer, request: Request) -> Self {
        self.event = request;
        self.identify(Some(sequencer));
        self
    }

    pub(crate) fn on_write(mut self, write: &Write) -> Self {
        (self.object.etag, self.object.version_id) = (Some(write.etag.clone()), write.version.clone());
        self.on_request(&write.sequencer, write.request())
    }

    /// Sets the id. Call it again after any change to the verdict, the action or the checks.
    pub(crate) fn identify(&mut self, write: Option<&Sequencer>) {
        let subject = self.uri().map(|uri| uri.to_string()).or_else(|| self.query.id.as_ref().map(QueryId::to_string));
        let subject = subject.or_else(|| self.query.table.clone());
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

    pub(crate) fn shows_tampering(&self) -> bool {
        self.checks().any(Check::is_sign_of_tampering)
    }

    /// The cause of its `cannot-verify`, if it has one.
    pub(crate) fn cause(&self) -> Option<&str> {
        self.findings.iter().find_map(|finding| finding.cause.as_deref())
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
