//! The facts that the guard needs about a manifest whose events it has in hand.

use std::sync::Arc;
use std::time::Duration;

use futures_util::join;
use tokio::time::{Instant, sleep};

use super::files::{self, Prefetched};
use super::manifest::{self, ManifestRequest};
use super::{Gathered, Sources, key_history};
use crate::aws::task::Task;
use crate::aws::{Athena, Depth};
use crate::config::{ListMatch, Rules};
use crate::judge::{self, Facts, QueryLookup};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::principal::Requester;
use crate::model::query::{QueryId, QueryStatus};
use crate::model::record::{Intent, Sequencer, Write};
use crate::model::uri::S3Uri;

/// An event often comes just before its query completes, so a listed writer's query is polled for this long.
const POLL_FOR: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(80);

#[derive(Clone, Copy)]
pub(crate) struct GuardRequest<'a> {
    pub uri: &'a S3Uri,
    pub rules: &'a Rules,
    /// The writes of the events in hand.
    pub writes: &'a [Write],
    /// All of those events, deletions too.
    pub events: &'a [Sequencer],
    /// The intent that this guard has just saved, if this is the read that follows its attempt.
    pub own_intent: Option<&'a Intent>,
    /// The evidence that it stored for that attempt.
    pub own_evidence: Option<&'a S3Uri>,
}

/// Athena's answer, and whether the query was still running when it was first asked.
type Polled = (Option<QueryStatus>, bool);

pub(crate) async fn for_guard<'a>(sources: &'a Sources, request: GuardRequest<'_>) -> Result<Gathered<'a>, Error> {
    let GuardRequest { uri, rules, writes, events, own_intent, own_evidence } = request;
    let expected_bytes = writes.iter().filter_map(|write| write.size).max().unwrap_or_default();
    let first_round = ManifestRequest { uri, rules, writes, known_intent: own_intent, expected_bytes };

    // A listed writer's manifest is nearly always new and genuine, so the later reads start with the first.
    let began = sources.now();
    let (mut polling, mut prefetched) = (None, Prefetched::default());
    if own_intent.is_none() && has_listed_writer(sources, request) {
        polling = keys::query_id(uri).map(|id| poll(sources.cloud.athena.clone(), id, POLL_FOR));
        prefetched = Prefetched::of_table_folder(sources, uri, Depth::All);
    }
    let mut gathered = manifest::read(sources, first_round).await?;

    let mut was_running = false;
    if gathered.facts.record.query.is_none() {
        if let Some(manifest) = gathered.facts.manifest.as_ref().filter(|_| polling.is_some()) {
            sources.lister.first_ranges(&mut prefetched.pages, manifest);
        }
        let query;
        (query, was_running) = ask_athena(sources, request, polling).await;
        gathered.facts.set_query(query);
    }
    if gathered.facts.query.ended().is_some_and(|query| !judge::was_read_after_completion(query, began, was_running)) {
        let query = gathered.facts.query.clone();
        drop(gathered);
        (gathered, prefetched) = (manifest::read(sources, first_round).await?, Prefetched::default());
        gathered.facts.set_query(query);
    }

    let facts = &mut gathered.facts;
    manifest::open_seal(sources, facts, rules).await?;
    find_intent_evidence(sources, facts, own_evidence).await?;
    if facts.needs_files_checked(events) && facts.files_to_check().is_some() {
        let metadata = key_history::needed_metadata(facts.history(rules));
        let ((), metadata) = join!(
            files::read(sources, facts, rules, false, prefetched),
            key_history::read_receipts(sources, metadata.as_ref()),
        );
        if let Some(metadata) = facts.or_note(metadata) {
            facts.metadata = metadata;
        }
    }
    Ok(gathered)
}

/// It goes by what IAM has said so far, and makes no call.
fn has_listed_writer(sources: &Sources, GuardRequest { uri, rules, writes, .. }: GuardRequest) -> bool {
    writes.iter().filter_map(Write::requester).cloned().any(|mut requester: Requester| {
        sources.directory.identify_from_cache(&mut requester);
        rules.list_match(&requester, uri) == ListMatch::Listed
    })
}

async fn ask_athena(
    sources: &Sources,
    request: GuardRequest<'_>,
    polling: Option<Task<Polled>>,
) -> (QueryLookup, bool) {
    let Some(id) = keys::query_id(request.uri) else { return (QueryLookup::Unknown, false) };
    let athena = sources.cloud.athena.clone();
    let polling = match polling {
        Some(polling) => polling,
        None if has_listed_writer(sources, request) => poll(athena, id, POLL_FOR),
        None if sources.lookups_for_strangers.try_take().await => poll(athena, id, Duration::ZERO),
        None => return (QueryLookup::PutOff, false),
    };
    match polling.result().await {
        Ok((status, was_running)) => (status.into(), was_running),
        Err(error) => (QueryLookup::Failed(error), false),
    }
}

fn poll(athena: Arc<dyn Athena>, id: QueryId, for_at_least: Duration) -> Task<Polled> {
    let deadline = Instant::now() + for_at_least;
    Task::start(async move {
        let (mut pause, mut was_running) = (FIRST_PAUSE, false);
        loop {
            let status = athena.execution(&id).await?.map(QueryStatus::from);
            if !matches!(status, Some(QueryStatus::Running(_))) || Instant::now() >= deadline {
                return Ok((status, was_running));
            }
            sleep(pause.min(deadline - Instant::now())).await;
            (pause, was_running) = (pause * 3 / 2, true);
        }
    })
}

async fn find_intent_evidence(sources: &Sources, facts: &mut Facts, known: Option<&S3Uri>) -> Result<(), Error> {
    let Some((intent, vault)) = facts.record.intent.as_ref().zip(sources.vault.as_ref()) else { return Ok(()) };
    if let Some(place) = vault.evidence_of(&facts.record.uri, &intent.report) {
        facts.has_intent_evidence = known == Some(&place) || vault.has_evidence(&place).await?;
    }
    Ok(())
}
