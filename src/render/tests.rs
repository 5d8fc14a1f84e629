use insta::assert_snapshot;
use itertools::Itertools;
use serde_json::{Value, json};
use strum::VariantArray;

use super::samples::{HOSTILE, finding, forged, hostile, links, trusted};
use super::*;
use crate::model::alert::{AlertDigest, HeldIncident, HeldReport};
use crate::model::arn::Arn;
use crate::model::check::Check;
use crate::model::finding::{Findings, Tally};
use crate::model::incident::Incident;
use crate::model::object::{DataFile, ETag};
use crate::model::principal::{PrincipalId, Request};
use crate::model::query::QueryState;
use crate::model::report::{Action, NotChecked, QuerySummary, Subject, Test, Verdict};
use crate::model::text::is_unprintable;
use crate::model::uri::S3Uri;

fn mail(report: &Report) -> String {
    let Email { subject, text } = Summary::of_alert(report, &links()).email();
    format!("Subject: {subject}\n\n{text}")
}

fn pretty(summary: &Summary) -> String {
    format!("{:#}", summary.slack())
}

fn only(check: Check, message: &str, verdict: Verdict) -> Report {
    Report { verdict, findings: vec![finding(check, message, &[])], ..trusted() }
}

/// An alert that knows only a request, as those on data files and CloudTrail's events do.
fn of_request(name: &str, check: Check, message: &str) -> Report {
    let event = Request { name: Some(name.into()), ..forged().event };
    Report { event, query: QuerySummary::default(), ..only(check, message, Verdict::Untrusted) }
}

#[test]
fn emails() {
    assert_snapshot!("email_restored", mail(&forged()));
    assert_snapshot!("email_hostile", mail(&hostile()));
    let mut failed = Report { action: Action::Failed, exposed_seconds: None, ..forged() };
    failed.findings.push(finding(Check::CannotVerify, "denied: grant s3:PutObject on s3://results/athena/", &[]));
    let others = [
        Report { action: Action::Quarantined, original: None, more_held_back: true, ..forged() },
        Report { action: Action::None, exposed_seconds: None, ..forged() },
        Report { action: Action::None, superseded: true, exposed_seconds: None, ..forged() },
        failed,
        Report { action: Action::Failed, ..only(Check::Replaced, "the ETag differs", Verdict::Untrusted) },
        Report { event: forged().event, ..only(Check::Replaced, "the bytes differ", Verdict::Untrusted) },
        of_request("ObjectRemoved:Delete", Check::UnlistedWriter, "it is not in GUARD_WRITERS"),
        of_request("GetObject", Check::UnlistedReader, "it is not in GUARD_READERS"),
        of_request("PutObject", Check::DeniedWrite, "a policy refused this change to a manifest"),
        Report { test: Some(Test::Alert), verdict: Verdict::Untrusted, ..trusted() },
    ];
    assert_snapshot!("email_others", others.iter().map(mail).join("\n"));
}

#[test]
fn answers() {
    let file = |size| DataFile { uri: "s3://lake/sales/a".into(), etag: ETag::new("1"), size };
    let unwritten = |report| Report { event: Request::default(), object: Subject::default(), ..report };
    let mut running = unwritten(only(Check::CannotVerify, "the query is still RUNNING", Verdict::Untrusted));
    running.query = QuerySummary { state: Some(QueryState::Running), table: None, location: None, ..running.query };
    let none = unwritten(only(Check::MissingManifest, "the statement wrote no manifest", Verdict::Unusable));
    let answers = [
        Report { files: Some(vec![file(1000), file(24)]), ..trusted() },
        Report {
            files: Some(vec![]),
            event: Request { time: trusted().event.time, ..Request::default() },
            not_checked: vec![NotChecked::Writer, NotChecked::Completeness],
            ..trusted()
        },
        only(Check::MissingFile, "1 file is listed but gone", Verdict::Unusable),
        Report { no_manifest: true, ..none },
        Report { retryable: true, ..running },
        Report { action: Action::None, exposed_seconds: None, evidence: None, ..forged() },
    ];
    assert_snapshot!(answers.iter().map(|report| answer(report, &links())).join("\n"));
}

