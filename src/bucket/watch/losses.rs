//! What a location has lost since it was last seen. Nothing here calls AWS.

use strum::VariantArray;

use super::state::Seen;
use crate::bucket::document::Document;
use crate::bucket::evaluate::{Probe, denies};
use crate::bucket::lock::Lock;
use crate::bucket::probes::{Probes, Protection, describe};
use crate::model::error::Error;

/// A location's settings now.
pub(super) struct Reading {
    pub policy: Result<Document, Error>,
    pub is_versioned: Result<bool, Error>,
    pub sends_events: Result<bool, Error>,
}

pub(super) struct Change {
    pub now: Seen,
    /// One line each.
    pub losses: Vec<String>,
    /// Failed reads that are no loss: outages, and settings that have never been readable.
    pub untold_errors: Vec<Error>,
}

/// A setting that cannot be read keeps its last value, so that a loss in the meantime is still found later.
pub(super) fn compare(lock: &Lock, owner: &str, before: Seen, reading: Reading) -> Change {
    let (location, bucket) = (&lock.location, lock.location.bucket());
    let mut change = Change { now: before.clone(), losses: Vec::new(), untold_errors: Vec::new() };

    let setting = format!("the policy of the bucket {bucket}");
    if let Some(policy) = change.readable(setting, before.policy.is_some(), reading.policy) {
        let earlier = Document::parse(before.policy.as_deref()).unwrap_or_default();
        change.losses.extend(narrowing(lock, owner, &earlier, &policy));
        change.now.policy = Some(policy.compact());
    }

    let setting = format!("the versioning of the bucket {bucket}");
    if let Some(is_versioned) = change.readable(setting, before.is_versioned.is_some(), reading.is_versioned) {
        if before.is_versioned == Some(true) && !is_versioned {
            change.losses.push(format!("versioning is suspended in the bucket {bucket}"));
        }
        change.now.is_versioned = Some(is_versioned);
    }

    let setting = format!("the notification rules of the bucket {bucket}");
    if let Some(sends_events) = change.readable(setting, before.sends_events.is_some(), reading.sends_events) {
        if before.sends_events == Some(true) && !sends_events {
            change.losses.push(format!("the events of {location} no longer reach the guard"));
        }
        change.now.sends_events = Some(sends_events);
    }
    change
}

impl Change {
    /// Whoever weakens a bucket's policy can also deny the watch its reads, so that is a loss too.
    fn readable<T>(&mut self, setting: String, was_read_before: bool, answer: Result<T, Error>) -> Option<T> {
        match answer {
            Ok(value) => {
                self.now.unreadable.retain(|unreadable| *unreadable != setting);
                return Some(value);
            }
            Err(error) if error.is_transient() || !was_read_before => self.untold_errors.push(error),
            Err(_) if self.now.unreadable.contains(&setting) => {}
            Err(error) => {
                self.losses.push(format!("the stack can no longer read {setting}: {error}"));
                self.now.unreadable.push(setting);
            }
        }
        None
    }
}

/// A line for each protection that `before` gave and `now` does not. Admitting a listed writer is no loss.
fn narrowing(lock: &Lock, owner: &str, before: &Document, now: &Document) -> Vec<String> {
    if before.statements().is_empty() || now.means_the_same_as(before) {
        return Vec::new();
    }
    let probes = Probes::new(lock, owner, &[], &[before, now]);
    let was_denied = |probe: &Probe| denies(before, probe).is_certain();
    let mut lines = Vec::new();
    for &protection in Protection::VARIANTS {
        let requests = probes.against(protection);
        // A lock without this protection still denies some of these requests, to those who are not writers.
        if protection == Protection::KeptVersions && !requests.iter().all(was_denied) {
            continue;
        }
        if let Some(probe) = requests.iter().find(|probe| !denies(now, probe).is_certain() && was_denied(probe)) {
            let (request, objects) = (describe(probe), objects(protection));
            lines.push(format!("the bucket policy no longer denies {request} on {objects} in {}", lock.location));
        }
    }
    lines
}

fn objects(protection: Protection) -> &'static str {
    match protection {
        Protection::UnlistedWrites | Protection::DirectWrites => "manifests",
        Protection::DataWrites => "SELECT results or data files",
        Protection::AllWrites => "all objects",
        Protection::KeptVersions | Protection::Reads => "Athena's objects",
    }
}
