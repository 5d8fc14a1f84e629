//! `manifest-guard reports`.

mod render;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use strum::VariantArray;

use anyhow::bail;
use chrono::{Days, NaiveDate};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::StreamExt;
use itertools::Itertools;

use self::render::{Counts, Format, Rows};
use super::context::{Target, VaultFlags};
use super::output::{note, since};
use crate::Time;
use crate::model::arn::Arn;
use crate::model::report::{Report, Verdict};
use crate::model::text::counted;
use crate::vault::archive::{Archive, Entry};

/// A busy vault has thousands of trusted reports a day, which nobody reads in a table.
const TABLE_ROWS: usize = 200;
/// If this many reads fail in a row, the cause is not the reports.
const MAX_REFUSALS: usize = 10;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The start of the period: a span back from now (36h), a day in UTC (2027-01-31) or an RFC 3339 time
    #[arg(long, value_name = "WHEN", default_value = "7d", value_parser = since)]
    since: Time,
    /// The end of the period, in the same forms. A day is included [default: now]
    #[arg(long, value_name = "WHEN", value_parser = until)]
    until: Option<Time>,
    /// Only these verdicts, separated by commas
    #[arg(long, value_name = "VERDICTS", value_delimiter = ',', ignore_case = true, value_parser = verdict())]
    verdict: Vec<Verdict>,
    /// Only principals whose ARN, unique id or session name contains this, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = principal)]
    principal: Option<String>,
    /// Only the newest N [default: all, but a table has at most 200 rows, and alerts get them first]
    #[arg(long, value_name = "N", conflicts_with = "summary")]
    limit: Option<NonZeroUsize>,
    /// Count the reports by day and verdict
    #[arg(long)]
    summary: bool,
    /// Print each report, or the summary, as one line of JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    settings: VaultFlags,
}

/// `--until 2027-01-31` means the end of that day.
fn until(text: &str) -> Result<Time, String> {
    let is_day = text.trim().parse::<NaiveDate>().is_ok();
    let time = since(text)?;
    if is_day { time.checked_add_days(Days::new(1)).ok_or("it is too far off".into()) } else { Ok(time) }
}

fn verdict() -> impl TypedValueParser<Value = Verdict> {
    let names = PossibleValuesParser::new(Verdict::VARIANTS.iter().map(|verdict| verdict.into_str()));
    names.try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

/// CloudTrail and `aws sts get-caller-identity` give a session's ARN, which no report holds, so its role is taken.
fn principal(text: &str) -> Result<String, &'static str> {
    let role = text.split_once(":assumed-role/").and_then(|(_, session)| session.split('/').next());
    let wanted = role.map_or_else(|| text.to_owned(), |name| format!("/{name}")).trim().to_lowercase();
    if wanted.is_empty() { Err("it is empty") } else { Ok(wanted) }
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    if let Some(until) = args.until.filter(|until| *until <= args.since) {
        bail!("the period would end at {} and start at {}: give an earlier --since", utc(until), utc(args.since));
    }
    let context = target.open(&args.settings.clone().into()).await?;
    let archive = Archive::new(context.cloud.store.clone(), context.vault()?);
    let verdicts = if args.verdict.is_empty() { Verdict::VARIANTS } else { &args.verdict };
    let entries = archive.list_between(args.since, args.until.unwrap_or(Time::MAX_UTC), verdicts).await?;
    let format = match (args.json, args.csv) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => Format::Table,
    };
    let mut out = BufWriter::new(io::stdout());
    let unreadable = match args.summary {
        true => summarise(&args, &archive, entries, (verdicts, format), &mut out).await?,
        false => list(&args, &archive, entries, format, &mut out).await?,
    };
    out.flush()?;
    if unreadable > 0 {
        bail!("{} left out", counted(unreadable, "unreadable report is", "unreadable reports are"));
    }
    Ok(ExitCode::SUCCESS)
}

async fn summarise(
    args: &Args,
    archive: &Archive,
    entries: Vec<Entry>,
    (verdicts, format): (&[Verdict], Format),
    out: &mut impl Write,
) -> anyhow::Result<usize> {
    let mut counts = Counts {
        since: args.since,
        until: args.until,
        verdicts: verdicts.iter().copied().collect(),
        days: BTreeMap::new(),
    };
    let mut unreadable = 0;
    if args.principal.is_none() {
        entries.iter().for_each(|entry| counts.add(entry.day, entry.verdict));
    } else {
        let count = |report: Report| {
            counts.add(render::time(&report).date_naive(), report.verdict);
            Ok(())
        };
        unreadable = read(args, archive, entries, usize::MAX, count).await?.unreadable;
    }
    counts.write(format, out)?;
    Ok(unreadable)
}

async fn list(
    args: &Args,
    archive: &Archive,
    mut entries: Vec<Entry>,
    format: Format,
    out: &mut impl Write,
) -> anyhow::Result<usize> {
    let is_capped = format == Format::Table && args.limit.is_none();
    if is_capped {
        entries.sort_by_key(|entry| Reverse(entry.verdict));
    }
    let limit = args.limit.map_or(if is_capped { TABLE_ROWS } else { usize::MAX }, NonZeroUsize::get);
    let (listed, mut rows) = (entries.len(), Rows::start(format, out)?);
    let Reading { matched, unreadable } = read(args, archive, entries, limit, |report| rows.add(&report)).await?;
    rows.finish()?.flush()?;
    if matched == 0 && unreadable == 0 {
        let until = args.until.map(|until| format!(" until {}", utc(until))).unwrap_or_default();
        note(format!("no reports match since {}{until}", utc(args.since)));
    } else if is_capped && matched == limit && listed > limit {
        note(format!("{limit} of {listed} reports, the gravest first: pass --limit, --csv or --json for more"));
    }
    Ok(unreadable)
}

#[derive(Default)]
struct Reading {
    matched: usize,
    unreadable: usize,
}

/// Hands on the first `limit` reports that match. One that is corrupt is named, and does not hide the others.
async fn read(
    args: &Args,
    archive: &Archive,
    mut entries: Vec<Entry>,
    limit: usize,
    mut take: impl FnMut(Report) -> io::Result<()>,
) -> anyhow::Result<Reading> {
    if args.principal.is_none() {
        entries.truncate(limit);
    }
    let (mut reports, mut reading, mut refusals) = (archive.load(entries), Reading::default(), Vec::new());
    while reading.matched < limit
        && let Some(report) = reports.next().await
    {
        let report = match report {
            Err(error) if !error.is_transient() && refusals.len() + 1 < MAX_REFUSALS => {
                reading.unreadable += 1;
                refusals.push(error.to_string());
                continue;
            }
            other => other?,
        };
        refusals.drain(..).for_each(note);
        if args.principal.as_ref().is_none_or(|wanted| is_by(&report, wanted)) {
            reading.matched += 1;
            take(report)?;
        }
    }
    refusals.into_iter().for_each(note);
    Ok(reading)
}

fn utc(time: Time) -> String {
    time.format("%F %T UTC").to_string()
}

fn is_by(report: &Report, wanted: &str) -> bool {
    let names = [
        report.event.arn.as_ref().map(Arn::as_str),
        report.event.principal.as_ref().map(|principal| principal.as_str()),
    ];
    names.iter().flatten().join("\n").to_lowercase().contains(wanted)
}
