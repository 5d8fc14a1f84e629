//! Who wrote the data files and SELECT results, from their events to a reader's answer.

use itertools::Itertools;

use crate::aws::Outcome;
use crate::judge::ReaderOptions;
use crate::model::report::Verdict;
use crate::suite::fake::{Call, Change, Mishap, Op};
use crate::suite::world::*;
use crate::verify::Status;

#[tokio::test(start_paused = true)]
async fn a_file_that_was_swapped_during_the_run_is_never_trusted() {
    for by in [STRANGER, COLLEAGUE, PIPELINE] {
        for order in (0..3).permutations(3) {
            let world = World::new();
            let query = Query::new(&world, Statement::Ctas, 1);
            let swap = async {
                world.aws.sleep_until(query.completed() - seconds(1) / 2).await;
                world.put(by, &query.file(0), "forged rows")
            };
            let (changes, swap) = tokio::join!(world.run_unseen(&query), swap);
            let (file, manifest) = (&changes[0], &changes[2]);
            for (handled, number) in (1..).zip(&order) {
                world.handle([[file, manifest, &swap][*number]]).await;
                let verdict = world.verify(&query, seconds(0)).await.verdict;
                // The caller's own session can write what it likes, and is found out only by Athena's event.
                assert!(verdict != Verdict::Trusted || by == PIPELINE && handled < 3, "{by}, {order:?}");
            }
            world.drain().await;
            assert!(gist(&world.published(ALERTS)).iter().any(|it| it.contains("changed-file")), "{by}, {order:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn verify_waits_for_the_last_receipt() {
    let world = World::new();
    let query = Query::new(&world, Statement::Ctas, 3);
    let changes = world.run_unseen(&query).await;
    world.handle(&changes[1..]).await;
    assert!(world.verify(&query, seconds(1)).await.retryable);
    let late = async {
        tokio::time::sleep(seconds(20)).await;
        world.handle(&changes[..1]).await
    };
    let report = tokio::join!(world.verify(&query, seconds(60)), late).0;
    assert_eq!((gist([&report]), report.not_checked), (vec!["trusted".into()], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_select_costs_no_call_to_athena_and_is_trusted_until_it_is_overwritten() {
    let world = World::new().warm().await;
    let query = Query::new(&world, Statement::Select, 1);
    let calls = world.aws.calls_of(world.handle(&world.run_unseen(&query).await)).await;
    assert!(calls.iter().all(|call| call.target.starts_with("s3://vault/receipts/")), "{calls:#?}");
    assert_eq!(world.published(VERDICTS), []);
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);

    tokio::time::sleep(seconds(60)).await;
    let handled = world.handle([&world.put(COLLEAGUE, &query.manifest(), "forged rows")]).await;
    assert_eq!(gist(&handled.reports), ["untrusted overwritten"]);
    assert_eq!(handled.reports[0].original.as_ref().unwrap().principal, Some(requester(PIPELINE).principal));
    assert_eq!(world.read(&query.manifest()).unwrap(), "forged rows");
    assert_eq!(world.verify(&query, seconds(0)).await.verdict, Verdict::Untrusted);
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_roles_select_raises_no_alert_and_is_not_trusted() {
    let world = World::new();
    let query = Query { caller: STRANGER, ..Query::new(&world, Statement::Select, 1) };
    assert_eq!(world.handle(&world.run_unseen(&query).await).await.reports, []);
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["untrusted unlisted-writer"]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_other_keys_receipts_costs_a_reader_few_requests() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 1).await;
    let plant = |number| -> Change { world.put(STRANGER, &query.file(0).join(&format!("-{number}")), "") };
    for change in (0..8000).map(plant) {
        world.store_receipt(&change);
        world.delete(STRANGER, &change.uri);
    }
    let mut report = None;
    let calls = world.aws.calls_of(async { report = Some(world.verify(&query, seconds(0)).await) }).await;
    assert_eq!(gist(&report), ["trusted"]);
    assert!(calls.iter().filter(|call| call.is(Op::List, "receipts/")).count() <= 2, "{calls:#?}");
}

#[tokio::test(start_paused = true)]
async fn an_insert_whose_manifest_was_deleted_does_not_pass_for_one_of_no_rows() {
    for (files, expected) in [(0, Status::Trusted), (2, Status::Unusable)] {
        let world = World::new();
        let query = Query::new(&world, Statement::Insert, files);
        let changes = world.run_unseen(&query).await;
        world.handle(changes.iter().filter(|change| change.uri == query.metadata())).await;
        if files > 0 {
            world.handle([&world.delete(PIPELINE, &query.manifest())]).await;
        }
        let options = ReaderOptions { allows_no_manifest: true, ..ReaderOptions::default() };
        assert_eq!(world.ask(&query, options, seconds(0)).await.status, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn no_other_clean_up_leaves_a_note_in_the_vault() {
    let world = World::new().warm().await;
    let (ctas, insert) = (Query::new(&world, Statement::Ctas, 1), Query::new(&world, Statement::Insert, 1));
    let keys = [ctas.manifest(), insert.metadata(), uri("s3://results/athena/shipping-manifest.csv")];
    let deletions = keys.map(|key| world.delete(PIPELINE, &key));
    assert_eq!(world.aws.calls_of(world.handle(&deletions)).await.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_manifest_waits_for_the_receipts_of_its_own_batch_and_for_nothing_else() {
    let world = World::new().warm().await;
    let query = Query::new(&world, Statement::Ctas, 3);
    let changes = world.run_unseen(&query).await;
    // The first receipt loses a race, and is stored only at the second attempt.
    let mut is_first = true;
    world
        .aws
        .fail(Mishap::Answer(Outcome::Raced), move |call| call.is(Op::Put, "/R0") && std::mem::take(&mut is_first));
    let reports = world.handle(&changes).await.reports;
    assert_eq!((gist(&reports), &reports[0].not_checked), (vec!["trusted".into()], &vec![]));

    let ((_, first), (_, second)) = (world.ctas().await, world.ctas().await);
    let deletion = world.delete(STRANGER, &query.file(0));
    let alone = world.aws.calls_of(world.handle([&first])).await;
    let beside = world.aws.calls_of(world.handle([&deletion, &second])).await;
    let athena_depth = |calls: &[Call]| calls.iter().find(|call| call.op == Op::Athena).unwrap().depth;
    assert_eq!(athena_depth(&beside), athena_depth(&alone));
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_first_write_is_reported_beside_the_second_write_that_it_reveals() {
    let world = World::new();
    let file = Query::new(&world, Statement::Ctas, 1).file(0);
    let (planted, athenas) = (world.put(STRANGER, &file, "forged rows"), world.put(PIPELINE, &file, "genuine rows"));
    world.handle([&athenas]).await;
    assert_eq!(gist(&world.handle([&planted]).await.reports), ["untrusted changed-file", "untrusted unlisted-writer"]);
}

#[tokio::test(start_paused = true)]
async fn a_listed_role_that_copies_the_manifest_and_swaps_the_files_is_found_out_by_athenas_version() {
    for copies in [1, 2, 20] {
        let world = World::new();
        world.aws.account().s3.is_versioned = true;
        let query = Query::new(&world, Statement::Ctas, 1);
        let forge = async {
            world.aws.sleep_until(query.completed() - seconds(1) / 10).await;
            let mut forgeries = vec![world.put(COLLEAGUE, &query.file(0), "forged rows")];
            forgeries.push(world.put(COLLEAGUE, &query.metadata(), COLUMNS));
            forgeries.extend((0..copies).map(|_| world.put(COLLEAGUE, &query.manifest(), query.body())));
            forgeries
        };
        let (athenas, forgeries) = tokio::join!(world.run_unseen(&query), forge);
        world.handle(&forgeries).await;
        assert_eq!(world.ask(&query, ReaderOptions::default(), seconds(0)).await.status, Status::Pending, "{copies}");
        world.handle(&athenas).await;
        assert_eq!(world.ask(&query, ReaderOptions::default(), seconds(0)).await.status, Status::Untrusted, "{copies}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_insert_is_not_sealed_if_someone_else_wrote_its_metadata() {
    let world = World::new();
    let (query, write) = world.run(Query::new(&world, Statement::Insert, 2)).await;
    world.store_receipt(&world.put(COLLEAGUE, &query.metadata(), COLUMNS));
    assert_eq!(gist(&world.handle([&write]).await.reports), ["untrusted second-writer"]);
}
