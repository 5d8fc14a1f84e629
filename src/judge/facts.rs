//! All that a verdict on one manifest or SELECT result rests on.

use std::collections::HashMap;

use chrono::TimeDelta;

use super::{FileListing, History};
use crate::Time;
use crate::config::Rules;
use crate::model::error::Error;
use crate::model::manifest::Manifest;
use crate::model::object::{DataFile, Digest, ETag, KeyVersions, Object};
use crate::model::query::{EngineId, Query, QueryStatus, Running};
use crate::model::receipt::FileReceipts;
use crate::model::record::{Record, Sequencer, Write};
use crate::model::version_lock::VersionLock;

/// How far this machine's clock may be ahead of Athena's.
const CLOCK_SKEW: TimeDelta = TimeDelta::milliseconds(250);

#[derive(Debug)]
pub(crate) struct Facts {
    /// With the writes of the events in hand. A SELECT result has no stored record, and this is made of its receipts.
    pub record: Record,
    pub query: QueryLookup,
    /// The object in place.
    pub object: Result<Option<Object>, Error>,
    pub sha256: Option<Digest>,
    /// The canonical id of the object's owner, if that is not the bucket's owner.
    pub foreign_owner: Option<String>,
    /// There is none for an object that is past the limits.
    pub manifest: Option<Manifest>,
    pub seal: SealState,
    pub listing: Option<FileListing>,
    /// When that listing had been read.
    pub listed_at: Option<Time>,
    /// The seal's file list. It is read only if the listing differs from it.
    pub sealed_files: Option<Vec<DataFile>>,
    pub receipts: FileReceipts,
    /// What is known of the result's `.metadata`, where that matters.
    pub metadata: Option<KeyHistory>,
    /// Whether the vault holds the evidence of the record's intent.
    pub has_intent_evidence: bool,

    // The next four are read only for `verify`.
    pub versions: KeyVersions,
    /// Whether an event has told of the manifest's deletion.
    pub was_deleted: bool,
    /// The files' engine id, if a release that had no receipts saw an unlisted principal write a file with it.
    pub touched: Option<EngineId>,
    /// By bucket. They are read only for a reader's own query.
    pub version_locks: HashMap<String, VersionLock>,

    /// What cannot be checked, however often the guard tries.
    pub gaps: Vec<Gap>,
    /// Why the record could not be read. `record` then holds only the events in hand.
    pub record_error: Option<Error>,
    /// Why IAM did not say who some writer is.
    pub iam_error: Option<Error>,
    /// The other reads that failed.
    pub errors: Vec<Error>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum QueryLookup {
    Ended(Query),
    Running(Running),
    /// Athena does not know the id, or the key holds none.
    Unknown,
    /// The guard has put off asking, to spare Athena's quota.
    PutOff,
    Failed(Error),
}

/// How the object in place stands to the record's seal.
#[derive(Debug)]
pub(crate) enum SealState {
    /// There is no seal, or it is void or lost, or there is no object.
    Unsealed,
    /// The object has the sealed bytes.
    Intact,
    /// The object has other bytes. This is the sealed manifest, or why it cannot be read for now.
    Replaced(Result<Box<Manifest>, Error>),
}

#[derive(Debug, Default)]
pub(crate) struct KeyHistory {
    /// From its receipts.
    pub writes: Vec<Write>,
    pub versions: KeyVersions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    /// A short name that gaps with the same cure share.
    pub cause: String,
    pub message: String,
}

impl KeyHistory {
    /// A receipt has no version id, so the versions with this ETag are counted.
    pub(crate) fn has_a_receipt_for_each_version(&self, etag: &ETag) -> bool {
        let receipts = self.writes.iter().filter(|write| write.etag == *etag);
        let versions = self.versions.versions.iter().filter(|version| version.etag == *etag);
        receipts.count() >= versions.count()
    }
}

impl From<Option<QueryStatus>> for QueryLookup {
    fn from(status: Option<QueryStatus>) -> Self {
        match status {
            Some(QueryStatus::Ended(query)) => Self::Ended(query),
            Some(QueryStatus::Running(running)) => Self::Running(running),
            None => Self::Unknown,
        }
    }
}

impl QueryLookup {
    pub(crate) fn ended(&self) -> Option<&Query> {
        match self {
            Self::Ended(query) => Some(query),
            _ => None,
        }
    }
}

impl Facts {
    pub(crate) fn new(mut record: Record, object: Result<Option<Object>, Error>) -> Self {
        let in_place = object.as_ref().ok().and_then(Option::as_ref);
        let sha256 = in_place.and_then(|object| object.body.as_ref()).map(Digest::of);
        if let Some((object, sha256)) = in_place.zip(sha256.as_ref()) {
            record.note_sha256(&object.etag, sha256);
        }
        Self {
            sha256,
            query: record.query.clone().map_or(QueryLookup::Unknown, QueryLookup::Ended),
            record,
            object,
            foreign_owner: None,
            manifest: None,
            seal: SealState::Unsealed,
            listing: None,
            listed_at: None,
            sealed_files: None,
            receipts: FileReceipts::default(),
            metadata: None,
            has_intent_evidence: false,
            versions: KeyVersions::default(),
            was_deleted: false,
            touched: None,
            version_locks: HashMap::new(),
            gaps: Vec::new(),
            record_error: None,
            iam_error: None,
            errors: Vec::new(),
        }
    }

