//! Reads the facts about one manifest, with as few round trips in a row as can be.

mod athena;
mod budget;
mod contents;
mod directory;
mod listing;
mod owners;
mod task;
mod writers;

use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use futures_util::future::join_all;
use futures_util::{join, try_join};
use tokio::sync::Semaphore;

use self::budget::{Budget, Reservation};
use self::directory::Directory;
use self::owners::Owners;
use crate::Time;
use crate::aws::Cloud;
use crate::config::Rules;
use crate::judge::Facts;
use crate::model::error::{Error, Fact};
use crate::model::keys;
use crate::model::manifest::MAX_BYTES;
use crate::model::query::{Query, QueryStatus, Running};
use crate::model::record::{Record, Write};
use crate::model::uri::S3Uri;
use crate::vault::{Stored, Vault};

/// How far this machine's clock may be ahead of Athena's.
const CLOCK_SKEW: TimeDelta = TimeDelta::milliseconds(250);
/// Any read may take this much without asking the budget twice.
const SMALL_BYTES: u64 = 256 << 10;
/// Lambda allows 1,024 open files.
const MAX_LISTINGS: usize = 128;
const MAX_READS: usize = 6;

pub(crate) struct Gatherer {
    pub cloud: Cloud,
    pub vault: Option<Vault>,
    pub directory: Arc<Directory>,
    owners: Owners,
    budget: Budget,
    listings: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub uri: &'a S3Uri,
    pub rules: &'a Rules,
    /// To be added to the record.
    pub writes: &'a [Write],
    /// If the caller has asked Athena already.
    pub query: Option<&'a Fact<Query>>,
    /// How long to poll a query that still runs.
    pub patience: Duration,
    /// A wrong guess costs one more read.
    pub expected_bytes: u64,
    /// Whether to list the files of a manifest that is sealed.
    pub surveys_sealed: bool,
    /// Whether a small seal, too, counts only if its parts are under `seals/`.
    pub needs_seal_parts: bool,
}

pub(crate) struct Gathered<'a> {
    /// The record as the vault has it.
    pub stored: Fact<Stored>,
    pub stage: Stage<'a>,
}

pub(crate) enum Stage<'a> {
    /// With the record and the new writes.
    Running(Running, Box<Record>),
    /// The memory is the caller's for as long as it holds the reservation.
    Ended(Box<Facts>, Reservation<'a>),
}

impl Gatherer {
    pub(crate) fn new(cloud: Cloud, vault: Option<&str>, memory_bytes: u64) -> Self {
        Self {
            vault: vault.map(|bucket| Vault::new(cloud.store.clone(), bucket)),
            directory: Arc::new(Directory::new(&cloud.iam, &cloud.clock)),
            owners: Owners::new(cloud.store.clone()),
            budget: Budget::new(memory_bytes),
            listings: Arc::new(Semaphore::new(MAX_LISTINGS)),
            cloud,
        }
    }

    pub(crate) fn now(&self) -> Time {
        (self.cloud.clock)()
    }

    /// Fills the caches and opens the connections that the first event will need. What fails is asked again then.
    pub(crate) async fn warm_up(&self, rules: &Rules) {
        let buckets = rules.watch.iter().map(|prefix| self.owners.of_bucket(prefix.bucket(), self.now()));
        let vault = self.vault.iter().zip(rules.watch.first()).map(|(vault, any_key)| vault.load(any_key));
        // A large account's roles take longer than init waits, so that listing goes on by itself.
        let directory = self.directory.clone();
        let roles = writers::in_background(async move { directory.preload().await });
        let _ = join!(roles.result(), join_all(buckets), join_all(vault));
    }

    pub(crate) async fn gather(&self, ask: Ask<'_>) -> Result<Gathered<'_>, Error> {
        let mut query = ask.query.cloned();
        let mut room = ask.expected_bytes.clamp(SMALL_BYTES, MAX_BYTES);
        for _ in 0..MAX_READS {
            let mut reservation = self.budget.reserve(room).await;
            let (began, had_ended) = (self.now(), query.is_some());
            let pages = self.first_pages(likely_locations(ask, query.as_ref()));
            let asking = keys::query_id(ask.uri).filter(|_| !had_ended).map(|id| self.ask_athena(id, ask.patience));
            let ((stored, record), object, owned, ()) = try_join!(
                self.record(ask),
                async { Fact::of(self.cloud.store.get(ask.uri, room.min(MAX_BYTES)).await) },
                async { Fact::of(self.owners.of_object(ask.uri, began).await) },
                self.identify_early(ask),
            )?;
            let known = record.query.clone().map(Fact::Known).or(query.clone());
            let asking = asking.filter(|_| known.is_none());
            let mut facts = Facts::new(record, known.unwrap_or(Fact::Absent), object);
            let needed = contents::bytes_needed(&facts);
            // Athena is the slowest to answer, and most of the second round does not depend on it.
            let early = (needed <= room).then(|| self.read_ahead(&mut facts, ask, pages));

            let mut was_running = false;
            if let Some(asking) = asking {
                facts.query = match Fact::of(asking.result().await)? {
                    Fact::Known((QueryStatus::Running(running), _)) => {
                        return Ok(Gathered { stored, stage: Stage::Running(running, Box::new(facts.record)) });
                    }
                    Fact::Known((QueryStatus::Ended(ended), waited)) => {
                        was_running = waited;
                        Fact::Known(ended)
                    }
                    Fact::Absent => Fact::Absent,
                    Fact::OutOfReach(why) => Fact::OutOfReach(why),
                };
            }
            facts.record.query = facts.query.known().cloned();
            // What was read while the query ran may be an attempt that Athena went on to replace.
            let ran_on = was_running || facts.query.known().is_some_and(|query| query.completed + CLOCK_SKEW > began);
            let both = owned.known().zip(facts.object.known());
            let has_changed = both.is_some_and(|(owned, object)| owned.etag.as_ref() != Some(&object.etag));
            let Some(early) = early.filter(|_| (had_ended || !ran_on) && !has_changed) else {
                (query, room) = (Some(facts.query), room.max(needed));
                continue;
            };

            reservation.shrink_to(needed);
            facts.foreign_owner = owned.or_note(&mut facts.gaps).and_then(|owned| owned.foreign_owner);
            if let Fact::OutOfReach(why) = &stored {
                facts.gaps.push(why.clone());
            }
            self.read_contents(&mut facts, ask, early).await?;
            return Ok(Gathered { stored, stage: Stage::Ended(Box::new(facts), reservation) });
        }
        Err(Error::Transient(format!("{} keeps changing", ask.uri)))
    }
}

/// Where a listing is likely to be needed, as far as can be told before anything is read.
fn likely_locations(ask: Ask, query: Option<&Fact<Query>>) -> Vec<S3Uri> {
    match query {
        None => Vec::from_iter(keys::table_folder(ask.uri)),
        Some(Fact::Known(query)) if query.exclusive && query.succeeded() => {
            query.locations.iter().filter(|location| ask.rules.reaches(location)).cloned().collect()
        }
        Some(_) => Vec::new(),
    }
}
