//! A reader of a whole folder. The cases that need no fake clock or exact call counts are in the black-box tests.

use itertools::Itertools;

use crate::judge::ReaderOptions;
use crate::model::check::Check;
use crate::suite::fake::{Mishap, Op};
use crate::suite::world::*;
use crate::verify::{FolderOptions, Reply, Status};

const SALES: &str = "s3://lake/sales/";

async fn ask(world: &World, folder: &str) -> Reply {
    world.ask_of_folder(folder, ReaderOptions::default(), FolderOptions::default(), seconds(0)).await
}

/// Keys in the shapes that tables have, and some that sort at the edges of the listing's ranges.
fn shapes() -> Vec<Vec<String>> {
    let hash = |n: u64| format!("{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let engine = |n: u64| format!("202701{:02}_{:06}_00001_btbdp", 1 + n / 24, n % 24 * 10_000);
    let edges = [
        "!",
        "2",
        "20270101",
        "3",
        "Z",
        "dt=",
        "dt=2027-01-0\u{10ffff}",
        "dt=2027-01-0\u{10ffff}x",
        "z/ü",
        "\u{10ffff}",
    ];
    let shapes: [&dyn Fn(u64) -> String; 4] = [
        &|n| format!("{}_{}", engine(0), hash(n)),
        &|n| format!("{}_{}", engine(n / 100), hash(n)),
        &|n| format!("dt=2027-{:02}-{:02}/{}_{}", 1 + n / 3000, 1 + n / 100 % 30, engine(n / 100), hash(n)),
        &|n| format!("city=Zürich {}/{}", n % 7, hash(n)),
    ];
    shapes.map(|shape| (0..30_000).map(shape).chain(edges.map(String::from)).collect()).into()
}

#[tokio::test(start_paused = true)]
async fn a_long_folder_is_listed_in_parts_that_miss_no_key_and_repeat_none() {
    for (names, has_odd_pages) in shapes().into_iter().cartesian_product([false, true]) {
        let world = World::new();
        let uris = names.iter().map(|name| format!("{SALES}{name}")).sorted().collect_vec();
        uris.iter().for_each(|file| drop(world.put(PIPELINE, &uri(file), "rows")));
        {
            let s3 = &mut world.aws.account().s3;
            (s3.page_size, s3.has_empty_pages) = (has_odd_pages.then_some(333), has_odd_pages);
        }
        tokio::time::sleep(seconds(60)).await;
        let (options, mut reply) = (FolderOptions { since: Some(world.aws.now()), ..FolderOptions::default() }, None);
        let asking =
            async { reply = Some(world.ask_of_folder(SALES, ReaderOptions::default(), options, seconds(0)).await) };
        let calls = world.aws.calls_of(asking).await;
        assert!(reply.unwrap().report.files.unwrap().iter().map(|file| &file.uri).eq(&uris), "{}", names[0]);
        let in_a_row = calls.iter().map(|call| call.depth).max().unwrap();
        assert!(has_odd_pages || in_a_row <= 15 && calls.len() < 600, "{}: {in_a_row} of {}", names[0], calls.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_folder_past_the_limit_is_refused_before_any_seal_is_read() {
    let world = World::new();
    world.sealed(Statement::Insert, 5).await;
    for (max_files, status) in [(5, Status::Trusted), (4, Status::Untrusted)] {
        let (options, mut reply) = (FolderOptions { max_files, ..FolderOptions::default() }, None);
        let asking =
            async { reply = Some(world.ask_of_folder(SALES, ReaderOptions::default(), options, seconds(60)).await) };
        let calls = world.aws.calls_of(asking).await;
        assert_eq!(reply.unwrap().status, status);
        assert_eq!(calls.iter().any(|call| call.target.contains("records/")), status == Status::Trusted);
    }
}

#[tokio::test(start_paused = true)]
async fn each_query_costs_a_few_reads_and_all_are_made_together() {
    let world = World::new();
    for _ in 0..40 {
        world.sealed(Statement::Insert, 4).await;
    }
    let calls = world.aws.calls_of(async { assert_eq!(ask(&world, SALES).await.status, Status::Trusted) }).await;
    assert!(calls.iter().all(|call| call.op != Op::Athena && call.depth <= 5), "{calls:#?}");
    assert!(calls.len() <= 3 + 40 * 4, "{calls:#?}");
}

#[tokio::test(start_paused = true)]
async fn no_read_that_fails_leaves_a_folder_trusted() {
    let world = World::new();
    world.sealed(Statement::Insert, 400).await;
    let calls = world.aws.calls_of(ask(&world, SALES)).await;
    for (number, mishap) in (0..calls.len()).cartesian_product([Mishap::Outage, Mishap::Denial]) {
        world.aws.fail_call(number, mishap);
        let status = ask(&world, SALES).await.status;
        assert!(matches!(status, Status::Pending | Status::Denied), "{status:?} after {:?}", calls[number]);
        world.aws.recover();
    }
}

#[tokio::test(start_paused = true)]
async fn another_writer_of_an_inserts_metadata_counts_against_the_folder() {
    let world = World::new();
    let query = world.sealed(Statement::Insert, 2).await;
    world.handle([&world.put(COLLEAGUE, &query.metadata(), "genuine columns")]).await;
    assert_eq!(gist([&ask(&world, SALES).await.report]), ["untrusted second-writer"]);
}

#[tokio::test(start_paused = true)]
async fn an_early_version_of_the_manifest_whose_event_has_not_come_is_waited_for() {
    let world = World::new();
    world.aws.account().s3.is_versioned = true;
    let query = Query::new(&world, Statement::ExternalCtas, 2);
    let athenas = world.run_unseen(&query).await;
    world.delete(COLLEAGUE, &query.file(1));
    world.handle([&world.put(COLLEAGUE, &query.manifest(), Query::listing(&[query.file(0)]))]).await;
    assert_eq!(gist(&world.published(VERDICTS)), ["trusted"]);
    assert_eq!(ask(&world, &query.location()).await.status, Status::Pending);

    world.handle(athenas.last()).await;
    tokio::time::sleep(seconds(3600)).await;
    assert!(ask(&world, &query.location()).await.report.has(Check::StrayFile));
}

#[tokio::test(start_paused = true)]
async fn the_mark_of_a_release_without_receipts_counts_against_the_folder() {
    let world = World::new();
    let query = world.sealed(Statement::Insert, 2).await;
    world.put(GUARD, &uri(&format!("s3://vault/touched/{}", &query.file(0).file_name()[..27])), "");
    assert_eq!(gist([&ask(&world, SALES).await.report]), ["untrusted changed-file"]);
}
