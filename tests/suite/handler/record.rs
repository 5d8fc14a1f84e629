//! The record under a storm, and records that this build cannot read.

use crate::model::record::FORMAT;
use crate::model::report::{Action, Verdict};
use serde_json::Value;

use crate::suite::fake::{Change, Mishap, Op};
use crate::suite::world::*;

#[tokio::test(start_paused = true)]
async fn a_storm_leaves_the_record_small_and_the_original_in_it() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    let mut sizes = Vec::new();
    for round in 0..120 {
        let forge =
            |n| world.put(&format!("{STRANGER}{round}"), &query.manifest(), format!("s3://elsewhere/{round}/{n}\n"));
        let reports = world.handle(&[forge(0), forge(1)]).await.reports;
        assert_eq!(
            Vec::from_iter(reports.iter().map(|it| it.action)),
            [Action::None, Action::Restored],
            "round {round}"
        );
        sizes.push(world.read(&world.vault().record_uri(&query.manifest())).unwrap().len());
    }
    assert!(sizes[119] < 96 << 10 && sizes[119] < sizes[59] * 102 / 100, "{sizes:?}");
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_read_is_cannot_verify_and_is_never_overwritten() {
    type Spoil = fn(&mut Value);
    let spoilers: [(Spoil, &str); 6] = [
        (|record| record["format"] = (FORMAT + 1).into(), "upgrade manifest-guard"),
        (|record| *record = Value::Null, "is corrupt"),
        (|record| record["writes"] = 7.into(), "is corrupt"),
        (|record| record["uri"] = "s3://results/other".into(), "about another key"),
        (|record| record["seal"]["inline"]["manifest"] = FORGERY.into(), "does not match its hash"),
        (|record| record["query"]["completed"] = "+99999-01-01T00:00:00Z".into(), "impossible time"),
    ];
    for (spoil, cause) in spoilers {
        let world = World::new();
        let (query, write) = world.ctas().await;
        world.handle([&write]).await;
        let place = world.vault().record_uri(&query.manifest());
        let mut record = serde_json::from_slice(&world.read(&place).unwrap()).unwrap();
        spoil(&mut record);
        world.put(STRANGER, &place, record.to_string());

        for report in [world.third_delivery(&write).await.reports.remove(0), world.verify(&query, seconds(5)).await] {
            assert_eq!(gist([&report]), ["untrusted cannot-verify"], "{cause}");
            assert!(report.findings[0].message.contains(cause), "{report:?}");
        }
        world.send(world.put(STRANGER, &query.manifest(), FORGERY).event());
        world.drain().await;
        let forged = world.published(ALERTS).into_iter().rfind(|alert| alert.verdict == Verdict::Forged).unwrap();
        assert_eq!(forged.action, Action::Failed, "{cause}");
        assert_eq!(world.read(&query.manifest()).unwrap(), FORGERY);
        assert_eq!(world.read(&place).unwrap(), record.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_seal_that_was_tampered_with_is_never_restored() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 300).await;
    world.put(STRANGER, &world.published(VERDICTS).remove(0).seal.unwrap().manifest, "s3://elsewhere/in-the-seal\n");
    let report = world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)]).await.reports.remove(0);
    assert_eq!((report.action, world.read(&query.manifest())), (Action::Quarantined, None));
    assert!(report.findings.iter().any(|finding| finding.message.contains("is corrupt")), "{report:?}");
}

#[tokio::test(start_paused = true)]
async fn a_storm_does_not_push_out_an_unsent_alert_on_bytes_that_are_gone() {
    let world = World::new();
    let query = Query::new(&world, Statement::Ctas, 0);
    query.submit(&world);
    let writes = |count, body| Vec::from_iter((0..count).map(|_| world.put(PIPELINE, &query.manifest(), body)));
    let mut first = [writes(1, ""), writes(1, "\n"), writes(1, FORGERY)].concat();
    world.aws.sleep_until(query.completed()).await;
    world.aws.fail(Mishap::Crash, |call| call.target == ALERTS);
    world.send(first.pop().unwrap().event());
    assert!(world.poll().await.is_none());
    world.aws.recover();

    // The storm is dated within the run, so that the forgery is not kept as the original.
    let storm = writes(20, "").into_iter().map(|write| Change { at: query.completed(), ..write });
    for write in first.into_iter().chain(storm) {
        world.handle([&write]).await;
    }
    world.drain().await;
    assert_eq!(gist(&world.published(ALERTS))[0], "untrusted foreign-entry");
}

#[tokio::test(start_paused = true)]
async fn a_storm_while_the_topics_are_down_loses_no_report() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    world.aws.fail(Mishap::Outage, |call| call.op == Op::Publish);
    let mut forgeries = Vec::new();
    for number in 0..50 {
        forgeries.push(world.put(STRANGER, &query.manifest(), format!("s3://elsewhere/{number}\n")));
        world.handle(forgeries.last()).await;
    }
    let record = world.vault().load(&query.manifest()).await.unwrap().unwrap().record;
    assert!(record.is_outbox_full() && record.outbox.len() < 40, "{}", record.outbox.len());

    world.aws.recover();
    world.send(forgeries[49].event());
    assert_eq!(world.poll().await.unwrap().failed.len(), 0, "a full outbox is sent first, with no further delivery");
    world.drain().await;
    let reports = world.published(VERDICTS);
    let is_reported = |write: &Change| reports.iter().any(|it| it.event.request_id == Some(write.request_id()));
    assert!(forgeries.iter().all(is_reported));
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
}

#[tokio::test(start_paused = true)]
async fn the_same_bytes_are_kept_as_evidence_once() {
    let world = World::new();
    world.aws.account().s3.is_versioned = true;
    let query = world.sealed(Statement::Ctas, 3).await;
    for _ in 0..5 {
        world.handle(&[0, 1].map(|_| world.put(STRANGER, &query.manifest(), FORGERY))).await;
    }
    assert_eq!(world.keys("s3://vault/evidence/").len(), 1);
}
