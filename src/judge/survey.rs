//! Where to look for a query's files, and what a listing of those places shows.

use std::collections::{BTreeSet, HashSet};

use bytes::Bytes;
use itertools::Itertools;
use serde::Serializer;

use super::checks::contents::own_engine_ids;
use crate::Time;
use crate::config::{DATA_LOCATIONS, Rules, WATCH};
use crate::model::finding::Tally;
use crate::model::keys;
use crate::model::manifest::Manifest;
use crate::model::object::{DataFile, ETag, Listed};
use crate::model::query::{EngineId, Query};
use crate::model::uri::S3Uri;

pub(crate) const MAX_FOLDERS: usize = 1000;

/// A forgery that omits this many files is not worth a longer wait for the exact count.
const ENOUGH_OMITTED: usize = 10_000;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Places {
    /// The prefixes to list. None is under another.
    pub prefixes: Vec<S3Uri>,
    /// Why some are left out.
    pub gap: Option<String>,
}

impl Places {
    pub(crate) fn of(query: &Query, manifest: &Manifest, rules: &Rules) -> Self {
        let wanted: BTreeSet<S3Uri> = if query.exclusive {
            query.locations.iter().cloned().collect()
        } else {
            let own = manifest.sorted().filter(|entry| query.may_have_written(entry));
            own.map(keys::prefix_of_its_query).dedup().unique().take(MAX_FOLDERS + 1).filter_map(S3Uri::parse).collect()
        };
        if wanted.len() > MAX_FOLDERS {
            let gap = format!("the entries are in more than {MAX_FOLDERS} folders of a shared location, the limit");
            return Self { prefixes: Vec::new(), gap: Some(gap) };
        }
        let (mut prefixes, mut far): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|prefix| rules.reaches(prefix));
        far.retain(|prefix| !(query.exclusive && prefixes.contains(&prefix.collapsed())));
        prefixes.dedup_by(|later, earlier| earlier.holds(later));
        let gap = far.first().map(|prefix| {
            let folder = prefix.as_str().strip_suffix(prefix.file_name()).unwrap_or_default();
            format!("{folder} is outside {WATCH} and {DATA_LOCATIONS}, so it was not listed: add it to the latter")
        });
        Self { prefixes, gap }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub etag: ETag,
    pub size: u64,
    pub modified: Time,
}

/// Takes in a listing page by page, so that its memory follows the manifest's size and not the folder's.
#[derive(Debug)]
pub(crate) struct Survey {
    own_ids: HashSet<EngineId>,
    /// By the entry's rank.
    found: Vec<Option<Found>>,
    pub omitted: Tally,
    pub stray: Tally,
    /// Whether some place could not be listed.
    pub has_gap: bool,
}

impl Survey {
    pub(crate) fn new(query: &Query, manifest: &Manifest) -> Self {
        Self {
            own_ids: own_engine_ids(manifest, query).into_iter().collect(),
            found: vec![None; manifest.count()],
            omitted: Tally::default(),
            stray: Tally::default(),
            has_gap: false,
        }
    }

    pub(crate) fn add(&mut self, page: Vec<Listed>, query: &Query, manifest: &Manifest) {
        let mut rank = 0;
        for file in page {
            let uri = file.uri.as_str();
            let is_next = manifest.at_rank(rank) == Some(uri);
            if !is_next {
                rank = manifest.rank(uri);
            }
            if is_next || manifest.at_rank(rank) == Some(uri) {
                self.found[rank] = Some(Found { etag: file.etag, size: file.size, modified: file.modified });
                rank += 1;
            } else if !keys::is_no_data_file(file.uri.file_name()) {
                self.add_unlisted(&file, query);
            }
        }
    }

    fn add_unlisted(&mut self, file: &Listed, query: &Query) {
        let (uri, engine) = (file.uri.as_str(), EngineId::of(file.uri.as_str()));
        let is_own = engine.is_some_and(|id| match self.own_ids.is_empty() {
            true => query.ran(id) && query.ended_after(id),
            false => self.own_ids.contains(&id),
        });
        if is_own && file.modified <= query.latest() {
            return self.omitted.add(uri);
        }
        let is_of_the_run = file.modified >= query.earliest()
            && match engine {
                Some(id) => query.ended_after(id) && file.modified <= query.latest(),
                None => file.modified <= query.completed,
            };
        if is_own || query.exclusive && is_of_the_run {
            self.stray.add(uri);
        }
    }

    pub(crate) fn has_seen_enough(&self) -> bool {
        self.omitted.count >= ENOUGH_OMITTED
    }

    /// Whether a file that was not found is really gone.
    pub(crate) fn is_whole(&self) -> bool {
        !self.has_gap && !self.has_seen_enough()
    }

    /// Each entry, in the manifest's order, with its file if that is there.
    pub(crate) fn found<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = (&'a str, Option<&'a Found>)> {
        manifest.entries().map(|(rank, uri)| (uri, self.found[rank].as_ref()))
    }

    /// The files that were found, in the manifest's order.
    pub(crate) fn files<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = DataFile> {
        self.found(manifest).filter_map(|(uri, file)| {
            file.map(|file| DataFile { uri: uri.to_owned(), etag: file.etag.clone(), size: file.size })
        })
    }

    /// The same, as a seal stores it.
    pub(crate) fn files_json(&self, manifest: &Manifest) -> Bytes {
        let mut json = Vec::with_capacity(manifest.bytes().len() + 80 * self.found.len());
        let written = serde_json::Serializer::new(&mut json).collect_seq(self.files(manifest));
        written.expect("a file list has a JSON form");
        json.into()
    }
}
