//! The messages of the alert topic. `docs/alert.schema.json` describes them.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::incident::Incident;
use crate::model::report::Severity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum AlertType {
    /// The rest of the message is a `Report`.
    Report,
    /// The rest of the message is an `AlertDigest`.
    Digest,
    /// The stack's protection was weakened or mended. The rest of the message is `details`, a list of lines.
    Protection,
}

/// The fields that let a pager or a SIEM use a message as it is. They stand at the top level, beside the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Envelope {
    #[serde(rename = "type")]
    pub kind: AlertType,
    pub stack: Option<String>,
    pub account: String,
    pub region: String,
    /// The release of manifest-guard that sent it.
    pub version: String,
    /// Messages with one cause share this key.
    pub incident: String,
    pub severity: Severity,
    /// One printable line.
    pub summary: String,
    pub runbook: Option<String>,
    /// The command to run first.
    pub next: Option<String>,
}

/// A message about the stack itself, and about no object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Notice {
    pub kind: AlertType,
    pub incident: String,
    pub severity: Severity,
    pub summary: String,
    pub details: Vec<String>,
    /// A path under `docs/`, such as `controls.md#lock`.
    pub runbook: Option<String>,
    pub next: Option<String>,
}

/// What the limits held back over a span of time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AlertDigest {
    pub from: Time,
    pub until: Time,
    /// The number of reports of tampering, whether or not `incidents` names them.
    pub tampering: u64,
    /// A lower bound on the number of other events.
    pub other: u64,
    /// Those that touch sealed results come first, then other forgeries, then other tampering, then the rest.
    pub incidents: Vec<HeldIncident>,
    /// The number of incidents that did not fit.
    pub more_incidents: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HeldIncident {
    #[serde(flatten)]
    pub incident: Incident,
    pub count: u64,
    /// For tampering, as many as fit. For other incidents, one example.
    pub reports: Vec<HeldReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HeldReport {
    /// `show` finds it, unless the event was only counted.
    pub id: String,
    pub uri: String,
    /// Whether it is about a result that had been sealed, which a pipeline is likely to read.
    pub sealed: bool,
}

impl AlertDigest {
    pub(crate) fn severity(&self) -> Severity {
        self.incidents.iter().map(|held| held.incident.severity).max().unwrap_or(Severity::Warning)
    }
}
