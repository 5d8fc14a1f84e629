//! `manifest-guard scan`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::context::{Context, Flags, Target};
use super::output::{json_line, note, since, table};
use crate::Time;
use crate::aws;
use crate::aws::{Cursor, Depth};
use crate::config::{self, Rules};
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::keys;
use crate::model::report::{NotChecked, Report, Verdict};
use crate::model::text::{counted, printable};
use crate::model::uri::S3Uri;
use crate::verify::scan::{Scanned, Scanner};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 1 if a result is untrusted or forged, else 75 if AWS did not answer for one, \
    else 0. It is 2 on an error.")]
pub(super) struct Args {
    /// Where to look [default: the watched prefixes, or else every workgroup's result location]
    #[arg(value_name = "S3_PREFIX", value_parser = |text: &str| config::location(text.trim()))]
    prefixes: Vec<S3Uri>,
    /// Only results written since then: a span such as 36h, or a date
    #[arg(long, default_value = "7d", value_parser = since)]
    since: Time,
    /// Print every report as a line of JSON, and then the summary
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Flags,
}

#[derive(Default, Serialize)]
struct Summary {
    manifests: u64,
    select_results: u64,
    verdicts: BTreeMap<Verdict, u64>,
    checks: BTreeMap<Check, u64>,
    /// Older than Athena's history.
    too_old: u64,
    still_running: u64,
    /// Of a writer, workgroup or query that is not listed, and with no sign of tampering.
    unlisted_selects: u64,
    /// AWS failed.
    no_answer: u64,
    writer_not_checked: u64,
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let mut context = target.open(&args.settings).await?;
    let sources = context.sources()?;
    if sources.vault.is_none() {
        if args.settings.writers.iter().any(|writers| writers.trim() != "*") {
            bail!(
                "--writers needs the guard's vault, which alone knows who wrote: pass --stack or --vault, or leave it out"
            );
        }
        context.settings.set(config::WRITERS, "*");
    }
    let rules = context.rules()?;
    let prefixes = prefixes(args.prefixes, &rules, &context).await?;

