use insta::assert_snapshot;
use itertools::Itertools;
use serde_json::json;

use super::case::Case;
use super::diff::diff;
use super::page::{Comparison, render};
use crate::model::error::Error;
use crate::model::object::ETag;
use crate::model::principal::{Identity, Requester};
use crate::model::record::{Author, Record, SavedReport, Sequencer, Write};
use crate::model::report::{Action, Report};
use crate::render::samples::{HOSTILE, QUERY, forged, hostile, links, trusted};

const SEALED: &str = "s3://lake/sales/a\ns3://lake/sales/b\ns3://lake/sales/c\n";

/// Shows our own colours, so that any other escape would stand out.
fn marked(text: &str) -> String {
    let marks = [("\x1b[1m", "<bold>"), ("\x1b[31m", "<red>"), ("\x1b[32m", "<green>"), ("\x1b[0m", "</>")];
    let text = marks.iter().fold(text.to_owned(), |text, (escape, mark)| text.replace(escape, mark));
    assert!(!text.replace('\n', "").contains(crate::model::text::is_unprintable), "{text:?}");
    text
}

/// A sealed manifest, and then the write that `report` is about.
fn case(mut report: Report) -> Case {
    let mut record = Record::new(report.uri().unwrap());
    let query = json!({
        "id": QUERY, "kind": "ctas", "workgroup": "primary", "state": "SUCCEEDED", "locations": [], "exclusive": true,
        "submitted": "2027-01-01T07:59:52Z", "completed": "2027-01-01T08:00:00Z",
    });
    let seal = json!({ "etag": "0a1b2c3d", "size": 0, "sha256": "", "files_sha256": "", "encryption": {} });
    (record.query, record.seal) = (serde_json::from_value(query).unwrap(), serde_json::from_value(seal).unwrap());
    report.object.etag = Some(ETag::new("ffeeddccbbaa"));
    for (sequencer, report) in [("1", trusted()), ("2", report.clone())] {
        let (sequencer, event) = (Sequencer::parse(sequencer).unwrap(), report.event.clone());
        let identity = event.arn.map_or(Identity::NotInIam, Identity::Arn);
        let author = Author::Event(Requester { identity, ..Requester::new(event.principal.unwrap()) });
        let (time, etag) = (event.time.unwrap(), report.object.etag.clone().unwrap());
        record.reports.push(SavedReport::new(&sequencer, report));
        record.add_write(Write { sequencer, time, author, etag, version: None, size: None, sha256: None });
    }
    Case { report: Some(report), record: Some(record), now: None }
}

fn page(case: &Case, evidence: &str, sealed: Option<&'static str>) -> String {
    let comparison = Comparison { evidence: evidence.to_owned().into(), sealed: sealed.map(Into::into) };
    marked(&render(case, Some(&Ok(comparison)), &links()))
}

#[test]
fn pages() {
    assert_snapshot!("restored", page(&case(forged()), "s3://lake/sales/c\ns3://other/evil.parquet\n", Some(SEALED)));
    assert_snapshot!("hostile", page(&case(Report { action: Action::Quarantined, ..hostile() }), HOSTILE, None));
}

#[test]
fn pages_with_parts_missing() {
    let mut record = case(hostile()).record.unwrap();
    let mut storm = record.clone();
    storm.writes.pop();
    (record.query, record.seal, record.reports) = (None, None, Vec::new());
    let gone = Err(Error::Permanent("the evidence is gone".into()));
    let pages = [
        render(&Case { report: None, record: Some(record), now: None }, None, &links()),
        render(&Case { report: Some(trusted()), record: Some(storm), now: None }, None, &links()),
        render(
            &Case {
                report: Some(Report { action: Action::Failed, exposed_seconds: None, ..forged() }),
                record: None,
                now: None,
            },
            Some(&gone),
            &links(),
        ),
    ];
    assert_snapshot!(marked(&pages.join("\n=====\n")));
}

#[test]
fn diffs() {
    let many: String = (0..1000).map(|number| format!("s3://other/{number}\n")).collect();
    let forgeries: [(&str, Vec<u8>); 10] = [
        ("the same", SEALED.into()),
        ("reordered", SEALED.lines().rev().join("\n\n").into()),
        ("empty", Vec::new()),
        ("a duplicate", format!("{SEALED}s3://lake/sales/a\n").into()),
        ("CRLF", SEALED.replacen('\n', "\r\n", 1).into()),
        ("many", (many + SEALED).into()),
        ("one long line", ("x".repeat(1 << 20) + "\n" + SEALED).into()),
        ("too many lines", b"\n".repeat(2 << 20)),
        ("binary", b"PAR1\xff\x1b[2J\n".repeat(1000)),
        ("UTF-16", b"s\x003\x00".into()),
    ];
    let shown =
        |(name, forgery): &(&str, Vec<u8>)| format!("# {name}\n{}", diff(forgery, Some(SEALED.as_bytes())).join("\n"));
    assert_snapshot!(marked(&forgeries.iter().map(shown).join("\n\n")));
}
