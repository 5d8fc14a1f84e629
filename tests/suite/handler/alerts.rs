//! How often people hear of things: the limits on alerts, sampling and digests.

use chrono::TimeDelta;
use futures_util::future::join_all;
use itertools::Itertools;
use tokio::time::sleep;

use crate::guard::alerts::{Channels, Notifier};
use crate::model::alert::AlertDigest;
use crate::model::check::Check;
use crate::model::incident::Incident;
use crate::model::object::Digest;
use crate::model::principal::PrincipalId;
use crate::model::report::{Action, Report, Verdict};
use crate::render::samples::{finding, forged, links, trusted};
use crate::suite::fake::{Mishap, Op, Process};
use crate::suite::world::*;
use crate::vault::Vault;

fn instances(world: &World, count: usize) -> Vec<Notifier> {
    let instance = |_| {
        let cloud = Process::new(&world.aws, GUARD).cloud();
        let channels = Channels { alert_topic: ALERTS.into(), verdict_topic: VERDICTS.into(), links: links() };
        Notifier::new(&cloud, Vault::new(cloud.store.clone(), "vault"), channels)
    };
    (0..count).map(instance).collect()
}

/// The report on one write of one principal, each time in another session. `omitted-file` makes it a forgery.
fn report(check: Check, principal: usize, write: usize) -> Report {
    let mut report = forged();
    report.id = Digest::of(format!("{check} {principal} {write}")).as_str()[..16].to_owned();
    report.verdict = if check == Check::OmittedFile { Verdict::Forged } else { Verdict::Untrusted };
    report.action = Action::None;
    report.findings = vec![finding(check, "", &[])];
    report.event.principal = Some(PrincipalId::new(&format!("AWS:AROAROLE{principal:08}:session{write}")));
    report.object.key = Some(format!("athena/{principal}/{write}"));
    report
}

fn storm(check: Check, principals: usize, writes: usize) -> Vec<Report> {
    (0..principals).cartesian_product(0..writes).map(|(principal, write)| report(check, principal, write)).collect()
}

/// Sends all the reports at once, spread over the instances.
async fn send(instances: &[Notifier], reports: &[Report]) {
    let sends = reports.iter().zip(instances.iter().cycle()).map(|(report, instance)| instance.send(report));
    join_all(sends).await.into_iter().for_each(Result::unwrap);
}

/// Lets five minutes pass, has every instance answer a heartbeat at once, and gives the digests that this sent.
async fn heartbeat(world: &World, instances: &[Notifier]) -> Vec<AlertDigest> {
    sleep(seconds(300)).await;
    join_all(instances.iter().map(Notifier::send_digest)).await;
    std::mem::take(&mut world.aws.account().digests)
}

fn named(digest: &AlertDigest) -> Vec<&str> {
    digest.incidents.iter().flat_map(|held| &held.reports).map(|report| report.id.as_str()).collect()
}

#[test]
fn an_incident_is_what_has_one_cure() {
    let key = |report: &Report| Incident::of(report).key;
    let deletion = |check| {
        let mut report = report(check, 0, 0);
        report.event.name = Some("ObjectRemoved:Delete".into());
        report
    };
    let unverified = |principal, cause: &str| {
        let mut report = report(Check::CannotVerify, principal, 0);
        report.findings[0].cause = Some(cause.into());
        report
    };
    assert_eq!(key(&report(Check::LateWrite, 0, 0)), key(&deletion(Check::ChangedFile)));
    assert_eq!(key(&report(Check::UnlistedWriter, 0, 0)), key(&report(Check::UnlistedWriter, 0, 1)));
    assert_eq!(key(&unverified(0, "transient")), key(&unverified(1, "transient")));
    let distinct = [
        report(Check::OmittedFile, 0, 0),
        report(Check::LateWrite, 0, 0),
        report(Check::LateWrite, 1, 0),
        report(Check::UnlistedWriter, 0, 0),
        report(Check::UnlistedReader, 0, 0),
        deletion(Check::UnlistedWriter),
        Report { action: Action::Quarantined, ..report(Check::UnlistedWriter, 0, 0) },
        unverified(0, "transient"),
        unverified(0, "s3:GetObject"),
    ];
    assert!(distinct.iter().map(key).all_unique());
}

