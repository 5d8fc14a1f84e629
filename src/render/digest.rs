//! Puts a digest into words.

use chrono::{SecondsFormat, TimeDelta};
use itertools::Itertools;

use super::{Detail, Links, Summary};
use crate::model::alert::{AlertDigest, HeldIncident};
use crate::model::arn::Arn;
use crate::model::incident::Incident;
use crate::model::report::Action;
use crate::model::text::counted;

const MAX_INCIDENTS: usize = 50;
const MAX_KEYS_PER_INCIDENT: usize = 10;
/// A report is filed while its note is written, so `reports` must start a little earlier than the first note.
const FILING_MARGIN: TimeDelta = TimeDelta::minutes(1);

impl Summary {
    pub(super) fn of_digest(digest: &AlertDigest, links: &Links) -> Self {
        let tampering = counted(digest.tampering as usize, "report of tampering", "reports of tampering");
        let other = counted(digest.other as usize, "event", "events");
        let what = match (digest.tampering, digest.other) {
            (0, _) => format!("at least {other} with no sign of tampering"),
            (_, 0) => tampering,
            _ => format!("{tampering}, and at least {other} with no sign of it"),
        };
        let [from, until] = [digest.from, digest.until].map(|time| time.format("%F %T"));
        let unnamed = digest.more_incidents + digest.incidents.len().saturating_sub(MAX_INCIDENTS);
        let unnamed = (unnamed > 0).then(|| format!("and {}", counted(unnamed, "more incident", "more incidents")));
        let since = (digest.from - FILING_MARGIN).to_rfc3339_opts(SecondsFormat::Secs, true);
        Self {
            facts: vec![format!("held back from {from} to {until} UTC, because the limits on alerts were reached")],
            findings: digest.incidents.iter().take(MAX_INCIDENTS).map(detail).collect(),
            notes: unnamed.into_iter().collect(),
            runbook: Some(links.page("alerts.md#digests")),
            next: links.command(&["reports", "--verdict", "forged", "--verdict", "untrusted", "--since", &since]),
            ..Self::new(&links.title(&format!("digest: {what}")), &format!("digest: {what}"))
        }
    }
}

fn detail(HeldIncident { incident, count, reports }: &HeldIncident) -> Detail {
    let count = *count as usize;
    let shown = reports.iter().take(MAX_KEYS_PER_INCIDENT);
    if incident.kind.is_tampering() {
        let keys = shown.map(|it| format!("{}{} {}", it.id, if it.sealed { " (sealed)" } else { "" }, it.uri));
        let text = format!("{}: {}", describe(incident), counted(count, "report", "reports"));
        Detail::new(&text, count, &keys.collect_vec())
    } else {
        let examples = shown.map(|report| format!("such as {}", report.uri)).collect_vec();
        let text = format!("{}: at least {}", describe(incident), counted(count, "event", "events"));
        Detail::new(&text, examples.len(), &examples)
    }
}

/// For example `forged by arn:aws:iam::111122223333:role/analyst`.
pub(crate) fn describe(incident: &Incident) -> String {
    if let Some(cause) = &incident.cause {
        return format!("cannot-verify ({cause})");
    }
    let what =
        if incident.kind.is_tampering() { incident.verdict.to_string() } else { incident.checks.iter().join(", ") };
    let deletions = if incident.deletions { " on deletions" } else { "" };
    let action = if incident.action == Action::None { String::new() } else { format!(" ({})", incident.action) };
    let who = incident.arn.as_ref().map(Arn::as_str).or(incident.principal.as_deref());
    format!("{what}{action}{deletions} by {}", who.unwrap_or("an unknown principal"))
}
