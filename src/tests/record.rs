//! What a record keeps, forgets and takes up from format 1.

use chrono::TimeDelta;
use itertools::Itertools;
use serde_json::{Value, json};

use super::stored::fixture;
use crate::model::object::{Digest, ETag};
use crate::model::principal::Identity;
use crate::model::record::{Change, Record, SavedReport, Sequencer, Write};
use crate::model::report::{Action, Verdict};

/// Athena's write and a forgery, with a `trusted` and a `restored` report.
fn restored() -> Record {
    changed(|_| {})
}

fn changed(change: impl FnOnce(&mut Value)) -> Record {
    let mut record = serde_json::from_slice(&fixture("record-restored.json")).unwrap();
    change(&mut record);
    Record::decode(record.to_string().as_bytes()).unwrap()
}

fn sequencer(hex: &str) -> Sequencer {
    Sequencer::parse(hex).unwrap()
}

#[test]
fn a_sequencer_is_hexadecimal_and_short() {
    assert_eq!(sequencer("00ab"), sequencer("AB"));
    for text in ["", "12G", &"1".repeat(129)] {
        assert_eq!(Sequencer::parse(text), None, "{text}");
    }
}

#[test]
fn a_write_that_comes_again_only_gains_its_writers_arn() {
    let mut record = restored();
    let named = record.writes[0].clone();
    let mut unnamed = named.clone();
    unnamed.requester_mut().unwrap().identity = Identity::NotLookedUp;
    record.writes[0] = unnamed.clone();
    for write in [named, unnamed] {
        record.add_write(write);
        assert_eq!(record, restored());
    }
}

#[test]
fn a_forgotten_write_is_still_accounted_for_if_it_was_early() {
    for (delay, is_early) in [(0, true), (6_000, true), (6_001, false)] {
        let mut record = restored();
        let original = record.writes[0].clone();
        for number in 0..600 {
            record.add_write(Write {
                sequencer: sequencer(&format!("F{number:020}")),
                time: record.query.as_ref().unwrap().completed + TimeDelta::milliseconds(delay),
                etag: ETag::new(&(number / 2).to_string()),
                ..original.clone()
            });
            record.compact(std::slice::from_ref(&original.sequencer));
        }
        assert_eq!((record.writes.len(), record.accounts_for(&ETag::new("0"))), (13, is_early));
        assert_eq!(record.other_etags.len(), if is_early { 256 } else { 0 });
        assert!(record.other_etags.iter().all_unique());
    }
}

#[test]
fn a_report_is_held_once() {
    let mut record = restored();
    let [trusted, alert] = [0, 1].map(|number| record.reports[number].clone());
    for report in [&alert, &alert, &trusted] {
        record.add_report(report.clone());
    }
    assert_eq!((record.reports, record.outbox), (vec![trusted], vec![alert.clone()]));
    assert_ne!(alert.with_action(Action::Failed, &record.uri).id, alert.id);
}

#[test]
fn only_a_messages_own_waits_are_taken_from_its_deliveries() {
    let mut record = restored();
    record.note_wait("m", 5);
    assert_eq!([record.attempts("m", 7), record.attempts("other", 7)], [2, 7]);
    // A redrive starts the count again.
    assert_eq!([record.attempts("m", 2), record.attempts("m", 5)], [2, 5]);
    (0..100).for_each(|number| record.note_wait(&number.to_string(), 1));
    assert_eq!(record.waits.len(), 32);
}

#[test]
fn what_a_redelivery_takes_up_from_format_1() {
    let none = json!("none");
    // The verdict, action and evidence of the old report, then the intent's change if there is one, and the outbox.
    let rows = [
        (json!("forged"), json!("restored"), true, Some(Some(Change::Restore)), 0),
        (json!("untrusted"), json!("quarantined"), true, Some(Some(Change::Remove)), 0),
        (json!("forged"), none.clone(), true, Some(None), 0),
        (json!("untrusted"), none.clone(), true, None, 0),
        (json!("untrusted"), none.clone(), false, None, 1),
    ];
    for (verdict, action, has_evidence, intent, unsent) in rows {
        let mut record = changed(|record| {
            record["reports"][1]["causes"] = json!([]);
            let report = &mut record["reports"][1]["report"];
            (report["verdict"], report["action"]) = (verdict.clone(), action.clone());
            if !has_evidence {
                report["evidence"] = Value::Null;
            }
        });
        let events = Vec::from_iter(record.writes.iter().map(|write| write.sequencer.clone()));
        record.resume_format_1(&events);
        assert!(record.outbox.iter().all(|saved| saved.format_1_causes.is_empty()), "it is taken up only once");
        let outcome = (record.intent.map(|intent| intent.change), record.outbox.len(), record.reports.len());
        assert_eq!(outcome, (intent, unsent, 0), "{verdict} {action}");
    }
}

#[test]
fn of_two_unfinished_format_1_forgeries_the_earlier_is_still_reported() {
    let mut record = restored();
    let first = record.reports[1].clone();
    record.reports.push(SavedReport { write: sequencer("F0000000000000000"), ..first.clone() });
    record.resume_format_1(std::slice::from_ref(&first.write));
    let [unsent] = &record.outbox[..] else { panic!("{:?}", record.outbox) };
    assert_eq!((&unsent.write, unsent.verdict, unsent.action), (&first.write, Verdict::Forged, Action::None));
    assert_eq!((&unsent.evidence, unsent.exposed_seconds, unsent.superseded), (&None, None, true));
}

#[test]
fn a_format_1_writer_with_no_arn_is_looked_up_only_if_it_never_was() {
    for (looked_up, identity) in [(true, Identity::NotInIam), (false, Identity::NotLookedUp)] {
        let record = changed(|record| {
            (record["writes"][0]["request"]["arn"], record["writes"][0]["looked_up"]) = (Value::Null, looked_up.into());
        });
        assert_eq!(record.writes[0].requester().unwrap().identity, identity);
    }
}

#[test]
fn a_write_takes_the_hash_that_is_known_for_its_etag() {
    let mut record = restored();
    let copy = Write { sequencer: sequencer("F0000000000000000000"), ..record.writes[0].clone() };
    record.note_sha256(&copy.etag, &Digest::of("rows"));
    record.add_write(copy);
    assert_eq!(record.writes[2].sha256, Some(Digest::of("rows")));
}
