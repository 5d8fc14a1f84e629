//! What one query's seal says of the files in a folder. The rules are those for a manifest, less the ones about the
//! object in place: a reader of the folder never opens the manifest, and it may have expired.

use std::collections::HashSet;

use super::FolderListing;
use crate::judge::answer::{Awaits, Doubt, Reader, writers_are_proven};
use crate::judge::checks::{files, origin};
use crate::judge::proof::{self, FileProofs};
use crate::judge::{Facts, FoundFile};
use crate::model::finding::{Finding, Findings, Tally};
use crate::model::object::DataFile;
use crate::model::query::{EngineId, QueryId};
use crate::model::uri::file_name;

pub(crate) struct SealedFiles {
    pub(super) engine: EngineId,
    pub(super) query: QueryId,
    /// The positions in the listing of the files that this seal accounts for, rightly or not.
    pub(super) positions: Vec<usize>,
    /// What is against the query itself, or against the writer of its manifest.
    pub(super) findings: Findings,
    pub(super) changed: Tally,
    pub(super) written_again: Tally,
    pub(super) missing: Tally,
    pub(super) proofs: FileProofs,
    /// Whether every file is proven, if the reader can do without what is not.
    pub(super) is_proven: Result<bool, Doubt>,
}

impl SealedFiles {
    /// Gives `None` unless the record has a valid seal of files with this engine id.
    pub(crate) fn judge(facts: &Facts, engine: EngineId, listing: &FolderListing, reader: Reader) -> Option<Self> {
        let history = facts.history(reader.rules);
        let (seal, original, query) = (history.valid_seal()?, history.original()?, facts.query.ended()?);
        let has_the_engine_id = |file: &&DataFile| EngineId::of(&file.uri) == Some(engine);
        let mut sealed = facts.sealed_files.iter().flatten().filter(has_the_engine_id).peekable();
        sealed.peek()?;
        let mut judged = Self {
            engine,
            query: query.id.clone(),
            positions: Vec::new(),
            findings: Findings::default(),
            changed: Tally::default(),
            written_again: Tally::default(),
            missing: Tally::default(),
            proofs: FileProofs::default(),
            is_proven: Ok(true),
        };
        let (mut unchanged, mut gone, mut folders_in_use) =
            (Vec::<(&str, &FoundFile)>::new(), Vec::new(), HashSet::new());
        for DataFile { uri, etag, size } in sealed {
            let Some(position) = listing.position(uri) else {
                gone.push(uri.as_str());
                continue;
            };
            folders_in_use.insert(folder_of(uri));
            let file = &listing.files[position].1;
            if listing.is_taken_as_it_is(file) {
                continue;
            }
            judged.positions.push(position);
            if (&file.etag, file.size) != (etag, *size) {
                judged.changed.add(uri);
            } else if file.modified > query.latest() {
                judged.written_again.add(uri);
            } else {
                unchanged.push((uri, file));
            }
        }
        if judged.positions.is_empty() {
            return Some(judged);
        }

        let findings = origin::of_write(history, original).and(origin::of_original(history, original));
        let name_the_manifest = |finding| Finding { examples: vec![facts.record.uri.to_string()], ..finding };
        judged.findings =
            Findings::default().and(findings.and(files::of_touched(facts)).into_iter().map(name_the_manifest));
        let sources = proof::Sources {
            caller: original.principal(),
            receipts: &facts.receipts,
            plan: proof::plan_of_seal(seal, reader.rules),
            has_fresh_versions: false,
        };
        judged.proofs = FileProofs::of(unchanged.into_iter(), sources);
        judged.is_proven = writers_are_proven(facts, Some(&judged.proofs), query, reader);

        if !gone.is_empty() && listing.began < query.completed {
            let message = "it ended while the folder was being listed".into();
            judged.is_proven = judged.is_proven.and(Err(Doubt { cause: "running", message, awaits: Awaits::Time }));
        } else {
            // Tools drop whole partitions, so only a file whose siblings remain is missed.
            judged.missing = gone.into_iter().filter(|uri| folders_in_use.contains(folder_of(uri))).collect();
        }
        Some(judged)
    }
}

fn folder_of(uri: &str) -> &str {
    &uri[..uri.len() - file_name(uri).len()]
}
