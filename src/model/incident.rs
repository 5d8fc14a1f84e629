//! Incidents, which group the reports that share a cause, and the limits on their alerts.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::model::arn::Arn;
use crate::model::check::Check;
use crate::model::object::Digest;
use crate::model::report::{Action, Report, Severity, Verdict};

/// Each kind has limits of its own, so that a storm of one kind never holds back an alert of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum IncidentKind {
    Forgery,
    Tampering,
    /// Usually a wrong allow-list or an outage.
    NoTampering,
}

/// How many alerts may go out in one window of the clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub window: TimeDelta,
    pub per_incident: usize,
    pub per_stack: usize,
}

impl IncidentKind {
    fn of(report: &Report) -> Self {
        if report.verdict == Verdict::Forged {
            Self::Forgery
        } else if report.shows_tampering() {
            Self::Tampering
        } else {
            Self::NoTampering
        }
    }

    pub(crate) fn is_tampering(self) -> bool {
        self != Self::NoTampering
    }

    pub(crate) fn limits(self) -> Limits {
        if self.is_tampering() {
            Limits { window: TimeDelta::minutes(5), per_incident: 5, per_stack: 20 }
        } else {
            Limits { window: TimeDelta::hours(1), per_incident: 1, per_stack: 10 }
        }
    }
}

/// What the reports of one incident have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Incident {
    /// 16 hex digits, the same on every instance and at any time.
    #[serde(rename = "incident")]
    pub key: String,
    pub kind: IncidentKind,
    pub verdict: Verdict,
    pub severity: Severity,
    /// The unique id, without the session name, which the caller can change at will.
    pub principal: Option<String>,
    pub arn: Option<Arn>,
    /// Empty for tampering, where one incident spans all checks.
    pub checks: Vec<Check>,
    /// Whether the events are deletions. False for tampering, where one incident spans all events.
    pub deletions: bool,
    /// `None` for tampering. Otherwise what the guard did, since people must hear when `strict` removes a manifest.
    pub action: Action,
    /// Set if the only finding is `cannot-verify`. Such an incident spans all principals.
    pub cause: Option<String>,
}

impl Incident {
    pub(crate) fn of(report: &Report) -> Self {
        let mut incident = Self {
            key: String::new(),
            kind: IncidentKind::of(report),
            verdict: report.verdict,
            severity: report.severity(),
            principal: None,
            arn: None,
            checks: Vec::new(),
            deletions: false,
            action: Action::None,
            cause: None,
        };
        if !incident.kind.is_tampering() {
            incident.checks = report.checks().collect();
            incident.action = report.action;
        }
        if incident.checks == [Check::CannotVerify] {
            incident.cause = Some(report.cause().unwrap_or("unknown").to_owned());
        } else {
            incident.principal = report.event.principal.as_ref().map(|who| who.unique_id().to_owned());
            incident.arn = report.event.arn.clone();
            incident.deletions = !incident.kind.is_tampering() && is_deletion(report);
        }
        // The ARN is left out, because an instance may not have learnt it.
        let Self { kind, verdict, principal, checks, deletions, action, cause, .. } = &incident;
        let identity = crate::to_json(&(kind, verdict, principal, checks, deletions, action, cause));
        incident.key = Digest::of(identity).as_str()[..16].to_owned();
        incident
    }
}

pub(crate) fn is_deletion(report: &Report) -> bool {
    report.event.name.as_deref().is_some_and(|name| name.starts_with("ObjectRemoved"))
}

/// The alerts of one kind in one window: the id of each report that may be sent, with its incident's key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claims(BTreeMap<String, String>);

impl Claims {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, report_id: &str) -> bool {
        self.0.contains_key(report_id)
    }

    pub(crate) fn has_room_for(&self, incident: &Incident) -> bool {
        let limits = incident.kind.limits();
        let of_incident = self.0.values().filter(|key| **key == incident.key).count();
        self.0.len() < limits.per_stack && of_incident < limits.per_incident
    }

    pub(crate) fn add(&mut self, report_id: &str, incident: &Incident) {
        self.0.insert(report_id.to_owned(), incident.key.clone());
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}
