//! Every mishap at every call, and faults that last.

use crate::aws::Outcome;
use crate::model::check::Check;
use crate::model::report::{Action, Verdict};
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
        let ids = |world: &World, topic| Vec::from_iter(world.published(topic).into_iter().map(|it| it.id).unique());
        for (k, mishap) in (0..calls.len()).cartesian_product(Mishap::ALL).filter(|(_, it)| *it != Mishap::Denial) {
            let (world, _) = set(scene, files).await;
            world.aws.fail_call(k, mishap);
            world.drain().await;

            let case = format!("{scene:?} of {files} files, {mishap:?} at {:?}", calls[k]);
            assert_eq!(
                [ids(&world, VERDICTS), ids(&world, ALERTS)],
                [ids(&calm, VERDICTS), ids(&calm, ALERTS)],
                "{case}"
            );
            assert_eq!(world.read(&query.manifest()), calm.read(&query.manifest()), "{case}");
            // A claim's key holds the time of the alert, which a mishap delays.
            let kept =
                |world: &World| world.keys("s3://vault/").into_iter().filter(|it| !it.key().starts_with("alerts/"));
            assert_eq!(kept(&world).collect_vec(), kept(&calm).collect_vec(), "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_denial_at_any_call_is_told_or_does_no_harm() {
    for (scene, files) in
        [Scene::Genuine, Scene::OverASeal, Scene::BeforeTheSeal].into_iter().cartesian_product([3, MANY])
    {
        let (calm, query) = set(scene, files).await;
        let calls = calm.aws.calls_of(calm.drain()).await;
        for (k, call) in calls.iter().enumerate() {
            let (world, _) = set(scene, files).await;
            let before = world.read(&query.manifest());
            world.aws.fail_call(k, Mishap::Denial);
            world.drain().await;

            let (reports, after) = (world.published(VERDICTS), world.read(&query.manifest()));
            let case = format!("{scene:?} of {files} files, {call:?}: {:?}", gist(&reports));
            let is_as_calm = gist(&reports).into_iter().unique().eq(gist(&calm.published(VERDICTS)));
            let is_told = world.published(ALERTS).iter().any(|alert| alert.has(Check::CannotVerify));
            assert!(is_as_calm || is_told && reports.iter().all(|it| it.verdict != Verdict::Trusted), "{case}");
            let claims_a_change = reports.iter().any(|it| matches!(it.action, Action::Restored | Action::Quarantined));
            assert_eq!(after != before, claims_a_change, "{case}");
            assert!(after == before || !world.keys("s3://vault/evidence/").is_empty(), "{case}");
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
        assert_eq!(handled.failed.len(), 1);
    }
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
    assert_eq!(gist(&world.handle([&write]).await.reports), ["unusable failed-query", "untrusted cannot-verify"]);
}

#[tokio::test(start_paused = true)]
async fn trusted_is_not_sent_for_a_seal_that_the_vault_refuses() {
    let (world, query) = set(Scene::Genuine, 3).await;
    world.aws.fail(Mishap::Outage, |call| call.is(Op::Put, "seals/"));
    world.poll().await;
    world.delete(PIPELINE, &query.manifest());
    world.aws.recover();
    world.aws.fail(Mishap::Denial, |call| call.is(Op::Put, "seals/"));
    assert_eq!(gist(&world.poll().await.unwrap().reports), ["untrusted cannot-verify"]);
}

#[tokio::test(start_paused = true)]
async fn a_big_seal_that_lacks_a_part_is_mended_before_trusted_is_sent() {
    let (world, query) = set(Scene::Genuine, MANY).await;
    world.aws.fail(Mishap::Outage, |call| call.is(Op::Put, ".json"));
    world.poll().await;
    world.aws.recover();
    tokio::time::sleep(seconds(5)).await;

    let reports = world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)]).await.reports;
    assert_eq!(Vec::from_iter(reports.iter().map(|report| report.action)), [Action::Restored]);
    world.drain().await;
    assert!(world.published(VERDICTS).iter().any(|report| report.verdict == Verdict::Trusted));
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn no_earlier_report_claims_a_removal_that_is_refused_now() {
    let world = World::new();
    let (query, genuine) = world.ctas().await;
    world.send(world.put(STRANGER, &query.manifest(), FORGERY).event());
    world.aws.fail(Mishap::Outage, |call| call.op == Op::Delete);
    world.poll().await;
    world.aws.recover();
    world.aws.fail(Mishap::Denial, |call| call.op == Op::Delete);
    tokio::time::sleep(seconds(5)).await;

    // The second event adds findings, so the report that was saved has another id.
    let reports = world.handle([&genuine]).await.reports;
    assert_eq!(Vec::from_iter(reports.iter().map(|report| report.action)), [Action::Failed]);
}

#[tokio::test(start_paused = true)]
async fn cannot_verify_is_not_repeated_once_the_denial_is_mended() {
    let world = World::new();
    let (_, write) = world.ctas().await;
    for _ in 0..2 {
        world.aws.fail(Mishap::Denial, |call| call.is(Op::Get, "touched/"));
        assert_eq!(gist(&world.handle([&write]).await.reports), ["untrusted cannot-verify"]);
        world.aws.recover();
        assert_eq!(gist(&world.handle([&write]).await.reports), ["trusted"]);
    }
}
