//! Events that come before their query ends, or before another event.

use itertools::Itertools;

use crate::model::query::QueryState;
use crate::suite::fake::{Change, Mishap, Op};
use crate::suite::world::*;

/// Starts a query, and gives an early write of its manifest.
fn early(world: &World, caller: &'static str, lasts: u64) -> (Query, Change) {
    let query = Query { caller, lasts: seconds(lasts), ..Query::new(world, Statement::Ctas, 0) };
    query.submit(world);
    let write = world.put(caller, &query.manifest(), "");
    (query, write)
}

#[tokio::test(start_paused = true)]
async fn a_query_that_ends_within_two_seconds_is_awaited() {
    let world = World::new();
    let handled = world.handle([&early(&world, PIPELINE, 2).1]).await;
    assert_eq!((gist(&handled.reports), handled.failed.len()), (vec!["trusted".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_raises_no_alert_and_counts_toward_nothing() {
    let world = World::new();
    let (query, write) = early(&world, PIPELINE, 3000);
    world.send(write.event());
    let completed = query.completed();
    world.aws.fail(Mishap::Outage, move |call| call.op == Op::Athena && call.at > completed);
    while world.aws.now() < completed {
        world.poll().await;
    }
    world.poll().await;
    assert_eq!(world.published(VERDICTS), [], "two attempts have failed, whatever the count of deliveries");
    assert_eq!(world.aws.account().queue.retry_delays[..5], [5, 30, 120, 300, 900].map(seconds));

    world.aws.recover();
    world.drain().await;
    assert_eq!(gist(&world.published(VERDICTS)), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_writer_is_reported_while_the_query_runs() {
    let world = World::new();
    let handled = world.handle([&early(&world, STRANGER, 3000).1]).await;
    assert_eq!((gist(&handled.reports), handled.failed.len()), (vec!["untrusted unlisted-writer".into()], 1));
    assert_eq!(handled.reports[0].query.state, Some(QueryState::Running));
}

#[tokio::test(start_paused = true)]
async fn a_forgery_whose_event_never_comes_is_judged_on_the_fourth_delivery() {
    let world = World::new();
    let (query, write) = world.ctas().await;
    tokio::time::sleep(seconds(10)).await;
    world.put(STRANGER, &query.manifest(), FORGERY);
    world.send(write.event());
    for _ in 0..3 {
        assert_eq!(world.poll().await.unwrap().reports, []);
    }
    let expected = "forged quarantined late-write overwritten foreign-entry omitted-file cannot-verify";
    assert_eq!(gist(&world.poll().await.unwrap().reports), [expected, "unusable missing-manifest"]);
    assert_eq!(world.read(&query.manifest()), None);
}

#[tokio::test(start_paused = true)]
async fn verify_waits_for_the_seal() {
    let world = World::new();
    let (query, write) = world.ctas().await;
    assert!(world.verify(&query, seconds(1)).await.retryable);
    let late = async {
        tokio::time::sleep(seconds(20)).await;
        world.handle([&write]).await
    };
    assert_eq!(gist([&tokio::join!(world.verify(&query, seconds(60)), late).0]), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn a_running_query_is_polled_ever_more_slowly_even_if_its_writer_is_new_to_the_guard() {
    let world = World::new();
    world.aws.account().principals.clear();
    let world = world.warm().await;
    world.aws.account().principals.push(("AROAPIPELINEEXAMPLE".into(), role("pipeline")));
    let calls = world.aws.calls_of(world.handle([&early(&world, PIPELINE, 3000).1])).await;
    assert_eq!(calls.iter().filter(|call| call.op == Op::Athena).count(), 8);
}

#[tokio::test(start_paused = true)]
async fn planted_manifests_that_were_put_off_come_back_later_and_not_all_at_once() {
    let world = World::new();
    let key = |number: u32| uri(&format!("{WATCHED}00000000-0000-4000-8000-{number:012}-manifest.csv"));
    world.handle(&Vec::from_iter((0..40).map(|number| world.put(STRANGER, &key(number), FORGERY)))).await;
    let delays = world.aws.account().queue.retry_delays.clone();
    assert!(delays.iter().all(|delay| (seconds(5)..seconds(10)).contains(delay)), "{delays:?}");
    assert!(delays.iter().unique().count() > 10, "{delays:?}");
}
