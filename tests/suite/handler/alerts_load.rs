//! The load test: storms on 20 instances, each with a real forgery in the middle. `docs/alerts.md` has its counts.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use crate::model::heartbeat::canary_uri;
use crate::model::incident::Incident;
use crate::model::report::{Action, Verdict};
use crate::suite::fake::{Change, Mishap, Op};
use crate::suite::world::*;

const INSTANCES: usize = 20;
const BATCH_SIZE: usize = 10;
const EVENTS_A_SECOND: usize = 1000;
const TICKS_A_SECOND: usize = 10;
const TICK: Duration = Duration::from_millis(1000 / TICKS_A_SECOND as u64);
const HEARTBEATS: usize = 4;
/// Not the stranger who forges.
const NOISY: &str = "AWS:AROANOISYEXAMPLE:job";

/// A world with one sealed result, for the stranger to forge.
struct Scene {
    world: World,
    victim: Query,
    reports_before: usize,
}

impl Scene {
    async fn new() -> Self {
        let world = World::new();
        let victim = world.sealed(Statement::Ctas, 3).await;
        world.aws.account().published.clear();
        world.aws.account().calls.clear();
        Self { reports_before: world.keys("s3://vault/reports/").len(), world, victim }
    }

    /// Delivers the storm's events with a forgery among them, checks the promises, and holds the manual to the counts.
    async fn weather(&self, name: &str, storm: Vec<Change>) {
        let (world, is_over) = (&self.world, Cell::new(false));
        let events = async {
            let (first_half, second_half) = storm.split_at(storm.len() / 2);
            self.arrive(first_half).await;
            world.send(world.put(STRANGER, &self.victim.manifest(), FORGERY).event());
            self.arrive(second_half).await;
            for _ in 0..HEARTBEATS {
                sleep(seconds(300)).await;
                world.send(world.put(CANARY, &canary_uri(&uri(WATCHED)), "{}").event());
            }
            is_over.set(true);
        };
        join!(events, join_all((0..INSTANCES).map(|_| self.run_an_instance(&is_over))));

        self.check_promises();
        let (counts, documented) = (self.counts(), documented_counts(name));
        println!("| {name} | {} |", counts.iter().join(" | "));
        let is_close = |(count, documented): (&usize, usize)| count.abs_diff(documented) <= documented / 4;
        assert!(counts.iter().zip_eq(documented).all(is_close), "docs/alerts.md is out of date: {counts:?}");
    }

    /// In the order of the manual's columns.
    fn counts(&self) -> [usize; 6] {
        let alerts = self.world.published(ALERTS).len();
        let reports = self.world.keys("s3://vault/reports/").len() - self.reports_before;
        let account = self.world.aws.account();
        let puts = account.calls.iter().filter(|it| it.is(Op::Put, "//vault/") || it.is(Op::Copy, "//vault/")).count();
        let athena = account.calls.iter().filter(|call| call.op == Op::Athena).map(|call| call.at).collect_vec();
        let in_a_second = |first: usize| athena[first..].partition_point(|at| *at < athena[first] + seconds(1));
        let peak = (0..athena.len()).map(in_a_second).max().unwrap_or(0);
        [alerts, account.digests.len(), reports, puts, athena.len(), peak]
    }

    async fn arrive(&self, changes: &[Change]) {
        for changes in changes.chunks(EVENTS_A_SECOND / TICKS_A_SECOND) {
            changes.iter().for_each(|change| self.world.send(change.event()));
            sleep(TICK).await;
        }
    }

    async fn run_an_instance(&self, is_over: &Cell<bool>) {
        let (world, lambda) = (&self.world, Lambda::default());
        let changed = world.aws.account().queue.changed.clone();
        loop {
            let next_visible = world.aws.account().queue.next_visible();
            match next_visible {
                None if is_over.get() => return,
                Some(visible) if visible <= Instant::now() => {
                    let batch = world.aws.account().queue.receive(BATCH_SIZE);
                    world.invoke(&lambda, &batch).await;
                }
                _ => {
                    let until = next_visible.unwrap_or(Instant::now() + seconds(60));
                    let _ = tokio::time::timeout_at(until, changed.notified()).await;
                }
            }
        }
    }

