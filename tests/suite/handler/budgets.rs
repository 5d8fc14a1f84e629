//! How many calls an event costs, and how many of them must be made in a row.

use itertools::Itertools;

use crate::suite::fake::{Call, Op};
use crate::suite::world::*;

fn depth(calls: &[Call]) -> usize {
    calls.iter().map(|call| call.depth).max().unwrap_or(0)
}

#[tokio::test(start_paused = true)]
async fn a_genuine_manifest_takes_four_or_five_round_trips() {
    use Statement::*;
    for statement in [Ctas, BucketedCtas, ExternalCtas, Unload, PartitionedUnload, Insert] {
        let world = World::new().warm().await;
        let (query, write) = world.run(Query::new(&world, statement, 3)).await;
        let calls = world.aws.calls_of(world.handle([&write])).await;

        assert_eq!(gist(&world.published(VERDICTS)), ["trusted"]);
        // Only the table's folder can be listed before the manifest has been read.
        let round_trips = if matches!(statement, Ctas | BucketedCtas) { 4 } else { 5 };
        assert_eq!(depth(&calls), round_trips, "{statement:?}: {calls:#?}");
        let count = |op| calls.iter().filter(|call| call.op == op).count();
        assert_eq!([Op::Get, Op::Athena, Op::Put, Op::Publish].map(count), [2, 1, 5, 1], "{statement:?}");
        // The rest are listings: of the receipts, and of each partition or place where the query may have written.
        let listings = if query.is_shared() || statement == ExternalCtas { 4 } else { 2 };
        assert!(calls.len() <= 9 + listings, "{statement:?}: {calls:#?}");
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
async fn a_listed_writers_file_costs_a_put_and_a_listing_and_its_deletion_nothing() {
    let world = World::new().warm().await;
    let files = Query::new(&world, Statement::Ctas, 50).files();
    let writes = Vec::from_iter(files.iter().map(|file| world.put(PIPELINE, file, "")));
    let calls = world.aws.calls_of(world.handle(&writes)).await;
    let in_vault = |op| calls.iter().filter(|call| call.is(op, "//vault/receipts/")).count();
    assert_eq!((in_vault(Op::Put), in_vault(Op::List), calls.len(), depth(&calls)), (50, 50, 100, 2));

    let deletions = Vec::from_iter(files.iter().map(|file| world.delete(PIPELINE, file)));
    assert_eq!(world.aws.calls_of(world.handle(&deletions)).await.len(), 0);
    assert_eq!(world.aws.account().queue.next_visible(), None);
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
    assert_eq!(seal_calls(again), []);

    // Only the event that made the seal has the files listed again. The one listing here starts before that is known.
    let copy = world.aws.calls_of(world.handle([&world.put(PIPELINE, &query.manifest(), query.body())])).await;
    assert!(copy.iter().filter(|call| call.is(Op::List, "//results/")).count() <= 1, "{copy:#?}");
    assert_eq!(seal_calls(copy), []);

    // A restore needs the sealed manifest, but not its file list.
    let forged = world.aws.calls_of(world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)])).await;
    assert_eq!(seal_calls(forged), [(Op::Get, true)]);
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
    assert!(world.read(&world.vault().record_uri(&query.manifest())).unwrap().len() < 16 << 10);
}
