//! Every mishap at every call, and faults that last.

use crate::aws::Outcome;
use crate::model::check::Check;
use crate::model::report::{Action, Report, Verdict};
use itertools::Itertools;

use crate::suite::fake::{Mishap, Op};
use crate::suite::world::*;

/// Enough files for a seal that is not in the record.
const MANY: usize = 260;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scene {
    Genuine,
    OverASeal,
    BeforeTheSeal,
}

/// Leaves one event in the queue.
async fn set(scene: Scene, files: usize) -> (World, Query) {
    let world = World::new();
    let (query, write) = world.run(Query::new(&world, Statement::Ctas, files)).await;
    if scene == Scene::OverASeal {
        world.handle([&write]).await;
    }
    let write = if scene == Scene::Genuine { write } else { world.put(STRANGER, &query.manifest(), FORGERY) };
    world.send(write.event());
    world.aws.account().published.clear();
    (world, query)
}

#[tokio::test(start_paused = true)]
async fn no_single_mishap_changes_the_outcome() {
    for (scene, files) in
        [Scene::Genuine, Scene::OverASeal, Scene::BeforeTheSeal].into_iter().cartesian_product([3, MANY])
    {
        let (calm, query) = set(scene, files).await;
        let calls = calm.aws.calls_of(calm.drain()).await;
        // A forgery is undone even if its files cannot be listed, so the findings may be fewer.
        let outcomes = |world: &World, topic| {
            let reports = world.published(topic).into_iter().unique_by(|report| report.id.clone());
            Vec::from_iter(reports.map(|it| (it.verdict, it.action, it.event.request_id, it.evidence)))
        };
        for (k, mishap) in (0..calls.len()).cartesian_product(Mishap::ALL) {
            let (world, _) = set(scene, files).await;
            world.aws.fail_call(k, mishap);
            world.drain().await;

            let case = format!("{scene:?} of {files} files, {mishap:?} at {:?}", calls[k]);
            assert_eq!(
                [outcomes(&world, VERDICTS), outcomes(&world, ALERTS)],
                [outcomes(&calm, VERDICTS), outcomes(&calm, ALERTS)],
                "{case}"
            );
            assert_eq!(world.read(&query.manifest()), calm.read(&query.manifest()), "{case}");
            // A report's key holds its id, and an alert's claim its time.
            let kept = |world: &World| {
                let keys = world.keys("s3://vault/").into_iter().filter(|it| !it.key().starts_with("alerts/"));
                Vec::from_iter(keys.map(|it| if it.key().starts_with("reports/") { None } else { Some(it) }))
            };
            assert_eq!(kept(&world), kept(&calm), "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lasting_denial_of_any_call_is_told_and_a_redrive_finishes_the_job() {
    for scene in [Scene::Genuine, Scene::OverASeal, Scene::BeforeTheSeal] {
        let (calm, query) = set(scene, 3).await;
        let calls = calm.aws.calls_of(calm.drain()).await;
        let last = |world: &World| world.published(VERDICTS).pop().map(|report| (report.verdict, report.action));
        for call in
            calls.into_iter().filter(|call| call.op != Op::Publish).unique_by(|it| (it.op as u8, it.target.clone()))
        {
            let (world, _) = set(scene, 3).await;
            let (before, case) = (world.read(&query.manifest()), format!("{scene:?}, {call:?}"));
            world.aws.fail(Mishap::Denial, move |other| other.is(call.op, &call.target));
            world.drain().await;

            let (reports, after) = (world.published(VERDICTS), world.read(&query.manifest()));
            let is_told = world.published(ALERTS).iter().any(|alert| alert.has(Check::CannotVerify));
            assert!(is_told || last(&world) == last(&calm), "{case}: {:?}", gist(&reports));
            let claims_a_change = reports.iter().any(|it| matches!(it.action, Action::Restored | Action::Quarantined));
            assert_eq!(after != before, claims_a_change, "{case}");
            assert!(after == before || !world.keys("s3://vault/evidence/").is_empty(), "{case}");

            world.aws.recover();
            world.redrive().await;
            assert_eq!(world.read(&query.manifest()), calm.read(&query.manifest()), "{case}");
            let reports = world.published(VERDICTS);
            assert!(reports.iter().any(|it| Some((it.verdict, it.action)) == last(&calm)), "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_reported_on_the_third_delivery_and_retried_to_the_end() {
    let (world, _) = set(Scene::Genuine, 3).await;
    world.aws.fail(Mishap::Outage, |call| call.op == Op::Athena);
    for expected in [&[][..], &[], &["untrusted cannot-verify"]] {
        let handled = world.poll().await.unwrap();
        assert_eq!(gist(&handled.reports), expected);
        assert_eq!((handled.failed.len(), handled.stuck), (1, 0));
    }
    assert_eq!(world.poll().await.unwrap().stuck, 1);
    assert_eq!(world.aws.account().published[0].attributes, [("verdict", "untrusted"), ("severity", "warning")]);

    world.drain().await;
    let queue = &world.aws.account().queue;
    assert_eq!(queue.retry_delays[..6], [5, 30, 120, 300, 900, 900].map(seconds));
    assert_eq!(queue.dead.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_fails_only_its_own_message() {
    let world = World::new();
    let ((stuck, first), (_, second)) = (world.ctas().await, world.ctas().await);
    world.aws.fail(Mishap::Hang, move |call| call.is(Op::Get, stuck.manifest().as_str()));
    let handled = world.handle([&first, &second]).await;
    assert_eq!(Vec::from_iter(handled.failed.keys()), ["m1"]);
    assert_eq!(gist(&world.published(VERDICTS)), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn one_topics_outage_does_not_hold_back_the_other() {
    for (down, up) in [(ALERTS, VERDICTS), (VERDICTS, ALERTS)] {
        let (world, _) = set(Scene::OverASeal, 3).await;
        world.aws.fail(Mishap::Hang, move |call| call.target == down);
        assert_eq!(world.poll().await.unwrap().failed.len(), 1);
        assert_eq!((world.published(down).len(), world.published(up).len()), (0, 1));

        world.aws.recover();
        world.drain().await;
        assert_eq!(world.published(down), world.published(up)[..1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgery_stays_if_its_evidence_or_record_is_refused() {
    let cases = ["evidence/", "records/"].into_iter().cartesian_product([Mishap::Denial, Mishap::Outage]);
    for (area, mishap) in cases.chain([("evidence/", Mishap::Answer(Outcome::Gone))]) {
        let (world, query) = set(Scene::OverASeal, 3).await;
        world.aws.fail(mishap, move |call| call.is(Op::Put, area));
        world.drain().await;

        let alert = world.published(ALERTS).into_iter().unique_by(|alert| alert.id.clone()).exactly_one().unwrap();
        assert_eq!(alert.verdict, Verdict::Forged);
        assert_eq!((alert.action, alert.evidence.is_some()), (Action::Failed, area == "records/"), "{area} {mishap:?}");
        assert_eq!(world.read(&query.manifest()).unwrap(), FORGERY);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_record_is_an_alert_even_if_the_verdict_is_routine() {
    let world = World::new();
    let (_, write) = world.run(Query { course: Course::Failed, ..Query::new(&world, Statement::Ctas, 1) }).await;
    world.aws.fail(Mishap::Denial, |call| call.is(Op::Put, "records/"));
    assert_eq!(gist(&world.third_delivery(&write).await.reports), ["untrusted cannot-verify failed-query"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sealed_or_trusted_until_the_vault_holds_all_of_the_seal() {
    for (part, files) in [".json", ".csv"].into_iter().cartesian_product([3, MANY]) {
        let (world, query) = set(Scene::Genuine, files).await;
        world.aws.fail(Mishap::Denial, move |call| call.is(Op::Put, "seals/") && call.target.ends_with(part));
        world.drain().await;
        assert_eq!(gist(&world.published(VERDICTS)).into_iter().unique().collect_vec(), ["untrusted cannot-verify"]);
        assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["untrusted cannot-verify"]);

        world.aws.recover();
        world.redrive().await;
        assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);
    }
}

#[tokio::test(start_paused = true)]
async fn someone_elses_deletion_is_not_reported_as_the_guards() {
    let (world, query) = set(Scene::BeforeTheSeal, 3).await;
    world.aws.fail(Mishap::Denial, |call| call.op == Op::Delete);
    world.poll().await;
    world.delete(PIPELINE, &query.manifest());
    world.drain().await;
    let alert = world.published(ALERTS).into_iter().exactly_one().unwrap();
    assert_eq!((alert.verdict, alert.action, alert.superseded), (Verdict::Forged, Action::None, true));
}

#[tokio::test(start_paused = true)]
async fn a_denial_that_is_mended_soon_raises_no_alert() {
    let (world, _) = set(Scene::Genuine, 3).await;
    world.aws.fail(Mishap::Denial, |call| call.op == Op::Athena);
    world.poll().await;
    world.poll().await;
    world.aws.recover();
    world.drain().await;
    assert_eq!(gist(&world.published(VERDICTS)), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn a_restore_is_told_even_if_the_vault_fails_just_after_it() {
    for mishap in [Mishap::Outage, Mishap::Hang] {
        let (world, query) = set(Scene::OverASeal, 3).await;
        world.aws.fail(Mishap::Outage, |call| call.is(Op::Get, "//results/"));
        world.poll().await;
        world.poll().await;
        world.aws.recover();
        let fail_after_the_restore = async {
            until(|| world.read(&query.manifest()).unwrap() != FORGERY).await;
            world.aws.fail(mishap, |call| call.target.contains("records/"));
        };
        let reports = tokio::join!(world.poll(), fail_after_the_restore).0.unwrap().reports;
        assert_eq!(
            Vec::from_iter(reports.iter().map(|it| (it.verdict, it.action))),
            [(Verdict::Forged, Action::Restored)]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_lost_its_race_is_not_told_as_done_when_the_next_read_hangs() {
    let (world, _) = set(Scene::OverASeal, 3).await;
    world.aws.fail(Mishap::Outage, |call| call.is(Op::Get, "//results/"));
    world.poll().await;
    world.poll().await;
    world.aws.recover();
    world.aws.fail(Mishap::Answer(Outcome::Unmet), |call| call.is(Op::Put, "//results/"));
    let hang_after_the_attempt = async {
        until(|| world.aws.account().calls.iter().any(|call| call.is(Op::Put, "//results/"))).await;
        world.aws.fail(Mishap::Hang, |call| call.is(Op::Get, "//results/"));
    };
    let reports = tokio::join!(world.poll(), hang_after_the_attempt).0.unwrap().reports;
    assert_eq!(Vec::from_iter(reports.iter().map(|it| (it.verdict, it.action))), [(Verdict::Forged, Action::Failed)]);
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_cannot_even_be_read_is_reported_with_its_writer() {
    for (caller, expected) in
        [(PIPELINE, "untrusted cannot-verify"), (STRANGER, "untrusted unlisted-writer cannot-verify")]
    {
        let world = World::new();
        let (_, write) = world.run(Query { caller, ..Query::new(&world, Statement::Ctas, 1) }).await;
        world.aws.fail(Mishap::Hang, |call| call.is(Op::Get, "//results/"));
        assert_eq!(gist(&world.third_delivery(&write).await.reports), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_vault_is_reported_for_every_manifest_and_for_a_few_files() {
    let (world, mut changes) = (World::new(), Vec::new());
    for _ in 0..12 {
        changes.extend(world.run_unseen(&Query::new(&world, Statement::Ctas, 2)).await);
    }
    world.aws.fail(Mishap::Outage, |call| call.is(Op::Put, "receipts/") || call.is(Op::Put, "records/"));
    world.handle(&changes).await;
    while world.published(VERDICTS).is_empty() {
        world.poll().await;
    }
    let is_on_a_manifest = |report: &Report| report.uri().unwrap().as_str().ends_with("-manifest.csv");
    let (manifests, files): (Vec<_>, Vec<_>) = world.published(VERDICTS).into_iter().partition(is_on_a_manifest);
    assert_eq!(gist(&manifests), ["untrusted cannot-verify"; 12]);
    assert_eq!(gist(&files), ["untrusted cannot-verify"; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_job_blames_an_unlisted_principal_only_for_a_manifests_write() {
    let world = World::new();
    let (query, _) = world.ctas().await;
    world.aws.fail(Mishap::Hang, |call| call.is(Op::Put, "receipts/"));
    // Anyone may write a .metadata.
    let write = world.put(STRANGER, &query.metadata(), COLUMNS);
    let calls = world.aws.calls_of(world.third_delivery(&write)).await;
    assert_eq!(gist(&world.published(VERDICTS)), ["untrusted cannot-verify"]);
    assert!(!calls.iter().any(|call| call.is(Op::Get, "records/") && call.at > write.at + seconds(1)), "{calls:#?}");
}