    let style = ProgressStyle::with_template("{spinner} {pos} of {len} results found so far, {elapsed}")?;
    let bar = ProgressBar::new(0).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(120));
    let manifests = Cell::new(0);
    let on_found = |uri: &S3Uri| {
        manifests.set(manifests.get() + u64::from(keys::is_manifest(uri)));
        bar.inc_length(1);
    };
    let scanner = Scanner::new(&sources, &rules);
    let mut scanned = pin!(scanner.scan(&prefixes, args.since, on_found));
    let (mut summary, mut out) = (Summary::default(), io::stdout());
    while let Some(one) = scanned.try_next().await.inspect_err(|_| bar.finish_and_clear())? {
        bar.inc(1);
        summary.add(&one);
        match one {
            Scanned::Judged(report) if args.json => bar.suspend(|| json_line(&mut out, &report))?,
            Scanned::Judged(report) if is_suspect(&report) => bar.suspend(|| writeln!(out, "{}", line(&report)))?,
            _ => {}
        }
    }
    bar.finish_and_clear();
    (summary.manifests, summary.select_results) = (manifests.get(), bar.position() - manifests.get());
    match args.json {
        true => json_line(&mut out, &serde_json::json!({ "summary": summary }))?,
        false => write!(out, "{}", summary.text(&prefixes, args.since))?,
    }
    Ok(match summary.suspects() {
        0 if summary.no_answer > 0 => ExitCode::from(super::NO_ANSWER),
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

async fn prefixes(given: Vec<S3Uri>, rules: &Rules, context: &Context) -> anyhow::Result<Vec<S3Uri>> {
    if let Some(outside) = given.iter().find(|prefix| !rules.watches(prefix)) {
        bail!("{outside} is outside {}: scan a watched prefix, or pass --watch", config::WATCH);
    }
    for prefix in &given {
        let page = context.cloud.store.list(prefix, &Cursor::Start, Depth::Folder).await?;
        if page.last().is_none() && page.next.is_none() {
            bail!("there is nothing under {prefix}: check its spelling");
        }
    }
    if let Some(prefixes) = [given, rules.watch.clone()].into_iter().find(|prefixes| !prefixes.is_empty()) {
        return Ok(prefixes);
    }
    // Most accounts have a workgroup that is not the caller's, or whose bucket is gone. That must not stop the rest.
    let skipped = |error: &Error| note(format!("skipped: {error}"));
    let workgroups =
        aws::workgroups::workgroups(&context.session, &aws::workgroups::workgroup_names(&context.session).await?).await;
    let locations = workgroups.into_iter().filter_map(|workgroup| workgroup.inspect_err(skipped).ok()?.location);
    let listable = locations.unique().map(async |location| {
        let page = context.cloud.store.list(&location, &Cursor::Start, Depth::Folder).await;
        page.inspect_err(skipped).ok().map(|_| location)
    });
    let found: Vec<_> = join_all(listable).await.into_iter().flatten().collect();
    if found.is_empty() {
        bail!("no workgroup has a result location that can be listed: name one, as in scan s3://bucket/prefix/");
    }
    Ok(found)
}

fn is_suspect(report: &Report) -> bool {
    report.is_alert() && !report.retryable
}

fn line(report: &Report) -> String {
    let uri = report.uri().map(|uri| uri.to_string()).unwrap_or_default();
    printable(&format!("{:9}  {uri}  {}", report.verdict, report.checks().join(", ")))
}

impl Summary {
    fn add(&mut self, scanned: &Scanned) {
        match scanned {
            Scanned::TooOld => self.too_old += 1,
            Scanned::UnlistedSelect => self.unlisted_selects += 1,
            Scanned::StillRunning => self.still_running += 1,
            Scanned::Judged(report) if report.retryable => self.no_answer += 1,
            Scanned::Judged(report) => {
                *self.verdicts.entry(report.verdict).or_default() += 1;
                report.checks().for_each(|check| *self.checks.entry(check).or_default() += 1);
                self.writer_not_checked += u64::from(report.not_checked.contains(&NotChecked::Writer));
            }
        }
    }

    fn suspects(&self) -> u64 {
        self.verdicts.range(Verdict::Untrusted..).map(|(_, count)| count).sum()
    }

    fn text(&self, prefixes: &[S3Uri], since: Time) -> String {
        let mut found = counted(self.manifests as usize, "manifest", "manifests");
        if self.select_results > 0 {
            found += &format!(" and {}", counted(self.select_results as usize, "SELECT result", "SELECT results"));
        }
        let (places, since) = (printable(&prefixes.iter().join(", ")), since.format("%Y-%m-%d %H:%M UTC"));
        let mut parts =
            vec![format!("{}{found} under {places} since {since}", if self.suspects() > 0 { "\n" } else { "" })];
        let row = |name: &str, count: &u64| [name.to_owned(), count.to_string()];
        let apart = [
            ("older than Athena's history", &self.too_old),
            ("query still running", &self.still_running),
            ("SELECT outside the allow-lists", &self.unlisted_selects),
            ("no answer from AWS", &self.no_answer),
        ];
        let verdicts = self.verdicts.iter().map(|(verdict, count)| (verdict.into_str(), count)).chain(apart);
        let verdicts = verdicts.filter(|(_, count)| **count > 0).map(|(name, count)| row(name, count));
        parts.extend((self.manifests + self.select_results > 0).then(|| table(&["verdict", "results"], verdicts)));
        let checks = self.checks.iter().map(|(check, count)| row(&check.to_string(), count));
        parts.extend((!self.checks.is_empty()).then(|| table(&["check", "results"], checks)));
        parts.extend((self.writer_not_checked > 0).then(|| {
            format!("Writers were not checked for {}: only a deployed guard sees who writes.", self.writer_not_checked)
        }));
        parts.extend((self.suspects() > 0).then(|| "For one result's findings: manifest-guard verify URI".to_owned()));
        parts.join("\n\n") + "\n"
    }
}
