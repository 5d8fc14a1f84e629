//! Seeded histories, played against the real guard. `HISTORIES` sets how many, and `SEED` the first one's seed.

mod history;
mod limits;
mod oracle;
mod play;
mod trust;
mod truth;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use itertools::Itertools;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use self::history::{History, Post};
use self::play::Played;
use self::truth::Answer;
use crate::suite::fake::{Change, EPOCH};
use crate::suite::world::{VERDICTS, gist};

/// After so many failures, more would say nothing new.
const ENOUGH_FAILURES: usize = 40;

#[test]
fn every_history_keeps_the_promises() {
    let setting = |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect(name));
    let (first, count) = (setting("SEED").unwrap_or(0), setting("HISTORIES").unwrap_or(1000));
    let (seeds, failures) = (Mutex::new(first..first + count), Mutex::new(BTreeMap::new()));
    let next_seed = || seeds.lock().unwrap().next().filter(|_| failures.lock().unwrap().len() < ENOUGH_FAILURES);
    let work = || {
        for seed in std::iter::from_fn(next_seed) {
            if let Err((why, _)) = try_seed(seed, 0) {
                failures.lock().unwrap().insert(seed, why.split(':').next().unwrap().to_owned());
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));

    let failures = failures.into_inner().unwrap();
    for (&seed, _) in failures.iter().unique_by(|(_, assertion)| *assertion) {
        let (why, history) = try_seed(seed, 1500).expect_err("a seed always gives the same run");
        let timeline = std::panic::catch_unwind(|| timeline(&play(&history))).unwrap_or_default();
        println!(
            "again: make soak SEED={seed} HISTORIES=1\nbroken: {why}\nshrunk: {}\n{timeline}",
            crate::to_json(&history)
        );
    }
    assert!(failures.is_empty(), "failures by assertion: {:?}", failures.values().counts());
    println!("{count} histories, from seed {first}, kept the promises");
}

/// Each file in `tests/fixtures/histories` once broke a promise, and is named for how.
#[test]
fn stored_histories_keep_the_promises() {
    let folder = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/histories"));
    let files = Vec::from_iter(folder.read_dir().unwrap().map(|file| file.unwrap().path()));
    assert!(!files.is_empty());
    for file in files {
        let history: History = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        assert_eq!(check(&history), Ok(()), "{file:?}");
    }
}

/// Gives why the seed's history fails, and the smallest one found that fails too.
fn try_seed(seed: u64, max_shrink_iters: u32) -> Result<(), (String, Box<History>)> {
    let rng_seed = RngSeed::Fixed(seed);
    let config = Config { cases: 1, rng_seed, max_shrink_iters, failure_persistence: None, ..Config::default() };
    match TestRunner::new(config).run(&history::history(), |history| check(&history).map_err(TestCaseError::fail)) {
        Ok(()) => Ok(()),
        Err(TestError::Fail(why, history)) => Err((why.to_string(), Box::new(history))),
        Err(TestError::Abort(why)) => unreachable!("no history is rejected: {why}"),
    }
}

fn play(history: &History) -> Played {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(play::play(history))
}

fn check(history: &History) -> oracle::Kept {
    let played = play(history);
    oracle::check(history, &played)?;
    if history.holds_events { oracle::check_order(history, &played, &play(&calm(history))) } else { Ok(()) }
}

/// The same writes, whose events reach one healthy instance once each and in order.
fn calm(history: &History) -> History {
    let mut calm = History { instances: 1, batch_size: 1, mishaps: vec![], spells: vec![], ..history.clone() };
    for story in &mut calm.stories {
        let posts = story.posts.iter_mut().chain(story.deeds.iter_mut().map(|deed| &mut deed.post));
        posts.for_each(|post| *post = Post { delay: 0, again: None });
    }
    calm
}

/// Changes, mishaps and reports by time, for whoever must understand a failure. One data file stands for its batch.
fn timeline(played: &Played) -> String {
    let (reports, account) = (played.world.published(VERDICTS), played.world.aws.account());
    let mut lines = Vec::new();
    let is_data = |change: &Change| change.uri.as_str().contains("_btbdp");
    for change in account.s3.changes.iter().dedup_by(|a, b| is_data(a) && is_data(b) && (a.at, &a.by) == (b.at, &b.by))
    {
        lines.push((change.at, format!("{} {} {} by {}", change.request_id(), change.name, change.uri, change.by)));
    }
    for (call, mishap) in account.calls.iter().filter_map(|call| Some((call, call.mishap?))) {
        lines.push((call.at, format!("{mishap:?} strikes {:?} {}", call.op, call.target)));
    }
    for (report, gist) in reports.iter().zip(gist(&reports)) {
        lines.push((report.time, format!("report on {}: {gist}", report.event.request_id.as_deref().unwrap_or("?"))));
    }
    for truth in &played.truths {
        lines.push((truth.query.completed(), format!("query {} completes", truth.query.id())));
        for Answer { began, reply, .. } in &truth.answers {
            lines.push((played.world.aws.time(*began), format!("verify: {}", gist([&reply.report])[0])));
        }
    }
    lines.sort_by_key(|(time, _)| *time);
    lines.iter().map(|(time, line)| format!("{:>10.3} {line}\n", (*time - EPOCH).as_seconds_f64())).join("")
}
