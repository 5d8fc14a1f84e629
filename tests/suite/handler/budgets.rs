//! How many calls an event costs, and how many of them must be made in a row.

use itertools::Itertools;

use crate::suite::fake::{Call, Op};
use crate::suite::world::*;

fn depth(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.depth).max().unwrap_or(0)
}

#[tokio::test(start_paused = true)]
async fn a_genuine_manifest_takes_four_round_trips() {
    use Statement::*;
    for statement in [Ctas, BucketedCtas, ExternalCtas, Unload, PartitionedUnload, Insert] {
        let world = World::new().warm().await;
        let (query, write) = world.run(Query::new(&world, statement, 3)).await;
        let calls = world.aws.calls_of(world.handle([&write])).await;

        assert_eq!(gist(&world.published(VERDICTS)), ["trusted"]);
        assert_eq!(depth(&calls), 4, "{statement:?}: {calls:#?}");
        let count = |op| calls.iter().filter(|call| call.op == op).count();
        assert_eq!([Op::Get, Op::Athena, Op::Put, Op::Publish].map(count), [3, 1, 4, 1], "{statement:?}");
        // Two partitions, or two places where the CTAS may have written.
        let places = if query.is_shared() || statement == ExternalCtas { 2 } else { 1 };
        assert_eq!(calls.len(), 9 + places, "{statement:?}: {calls:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ten_manifests_take_no_more_round_trips_than_one() {
    let (world, mut writes) = (World::new().warm().await, Vec::new());
    for _ in 0..10 {
        writes.push(world.ctas().await.1);
    }
    assert_eq!(depth(&world.aws.calls_of(world.handle(&writes)).await), 4);
    assert_eq!(gist(&world.published(VERDICTS)), ["trusted"; 10]);
}

#[tokio::test(start_paused = true)]
async fn a_sealed_manifest_is_restored_on_the_third_round_trip() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    let calls = world.aws.calls_of(world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)])).await;
    let restore = calls.iter().filter(|call| call.is(Op::Put, "//results/")).exactly_one().unwrap();
    assert_eq!(restore.depth, 3, "{calls:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_listed_writers_data_files_and_deletions_cost_no_call() {
    let world = World::new().warm().await;
    let query = Query::new(&world, Statement::Ctas, 500);
    let files = query.files();
    let changes = Vec::from_iter(files.iter().flat_map(|it| [world.put(PIPELINE, it, ""), world.delete(PIPELINE, it)]));
    assert_eq!(world.aws.calls_of(world.handle(&changes)).await.len(), 0);
    assert_eq!(world.aws.account().queue.next_visible(), None);
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_writers_files_mark_their_engine_id_once() {
    let world = World::new();
    let files = Query::new(&world, Statement::Ctas, 20).files();
    world.handle([&world.put(STRANGER, &files[0], "")]).await;
    let rest = Vec::from_iter(files[1..].iter().map(|file| world.put(STRANGER, file, "")));
    let calls = world.aws.calls_of(world.handle(&rest)).await;
    assert!(!calls.iter().any(|call| call.target.contains("touched/")), "{calls:#?}");
    assert_eq!(world.keys("s3://vault/touched/").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_big_seal_is_not_read_or_written_again_for_later_events() {
    let world = World::new();
    let (query, write) = world.run(Query::new(&world, Statement::Ctas, 5000)).await;
    world.handle([&write]).await;
    let seal_calls = |calls: Vec<Call>| {
        let moving = calls.into_iter().filter(|call| call.target.contains("/seals/") && call.op != Op::Head);
        Vec::from_iter(moving.map(|call| (call.op, call.target.ends_with(".csv"))))
    };

    let again = world.aws.calls_of(world.handle([&write])).await;
    assert!(again.iter().filter(|call| call.op == Op::List).count() <= 1, "{again:#?}");
    assert_eq!(seal_calls(again), []);

    // A restore needs the sealed manifest, but not its file list.
    let forged = world.aws.calls_of(world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)])).await;
    assert_eq!(seal_calls(forged), [(Op::Get, true)]);
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
    assert!(world.read(&world.vault().record_uri(&query.manifest())).unwrap().len() < 16 << 10);
}