#[test]
fn the_next_step_can_be_pasted_or_is_left_out() {
    let next = |key: &str, links: &Links| {
        let mut report = Report { query: QuerySummary::default(), ..forged() };
        report.object.key = Some(key.into());
        Summary::of_answer(&report, links).next
    };
    let vault = Links { vault: Some("vault".into()), ..Links::default() };
    let quoted = "manifest-guard show 's3://results/$(id) a-manifest.csv' --vault vault";
    assert_eq!(next("$(id) a-manifest.csv", &vault).as_deref(), Some(quoted));
    assert_eq!(next(HOSTILE, &vault), None);
    assert_eq!(next("a-manifest.csv", &Links::default()), None, "with no vault there is nothing to show");
}

#[test]
fn links_come_from_the_settings() {
    let read = |url| {
        let lambda = [("AWS_LAMBDA_FUNCTION_NAME", "f"), ("AWS_REGION", "eu-west-1"), (config::VAULT, "vault")];
        Links::read(&lambda.into_iter().chain([(config::STACK, "guard"), (config::DOCS_URL, url)]).collect())
    };
    for url in ["https://example.com/docs", " https://example.com/docs/\n"] {
        let ending = "  runbook: https://example.com/docs/checks.md#omitted-file\n  \
            next: manifest-guard show 9f2c41d07be35a18 --stack guard --region eu-west-1\n";
        assert!(text(&forged(), &read(url).unwrap()).ends_with(ending));
    }
    for url in ["example.com/docs", "https://example.com/a b", "s3://docs/"] {
        assert_eq!(read(url).unwrap_err().name, config::DOCS_URL);
    }
}

#[test]
fn slack_messages() {
    let published = Links { docs_url: Some("https://example.com/docs".into()), ..links() };
    assert_snapshot!("slack_restored", pretty(&Summary::of_message(&forged().to_json(), &published)));
    assert_snapshot!("slack_hostile", pretty(&Summary::of_message(&hostile().to_json(), &links())));
    let test = Report { test: Some(Test::Alert), ..trusted() };
    assert_snapshot!("slack_test", pretty(&Summary::of_message(&test.to_json(), &links())));
    assert_snapshot!("slack_other", pretty(&Summary::of_message(HOSTILE, &links())));
    let alarm = |state| {
        let alarm = json!({
            "AlarmName": "guard-heartbeat-missing", "AlarmDescription": "No event has reached the guard.",
            "NewStateValue": state, "NewStateReason": "Threshold Crossed: 0 < 1", "Region": "US East (N. Virginia)",
            "StateChangeTime": "2027-01-01T08:00:00.000+0000", "OldStateValue": "INSUFFICIENT_DATA",
        });
        pretty(&Summary::of_message(&alarm.to_string(), &links()))
    };
    assert_snapshot!("slack_alarms", ["ALARM", "OK"].map(alarm).join("\n"));
}

/// Every check at once, with every field that a stranger can fill at its limit.
fn worst(filler: char) -> Report {
    let long = filler.to_string().repeat(4096);
    let (key, short) = (&long[..long.floor_char_boundary(1024)], clip(&long, 1024));
    let tally: Tally = std::iter::repeat_n(&long, 20).collect();
    let mut findings = Findings::default();
    Check::all().for_each(|check| findings.add_tally(check, &tally, |_| long.clone()));
    let field = || Some(short.clone());
    let request = Request {
        principal: Some(PrincipalId::new(&clip(&format!("A:{long}"), 1024))),
        time: forged().event.time,
        name: field(),
        arn: Arn::parse(&format!("arn:aws:iam::111122223333:{short}")),
        source_ip: field(),
        request_id: field(),
    };
    let bucket = "b".repeat(255);
    let object = Subject { bucket: Some(bucket.clone()), key: Some(key.into()), ..Subject::default() };
    Report {
        object: Subject { etag: Some(ETag::new(&short)), version_id: field(), ..object },
        event: request.clone(),
        original: Some(request),
        query: QuerySummary {
            table: Some(clip(&long, 512)),
            location: Some(S3Uri::new(&bucket, key)),
            ..forged().query
        },
        findings: findings.into_iter().collect(),
        not_checked: NotChecked::VARIANTS.to_vec(),
        more_held_back: true,
        ..forged()
    }
}