    pub(crate) fn set_query(&mut self, query: QueryLookup) {
        self.record.query = query.ended().cloned();
        self.query = query;
    }

    pub(crate) fn history<'a>(&'a self, rules: &'a Rules) -> History<'a> {
        let metadata = self.metadata.as_ref().map_or(&[][..], |metadata| &metadata.writes);
        History { record: &self.record, query: &self.query, rules, metadata }
    }

    pub(crate) fn object(&self) -> Option<&Object> {
        self.object.as_ref().ok()?.as_ref()
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.object, Ok(None))
    }

    pub(crate) fn is_intact(&self) -> bool {
        matches!(self.seal, SealState::Intact)
    }

    /// The guard checks the files of a sealed manifest only if `trusted` may have to be said again.
    pub(crate) fn needs_files_checked(&self, events: &[Sequencer]) -> bool {
        !self.is_intact() || self.record.may_owe_trusted(events)
    }

    /// Whether the object has the bytes of the record's seal, be that valid or void.
    pub(crate) fn has_sealed_bytes(&self) -> bool {
        self.record.seal.as_ref().is_some_and(|seal| Some(&seal.sha256) == self.sha256.as_ref())
    }

    /// The manifest and its query, if there are files to look at. A failed query may list files that it never wrote.
    pub(crate) fn files_to_check(&self) -> Option<(&Manifest, &Query)> {
        let query = self.query.ended().filter(|query| query.succeeded() && !query.is_client_encrypted())?;
        // What replaced a seal is compared with the seal, which says more than a listing.
        let is_replaced = matches!(self.seal, SealState::Replaced(_));
        Some((self.manifest.as_ref().filter(|_| !is_replaced)?, query))
    }

    /// Every read that failed, but for IAM's, which matters only if a verdict hangs on it.
    pub(crate) fn all_errors(&self) -> impl Iterator<Item = &Error> {
        let query = if let QueryLookup::Failed(error) = &self.query { Some(error) } else { None };
        let seal = if let SealState::Replaced(Err(error)) = &self.seal { Some(error) } else { None };
        [self.record_error.as_ref(), self.object.as_ref().err(), query, seal].into_iter().flatten().chain(&self.errors)
    }

    /// Gives the value of a read that worked, and notes the error of one that did not.
    pub(crate) fn or_note<T>(&mut self, read: Result<T, Error>) -> Option<T> {
        read.map_err(|error| self.errors.push(error)).ok()
    }
}

/// Bytes count only if they were read after the query completed. Until then, Athena may still replace them.
///
/// `was_running` says that Athena was asked after the read began, and said that the query had not ended.
pub(crate) fn was_read_after_completion(query: &Query, read_began: Time, was_running: bool) -> bool {
    !was_running && query.completed + CLOCK_SKEW <= read_began
}
