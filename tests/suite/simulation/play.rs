//! Plays a history against the real guard and the real verifier, and notes the truth as it goes.

use std::cell::RefCell;
use std::time::Duration;

use crate::config;
use crate::model::report::Report;
use bytes::Bytes;
use chrono::TimeDelta;
use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;
use tokio::time::{Instant, sleep, timeout_at};

use super::history::{Act, Deed, Forgery, History, Post, Spell, Story};
use super::truth::Truth;
use crate::suite::fake::{Change, EPOCH};
use crate::suite::world::{FORGERY, KMS_KEY, Lambda, Query, World, seconds};

const STORM: u64 = 16;

/// All that happened, for the oracle.
pub struct Played {
    pub world: World,
    pub truths: Vec<Truth>,
}

struct Stage<'a> {
    history: &'a History,
    world: World,
    held: RefCell<Vec<(Change, Post)>>,
}

pub async fn play(history: &History) -> Played {
    let stage = Stage { history, world: world(history), held: RefCell::default() };
    let queries = Vec::from_iter((1..).zip(&history.stories).map(|(serial, story)| query(serial, story)));
    let people = async {
        let told = join_all(history.stories.iter().zip(&queries).map(|(story, query)| stage.tell(story, query))).await;
        if history.holds_events {
            sleep(seconds(2)).await;
            stage.held.take().iter().for_each(|(change, post)| stage.send(change, *post));
        }
        while stage.world.aws.account().queue.next_visible().is_some() {
            sleep(seconds(30)).await;
        }
        told
    };
    let told = tokio::select! {
        biased;
        told = people => told,
        _ = join_all((0..history.instances).map(|_| stage.serve())) => unreachable!("Lambda polls for ever"),
    };
    stage.world.aws.recover();
    let mut truths = Vec::new();
    for (query, (by_athena, by_others, answers)) in queries.into_iter().zip(told) {
        let last_answer = stage.world.verify(&query, Duration::ZERO).await;
        truths.push(Truth { query, by_athena, by_others, answers, last_answer });
    }
    Played { world: stage.world, truths }
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn world(history: &History) -> World {
    let world = World::new().with(config::MODE, &format!("{:?}", history.mode));
    for &(k, mishap) in &history.mishaps {
        world.aws.fail_call(k, mishap);
    }
    for &Spell { mishap, op, target, starts, lasts } in &history.spells {
        let spell = EPOCH + ms(starts)..EPOCH + ms(starts + lasts);
        world.aws.fail(mishap, move |call| call.is(op, target) && spell.contains(&call.at));
    }
    let short = 2 + history.stories.iter().map(|story| story.files / 4).sum::<usize>();
    let (mut account, bucket, mut noise) = (world.aws.account(), history.bucket, history.network);
    (account.s3.is_versioned, account.s3.has_acls) = (bucket.is_versioned, bucket.has_acls);
    (account.s3.page_size, account.s3.has_empty_pages) =
        (bucket.has_short_pages.then_some(short), bucket.has_short_pages);
    account.s3.kms_key = bucket.has_kms.then(|| KMS_KEY.into());
    account.latency = Some(Box::new(move || {
        noise = noise.wrapping_mul(6364136223846793005).wrapping_add(1);
        // Now and then a call is slow enough for a whole invocation to overtake it.
        ms(1 + (noise >> 32) % if noise >> 60 == 0 { 1500 } else { 40 })
    }));
    drop(account);
    world
}

fn query(serial: u32, story: &Story) -> Query {
    let &Story { statement, files, course, caller, starts, lasts, .. } = story;
    Query { statement, file_count: files, course, caller, submitted: EPOCH + ms(starts), lasts: ms(lasts), serial }
}

fn forged(forgery: Forgery, query: &Query) -> Bytes {
    let mut files = query.files();
    match forgery {
        Forgery::Elsewhere => return FORGERY.into(),
        Forgery::Binary => return Bytes::from_static(b"PAR1\xff\x00"),
        Forgery::Empty => files.clear(),
        Forgery::DropFile => drop(files.pop()),
        Forgery::RepeatFile => files.extend(files.first().cloned()),
        Forgery::AddFile => files.push(query.file(query.file_count)),
        Forgery::Reorder => files.reverse(),
        Forgery::SameBytes => {}
    }
    Query::listing(&files).into()
}

impl Stage<'_> {
    /// One instance of the function, with Lambda's poller.
    async fn serve(&self) {
        let (lambda, changed) = (Lambda::default(), self.world.aws.account().queue.changed.clone());
        loop {
            let batch = self.world.aws.account().queue.receive(self.history.batch_size);
            if batch.is_empty() {
                let visible = self.world.aws.account().queue.next_visible();
                let _ = timeout_at(visible.unwrap_or(Instant::now() + seconds(3600)), changed.notified()).await;
            } else {
                self.world.invoke(&lambda, &batch).await;
            }
        }
    }

    async fn tell(&self, story: &Story, query: &Query) -> (Vec<Change>, Vec<(Act, Change)>, Vec<Report>) {
        let (mut by_athena, mut posts) = (Vec::new(), story.posts.iter().cycle());
        let athena = query.run(&self.world, |change| by_athena.push(self.post(change, *posts.next().unwrap())));
        let (_, done) = join!(athena, join_all(story.deeds.iter().map(|deed| self.commit(deed, query))));
        self.world.aws.sleep_until(query.completed()).await;
        let (by_others, answers): (Vec<_>, Vec<_>) = done.into_iter().unzip();
        (by_athena, by_others.into_iter().concat(), answers.into_iter().flatten().collect())
    }

    async fn commit(&self, &Deed { at, by, act, post }: &Deed, query: &Query) -> (Vec<(Act, Change)>, Option<Report>) {
        let (world, manifest) = (&self.world, query.manifest());
        world.aws.sleep_until(query.completed() + TimeDelta::milliseconds(at)).await;
        let changes = match act {
            Act::Verify => return (Vec::new(), Some(world.verify(query, ms(post.delay.min(5000))).await)),
            Act::Storm => return (self.storm(by, query, post).await, None),
            Act::Forge(forgery) => vec![world.put(by, &manifest, forged(forgery, query))],
            Act::CleanUp => query.files().iter().chain([&manifest]).map(|uri| world.delete(by, uri)).collect(),
            Act::DeleteManifest => vec![world.delete(by, &manifest)],
            Act::DeleteVersion => {
                Vec::from_iter(world.aws.account().s3.remove_version((by, world.aws.now()), &manifest))
            }
            Act::SwapFile => vec![world.put(by, &query.file(0), "forged rows")],
            Act::PlantFile => vec![world.put(by, &query.file(query.file_count), "forged rows")],
        };
        (changes.into_iter().map(|change| (act, self.post(change, post))).collect(), None)
    }

    async fn storm(&self, by: &str, query: &Query, post: Post) -> Vec<(Act, Change)> {
        let mut changes = Vec::new();
        for n in 0..STORM {
            let change = self.world.put(by, &query.manifest(), FORGERY.repeat(1 + n as usize % 5));
            changes.push((Act::Storm, self.post(change, Post { delay: post.delay * (n * 7 % STORM) / STORM, ..post })));
            sleep(ms(60)).await;
        }
        changes
    }

    fn post(&self, change: Change, post: Post) -> Change {
        match self.history.holds_events {
            true => self.held.borrow_mut().push((change.clone(), post)),
            false => self.send(&change, post),
        }
        change
    }

    fn send(&self, change: &Change, Post { delay, again }: Post) {
        for delay in [delay].into_iter().chain(again) {
            self.world.aws.account().queue.send(change.event(), Instant::now() + ms(delay));
        }
    }
}
