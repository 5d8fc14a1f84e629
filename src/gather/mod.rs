//! Reads the facts about one result, with as few round trips in a row as can be. It decides nothing.
//!
//! A read that fails is noted in the facts, so that the others still count. `for_guard.rs` and `for_reader.rs` put the
//! steps in the order that each flow needs.

mod budget;
mod directory;
mod files;
pub(crate) mod folder;
mod for_guard;
mod for_reader;
mod key_history;
mod listing;
mod manifest;
mod owners;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::join;

use self::budget::{Budget, Reservation};
pub(crate) use self::directory::Directory;
pub(crate) use self::for_guard::{GuardRequest, for_guard};
pub(crate) use self::for_reader::{ReaderRequest, for_reader};
use self::listing::Lister;
use self::owners::Owners;
use crate::Time;
use crate::aws::Cloud;
use crate::aws::rate_limit::RateLimit;
use crate::config::Rules;
use crate::judge::Facts;
use crate::vault::{Stored, Vault};

/// The clients, caches and limits that all reads of one process share.
pub(crate) struct Sources {
    pub cloud: Cloud,
    /// Only the CLI can be without one.
    pub vault: Option<Vault>,
    pub directory: Directory,
    owners: Owners,
    lister: Lister,
    budget: Budget,
    /// Anyone who can write to the bucket can plant manifests, and must not spend Athena's quota by that.
    lookups_for_strangers: RateLimit,
}

pub(crate) struct Gathered<'a> {
    pub facts: Facts,
    /// The record as the vault has it.
    pub stored: Option<Stored>,
    /// The memory for the manifest is the holder's until this is dropped.
    _memory: Option<Reservation<'a>>,
}

impl Sources {
    pub(crate) fn new(cloud: Cloud, vault: Option<&str>, memory_bytes: u64) -> Self {
        Self {
            vault: vault.map(|bucket| Vault::new(cloud.store.clone(), bucket)),
            directory: Directory::new(&cloud.iam, &cloud.clock),
            owners: Owners::new(cloud.store.clone()),
            lister: Lister::new(Arc::clone(&cloud.store)),
            budget: Budget::new(memory_bytes),
            lookups_for_strangers: RateLimit::new(15, Duration::from_secs(1)),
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
        let _ = join!(self.directory.preload(), join_all(buckets), join_all(vault));
    }
}
