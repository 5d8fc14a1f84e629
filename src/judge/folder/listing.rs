//! The files that a reader of some folders would take.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use crate::Time;
use crate::judge::FoundFile;
use crate::model::keys;
use crate::model::object::Listed;
use crate::model::query::EngineId;
use crate::model::uri::{S3Uri, file_name};

/// One folder, or the locations of a table and its partitions.
pub(crate) struct Folders(HashSet<String>);

impl Folders {
    pub(crate) fn new(folders: impl IntoIterator<Item = S3Uri>) -> Self {
        Self(folders.into_iter().map(|folder| folder.to_string()).collect())
    }

    /// What to list. None of these is under another.
    pub(crate) fn prefixes(&self) -> Vec<S3Uri> {
        let mut prefixes = self.0.iter().filter_map(|folder| S3Uri::parse(folder)).sorted().collect_vec();
        prefixes.dedup_by(|later, earlier| earlier.holds(later));
        prefixes
    }

    /// A name hides a file only below a location. A partition's own location may have any name.
    pub(crate) fn shows(&self, file: &Listed) -> bool {
        let name = file.uri.file_name();
        // What is named like a folder's marker and has bytes is no marker.
        if keys::starts_as_hidden(name) || keys::is_hidden(name) && file.size == 0 {
            return false;
        }
        let mut folder = file.uri.as_str().strip_suffix(name).unwrap_or_default();
        while !self.0.contains(folder) {
            let Some(path) = folder.strip_suffix('/').filter(|path| !keys::starts_as_hidden(file_name(path))) else {
                return false;
            };
            folder = &path[..path.len() - file_name(path).len()];
        }
        true
    }
}

pub(crate) struct FolderListing {
    /// Sorted by URI.
    pub(super) files: Vec<(S3Uri, FoundFile)>,
    /// The reader takes files from before this time as they are.
    since: Option<Time>,
    pub(super) began: Time,
}

impl FolderListing {
    pub(crate) fn new(mut files: Vec<(S3Uri, FoundFile)>, since: Option<Time>, began: Time) -> Self {
        files.sort_by(|(a, _), (b, _)| a.cmp(b));
        Self { files, since, began }
    }

    pub(super) fn is_taken_as_it_is(&self, file: &FoundFile) -> bool {
        self.since.is_some_and(|since| file.modified < since)
    }

    /// The engine ids of the files that need a seal.
    pub(crate) fn engine_ids(&self) -> BTreeSet<EngineId> {
        let to_check = self.files.iter().filter(|(_, file)| !self.is_taken_as_it_is(file));
        to_check.filter_map(|(uri, _)| EngineId::of(uri.as_str())).dedup().collect()
    }

    pub(super) fn position(&self, uri: &str) -> Option<usize> {
        self.files.binary_search_by(|(listed, _)| listed.as_str().cmp(uri)).ok()
    }

    /// Whether this file is there, and needs proof.
    pub(crate) fn must_prove(&self, uri: &str) -> bool {
        self.position(uri).is_some_and(|position| !self.is_taken_as_it_is(&self.files[position].1))
    }
}
