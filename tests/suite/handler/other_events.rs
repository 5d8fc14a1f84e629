//! CloudTrail's events, the canary, and what is no event of the guard's.

use crate::config::READERS;
use crate::model::heartbeat::{Answer, canary_uri};
use crate::model::report::Test;
use crate::model::uri::S3Uri;
use serde_json::json;

use crate::suite::fake::EPOCH;
use crate::suite::world::*;

fn cloudtrail(name: &str, error: Option<&str>, role_name: &str, uri: &S3Uri) -> String {
    let detail = json!({
        "eventID": format!("{name}-{role_name}"),
        "eventName": name,
        "eventTime": EPOCH,
        "errorCode": error,
        "userIdentity": {
            "principalId": format!("AROA{}EXAMPLE:session", role_name.to_uppercase()),
            "sessionContext": {"sessionIssuer": {"arn": role(role_name)}},
        },
        "requestParameters": {"bucketName": uri.bucket(), "key": uri.key()},
    });
    json!({"detail-type": "AWS API Call via CloudTrail", "detail": detail}).to_string()
}

#[tokio::test(start_paused = true)]
async fn reads_and_refused_writes_are_reported_and_change_no_verdict() {
    let world = World::new().with(READERS, &role("dashboard"));
    let query = world.sealed(Statement::Ctas, 1).await;
    let (manifest, file, denied) = (query.manifest(), query.file(0), Some("AccessDenied"));
    let record = || world.read(&world.vault().record_uri(&manifest));
    let before = record();
    for (name, error, by, uri, expected) in [
        ("GetObject", None, "analyst", &manifest, &["untrusted unlisted-reader"][..]),
        ("GetObject", None, "dashboard", &manifest, &[]),
        ("GetObject", None, "pipeline", &manifest, &[]),
        ("GetObject", None, "guard", &manifest, &[]),
        ("GetObject", None, "verify", &manifest, &[]),
        ("GetObject", None, "analyst", &file, &[]),
        ("GetObject", denied, "analyst", &manifest, &[]),
        ("PutObject", denied, "analyst", &manifest, &["untrusted denied-write"]),
        ("DeleteObject", denied, "pipeline", &manifest, &["untrusted denied-write"]),
        ("PutObject", denied, "dashboard", &file, &["untrusted denied-write"]),
        ("PutObject", None, "analyst", &manifest, &[]),
    ] {
        world.send(cloudtrail(name, error, by, uri));
        assert_eq!(gist(&world.poll().await.unwrap().reports), expected, "{name} {error:?} by {by} on {uri}");
    }
    assert_eq!(record(), before);
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn reads_are_ignored_unless_readers_are_listed() {
    let world = World::new();
    world.send(cloudtrail("GetObject", None, "analyst", &Query::new(&world, Statement::Ctas, 1).manifest()));
    assert_eq!(world.poll().await.unwrap().reports, []);
}

#[tokio::test(start_paused = true)]
async fn the_canary_is_answered_and_alerts_only_if_it_asks() {
    let (world, key) = (World::new(), canary_uri(&uri(WATCHED)));
    let marks = |topic| Vec::from_iter(world.published(topic).iter().map(|report| report.test));
    world.handle([&world.put(CANARY, &key, "{}")]).await;
    assert_eq!((marks(VERDICTS), marks(ALERTS)), (vec![Some(Test::Heartbeat)], vec![]));

    let ping = world.put(CANARY, &key, r#"{"nonce": "n1", "test_alert": true}"#);
    world.handle([&ping]).await;
    assert_eq!((marks(VERDICTS), marks(ALERTS)), (vec![Some(Test::Heartbeat); 2], vec![Some(Test::Alert)]));
    let place = world.vault().heartbeat_uri("n1");
    let answer: Answer = serde_json::from_slice(&world.read(&place).unwrap()).unwrap();
    assert!(answer.written == ping.at && answer.written <= answer.received && answer.received < answer.published);
    assert_eq!(world.keys("s3://vault/"), [place]);
}

#[tokio::test(start_paused = true)]
async fn only_the_canarys_role_on_its_key_is_a_heartbeat() {
    let (world, key) = (World::new(), canary_uri(&uri(WATCHED)));
    let own = world.put(CANARY, &key, "{}");
    let others =
        [world.put(STRANGER, &key, r#"{"nonce": "n1", "test_alert": true}"#), world.put(CANARY, &key.join("2"), "{}")];
    assert_eq!(gist(&world.handle(&others).await.reports), ["untrusted unlisted-writer"; 2]);

    world.handle([&own]).await;
    assert!(world.published(ALERTS).iter().all(|alert| alert.test.is_none()));
    assert_eq!(world.keys("s3://vault/heartbeats/"), []);
}

#[tokio::test(start_paused = true)]
async fn what_is_not_the_guards_business_costs_no_call() {
    let world = World::new().warm().await;
    let query = Query::new(&world, Statement::Ctas, 1);
    let changes = [
        world.delete(STRANGER, &uri(&format!("{WATCHED}{}.csv", query.id()))),
        world.put(STRANGER, &uri(&format!("s3://results/other/{}-manifest.csv", query.id())), ""),
        world.put(GUARD, &query.manifest(), ""),
        world.delete("s3.amazonaws.com", &query.manifest()),
    ];
    assert_eq!(world.aws.calls_of(world.handle(&changes)).await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_no_event_fails_alone_and_reaches_the_dead_letter_queue() {
    let world = World::new();
    let (_, write) = world.ctas().await;
    world.send("not an event");
    let handled = world.handle([&write]).await;
    assert_eq!(
        (gist(&handled.reports), Vec::from_iter(handled.failed.into_keys())),
        (vec!["trusted".into()], vec!["m1".into()])
    );
    world.drain().await;
    assert_eq!(world.aws.account().queue.dead[0].body, "not an event");
}
