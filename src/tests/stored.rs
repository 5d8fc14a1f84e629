//! What a release stored must open, whole, in every later one. Add a folder for a new format, and change none.

use serde_json::Value;

use crate::model::object::{DataFile, Digest};
use crate::model::record::{FORMAT, Record, Unreadable};
use crate::model::report::Report;

pub(super) fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/format-1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&fixture(name)).unwrap()
}

#[test]
fn every_kind_of_record_opens_whole() {
    for kind in ["waiting", "restored", "large-seal", "quarantined", "unknown-query"] {
        let name = format!("record-{kind}.json");
        let record = Record::decode(&fixture(&name)).unwrap();
        assert_eq!(serde_json::to_value(&record).unwrap(), json(&name), "{name}");
    }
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
        ("/writes/1/order", "1".into()),
        ("/query/completed", "+200000-01-01T00:00:00Z".into()),
        ("/writes", Value::Null),
    ];
    for (path, value) in damage {
        assert!(matches!(changed(path, value), Unreadable::Corrupt(_)), "{path}");
    }
}
