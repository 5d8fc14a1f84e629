//! Names the principals whom a lock would stop, from what the vault says that they wrote.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Context as _;
use futures_util::{TryStreamExt, try_join};
use strum::VariantArray;

use super::Args;
use super::receipts::{self, RecentReceipts, Written};
use crate::Time;
use crate::bucket::evaluate::Caller;
use crate::bucket::lock::{LocationType, Lock, Scope, for_every_folder};
use crate::cli::context::Context;
use crate::cli::init::roster::Roster;
use crate::cli::output::{note, table};
use crate::config;
use crate::model::check::Check;
use crate::model::keys::KeyType;
use crate::model::report::{Report, Verdict};
use crate::model::text::counted;
use crate::vault::archive::Archive;

/// Only the newest are read, so that a storm of reports does not hold up the policy that would end it.
const MAX_REPORTS: usize = 5_000;

/// What the vault holds of one principal.
#[derive(Default)]
struct Activity {
    reports: usize,
    receipts: usize,
    last: Time,
}

/// By the principal's ARN, or else its unique id.
type Stopped = BTreeMap<String, Activity>;

pub(super) async fn print(args: &Args, context: &Context, roster: &Roster<'_>, locks: &[&Lock]) -> anyhow::Result<()> {
    if locks.iter().all(|lock| lock.kind == LocationType::Data) {
        note("The guard gets no events from a data location, so it cannot say who writes there directly.");
        return Ok(());
    }
    if args.apply.skip_reports || context.settings.text(config::VAULT).is_none() {
        note("No reports were read. The queries of any writer that is not listed will fail.");
        return Ok(());
    }
    let stopped = find(args, context, roster, locks).await;
    let stopped = stopped.context("cannot tell whose queries would fail (--skip-reports goes on without knowing)")?;
    let (since, mut out) = (args.apply.since.format("%Y-%m-%d %H:%M UTC"), io::stdout());
    if stopped.is_empty() {
        return Ok(writeln!(out, "\nNo report or receipt since {since} names a writer that this would stop.")?);
    }
    let who = counted(stopped.len(), "unlisted principal has", "unlisted principals have");
    let rows = stopped.into_iter().map(|(name, Activity { reports, receipts, last })| {
        [name, reports.to_string(), receipts.to_string(), last.format("%Y-%m-%d %H:%M").to_string()]
    });
    let rows = table(&["WRITER", "REPORTS", "RECEIPTS", "LAST"], rows);
    Ok(writeln!(out, "\n{who} written here since {since}. Their queries and writes would now fail:\n{rows}\n")?)
}

async fn find(args: &Args, context: &Context, roster: &Roster<'_>, locks: &[&Lock]) -> anyhow::Result<Stopped> {
    let (reports, receipts) = try_join!(recent_reports(args, context), recent_receipts(args, context, locks))?;
    let mut stopped = Stopped::new();
    for report in &reports {
        if let Some(writer) = locks.iter().find_map(|lock| stopped_writer(report, lock)) {
            let activity = stopped.entry(name(writer)).or_default();
            activity.reports += 1;
            activity.last = activity.last.max(report.event.time.unwrap_or(report.time));
        }
    }
    for ((unique_id, written), times) in receipts.times {
        let known = roster.all().await?.iter().find(|caller| caller.unique_id == unique_id).cloned();
        let writer = known.unwrap_or(Caller { arn: String::new(), unique_id });
        if locks.iter().any(|lock| would_stop(lock, &writer, written)) {
            let activity = stopped.entry(name(writer)).or_default();
            activity.receipts += times.len();
            activity.last = times.into_iter().fold(activity.last, Time::max);
        }
    }
    Ok(stopped)
}

async fn recent_receipts(args: &Args, context: &Context, locks: &[&Lock]) -> anyhow::Result<RecentReceipts> {
    let widest = locks.iter().map(|lock| lock.options.scope).max().unwrap_or(Scope::None);
    if widest < Scope::Athena {
        return Ok(RecentReceipts::default());
    }
    let receipts =
        receipts::read(&*context.cloud.store, &context.vault()?, args.apply.since, widest < Scope::All).await?;
    if receipts.is_sample {
        note("The vault has too many receipts to read them all, so a principal that seldom writes may not be named.");
    }
    if widest == Scope::All && locks.iter().any(|lock| lock.writers.0.iter().any(|entry| entry.scope.is_some())) {
        note("A receipt does not name its location, so a writer of one location may be named for another.");
    }
    Ok(receipts)
}

/// A receipt does not say where its object is. Reports do, and they name whoever writes outside the folders that it
/// is listed for, but for a SELECT.
fn would_stop(lock: &Lock, writer: &Caller, written: Written) -> bool {
    match (lock.options.scope, written) {
        _ if lock.exempts(writer) => false,
        (Scope::All, _) => !lock.lists_anywhere(writer),
        (Scope::Athena, Written::DataFile) => {
            let all_writers = for_every_folder(lock.writers.0.iter().map(|entry| entry.pattern.clone()));
            !writer.is_in(&all_writers, &lock.location)
        }
        _ => false,
    }
}

fn name(caller: Caller) -> String {
    if caller.arn.is_empty() { caller.unique_id } else { caller.arn }
}

async fn recent_reports(args: &Args, context: &Context) -> anyhow::Result<Vec<Report>> {
    // With another list than the guard's, a writer that the guard trusts can be unlisted too.
    let verdicts =
        if args.settings.writers.is_empty() { &[Verdict::Untrusted, Verdict::Forged] } else { Verdict::VARIANTS };
    let archive = Archive::new(context.cloud.store.clone(), context.vault()?);
    let mut entries = archive.list(args.apply.since, verdicts).await?;
    if entries.len() > MAX_REPORTS {
        note(format!("Reading the newest {MAX_REPORTS} of {} reports.", entries.len()));
        entries.truncate(MAX_REPORTS);
    }
    Ok(archive.load(entries).try_collect().await?)
}

/// The principal of the report's event, if it is unlisted and the lock covers what it did.
fn stopped_writer(report: &Report, lock: &Lock) -> Option<Caller> {
    let uri = report.uri().filter(|uri| lock.location.holds(uri))?;
    if report.test.is_some() || report.has(Check::UnlistedReader) || report.has(Check::DeniedWrite) {
        return None;
    }
    let is_deletion = report.event.name.as_ref().is_some_and(|name| name.contains("ObjectRemoved"));
    let is_covered = match (lock.options.scope, KeyType::of(&uri)) {
        (Scope::All, _) | (_, KeyType::Manifest) => true,
        (Scope::Athena, KeyType::DataFile) => !is_deletion,
        _ => false,
    };
    let writer = Caller {
        arn: report.event.arn.as_ref().map(ToString::to_string).unwrap_or_default(),
        unique_id: report.event.principal.as_ref()?.unique_id().to_owned(),
    };
    (is_covered && !writer.is_in(&lock.writers, &uri) && !lock.exempts(&writer)).then_some(writer)
}
