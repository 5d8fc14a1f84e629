//! What a listing of a query's places shows. It is taken in page by page, so that its memory follows the size of the
//! manifest and not that of the folder.

use std::collections::HashSet;

use bytes::Bytes;
use serde::Serializer;

use super::checks::contents::own_engine_ids;
use crate::Time;
use crate::model::finding::Tally;
use crate::model::keys;
use crate::model::manifest::Manifest;
use crate::model::object::{DataFile, ETag, Listed};
use crate::model::query::{EngineId, Query};

/// A forgery that omits this many files is not worth a longer wait for the exact count.
const ENOUGH_OMITTED: usize = 10_000;

/// A data file that is in place.
#[derive(Clone, Debug)]
pub(crate) struct FoundFile {
    pub etag: ETag,
    pub size: u64,
    pub modified: Time,
    /// How many versions the listing showed. It is 0 in a listing of objects.
    pub versions: u32,
    /// Whether a write to the key may have left no version behind.
    pub has_null_version: bool,
    pub has_two_etags: bool,
}

impl FoundFile {
    pub(crate) fn new(current: Listed) -> Self {
        let (versions, has_null_version) = (u32::from(current.version.is_some()), !current.is_versioned());
        let Listed { etag, size, modified, .. } = current;
        Self { etag, size, modified, versions, has_null_version, has_two_etags: false }
    }

    pub(crate) fn add_older_version(&mut self, older: &Listed) {
        self.versions += 1;
        self.has_null_version |= !older.is_versioned();
        self.has_two_etags |= older.etag != self.etag;
    }
}

#[derive(Debug)]
pub(crate) struct FileListing {
    own_ids: HashSet<EngineId>,
    /// By the entry's rank.
    found: Vec<Option<FoundFile>>,
    omitted: Tally,
    /// Files of the run that are named `<entry>.<extension>`, each with the rank of that entry.
    copies: Vec<(usize, String)>,
    pub stray: Tally,
    /// Whether some place could not be listed.
    pub has_gap: bool,
}

impl FileListing {
    pub(crate) fn new(query: &Query, manifest: &Manifest) -> Self {
        Self {
            own_ids: own_engine_ids(manifest, query).into_iter().collect(),
            found: vec![None; manifest.count()],
            omitted: Tally::default(),
            copies: Vec::new(),
            stray: Tally::default(),
            has_gap: false,
        }
    }

    /// The pages of one key's versions must come in their order.
    pub(crate) fn add(&mut self, page: Vec<Listed>, query: &Query, manifest: &Manifest) {
        // A page is sorted as the entries are, so the next entry is a good guess that saves a search.
        let mut next_rank = 0;
        for file in page {
            let uri = file.uri.as_str();
            let rank = if manifest.at_rank(next_rank) == Some(uri) { Some(next_rank) } else { manifest.rank_of(uri) };
            match rank {
                Some(rank) if file.is_current() => {
                    self.found[rank] = Some(FoundFile::new(file));
                    next_rank = rank + 1;
                }
                Some(rank) => self.found[rank].iter_mut().for_each(|found| found.add_older_version(&file)),
                None if file.is_current() && !keys::is_no_data_file(file.uri.file_name()) => {
                    self.add_unlisted(&file, query, manifest);
                }
                None => {}
            }
        }
    }

    fn add_unlisted(&mut self, file: &Listed, query: &Query, manifest: &Manifest) {
        let (uri, engine) = (file.uri.as_str(), EngineId::of(file.uri.as_str()));
        let is_dated_in_the_run = file.modified <= query.latest();
        // Pipelines give a result's files an extension by copying them, and then delete the listed ones.
        if let Some(rank) = rank_without_extensions(uri, manifest) {
            self.copies.extend(is_dated_in_the_run.then(|| (rank, uri.to_owned())));
            return;
        }
        let has_own_id = engine.is_some_and(|id| {
            if self.own_ids.is_empty() { query.ran(id) && query.ended_after(id) } else { self.own_ids.contains(&id) }
        });
        if has_own_id && is_dated_in_the_run {
            return self.omitted.add(uri);
        }
        let was_written_meanwhile = match engine {
            Some(id) => query.ended_after(id) && is_dated_in_the_run,
            None => file.modified <= query.completed,
        };
        if has_own_id || query.exclusive && file.modified >= query.earliest() && was_written_meanwhile {
            self.stray.add(uri);
        }
    }

    /// The query's files that the manifest lacks. A file that was only renamed is none of them.
    pub(crate) fn omitted(&self) -> Tally {
        let mut omitted = self.omitted.clone();
        self.copies.iter().filter(|(rank, _)| self.found[*rank].is_some()).for_each(|(_, uri)| omitted.add(uri));
        omitted
    }

    pub(crate) fn has_seen_enough(&self) -> bool {
        self.omitted.count >= ENOUGH_OMITTED || self.copies.len() >= ENOUGH_OMITTED + self.found.len()
    }

    /// Whether a file that was not found is really gone.
    pub(crate) fn is_whole(&self) -> bool {
        !self.has_gap && !self.has_seen_enough()
    }

    /// The entries that are there, in the manifest's order.
    pub(crate) fn found<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = (&'a str, &'a FoundFile)> {
        manifest.entries().filter_map(|(rank, uri)| Some((uri, self.found[rank].as_ref()?)))
    }

    pub(crate) fn not_found<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = &'a str> {
        manifest.entries().filter(|(rank, _)| self.found[*rank].is_none()).map(|(_, uri)| uri)
    }

    pub(crate) fn files<'a>(&'a self, manifest: &'a Manifest) -> impl Iterator<Item = DataFile> {
        self.found(manifest).map(|(uri, file)| DataFile {
            uri: uri.to_owned(),
            etag: file.etag.clone(),
            size: file.size,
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

/// The rank of the entry that `uri` would be without one or more of its extensions.
fn rank_without_extensions(uri: &str, manifest: &Manifest) -> Option<usize> {
    let name_start = uri.rfind('/')?;
    let dots = uri[name_start..].match_indices('.').map(|(at, _)| name_start + at);
    dots.take(4).find_map(|dot| manifest.rank_of(&uri[..dot]))
}
