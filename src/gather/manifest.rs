//! The first round of reads: a manifest, its record, its owner and its writers.

use futures_util::future::join_all;
use futures_util::join;

use super::{Gathered, Sources, key_history};
use crate::config::{ListMatch, Rules};
use crate::judge::{Facts, Gap, SealState};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::manifest::{MAX_BYTES, Manifest};
use crate::model::principal::Requester;
use crate::model::record::{Intent, Record, Write};
use crate::model::uri::S3Uri;
use crate::vault::Stored;

/// Any read may take this much without asking the budget twice.
const SMALL_BYTES: u64 = 256 << 10;
const MAX_READS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct ManifestRequest<'a> {
    pub uri: &'a S3Uri,
    pub rules: &'a Rules,
    /// To be added to the record.
    pub writes: &'a [Write],
    /// An intent that is known to be older than this read.
    pub known_intent: Option<&'a Intent>,
    /// A wrong guess costs one more read.
    pub expected_bytes: u64,
}

/// The reads are made at the same time, and made again if their answers do not fit together.
pub(super) async fn read<'a>(sources: &'a Sources, request: ManifestRequest<'_>) -> Result<Gathered<'a>, Error> {
    let ManifestRequest { uri, rules, writes, .. } = request;
    let mut room = request.expected_bytes.clamp(SMALL_BYTES, MAX_BYTES);
    let mut known_intent = request.known_intent.cloned();
    for _ in 0..MAX_READS {
        let mut memory = sources.budget.reserve(room).await;
        let mut writes = writes.to_vec();
        let (stored, object, owned, iam_error) = join!(
            load(sources, uri),
            sources.cloud.store.get(uri, room.min(MAX_BYTES)),
            sources.owners.of_object(uri, sources.now()),
            identify(sources, rules, uri, writes.iter_mut()),
        );
        let record_error = stored.as_ref().err().cloned();
        let stored = stored.ok().flatten();
        let mut facts = Facts::new(with_writes(stored.as_ref(), uri, writes), object);
        (facts.record_error, facts.iam_error) = (record_error, iam_error);
        let owned = facts.or_note(owned).flatten();

        let needed = bytes_needed(&facts);
        let is_the_same_object =
            owned.as_ref().zip(facts.object()).is_none_or(|(owned, object)| owned.etag.as_ref() == Some(&object.etag));
        // The object tells the outcome of an intent only if it was read after the intent was saved.
        let is_newer_than_the_intent = facts.record.intent.is_none() || facts.record.intent == known_intent;
        if needed > room || !is_the_same_object || !is_newer_than_the_intent {
            (room, known_intent) = (room.max(needed), facts.record.intent);
            continue;
        }

        memory.shrink_to(needed);
        facts.foreign_owner = owned.and_then(|owned| owned.foreign_owner);
        if facts.iam_error.is_none() {
            facts.iam_error = identify_earlier_writers(sources, rules, &mut facts.record).await;
        }
        let body = facts.object().and_then(|object| object.body.clone());
        facts.manifest = keys::query_id(uri).and(body).and_then(Manifest::parse);
        return Ok(Gathered { facts, stored, _memory: Some(memory) });
    }
    Err(Error::Transient(format!("{uri} keeps changing")))
}

async fn load(sources: &Sources, uri: &S3Uri) -> Result<Option<Stored>, Error> {
    match &sources.vault {
        Some(vault) => vault.load(uri).await,
        None => Ok(None),
    }
}

fn with_writes(stored: Option<&Stored>, uri: &S3Uri, writes: Vec<Write>) -> Record {
    let mut record = stored.map_or_else(|| Record::new(uri.clone()), |stored| stored.record.clone());
    record.resume_format_1(&Vec::from_iter(writes.iter().map(|write| write.sequencer.clone())));
    writes.into_iter().for_each(|write| record.add_write(write));
    record
}

/// Puts an ARN to each writer. Gives IAM's error, if an allow-list cannot do without its answer.
pub(super) async fn identify(
    sources: &Sources,
    rules: &Rules,
    uri: &S3Uri,
    writes: impl Iterator<Item = &mut Write>,
) -> Option<Error> {
    let mut lookups = Vec::new();
    for requester in writes.filter_map(Write::requester_mut) {
        lookups.push(sources.directory.identify(requester, |requester| rules.list_match(requester, uri)));
    }
    join_all(lookups).await.into_iter().find_map(Result::err)
}

/// The same for the writers on record whom an allow-list cannot place yet.
pub(super) async fn identify_earlier_writers(sources: &Sources, rules: &Rules, record: &mut Record) -> Option<Error> {
    let Record { uri, writes, .. } = record;
    let is_unknown = |requester: &Requester| rules.list_match(requester, uri) == ListMatch::Unknown;
    identify(sources, rules, uri, writes.iter_mut().filter(|write| write.requester().is_some_and(is_unknown))).await
}

/// How many bytes of manifest, in place and sealed, it takes to judge these facts.
fn bytes_needed(facts: &Facts) -> u64 {
    let Some(object) = facts.object() else { return 0 };
    let in_place = if object.size <= MAX_BYTES { object.size } else { 0 };
    // The seal is only compared with, which takes a fraction of what judging it would.
    let sealed = facts.record.seal.as_ref().filter(|_| !facts.has_sealed_bytes()).map_or(0, |seal| seal.size / 4);
    in_place + sealed
}

/// Finds how the object stands to the seal, and reads the sealed manifest if they differ. The query must be known.
pub(super) async fn open_seal(sources: &Sources, facts: &mut Facts, rules: &Rules) -> Result<(), Error> {
    // Only then can the `.metadata` void a seal, so no other restore waits for this read.
    if facts.record.seal.is_some() && facts.history(rules).has_writes_before_the_original() {
        facts.metadata = key_history::read_receipts(sources, keys::metadata_of(&facts.record.uri).as_ref()).await?;
    }
    let seal = facts.history(rules).valid_seal().filter(|_| facts.object().is_some());
    let Some((seal, vault)) = seal.zip(sources.vault.as_ref()) else { return Ok(()) };
    let uri = &facts.record.uri;
    if !facts.has_sealed_bytes() {
        match vault.sealed_manifest(uri, seal).await {
            Err(Error::Permanent(message)) => facts.gaps.push(Gap { cause: "lost-seal".into(), message }),
            sealed => facts.seal = SealState::Replaced(sealed.map(Box::new)),
        }
        return Ok(());
    }
    let is_stored = if seal.proof.is_some() { Ok(true) } else { vault.has_seal_objects(uri, seal).await };
    if facts.or_note(is_stored) == Some(true) {
        facts.seal = SealState::Intact;
    }
    Ok(())
}
