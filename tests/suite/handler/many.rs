//! `verify` of many queries at once.

use crate::model::report::Report;
use crate::verify::{Target, Verifier};
use futures_util::StreamExt;
use tokio::time::Instant;

use crate::suite::fake::{Call, Mishap, Op};
use crate::suite::world::*;

/// Only those that `is_sealed` picks have reached the guard.
async fn queries(world: &World, count: usize, is_sealed: impl Fn(usize) -> bool) -> Vec<Query> {
    let mut queries = Vec::new();
    for number in 0..count {
        let (query, write) = world.ctas().await;
        if is_sealed(number) {
            world.handle([&write]).await;
        }
        queries.push(query);
    }
    queries
}

/// Gives the reports, and the calls to Athena.
async fn verify_all(world: &World, queries: &[Query], wait: u64) -> (Vec<Report>, Vec<Call>) {
    let targets = Vec::from_iter(queries.iter().enumerate().map(|(number, query)| match number % 2 {
        0 => Target::Query(query.id()),
        _ => Target::Result(query.manifest()),
    }));
    let mut reports = Vec::new();
    let (sources, rules) = world.reader();
    let verifier = Verifier::new(&sources, &rules, Default::default(), seconds(wait));
    let verifying = async { reports = verifier.verify_all(&targets).map(|reply| reply.report).collect().await };
    let calls = world.aws.calls_of(verifying).await;
    assert!(reports.iter().map(|report| report.query.id.clone()).eq(queries.iter().map(|query| Some(query.id()))));
    (reports, calls.into_iter().filter(|call| call.op == Op::Athena).collect())
}

#[tokio::test(start_paused = true)]
async fn athena_is_asked_once_for_fifty() {
    let world = World::new();
    let queries = queries(&world, 120, |_| true).await;
    world.put(STRANGER, &queries[70].manifest(), FORGERY);
    let (mut reports, asked) = verify_all(&world, &queries, 60).await;
    assert_eq!(Vec::from_iter(asked.iter().map(|call| &*call.target)), ["batch"; 3]);
    assert_eq!(reports.remove(70).verdict.into_str(), "forged");
    assert_eq!(gist(&reports), ["trusted"; 119]);
}

#[tokio::test(start_paused = true)]
async fn without_batches_the_answers_are_the_same_and_the_quota_is_kept() {
    for mishap in [Mishap::Denial, Mishap::Outage, Mishap::Hang] {
        let world = World::new();
        let queries = queries(&world, 100, |_| true).await;
        world.aws.fail(mishap, |call| call.is(Op::Athena, "batch"));
        let (reports, asked) = verify_all(&world, &queries, 60).await;
        assert_eq!(gist(&reports), ["trusted"; 100], "{mishap:?}");
        assert!(asked.windows(50).all(|calls| calls[0].at + seconds(1) < calls[49].at), "{asked:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_vault_answers_for_queries_that_athena_has_forgotten() {
    let world = World::new();
    let queries = queries(&world, 10, |_| true).await;
    world.aws.account().queries.clear();
    assert_eq!(gist(&verify_all(&world, &queries, 60).await.0), ["trusted"; 10]);
}

#[tokio::test(start_paused = true)]
async fn all_share_one_wait() {
    let world = World::new();
    let queries = queries(&world, 200, |number| number == 199).await;
    let start = Instant::now();
    let (mut reports, _) = verify_all(&world, &queries, 30).await;
    assert!((seconds(30)..seconds(32)).contains(&start.elapsed()), "{:?}", start.elapsed());
    assert_eq!(gist(&reports.pop()), ["trusted"]);
    assert!(reports.iter().all(|report| report.retryable));
}

#[tokio::test(start_paused = true)]
async fn a_hung_athena_costs_about_the_wait_and_no_call_outlives_the_answer() {
    let world = World::new();
    let queries = queries(&world, 3, |_| false).await;
    world.aws.fail(Mishap::Hang, |call| call.op == Op::Athena);
    let start = Instant::now();
    let (reports, _) = verify_all(&world, &queries, 20).await;
    assert!((seconds(20)..seconds(26)).contains(&start.elapsed()), "{:?}", start.elapsed());
    assert!(reports.iter().all(|report| report.retryable));
    assert_eq!(world.aws.calls_of(tokio::time::sleep(seconds(600))).await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_query_that_is_named_twice_is_answered_twice() {
    let world = World::new();
    let once = queries(&world, 3, |_| true).await;
    assert_eq!(gist(&verify_all(&world, &[&once[..], &once[..]].concat(), 0).await.0), ["trusted"; 6]);
}
