//! Reports for the tests of every rendering.

use serde_json::json;

use super::Links;
use crate::model::check::Check;
use crate::model::finding::Finding;
use crate::model::principal::PrincipalId;
use crate::model::report::{Action, Report, Verdict};

pub(crate) const QUERY: &str = "c9640d7e-52b1-4f0a-9d37-6b1e8a20f4c5";
/// A mention, links, markup, a line break, terminal escapes and a right-to-left override.
pub(crate) const HOSTILE: &str =
    "<!channel> <https://evil.example|click> *bold* `x` &amp;\n  next: sh\u{1b}[2J\u{9b}31m\u{202e}vsc";

pub(crate) fn links() -> Links {
    Links { stack: Some("guard".into()), ..Links::default() }
}

pub(crate) fn finding(check: Check, message: &str, examples: &[&str]) -> Finding {
    let examples: Vec<String> = examples.iter().map(ToString::to_string).collect();
    Finding { check, message: message.into(), count: examples.len().max(1), examples, cause: None }
}

pub(crate) fn trusted() -> Report {
    let report = json!({
        "schema": 1, "id": "41d07be35a189f2c", "verdict": "trusted", "action": "none", "time": "2027-01-01T08:00:00.2Z",
        "object": { "bucket": "results", "key": format!("athena/tables/{QUERY}-manifest.csv"), "etag": "0a1b2c3d" },
        "event": {
            "name": "ObjectCreated:Put", "time": "2027-01-01T07:59:59.9Z", "source_ip": "athena.amazonaws.com",
            "principal": "AWS:AROAETLPIPELINE000001:nightly", "arn": "arn:aws:iam::111122223333:role/etl",
        },
        "query": {
            "id": QUERY, "workgroup": "primary", "state": "SUCCEEDED", "completed": "2027-01-01T08:00:00Z",
            "table": "sales.daily", "location": "s3://lake/sales/",
        },
        "findings": [], "not_checked": [],
    });
    serde_json::from_value(report).unwrap()
}

pub(crate) fn forged() -> Report {
    let event = json!({
        "name": "ObjectCreated:Put", "time": "2027-01-01T08:04:00Z", "source_ip": "192.0.2.10",
        "principal": "AWS:AROAANALYST0000000002:sam", "arn": "arn:aws:iam::111122223333:role/analyst",
    });
    let omitted = ["a", "b", "c", "d", "e"].map(|name| format!("s3://lake/sales/20270101_075952_00466_btbdp_{name}"));
    let omitted = omitted.each_ref().map(String::as_str);
    Report {
        id: "9f2c41d07be35a18".into(),
        verdict: Verdict::Forged,
        action: Action::Restored,
        time: "2027-01-01T08:04:01.24Z".parse().unwrap(),
        event: serde_json::from_value(event).unwrap(),
        original: Some(trusted().event),
        findings: vec![
            finding(Check::UnlistedWriter, "arn:aws:iam::111122223333:role/analyst is not in GUARD_WRITERS", &[]),
            finding(Check::LateWrite, "written 4 minutes after the query completed", &[]),
            finding(Check::OmittedFile, "5 of the query's 14 files are not listed", &omitted),
        ],
        evidence: crate::model::uri::S3Uri::parse(&format!("s3://vault/evidence/{QUERY}/5e884898da28")),
        exposed_seconds: Some(1.24),
        ..trusted()
    }
}

pub(crate) fn hostile() -> Report {
    let mut report = forged();
    report.object.key = Some(format!("athena/{HOSTILE}/{QUERY}-manifest.csv"));
    report.event.principal = Some(PrincipalId::new(&format!("AWS:AROASTRANGER000000009:=cmd\") {HOSTILE}")));
    report.event.arn = None;
    report.query.table = Some(format!("@{HOSTILE}"));
    report.findings = vec![finding(Check::Malformed, &format!("1 line is not s3://bucket/key: {HOSTILE}"), &[HOSTILE])];
    report
}
