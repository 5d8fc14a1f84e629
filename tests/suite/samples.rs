//! Every payload in `events/`, with each outcome that the state of the account can give it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::READERS;
use crate::model::heartbeat::canary_uri;
use serde_json::Value;

use self::Scene::*;
use crate::suite::fake::{Mishap, Op};
use crate::suite::world::*;

/// What has happened when the payload arrives. A CTAS has always run.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scene {
    Plain,
    QueryFailed,
    AthenaDenies,
    Forged,
    SealedThenForged,
    CanaryWrote,
}

const RESTORED: &str =
    "forged restored unlisted-writer late-write overwritten foreign-entry omitted-file replaced second-writer";

const SAMPLES: [(&str, Scene, &str); 14] = [
    ("bare-genuine", Plain, "trusted"),
    ("sns-in-sqs-genuine", Plain, "trusted"),
    ("sqs-genuine", Plain, "trusted"),
    ("sqs-genuine", QueryFailed, "unusable failed-query"),
    ("sqs-genuine", AthenaDenies, "the message fails"),
    ("sqs-forged", Forged, "forged quarantined unlisted-writer late-write foreign-entry omitted-file"),
    ("sqs-forged", SealedThenForged, RESTORED),
    ("sqs-unlisted-data-file", Plain, "untrusted unlisted-writer changed-file"),
    ("sqs-unlisted-deletion", Plain, "untrusted unlisted-writer"),
    ("sqs-cloudtrail-read", Plain, "untrusted unlisted-reader"),
    ("sqs-cloudtrail-denied-write", Plain, "untrusted denied-write"),
    ("sqs-heartbeat", CanaryWrote, "unusable"),
    ("sqs-test-event", Plain, ""),
    ("sqs-not-an-event", Plain, "the message fails"),
];

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/events");

#[test]
fn every_sample_is_used() {
    let files = Path::new(FOLDER).read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(BTreeSet::from_iter(files), SAMPLES.iter().map(|(name, ..)| format!("{name}.json")).collect());
}

#[tokio::test(start_paused = true)]
async fn each_sample_has_its_outcome() {
    for (name, scene, expected) in SAMPLES {
        let world = set(scene).await;
        let payload = std::fs::read_to_string(format!("{FOLDER}/{name}.json")).unwrap();
        #[cfg(feature = "lambda")]
        if !name.starts_with("bare") {
            serde_json::from_str::<aws_lambda_events::sqs::SqsEvent>(&payload).expect(name);
        }
        let parsed: Value = serde_json::from_str(&payload).unwrap();
        world.send(parsed["Records"][0]["body"].as_str().unwrap_or(&payload));

        let handled = world.poll().await.unwrap();
        let outcome =
            if handled.failed.is_empty() { gist(&handled.reports).join("; ") } else { "the message fails".into() };
        assert_eq!(outcome, expected, "{name}, {scene:?}");
    }
}

async fn set(scene: Scene) -> World {
    let world = World::new().with(READERS, &role("dashboard"));
    let course = if scene == QueryFailed { Course::Failed } else { Course::Smooth };
    let (query, write) = world.run(Query { course, ..Query::new(&world, Statement::Ctas, 3) }).await;
    if scene == SealedThenForged {
        world.handle([&write]).await;
    }
    tokio::time::sleep(seconds(60)).await;
    match scene {
        Plain | QueryFailed => {}
        AthenaDenies => world.aws.fail(Mishap::Denial, |call| call.op == Op::Athena),
        Forged | SealedThenForged => drop(world.put(STRANGER, &query.manifest(), FORGERY)),
        CanaryWrote => drop(world.put(CANARY, &canary_uri(&uri(WATCHED)), "{}")),
    }
    world
}
