//! Plays a history against the real guard and the real verifier, and notes the truth as it goes.

use std::cell::RefCell;
use std::time::Duration;

use crate::config::{self, Settings};
use crate::judge::ReaderOptions;
use crate::model::uri::S3Uri;
use crate::verify::{FolderOptions, Target, Verifier};
use bytes::Bytes;
use chrono::TimeDelta;
use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;
use tokio::time::{Instant, sleep, timeout_at};

use super::history::{Act, Claim, Deed, Forgery, History, Post, Question, Spell, Story};
use super::truth::{Answer, Truth};
use crate::suite::fake::{Change, EPOCH};
use crate::suite::world::{COLUMNS, FORGERY, KMS_KEY, Lambda, Query, WATCHED, World, requester, seconds};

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
    stage.world.aws.account().latency = None;
    let mut truths = told;
    for truth in &mut truths {
        let last = Question { at: 0, wait: 0, claim: Claim::Nothing, with_folder: true };
        truth.answers.push(stage.ask(last, &truth.query).await);
        truth.folder_answers.extend(stage.ask_of_folder(last, &truth.query).await);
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
    for Spell { mishap, op, target, starts, lasts } in history.spells.clone() {
        let spell = EPOCH + ms(starts)..EPOCH + ms(starts + lasts);
        world.aws.fail(mishap, move |call| call.is(op, &target) && spell.contains(&call.at));
    }
    let short = 2 + history.stories.iter().map(|story| story.files / 4).sum::<usize>();
    let (mut account, bucket, mut noise) = (world.aws.account(), history.bucket, history.network);
    (account.s3.is_versioned, account.s3.has_acls) = (bucket.is_versioned, bucket.has_acls);
    (account.s3.page_size, account.s3.has_empty_pages) =
        (bucket.has_short_pages.then_some(short), bucket.has_short_pages);
    (account.s3.lake_is_unversioned, account.s3.keeps_versions) = (bucket.lake_is_unversioned, bucket.keeps_versions);
    account.s3.clock_ahead = TimeDelta::milliseconds(bucket.clock_ahead);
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
    Query {
        statement,
        file_count: files,
        course,
        caller: caller.id(),
        submitted: EPOCH + ms(starts),
        lasts: ms(lasts),
        serial,
    }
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

    /// The last answer is still to be asked for.
    async fn tell(&self, story: &Story, query: &Query) -> Truth {
        let (mut by_athena, mut posts) = (Vec::new(), story.posts.iter().cycle());
        let athena = query.run(&self.world, |change| by_athena.push(self.post(change, *posts.next().unwrap())));
        let deeds = join_all(story.deeds.iter().map(|deed| self.commit(deed, query)));
        let answers = join_all(story.questions.iter().map(|question| self.ask(*question, query)));
        let of_folder = join_all(story.questions.iter().map(|question| self.ask_of_folder(*question, query)));
        let (_, by_others, answers, of_folder) = join!(athena, deeds, answers, of_folder);
        let folder_answers = of_folder.into_iter().flatten().collect();
        self.world.aws.sleep_until(query.completed()).await;
        Truth { query: query.clone(), by_athena, by_others: by_others.into_iter().concat(), answers, folder_answers }
    }

    async fn ask(&self, Question { at, wait, claim, .. }: Question, query: &Query) -> Answer {
        self.world.aws.sleep_until(query.completed() + TimeDelta::milliseconds(at)).await;
        let (sources, mut rules) = self.world.reader();
        let mut options = ReaderOptions { allows_no_manifest: true, ..ReaderOptions::default() };
        let caller = requester(query.caller);
        match claim {
            Claim::Nothing => {}
            Claim::OwnQuery => options.own_query = Some(caller),
            Claim::NamesTheWriter => {
                rules = rules.narrowed(&Settings::from_iter([(config::WRITERS, caller.name())])).unwrap();
            }
        }
        let began = Instant::now();
        let reply = Verifier::new(&sources, &rules, options, ms(wait)).verify(&Target::Query(query.id())).await;
        Answer { claim, began, changes_by_its_end: self.world.aws.account().s3.changes.len(), reply }
    }

    async fn ask_of_folder(&self, Question { at, wait, with_folder, .. }: Question, query: &Query) -> Option<Answer> {
        if !with_folder || query.is_select() {
            return None;
        }
        self.world.aws.sleep_until(query.completed() + TimeDelta::milliseconds(at)).await;
        let (began, folder) = (Instant::now(), query.location());
        let reply =
            self.world.ask_of_folder(&folder, ReaderOptions::default(), FolderOptions::default(), ms(wait)).await;
        Some(Answer {
            claim: Claim::Nothing,
            began,
            changes_by_its_end: self.world.aws.account().s3.changes.len(),
            reply,
        })
    }

    async fn commit(&self, &Deed { at, by, act, post }: &Deed, query: &Query) -> Vec<(Act, Change)> {
        let (world, manifest, by) = (&self.world, query.manifest(), by.id());
        world.aws.sleep_until(query.completed() + TimeDelta::milliseconds(at)).await;
        let (first, planted) = (query.file(0), query.file(query.file_count));
        let forge = |forgery| Some(world.put(by, &manifest, forged(forgery, query)));
        let swap = |file: &S3Uri| Some(world.put(by, file, "forged rows"));
        let hide = |uri| world.aws.account().s3.remove_oldest_version((by, world.aws.now()), uri);
        let changes = match act {
            Act::Storm => return self.storm(by, query, post).await,
            Act::Forge(forgery) => vec![forge(forgery)],
            Act::ForgeAndHide(forgery) => vec![forge(forgery), hide(&manifest)],
            Act::CleanUp => query.files().iter().chain([&manifest]).map(|uri| Some(world.delete(by, uri))).collect(),
            Act::DeleteManifest => vec![Some(world.delete(by, &manifest))],
            Act::DeleteVersion => vec![world.aws.account().s3.remove_version((by, world.aws.now()), &manifest)],
            Act::SwapFile => vec![swap(&first)],
            Act::SwapAndHide => vec![swap(&first), hide(&first)],
            Act::CopyFileInPlace => vec![world.read(&first).map(|rows| world.put(by, &first, rows))],
            Act::PlantFile => vec![swap(&planted)],
            Act::PlantBackup => vec![swap(&first.join(".bak"))],
            Act::PlantAndList(with_metadata) => {
                let metadata = with_metadata.then(|| world.put(by, &query.metadata(), "forged columns"));
                vec![metadata, swap(&planted), forge(Forgery::AddFile)]
            }
            Act::SwapAllAndCopyTheRest => {
                let swaps = query.files().iter().map(swap).collect_vec();
                [swaps, vec![Some(world.put(by, &query.metadata(), COLUMNS)), forge(Forgery::SameBytes)]].concat()
            }
            Act::DeleteAndUnlist => {
                vec![query.files().last().map(|file| world.delete(by, file)), forge(Forgery::DropFile)]
            }
        };
        changes.into_iter().flatten().map(|change| (act, self.post(change, post))).collect()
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
        if self.history.holds_events {
            self.held.borrow_mut().push((change.clone(), post));
        } else {
            self.send(&change, post);
        }
        change
    }

    fn send(&self, change: &Change, Post { delay, again }: Post) {
        for delay in [delay].into_iter().chain(again).filter(|_| change.uri.as_str().starts_with(WATCHED)) {
            self.world.aws.account().queue.send(change.event(), Instant::now() + ms(delay));
        }
    }
}
