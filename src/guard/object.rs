//! The flow for every event but a manifest's write: data files, SELECT results, deletions, and what CloudTrail shows.
//!
//! It never asks Athena, and never reads the object.

use futures_util::join;

use super::Guard;
use super::event::{Event, EventType};
use super::job::JobState;
use crate::config::{ListMatch, READERS, WRITERS};
use crate::judge::checks::origin;
use crate::judge::second_write::{self, SecondWrite};
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::keys::{self, KeyType};
use crate::model::principal::Requester;
use crate::model::receipt::{self, KeyHash, Receipt};
use crate::model::record::Write;
use crate::model::report::Report;

pub(super) async fn handle(guard: &Guard, event: &Event, state: &mut JobState) -> Result<(), Error> {
    // Neither waits for the other, so an outage of IAM holds up no receipt, and one of the vault hides no writer.
    let (second_writes, requester) = join!(keep_a_receipt(guard, event), check_the_requester(guard, event));
    let error = second_writes.as_ref().err().or(requester.as_ref().err()).cloned();
    let mut reports = second_writes.unwrap_or_default();

    let is_reported = reports.iter().any(|report| is_about(report, event));
    if let Some(report) = requester.ok().flatten().filter(|_| !is_reported)
        && guard.notifier.should_report(&report).await
    {
        reports.push(report);
    }
    guard.send(reports, state).await.into_iter().chain(error.map(Err)).collect()
}

fn is_about(report: &Report, event: &Event) -> bool {
    let etag = event.write().map(|write| write.etag);
    (report.event.time, &report.event.request_id, &report.object.etag)
        == (Some(event.time), &event.requester.request_id, &etag)
}

/// Gives a report on each second write that this event brings to light.
async fn keep_a_receipt(guard: &Guard, event: &Event) -> Result<Vec<Report>, Error> {
    let Event { uri, sequencer, time, requester, kind } = event;
    if may_hide_an_insert(event) {
        guard.vault.note_deletion(uri).await?;
    }
    let (EventType::Created { etag, .. }, Some(group), Some(new)) = (kind, receipt::group_of(uri), event.write())
    else {
        return Ok(Vec::new());
    };
    let key = KeyHash::of(uri.as_str());
    let receipt =
        Receipt { key, sequencer: sequencer.clone(), time: *time, etag: etag.clone(), requester: requester.clone() };
    // The put comes before the read, so that of two instances with a write each, at least one sees both.
    guard.vault.put_receipt(&group, &receipt).await?;
    let (receipts, _) = guard.vault.receipts_of_key(uri).await?;
    let writes = Vec::from_iter(receipts.into_iter().map(Write::from));

    let mut reports = Vec::new();
    for SecondWrite { later, earlier } in second_write::revealed_by(&new, &writes) {
        let (later, earlier) = join!(named(guard, later), named(guard, earlier));
        let findings = SecondWrite { later: &later, earlier: &earlier }.findings(uri, &guard.deployment.rules);
        let report = Report::new(Some(uri), None, findings, guard.sources.now()).on_write(&later);
        reports.push(Report { original: Some(earlier.request()), ..report });
    }
    Ok(reports)
}

/// Without its manifest, an INSERT looks like one of no rows. The manifest of a CTAS is always missed.
fn may_hide_an_insert(Event { uri, kind, .. }: &Event) -> bool {
    let is_deletion = matches!(kind, EventType::Removed | EventType::VersionRemoved);
    is_deletion && keys::is_manifest(uri) && keys::query_id(uri).is_some() && keys::table_folder(uri).is_none()
}

/// The same write, with its writer's ARN if IAM gives that soon.
async fn named(guard: &Guard, write: &Write) -> Write {
    let mut write = write.clone();
    if let Some(requester) = write.requester_mut() {
        guard.sources.directory.name(requester).await;
    }
    write
}

/// Gives a report if the principal had no business doing this.
async fn check_the_requester(guard: &Guard, event: &Event) -> Result<Option<Report>, Error> {
    let Event { uri, kind, .. } = event;
    // Anyone may run a SELECT. `verify` says whether its writer is listed.
    let is_open_to_all = matches!(KeyType::of(uri), KeyType::SelectResult(_) | KeyType::Metadata(_));
    let list_match = |requester: &Requester| match (kind, &guard.deployment.readers) {
        (EventType::DeniedWrite, _) => ListMatch::Unlisted,
        (EventType::Read, Some(readers)) => readers.list_match(requester, uri),
        _ if is_open_to_all => ListMatch::Listed,
        _ => guard.deployment.rules.list_match(requester, uri),
    };
    if list_match(&event.requester) == ListMatch::Listed {
        return Ok(None);
    }
    let mut event = event.clone();
    guard.sources.directory.identify(&mut event.requester, list_match).await?;
    let (requester, list_match) = (&event.requester, list_match(&event.requester));
    let findings = match kind {
        // denied-write
        EventType::DeniedWrite => Findings::one(Check::DeniedWrite, "a policy refused this change to a result"),
        EventType::Read => origin::of_requester(requester, list_match, Check::UnlistedReader, READERS),
        _ => origin::of_requester(requester, list_match, Check::UnlistedWriter, WRITERS),
    };
    Ok((!findings.is_empty()).then(|| event.report(findings, guard.sources.now())))
}