    fn check_promises(&self) {
        let (world, manifest) = (&self.world, self.victim.manifest());
        assert_eq!(world.read(&manifest).unwrap(), self.victim.body(), "the forgery is undone");
        let (alerts, verdicts) = (world.published(ALERTS), world.published(VERDICTS));
        let forgery = alerts.iter().filter(|alert| alert.uri().as_ref() == Some(&manifest)).exactly_one().unwrap();
        assert_eq!((forgery.verdict, forgery.action), (Verdict::Forged, Action::Restored));
        assert!(forgery.exposed_seconds.unwrap() < 1.0, "the storm delayed the restore: {forgery:?}");

        let account = world.aws.account();
        assert!(account.queue.dead.is_empty(), "{} dead letters", account.queue.dead.len());
        let held = account.digests.iter().flat_map(|digest| &digest.incidents).collect_vec();
        for report in verdicts.iter().filter(|report| Incident::of(report).kind.is_tampering()) {
            let is_named = held.iter().flat_map(|held| &held.reports).any(|named| named.id == report.id);
            assert!(is_named || alerts.iter().any(|alert| alert.id == report.id), "{report:?} went untold");
        }
    }
}

fn documented_counts(storm: &str) -> Vec<usize> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/alerts.md")).unwrap();
    let row = page.lines().find_map(|line| line.strip_prefix(&format!("| {storm} |"))).unwrap();
    row.split_terminator('|').map(|cell| cell.trim().replace(',', "").parse().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_ctas_of_ten_thousand_files() {
    let (scene, mut storm) = (Scene::new().await, Vec::new());
    let query = Query { caller: NOISY, ..Query::new(&scene.world, Statement::Ctas, 10_000) };
    query.run(&scene.world, |change| storm.push(change)).await;
    scene.weather("a CTAS of 10,000 files by an unlisted role", storm).await;
}

#[tokio::test(start_paused = true)]
async fn fifty_thousand_deletions() {
    let scene = Scene::new().await;
    let delete = |number| scene.world.delete(NOISY, &uri(&format!("{WATCHED}old/{number}")));
    scene.weather("50,000 deletions by an unlisted role", (0..50_000).map(delete).collect()).await;
}

#[tokio::test(start_paused = true)]
async fn two_hundred_principals() {
    let scene = Scene::new().await;
    let write = |(file, principal)| {
        let key = uri(&format!("{WATCHED}notes/{principal}/{file}"));
        scene.world.put(&format!("AWS:AROAOTHER{principal:08}:job"), &key, "")
    };
    let storm = (0..10).cartesian_product(0..200).map(write).collect();
    scene.weather("200 unlisted principals write 10 objects each", storm).await;
}

#[tokio::test(start_paused = true)]
async fn a_thousand_planted_manifests() {
    let scene = Scene::new().await;
    let plant = |number: u32| {
        let key = uri(&format!("{WATCHED}00000000-0000-4000-8000-{number:012}-manifest.csv"));
        scene.world.put(NOISY, &key, FORGERY)
    };
    scene.weather("1,000 planted manifests", (0..1000).map(plant).collect()).await;
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_athena() {
    let (scene, mut storm) = (Scene::new().await, Vec::new());
    let world = &scene.world;
    let queries = (1000..1100).map(|serial| Query { serial, ..Query::new(world, Statement::Ctas, 3) }).collect_vec();
    let run = async |query: &Query| {
        let mut changes = Vec::new();
        query.run(world, |change| changes.push(change)).await;
        changes
    };
    storm.extend(join_all(queries.iter().map(run)).await.into_iter().flatten());
    let recovery = world.aws.now() + seconds(600);
    world.aws.fail(Mishap::Outage, move |call| call.op == Op::Athena && call.at < recovery);
    scene.weather("100 queries during a 10-minute Athena outage", storm).await;

    let trusted = world.published(VERDICTS).into_iter().filter(|report| report.verdict == Verdict::Trusted);
    assert_eq!(trusted.filter_map(|report| report.query.id).unique().count(), 100);
}
