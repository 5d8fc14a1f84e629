//! The guard's log: one JSON line a report, which carries that report's metrics in CloudWatch's embedded format.

use std::io::Write;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::config::{self, Settings};
use crate::guard::Handled;
use crate::model::report::{Action, Report, Test, Verdict};
use crate::{Time, to_json};

const NAMESPACE: &str = "ManifestGuard";

pub(super) struct Telemetry {
    stack: String,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    metrics: Map<String, Value>,
}

struct Metric {
    name: &'static str,
    unit: &'static str,
    value: Value,
}

impl Telemetry {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { stack: settings.text(config::STACK).unwrap_or("manifest-guard").to_owned() }
    }

    pub(super) fn record(&self, handled: &Handled) {
        if !handled.reports.is_empty() {
            let now = chrono::Utc::now();
            let lines: String = handled.reports.iter().map(|report| self.line(report, now) + "\n").collect();
            // A log that cannot be written must not fail a batch that is done.
            let _ = std::io::stdout().write_all(lines.as_bytes());
        }
        for (message_id, why) in &handled.failed {
            tracing::warn!(message_id, "the message will come again: {why}");
        }
    }

    fn line(&self, report: &Report, now: Time) -> String {
        let (measured, mut metrics) = (measure(report), Map::new());
        if !measured.is_empty() {
            let names: Value = measured.iter().map(|it| json!({ "Name": it.name, "Unit": it.unit })).collect();
            let directive = json!({ "Namespace": NAMESPACE, "Dimensions": [["Stack"]], "Metrics": names });
            metrics.insert("Stack".into(), self.stack.as_str().into());
            metrics.extend(measured.into_iter().map(|metric| (metric.name.into(), metric.value)));
            metrics.insert(
                "_aws".into(),
                json!({ "Timestamp": now.timestamp_millis(), "CloudWatchMetrics": [directive] }),
            );
        }
        to_json(&Line { report, metrics })
    }
}

fn measure(report: &Report) -> Vec<Metric> {
    let one = |name| Metric { name, unit: "Count", value: 1.into() };
    let verdict = match (report.test, report.verdict) {
        (Some(Test::Heartbeat), _) => return vec![one("Heartbeat")],
        (Some(Test::Alert), _) => return Vec::new(),
        (None, Verdict::Trusted) => "Trusted",
        (None, Verdict::Unusable) => "Unusable",
        (None, Verdict::Untrusted) => "Untrusted",
        (None, Verdict::Forged) => "Forged",
    };
    let action = match report.action {
        Action::None => None,
        Action::Restored => Some("Restored"),
        Action::Quarantined => Some("Quarantined"),
        Action::Failed => Some("ActionFailed"),
    };
    // CloudTrail's events come minutes late, which says nothing of the guard.
    let is_write = report.event.name.as_deref().is_some_and(|name| name.starts_with("ObjectCreated"));
    let delay = report.event.time.filter(|_| is_write).map(|written| (report.time - written).num_milliseconds().max(0));
    let delay = delay.map(|delay| Metric { name: "WriteToVerdict", unit: "Milliseconds", value: delay.into() });
    let exposed = report.exposed_seconds.map(|it| Metric { name: "Exposed", unit: "Seconds", value: it.into() });
    [Some(one(verdict)), action.map(one), delay, exposed].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::samples::{forged, hostile, trusted};

    #[test]
    fn a_line_is_the_report_with_its_metrics() {
        let report = hostile();
        let line = Telemetry { stack: "guard".into() }.line(&report, report.time);
        assert_eq!(serde_json::from_str::<Report>(&line).unwrap(), report);
        insta::assert_snapshot!(crate::model::text::printable(&line));
    }

    #[test]
    fn each_outcome_has_its_metrics() {
        let names = |report| measure(&report).iter().map(|metric| metric.name).collect::<Vec<_>>();
        let mut read = Report { verdict: Verdict::Untrusted, ..trusted() };
        read.event.name = Some("GetObject".into());
        assert_eq!(names(read), ["Untrusted"]);
        assert_eq!(names(Report { verdict: Verdict::Unusable, ..trusted() }), ["Unusable", "WriteToVerdict"]);
        assert_eq!(names(Report { action: Action::Quarantined, ..forged() })[..2], ["Forged", "Quarantined"]);
        assert_eq!(names(Report { action: Action::Failed, ..forged() })[..2], ["Forged", "ActionFailed"]);
        assert_eq!(names(Report { test: Some(Test::Heartbeat), ..trusted() }), ["Heartbeat"]);
        assert!(names(Report { test: Some(Test::Alert), ..trusted() }).is_empty());
    }
}
