//! The log of the guard and of the `verify` function: one JSON line a report, which carries that report's metrics in CloudWatch's embedded format.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::log;
use crate::config::{self, Settings};
use crate::guard::Handled;
use crate::model::heartbeat;
use crate::model::report::{Action, Report, Test, Verdict};
use crate::verify::{Reply, Status};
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
        let now = chrono::Utc::now();
        let mut lines = Vec::from_iter(handled.reports.iter().map(|report| self.line(report, now)));
        if handled.stuck > 0 {
            lines.push(to_json(&self.embedded(vec![count("Retrying", handled.stuck)], None, now)));
        }
        log::write_lines(&lines.into_iter().map(|line| line + "\n").collect::<String>());
        for (message_id, why) in &handled.failed {
            tracing::warn!(message_id, "the message will come again: {why}");
        }
    }

    /// Logs an answer of the `verify` function without its files, and counts it if it tells of tampering.
    pub(super) fn record_answer(&self, Reply { report, status }: &mut Reply) {
        let is_tampering = *status == Status::Untrusted && report.shows_tampering();
        let measured = Vec::from_iter(is_tampering.then(|| count("VerifyRefused", 1)));
        let (files, metrics) = (report.files.take(), self.embedded(measured, None, chrono::Utc::now()));
        log::write_lines(&(to_json(&Line { report, metrics }) + "\n"));
        report.files = files;
    }

    fn line(&self, report: &Report, now: Time) -> String {
        let canary = report.uri().filter(|_| report.test == Some(Test::Heartbeat));
        let location = canary.as_ref().and_then(heartbeat::watched_by).map(|it| heartbeat::location_dimension(&it));
        to_json(&Line { report, metrics: self.embedded(measure(report), location, now) })
    }

    /// The fields that make CloudWatch take metrics from a log line.
    fn embedded(&self, measured: Vec<Metric>, location: Option<String>, now: Time) -> Map<String, Value> {
        let mut fields = Map::new();
        if measured.is_empty() {
            return fields;
        }
        let mut dimensions = vec![vec!["Stack"]];
        fields.insert("Stack".into(), self.stack.as_str().into());
        if let Some(location) = location {
            dimensions.push(vec!["Stack", "Location"]);
            fields.insert("Location".into(), location.into());
        }
        let names: Value = measured.iter().map(|it| json!({ "Name": it.name, "Unit": it.unit })).collect();
        let directive = json!({ "Namespace": NAMESPACE, "Dimensions": dimensions, "Metrics": names });
        fields.extend(measured.into_iter().map(|metric| (metric.name.into(), metric.value)));
        fields.insert("_aws".into(), json!({ "Timestamp": now.timestamp_millis(), "CloudWatchMetrics": [directive] }));
        fields
    }
}

fn count(name: &'static str, count: usize) -> Metric {
    Metric { name, unit: "Count", value: count.into() }
}

fn measure(report: &Report) -> Vec<Metric> {
    let one = |name| count(name, 1);
    let verdict = match (report.test, report.verdict) {
        (Some(Test::Heartbeat), _) => return vec![one("Heartbeat")],
        (Some(Test::Alert | Test::Selftest), _) => return Vec::new(),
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