const FILLERS: [char; 8] = ['a', '\0', '"', '\\', '&', '\u{7f}', '\u{202e}', '😀'];

#[test]
fn the_worst_report_with_its_email_fits_sns() {
    let links = Links { stack: Some("é\n".repeat(64)), docs_url: Some("h".repeat(4096)), ..links() };
    for report in FILLERS.map(worst) {
        let publication = alert("arn:aws:sns:us-east-1:111122223333:alerts", &links, &report);
        assert!(fits_sns(&publication));
        let Email { subject, text } = publication.email.unwrap();
        assert!(subject.len() < 100 && subject.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{subject}");
        assert!(!text.replace('\n', "").contains(is_unprintable));
    }
}

#[test]
fn the_worst_message_keeps_slacks_limits() {
    let reports = FILLERS.map(|filler| worst(filler).to_json());
    for message in reports.into_iter().chain([String::new(), "\n \n".into(), ("<".repeat(9000) + "\n").repeat(99)]) {
        let payload = Summary::of_message(&message, &links()).slack();
        let blocks = payload["blocks"].as_array().unwrap();
        let length = |block: &Value| block["text"]["text"].as_str().unwrap().trim().chars().count();
        assert!(blocks.len() <= 50 && length(&blocks[0]) <= 150, "{} blocks", blocks.len());
        assert!(blocks.iter().all(|block| (1..=3000).contains(&length(block))));
        assert!(!payload.to_string().contains('<'));
    }
}

fn page(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_docs_show_the_real_alert() {
    for path in ["README.md", "docs/alerts.md"] {
        assert!(page(path).contains(&text(&forged(), &links())), "{path}");
    }
}

#[test]
fn the_docs_show_the_real_digest() {
    let forgery = forged();
    let held = |report: &Report, count, sealed| HeldIncident {
        incident: Incident::of(report),
        count,
        reports: vec![HeldReport { id: report.id.clone(), uri: subject(report), sealed }],
    };
    let mut deletion = of_request("ObjectRemoved:Delete", Check::UnlistedWriter, "");
    deletion.object.key = Some("athena/old/1.csv".into());
    let digest = AlertDigest {
        from: forgery.time,
        until: forgery.time + chrono::TimeDelta::seconds(40),
        tampering: 1,
        other: 4096,
        incidents: vec![held(&forgery, 1, true), held(&deletion, 4096, false)],
        more_incidents: 0,
    };
    let text = Summary::of_digest(&digest, &links()).to_string();
    assert!(page("docs/alerts.md").contains(&text), "{text}");
}

#[test]
fn the_runbook_has_one_section_for_each_check() {
    let page = page("docs/checks.md");
    let sections: Vec<_> = page.split("\n### ").skip(1).map(|section| section.split_once('\n').unwrap()).collect();
    assert_eq!(sections.iter().map(|(id, _)| *id).collect_vec(), Check::all().map(|it| it.to_string()).collect_vec());
    for (check, (id, body)) in Check::all().zip(sections) {
        assert!(body.contains("**Innocent causes:**") && body.contains("**What to do:**"), "{id}");
        let group = page.split("\n## ").find(|group| group.contains(&format!("\n### {id}\n"))).unwrap();
        assert!(group.starts_with(&format!("{:?} checks", check.class())), "{id} is under another class");
    }
}
