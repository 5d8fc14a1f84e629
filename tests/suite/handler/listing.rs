//! A manifest's entries split the listing into ranges. Its forger must gain nothing from that.

use crate::model::check::Check;
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use itertools::Itertools;

use crate::suite::fake::{Call, Op, S3};
use crate::suite::world::*;

const FILES: usize = 4000;

/// Has the guard judge `entries` in place of the genuine manifest. Gives its report and its listings.
async fn judge(s3: S3, entries: impl Fn(&Query) -> Vec<S3Uri>) -> (Report, Vec<Call>) {
    let world = World::new().warm().await;
    let page_size = s3.page_size.unwrap_or(1000);
    world.aws.account().s3 = s3;
    let (query, _) = world.run(Query::new(&world, Statement::Ctas, FILES)).await;
    let write = world.put(PIPELINE, &query.manifest(), Query::listing(&entries(&query)));
    let mut calls = world.aws.calls_of(world.handle([&write])).await;
    let of_receipts = calls.iter().filter(|call| call.is(Op::List, "//vault/receipts/")).count();
    assert!(page_size < 1000 || of_receipts <= entries(&query).len() / 900 + 6, "{of_receipts} listings of receipts");
    calls.retain(|call| call.is(Op::List, "//results/"));
    (world.published(VERDICTS).remove(0), calls)
}

fn omitted(report: &Report) -> usize {
    report.findings.iter().find(|finding| finding.check == Check::OmittedFile).map_or(0, |finding| finding.count)
}

#[tokio::test(start_paused = true)]
async fn the_ranges_are_listed_at_once() {
    let (report, listings) = judge(S3::default(), Query::files).await;
    assert_eq!(gist([&report]), ["trusted"]);
    assert!(listings.len() <= FILES / 1000 + 2, "{listings:#?}");
    assert!(listings.iter().all(|call| call.depth <= 2), "{listings:#?}");
}

#[tokio::test(start_paused = true)]
async fn no_file_can_hide_at_the_edge_of_a_range_or_a_page() {
    let edges = [0, 979, 980, 999, 1000, 1679, 1680, 1699, 1700, 1959, 1960, 1979, 1980, FILES - 1];
    let hidden = edges.map(|at| at..at + 1).into_iter().chain([0..1500, 900..3100, 2500..FILES, 0..FILES]);
    for (hidden, is_odd) in hidden.cartesian_product([false, true]) {
        let mut s3 = S3::default();
        (s3.page_size, s3.has_empty_pages) = (is_odd.then_some(333), is_odd);
        let entries = |query: &Query| (0..FILES).filter(|n| !hidden.contains(n)).map(|n| query.file(n)).collect();
        assert_eq!(omitted(&judge(s3, entries).await.0), hidden.len(), "{hidden:?}, odd pages: {is_odd}");
    }
}

#[tokio::test(start_paused = true)]
async fn made_up_entries_hide_nothing_and_do_not_multiply_the_requests() {
    // Without a bound, these would be 60 more ranges: before the real files, among them, or after.
    for beside in [0, FILES / 2, FILES] {
        let entries = |query: &Query| {
            let stem = query.file(beside);
            (0..60_000).map(|n| stem.join(&format!("-{n:05}"))).chain(query.files().into_iter().skip(1)).collect()
        };
        let (report, listings) = judge(S3::default(), entries).await;
        assert_eq!(omitted(&report), 1, "beside {beside}");
        assert!(listings.len() <= 45, "{} listings beside {beside}", listings.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_place_outside_the_settings_is_never_contacted() {
    let world = World::new();
    let (query, _) = world.run(Query::new(&world, Statement::Insert, 1)).await;
    let write = world.put(PIPELINE, &query.manifest(), query.body().replace("//lake/", "//elsewhere/"));
    let calls = world.aws.calls_of(world.handle([&write])).await;
    assert_eq!(gist(&world.published(VERDICTS)), ["untrusted cannot-verify"]);
    assert!(!calls.iter().any(|call| call.target.contains("elsewhere")), "{calls:#?}");
}
