//! What really happened to one query.

use bytes::Bytes;
use tokio::time::Instant;

use super::history::{Act, Claim};
use crate::model::object::{Digest, ETag};
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use crate::suite::fake::Change;
use crate::suite::world::{Course, Query, STRANGER, seconds};
use crate::verify::{Reply, Status};

pub struct Truth {
    pub query: Query,
    pub by_athena: Vec<Change>,
    pub by_others: Vec<(Act, Change)>,
    /// What readers were told. The last was told once the queue was empty and AWS was well.
    pub answers: Vec<Answer>,
    /// The same for readers of the query's whole folder. A SELECT has none.
    pub folder_answers: Vec<Answer>,
}

#[derive(Debug)]
pub struct Answer {
    pub claim: Claim,
    pub began: Instant,
    /// How many changes S3 had seen when the reader had its answer.
    pub changes_by_its_end: usize,
    pub reply: Reply,
}

pub fn body(write: &Change) -> &Bytes {
    &write.wrote.as_ref().expect("the change is a write").body
}

pub fn etag(change: &Change) -> Option<&ETag> {
    change.wrote.as_ref().map(|version| &version.etag)
}

impl Truth {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.by_athena.iter().chain(self.tampering())
    }

    pub fn tampering(&self) -> impl Iterator<Item = &Change> {
        self.by_others.iter().map(|(_, change)| change)
    }

    pub fn manifest_writes(&self) -> impl Iterator<Item = &Change> {
        self.changes().filter(|change| change.uri == self.query.manifest() && change.wrote.is_some())
    }

    /// Athena's last write of the manifest or SELECT result.
    pub fn athenas_result(&self) -> Option<&Change> {
        self.athenas_write_of(&self.query.manifest())
    }

    /// The last, if there were several.
    pub fn athenas_write_of(&self, key: &S3Uri) -> Option<&Change> {
        self.by_athena.iter().rfind(|change| change.uri == *key && change.wrote.is_some())
    }

    pub fn athenas_last_change(&self) -> usize {
        self.by_athena.last().map_or(0, |change| change.number)
    }

    pub fn ran_once(&self) -> bool {
        !matches!(self.query.course, Course::Retried | Course::RetriedLeavingFiles)
    }

    pub fn is_trusted_at_last(&self) -> bool {
        self.answers.last().is_some_and(|answer| answer.reply.status == Status::Trusted)
    }

    pub fn is_subject_of(&self, report: &Report) -> bool {
        let subject = report.uri();
        self.changes().any(|change| Some(&change.uri) == subject.as_ref())
    }

    pub fn is_early(&self, write: &Change) -> bool {
        write.at <= self.query.completed() + seconds(5)
    }

    /// Until the other events are in, any listed write of about the right time can pass for Athena's.
    pub fn could_be_athenas(&self, write: &Change, sha256: &Digest) -> bool {
        write.by != STRANGER && self.is_early(write) && Digest::of(body(write)) == *sha256
    }
}
