//! Puts any message of the alert topic into words, for the relays.

use serde::Deserialize;

use super::publication::Details;
use super::{Links, Summary, line};
use crate::model::alert::Envelope;
use crate::model::text::printable;

const MAX_LINES: usize = 20;

/// A CloudWatch alarm's change of state.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Alarm {
    alarm_name: String,
    alarm_description: Option<String>,
    new_state_value: String,
    new_state_reason: Option<String>,
    state_change_time: Option<String>,
    region: Option<String>,
}

impl Summary {
    /// A message of no known form is passed on as it is, so that nothing is lost.
    pub(crate) fn of_message(message: &str, links: &Links) -> Self {
        if let Ok(report) = serde_json::from_str(message) {
            Self::of_alert(&report, links)
        } else if let Ok(digest) = serde_json::from_str(message) {
            Self::of_digest(&digest, links)
        } else if let (Ok(envelope), Ok(Details { details })) =
            (serde_json::from_str(message), serde_json::from_str(message))
        {
            Self::of_notice(&envelope, &details, links)
        } else if let Ok(alarm) = serde_json::from_str(message) {
            Self::of_alarm(alarm)
        } else {
            let facts = message.lines().take(MAX_LINES).map(line).collect();
            Self { facts, ..Self::new("manifest-guard: a message on the alert topic", "It is no report or alarm:") }
        }
    }

    pub(super) fn of_notice(envelope: &Envelope, details: &[String], links: &Links) -> Self {
        Self {
            facts: details.iter().take(MAX_LINES).map(|detail| line(detail)).collect(),
            runbook: envelope.runbook.as_deref().map(printable),
            next: envelope.next.as_deref().map(line),
            ..Self::new(&links.title(&line(&envelope.summary)), &envelope.summary)
        }
    }

    fn of_alarm(alarm: Alarm) -> Self {
        let Alarm { alarm_name: name, new_state_value: state, .. } = &alarm;
        let (headline, advice) = match state.as_str() {
            "ALARM" => (format!("alarm: {name}"), alarm.alarm_description),
            "OK" => (format!("recovered: {name}"), None),
            _ => (format!("alarm is {state}: {name}"), alarm.alarm_description),
        };
        let details = [("why", alarm.new_state_reason), ("at", alarm.state_change_time), ("region", alarm.region)];
        let details = details.into_iter().filter_map(|(label, text)| Some(format!("{label}: {}", text?)));
        let facts = advice.into_iter().chain(details).map(|fact| line(&fact)).collect();
        Self { facts, ..Self::new(&format!("manifest-guard: {headline}"), &headline) }
    }
}
