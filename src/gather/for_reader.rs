//! The facts that a reader needs about a manifest or a SELECT result. Its query is known to have ended.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::join_all;
use futures_util::{join, try_join};

use super::files::{self, Prefetched};
use super::manifest::{self, ManifestRequest};
use super::{Gathered, Sources, key_history};
use crate::aws::Depth;
use crate::config::Rules;
use crate::judge::checks::contents::own_engine_ids;
use crate::judge::{self, Facts, QueryLookup};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::object::{Encryption, KeyVersions, Object};
use crate::model::query::{EngineId, Query, StatementKind};
use crate::model::record::Record;
use crate::model::uri::S3Uri;
use crate::model::version_lock::VersionLock;

#[derive(Clone, Copy)]
pub(crate) struct ReaderRequest<'a> {
    pub uri: &'a S3Uri,
    pub rules: &'a Rules,
    /// There is none if Athena does not know it.
    pub query: Option<&'a Query>,
    pub is_own_query: bool,
    /// A wrong guess costs one more read.
    pub expected_bytes: u64,
}

pub(crate) async fn for_reader<'a>(sources: &'a Sources, request: ReaderRequest<'_>) -> Result<Gathered<'a>, Error> {
    let may_need_no_event = request.query.filter(|query| request.is_own_query && judge::always_writes_a_result(query));
    let result = async {
        if keys::is_select_result(request.uri) {
            Ok(Gathered { facts: select_result(sources, request).await?, stored: None, _memory: None })
        } else {
            manifest_and_files(sources, request, may_need_no_event.is_some()).await
        }
    };
    let (gathered, locks) = join!(result, version_locks(sources, request, may_need_no_event));
    let mut gathered = gathered?;
    gathered.facts.version_locks = locks;
    Ok(gathered)
}

async fn manifest_and_files<'a>(
    sources: &'a Sources,
    ReaderRequest { uri, rules, query, expected_bytes, .. }: ReaderRequest<'_>,
    all_versions: bool,
) -> Result<Gathered<'a>, Error> {
    let mut prefetched =
        if all_versions { Prefetched::of_table_folder(sources, uri, Depth::Versions) } else { Prefetched::default() };
    let first_round = ManifestRequest { uri, rules, writes: &[], known_intent: None, expected_bytes };
    let mut gathered = manifest::read(sources, first_round).await?;
    let facts = &mut gathered.facts;
    if let (None, Some(query)) = (&facts.record.query, query) {
        facts.set_query(QueryLookup::Ended(query.clone()));
    }
    manifest::open_seal(sources, facts, rules).await?;
    if let Some(manifest) = facts.manifest.as_ref().filter(|_| facts.is_intact()) {
        sources.lister.first_ranges(&mut prefetched.pages, manifest);
    }

    // Versions are compared with what the events said, or stand in for events.
    let has_events = sources.vault.is_some();
    let may_be_of_no_rows = has_events && facts.query.ended().is_some_and(Query::may_write_no_manifest);
    let (is_gone, engine) = (facts.is_gone(), files_engine_id(facts));
    let metadata = key_history::needed_metadata(facts.history(rules)).filter(|_| has_events);
    let more = async {
        try_join!(
            async {
                if has_events || all_versions {
                    key_history::read_versions_and_metadata(sources, uri, metadata.as_ref()).await
                } else {
                    Ok((KeyVersions::default(), None))
                }
            },
            async {
                match &sources.vault {
                    Some(vault) if is_gone && may_be_of_no_rows => vault.was_deleted(uri).await,
                    _ => Ok(false),
                }
            },
            touched(sources, engine),
        )
    };
    let ((), more) = join!(files::read(sources, facts, rules, all_versions, prefetched), more);
    ((facts.versions, facts.metadata), facts.was_deleted, facts.touched) = more?;
    if is_gone && let Some(metadata) = &mut facts.metadata {
        facts.iam_error = manifest::identify(sources, rules, uri, metadata.writes.iter_mut()).await;
    }
    Ok(gathered)
}

fn files_engine_id(facts: &Facts) -> Option<EngineId> {
    let (manifest, query) = facts.files_to_check()?;
    own_engine_ids(manifest, query).first().copied()
}

pub(super) async fn touched(sources: &Sources, engine: Option<EngineId>) -> Result<Option<EngineId>, Error> {
    match engine.zip(sources.vault.as_ref()) {
        Some((engine, vault)) => Ok(vault.is_touched(engine).await?.then_some(engine)),
        None => Ok(None),
    }
}

/// The rows are never read. A listing shows the object, and its receipts take the place of a record.
async fn select_result(
    sources: &Sources,
    ReaderRequest { uri, rules, query, .. }: ReaderRequest<'_>,
) -> Result<Facts, Error> {
    let metadata = async {
        match keys::metadata_of(uri).filter(|_| query.is_some_and(|query| query.kind == StatementKind::Select)) {
            Some(metadata) => key_history::read(sources, &metadata).await.map(Some),
            None => Ok(None),
        }
    };
    let (result, metadata, owned) =
        try_join!(key_history::read(sources, uri), metadata, sources.owners.of_object(uri, sources.now()))?;
    let object = result.versions.versions.iter().find(|version| version.is_current()).map(|current| Object {
        etag: current.etag.clone(),
        version: current.version.clone().filter(|_| current.is_versioned()).map(|version| version.id),
        modified: current.modified,
        size: current.size,
        encryption: Encryption::default(),
        body: None,
        restored_over: None,
    });
    let record = Record { writes: result.writes, query: query.cloned(), ..Record::new(uri.clone()) };
    let mut facts = Facts::new(record, Ok(object));
    (facts.versions, facts.metadata) = (result.versions, metadata);
    facts.foreign_owner = owned.and_then(|owned| owned.foreign_owner);
    facts.iam_error = manifest::identify(sources, rules, uri, facts.record.writes.iter_mut()).await;
    Ok(facts)
}

/// A policy that cannot be read locks nothing, and the reader then waits for the guard as usual.
async fn version_locks(
    sources: &Sources,
    request: ReaderRequest<'_>,
    query: Option<&Query>,
) -> HashMap<String, VersionLock> {
    let Some(query) = query else { return HashMap::new() };
    let locations = query.locations.iter().filter(|location| request.rules.reaches(location));
    let buckets: BTreeSet<&str> = locations.chain([request.uri]).map(S3Uri::bucket).collect();
    let mut reads = Vec::new();
    for bucket in buckets {
        reads.push(async move {
            let policy = sources.cloud.store.policy(bucket).await.inspect_err(|error| tracing::debug!("{error}"));
            Some((bucket.to_owned(), VersionLock::of_policy(&policy.ok()??)))
        });
    }
    join_all(reads).await.into_iter().flatten().collect()
}
