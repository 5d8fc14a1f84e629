//! What a release stored must open, whole, in every later one. Add a folder for a new format, and change none.

use serde_json::Value;

use crate::model::object::{DataFile, Digest};
use crate::model::receipt::{self, KeyHash, Receipt};
use crate::model::record::{Change, FORMAT, Record, Unreadable};
use crate::model::report::{Action, Report};
use crate::model::uri::S3Uri;

pub(super) fn fixture(name: &str) -> Vec<u8> {
    of_format(1, name)
}

fn of_format(format: u32, name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/format-{format}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&fixture(name)).unwrap()
}

/// Every string and number in a document.
fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::String(_) | Value::Number(_) => vec![value],
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}

#[test]
fn every_kind_of_format_1_record_opens_whole() {
    for kind in ["waiting", "restored", "large-seal", "quarantined", "unknown-query"] {
        let name = format!("record-{kind}.json");
        let (old, record) = (json(&name), Record::decode(&fixture(&name)).unwrap());
        let reports = Vec::from_iter(record.all_reports().map(|saved| saved.to_report(&record.uri)));
        let old_reports = old["reports"].as_array().unwrap().iter().map(|entry| &entry["report"]);
        assert_eq!(serde_json::to_value(&reports).unwrap(), serde_json::json!(Vec::from_iter(old_reports)), "{name}");

        let new = serde_json::to_value(&record).unwrap();
        for part in ["uri", "writes", "query", "seal", "waits"] {
            let kept = leaves(&new[part]);
            assert!(leaves(&old[part]).iter().all(|leaf| kept.contains(leaf)), "{name}: {part}");
        }
        assert_eq!(Record::decode(new.to_string().as_bytes()).unwrap(), record, "{name}");
    }
}

#[test]
fn a_format_1_restore_whose_event_comes_again_is_only_an_intent() {
    let mut record = Record::decode(&fixture("record-restored.json")).unwrap();
    let forgery = record.writes[1].sequencer.clone();
    record.resume_format_1(std::slice::from_ref(&forgery));
    let intent = record.intent.as_ref().unwrap();
    assert_eq!((intent.change, intent.report.action), (Some(Change::Restore), Action::None));
    assert_eq!(record.reports_on(&forgery).count(), 0);
    assert!(record.may_owe_trusted(&[record.writes[0].sequencer.clone()]));
}

#[test]
fn a_format_2_record_opens_whole() {
    for name in ["record-intent.json", "record-outbox.json"] {
        let stored = of_format(2, name);
        let record = Record::decode(&stored).unwrap();
        assert_eq!(serde_json::to_value(&record).unwrap(), serde_json::from_slice::<Value>(&stored).unwrap(), "{name}");
    }
}

#[test]
fn a_receipt_opens_whole_and_leads_to_its_file() {
    let record = Record::decode(&of_format(2, "record-outbox.json")).unwrap();
    let files: Vec<DataFile> = serde_json::from_slice(&record.seal.unwrap().inline_objects().unwrap().files).unwrap();
    let keys = String::from_utf8(of_format(2, "receipts.txt")).unwrap();
    assert_eq!(keys.lines().count(), files.len());
    for key in keys.lines() {
        let receipt = Receipt::from_name(key.splitn(3, '/').nth(2).unwrap()).unwrap();
        let file = files.iter().find(|file| KeyHash::of(&file.uri) == receipt.key).unwrap();
        let group = receipt::group_of(&S3Uri::parse(&file.uri).unwrap()).unwrap();
        assert_eq!((format!("receipts/{group}/{}", receipt.name()), &receipt.etag), (key.to_owned(), &file.etag));
    }
}

#[test]
fn a_check_of_a_later_release_is_kept() {
    let stored = String::from_utf8(of_format(2, "record-outbox.json")).unwrap().replace("late-write", "new-check");
    let record = Record::decode(stored.as_bytes()).unwrap();
    assert!(record.outbox[0].findings.iter().any(|finding| finding.check.to_string() == "new-check"));
    assert_eq!(serde_json::to_value(&record).unwrap(), serde_json::from_str::<Value>(&stored).unwrap());
}

#[test]
fn a_report_opens_whole() {
    let report: Report = serde_json::from_slice(&fixture("report.json")).unwrap();
    assert_eq!(serde_json::to_value(&report).unwrap(), json("report.json"));
}

/// A file list is compared with the seal's by its hash, so its very bytes are part of the format.
#[test]
fn a_sealed_file_list_is_written_as_it_was() {
    let seal = Record::decode(&fixture("record-restored.json")).unwrap().seal.unwrap();
    let files: Vec<DataFile> = serde_json::from_slice(&fixture("seal-files.json")).unwrap();
    assert_eq!(Digest::of(crate::to_json(&files)), seal.files_sha256);
    assert_eq!(Digest::of(fixture("seal-manifest.csv")), seal.sha256);
}

#[test]
fn a_newer_or_damaged_record_is_refused() {
    let changed = |path, value: Value| {
        let mut record = json("record-restored.json");
        *record.pointer_mut(path).unwrap() = value;
        Record::decode(record.to_string().as_bytes()).unwrap_err()
    };
    assert_eq!(changed("/format", (FORMAT + 1).into()), Unreadable::Newer(FORMAT + 1));
    let damage = [
        ("/format", 0.into()),
        ("/seal/inline/manifest", "s3://other/x\n".into()),
        ("/seal/inline/files", "[]".into()),
        ("/writes/1/order", "1".into()),
        ("/writes/1/order", json("record-restored.json")["writes"][0]["order"].clone()),
        ("/query/completed", "+200000-01-01T00:00:00Z".into()),
        ("/writes", Value::Null),
    ];
    for (path, value) in damage {
        assert!(matches!(changed(path, value), Unreadable::Corrupt(_)), "{path}");
    }
}
