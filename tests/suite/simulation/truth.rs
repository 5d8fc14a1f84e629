//! What really happened to one query, and the limits that follow from it.

use crate::model::object::Digest;
use crate::model::report::Report;
use bytes::Bytes;
use itertools::Itertools;

use super::history::Act;
use crate::suite::fake::{Change, Version};
use crate::suite::world::{Query, STRANGER, WATCHED, seconds};

pub struct Truth {
    pub query: Query,
    pub by_athena: Vec<Change>,
    pub by_others: Vec<(Act, Change)>,
    /// What readers were told along the way.
    pub answers: Vec<Report>,
    /// What a reader is told once the queue is empty and AWS is well.
    pub last_answer: Report,
}

pub fn body(write: &Change) -> &Bytes {
    &write.wrote.as_ref().expect("the change is a write").body
}

impl Truth {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.by_athena.iter().chain(self.by_others.iter().map(|(_, change)| change))
    }

    pub fn manifest_writes(&self) -> impl Iterator<Item = &Change> {
        self.changes().filter(|change| change.uri == self.query.manifest() && change.wrote.is_some())
    }

    pub fn is_subject_of(&self, report: &Report) -> bool {
        let subject = report.uri();
        self.changes().any(|change| Some(&change.uri) == subject.as_ref())
    }

    /// Whether `manifest` lists each of the query's files once, and nothing else.
    pub fn is_whole(&self, manifest: &Bytes) -> bool {
        String::from_utf8_lossy(manifest).lines().sorted().eq(self.query.body().lines().sorted())
    }

    /// Until the other events are in, any listed write of about the right time can pass for Athena's.
    pub fn could_be_athenas(&self, write: &Change, sha256: &Digest) -> bool {
        write.by != STRANGER && write.at <= self.query.completed() + seconds(5) && Digest::of(body(write)) == *sha256
    }

    /// Changes to data files that their dates cannot give away. A deletion has no date.
    pub fn limit_tampering_in_the_run(&self) -> impl Iterator<Item = &Change> {
        let changes = self.by_others.iter().map(|(_, it)| it).filter(|it| it.uri != self.query.manifest());
        changes.filter(|change| change.at <= self.query.completed() + seconds(1) || change.wrote.is_none())
    }

    pub fn limit_unseen_tampering(&self) -> bool {
        let is_seen = |it: &Change| it.by == STRANGER && it.wrote.is_some() && it.uri.as_str().starts_with(WATCHED);
        self.limit_tampering_in_the_run().any(|change| !is_seen(change))
    }

    /// A change is conditional on an ETag, which cannot tell Athena's version from a copy that was just deleted.
    pub fn limit_twin(&self, remedy: &Change) -> bool {
        let etag = |version: &Option<Version>| version.as_ref().map(|it| it.etag.clone());
        self.by_others
            .iter()
            .any(|(act, it)| *act == Act::DeleteVersion && etag(&it.displaced) == etag(&remedy.displaced))
    }

    pub fn limit_passes_for_a_retry(&self) -> bool {
        // After a listed caller's write, that of another principal is `second-writer`.
        let passes = |by: &str| by != STRANGER && [by, STRANGER].contains(&self.query.caller);
        let is_like_a_retry = |write: &Change| passes(write.by.as_str()) && write.at <= self.query.completed();
        let mut forgeries = self.by_others.iter().filter(|(act, _)| matches!(act, Act::Forge(_) | Act::Storm));
        self.query.is_shared() && forgeries.any(|(_, write)| is_like_a_retry(write))
    }
}