#[tokio::test(start_paused = true)]
async fn the_limits_hold_across_instances_and_open_again() {
    use Check::*;
    let rows = [(OmittedFile, 5, 20, 300), (LateWrite, 5, 20, 300), (UnlistedWriter, 1, 10, 3600)];
    for (check, per_incident, per_stack, window) in rows {
        let world = World::new();
        let instances = instances(&world, 20);
        send(&instances, &storm(check, 1, 40)).await;
        let alerts = world.published(ALERTS);
        assert_eq!((alerts.len(), world.published(VERDICTS).len()), (per_incident, 40), "{check}");
        assert!(world.aws.account().published.iter().all(|it| it.has_email == (it.topic == ALERTS)));
        assert_eq!(alerts.iter().filter(|alert| alert.more_held_back).count(), 1, "{check}");

        sleep(seconds(window)).await;
        send(&instances, &storm(check, 60, 1)).await;
        assert_eq!(world.published(ALERTS).len(), per_incident + per_stack, "{check}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_one_kind_holds_back_no_alert_of_another() {
    let world = World::new();
    let instances = instances(&world, 4);
    for (check, total) in [(Check::UnlistedWriter, 10), (Check::LateWrite, 30), (Check::OmittedFile, 50)] {
        send(&instances, &storm(check, 30, 1)).await;
        assert_eq!(world.published(ALERTS).len(), total);
    }
}

#[tokio::test(start_paused = true)]
async fn a_trusted_report_costs_one_publication() {
    let world = World::new();
    let calls = world.aws.calls_of(send(&instances(&world, 1), &[trusted()])).await;
    assert_eq!(calls.iter().map(|call| (call.op, call.target.as_str())).collect_vec(), [(Op::Publish, VERDICTS)]);
}

#[tokio::test(start_paused = true)]
async fn an_alert_that_failed_keeps_its_place_and_one_that_went_out_is_not_repeated() {
    let (world, first) = (World::new(), [report(Check::UnlistedWriter, 0, 0)]);
    let instances = instances(&world, 2);
    world.aws.fail(Mishap::Outage, |call| call.target == ALERTS);
    assert!(instances[0].send(&first[0]).await.is_err());
    world.aws.recover();
    send(&instances[1..], &first).await;
    send(&instances[1..], &first).await;
    assert_eq!(world.published(ALERTS).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn without_the_vault_each_instance_keeps_the_limits_and_no_tampering_is_dropped() {
    for mishap in [Mishap::Outage, Mishap::Denial, Mishap::Hang] {
        let (world, reports) = (World::new(), storm(Check::OmittedFile, 1, 11));
        let instances = instances(&world, 2);
        world.aws.fail(mishap, |call| call.target.contains("//vault/"));
        send(&instances, &reports[..10]).await;
        assert_eq!(world.published(ALERTS).len(), 10);
        assert!(world.aws.now() - crate::suite::fake::EPOCH < TimeDelta::seconds(4), "only one waits for the vault");
        let eleventh = tokio::time::timeout(seconds(10), instances[0].send(&reports[10])).await;
        assert!(!matches!(eleventh, Ok(Ok(()))), "it is neither sent nor noted, so it must come again");
        assert_eq!(world.published(ALERTS).len(), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn one_digest_names_what_was_held_back_with_sealed_results_first() {
    let world = World::new();
    let instances = instances(&world, 5);
    let reports = [storm(Check::LateWrite, 4, 10), vec![report(Check::ChangedFile, 9, 0)]].concat();
    send(&instances, &reports[..40]).await;
    for _ in 0..2 {
        send(&instances, &reports[40..]).await;
    }
    let [digest] = &heartbeat(&world, &instances).await[..] else { panic!("not one digest") };
    let alerts = world.published(ALERTS);
    let told = named(digest).into_iter().chain(alerts.iter().map(|alert| alert.id.as_str()));
    assert_eq!(told.sorted().collect_vec(), reports.iter().map(|it| it.id.as_str()).sorted().collect_vec());
    assert_eq!((digest.tampering, digest.other, digest.more_incidents), (21, 0, 0));
    let first = &digest.incidents[0];
    assert_eq!(first.incident.principal.as_deref(), Some("AROAROLE00000009"));
    assert_eq!((first.reports[0].uri.as_str(), first.reports[0].sealed), ("s3://results/athena/9/0", true));
    assert_eq!(heartbeat(&world, &instances).await, []);
}

#[tokio::test(start_paused = true)]
async fn no_failed_call_loses_a_digest() {
    for (call, mishap) in (0..7).cartesian_product([Mishap::Outage, Mishap::LostReply, Mishap::Resent]) {
        let world = World::new();
        let instances = instances(&world, 1);
        send(&instances, &storm(Check::OmittedFile, 1, 6)).await;
        world.aws.fail_call(call, mishap);
        let digests = [heartbeat(&world, &instances).await, heartbeat(&world, &instances).await].concat();
        assert!(!digests.is_empty() && digests.iter().all(|it| named(it).len() == 1), "{mishap:?} at call {call}");
        assert_eq!(heartbeat(&world, &instances).await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_long_keys_fits_one_digest_and_crowds_out_no_principal() {
    let (world, mut flood) = (World::new(), storm(Check::ChangedFile, 1, 1200));
    let instances = instances(&world, 4);
    flood.iter_mut().for_each(|report| report.object.key = Some("\"".repeat(1024)));
    let last = report(Check::LateWrite, 7, 5);
    send(&instances, &[flood, storm(Check::LateWrite, 7, 5)].concat()).await;
    send(&instances, std::slice::from_ref(&last)).await;
    let [digest] = &heartbeat(&world, &instances).await[..] else { panic!("not one digest") };
    assert_eq!((digest.tampering, digest.more_incidents), (1200 + 35 + 1 - 20, 0));
    assert!(named(digest).contains(&last.id.as_str()));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_allow_list_gives_one_alert_and_one_digest_an_hour() {
    let world = World::new();
    let (instances, mut digests) = (instances(&world, 2), Vec::new());
    for queries in storm(Check::UnlistedWriter, 1, 23 * 10).chunks(10) {
        send(&instances, queries).await;
        digests.extend(heartbeat(&world, &instances).await);
    }
    assert_eq!((world.published(ALERTS).len(), digests.len()), (2, 2));
    assert!(digests.iter().all(|digest| digest.tampering == 0 && digest.other > 0));
}

#[tokio::test(start_paused = true)]
async fn an_instance_reports_five_of_a_storm_and_counts_the_rest() {
    let (world, reports) = (World::new(), storm(Check::UnlistedWriter, 1, 1000));
    let instances = instances(&world, 1);
    let admitted = join_all(reports.iter().map(|report| instances[0].should_report(report))).await;
    assert_eq!(admitted.iter().positions(|is_admitted| *is_admitted).collect_vec(), [0, 1, 2, 3, 4]);
    assert!(instances[0].should_report(&reports[0]).await, "an event that comes again");
    assert!(instances[0].should_report(&report(Check::UnlistedWriter, 1, 0)).await, "another principal");
    assert_eq!(world.aws.account().calls.len(), 5, "notes at 1, 4, 16, 64 and 256");
    assert_eq!(heartbeat(&world, &instances).await[0].other, 256);
    assert!(instances[0].should_report(&reports[999]).await, "the next window");
}
