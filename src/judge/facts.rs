//! All that a verdict on one manifest rests on.

use bytes::Bytes;

use super::{History, Survey};
use crate::config::Rules;
use crate::model::error::Fact;
use crate::model::manifest::Manifest;
use crate::model::object::{DataFile, Digest, Object};
use crate::model::query::{EngineId, Query};
use crate::model::record::Record;

#[derive(Debug)]
pub(crate) struct Facts {
    /// With the writes of the events in hand.
    pub record: Record,
    pub query: Fact<Query>,
    /// The object in place, read after the query completed.
    pub object: Fact<Object>,
    pub sha256: Option<Digest>,
    /// The canonical id of the object's owner, if that is not the bucket's owner.
    pub foreign_owner: Option<String>,
    /// Absent past the limits, and where contents are not judged.
    pub manifest: Option<Manifest>,
    /// Present if the seal is valid and could be opened.
    pub sealed: Option<Sealed>,
    pub survey: Option<Survey>,
    /// The manifest's engine id, if an unlisted principal wrote a file that has it.
    pub touched: Option<EngineId>,
    /// Why other facts are out of reach.
    pub gaps: Vec<String>,
}

/// How the object in place compares with the seal.
#[derive(Debug)]
pub(crate) enum Sealed {
    /// With the sealed file list, if the files are not all as they were.
    Same { files: Option<Vec<DataFile>> },
    /// With the sealed manifest.
    Replaced(Box<Manifest>),
}

impl Facts {
    pub(crate) fn new(record: Record, query: Fact<Query>, object: Fact<Object>) -> Self {
        Self {
            sha256: object.known().and_then(|object| object.body.as_ref()).map(Digest::of),
            record,
            query,
            object,
            foreign_owner: None,
            manifest: None,
            sealed: None,
            survey: None,
            touched: None,
            gaps: Vec::new(),
        }
    }

    pub(crate) fn history<'a>(&'a self, rules: &'a Rules) -> History<'a> {
        History { record: &self.record, query: &self.query, rules }
    }

    pub(crate) fn body(&self) -> Option<&Bytes> {
        self.object.known()?.body.as_ref()
    }

    /// Whether the object has the bytes of the record's seal, valid or not.
    pub(crate) fn has_sealed_bytes(&self) -> bool {
        self.record.seal.as_ref().is_some_and(|seal| Some(&seal.sha256) == self.sha256.as_ref())
    }
}
