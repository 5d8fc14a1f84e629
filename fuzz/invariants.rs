//! What must hold of each parser, whatever its input. The fuzzer and the property tests share these.

use std::collections::BTreeSet;

use crate::config::{self, Settings};
use crate::guard::Deployment;
use crate::guard::event;
use crate::model::manifest::Manifest;
use crate::model::query::EngineId;
use crate::model::query::sql::Statement;
use crate::model::receipt::Receipt;
use crate::model::record::Record;
use crate::model::text;
use crate::model::uri::{S3Uri, decode_key};

pub(crate) fn manifest(bytes: &[u8]) {
    let Some(manifest) = Manifest::parse(bytes.to_vec().into()) else { return };
    let Ok(text) = str::from_utf8(bytes) else { return assert_eq!(manifest.malformed.count, 1) };
    // No line that a reader would take goes unjudged.
    let (entries, others): (Vec<_>, Vec<_>) =
        text.split('\n').filter(|it| !it.is_empty()).partition(|it| manifest.lists(it));
    let distinct = BTreeSet::from_iter(entries.iter().copied());
    assert_eq!(manifest.malformed.count, others.len());
    assert_eq!(manifest.duplicates.count > 0, distinct.len() < entries.len());
    assert!(manifest.sorted().eq(distinct));
    assert!(manifest.entries().all(|(rank, entry)| manifest.at_rank(rank) == Some(entry)));
    assert!(manifest.duplicates.count > 0 || manifest.entries().map(|(_, entry)| entry).eq(entries.iter().copied()));
    assert!(entries.iter().all(|entry| S3Uri::parse(entry).is_some() && !entry.contains('\r')));
}

pub(crate) fn key(key: &str) {
    assert!(decode_key(key).len() <= key.len());
    assert!(!text::printable(key).contains(char::is_control));
    assert!(text::clip(key, 64).len() <= 64 + '…'.len_utf8());
    if let Some(engine) = EngineId::of(key) {
        assert!(key.contains(engine.as_str()) && engine.started().timestamp() < 1 << 40);
    }
    if let Some(folder) = S3Uri::folder(key) {
        assert!(folder.as_str().ends_with('/') && !folder.collapsed().key().contains("//"));
    }
}

pub(crate) fn receipt(name: &str) {
    let Some(receipt) = Receipt::from_name(name) else { return };
    assert!(receipt.name().len() < 900, "its key would be too long");
    let again = Receipt::from_name(&receipt.name()).expect("a receipt's own name can be read");
    assert_eq!((again.key, again.sequencer, again.time), (receipt.key, receipt.sequencer, receipt.time));
}

pub(crate) fn sql(sql: &str) {
    assert_eq!(Statement::read(&format!("-- TO 's3://x/'\n{sql}")), Statement::read(sql));
}

pub(crate) fn envelope(body: &str) {
    for event in event::parse(body).into_iter().flatten() {
        assert!(
            S3Uri::parse(event.uri.as_str()).is_some() && event.write().is_none_or(|write| write.requester().is_some())
        );
    }
}

pub(crate) fn setting(value: &str) {
    let names = [config::WATCH, config::WRITERS, config::WORKGROUPS, config::MODE, config::VAULT, config::ALERT_TOPIC];
    let topic = "arn:aws:sns:r:111122223333:t";
    let valid = names.into_iter().zip(["b", "*", "w", "alert", "v", topic]);
    let valid = valid.chain([(config::VERDICT_TOPIC, topic), (config::SELF, "AROAGUARD0001")]);
    for name in names {
        let settings: Settings = valid.clone().chain([(name, value)]).collect();
        assert!(Deployment::read(&settings).err().is_none_or(|bad| bad.name == name));
    }
}

pub(crate) fn record(bytes: &[u8]) {
    let Ok(record) = Record::decode(bytes) else { return };
    let again = serde_json::to_vec(&record).ok().and_then(|json| Record::decode(&json).ok());
    assert_eq!(
        again.map(|again| (again.writes, again.query, again.seal)),
        Some((record.writes, record.query, record.seal))
    );
}

pub fn all(bytes: &[u8]) {
    manifest(bytes);
    record(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        [key, receipt, sql, envelope, setting].iter().for_each(|check| check(text));
    }
}
