//! `policy --apply`: show what would change and for whom, ask, save the old policy, and only then put the new one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;
use strum::VariantArray;

use anstyle::{AnsiColor, Style};
use anyhow::{Context as _, bail};
use chrono::Utc;
use futures_util::{TryStreamExt, join};
use itertools::Itertools;
use similar::TextDiff;

use super::Args;
use crate::Time;
use crate::aws;
use crate::aws::bucket::Bucket;
use crate::bucket::document::Document;
use crate::bucket::lock::Lock;
use crate::cli::context::Context;
use crate::cli::init::prompt;
use crate::cli::output::{note, table};
use crate::config;
use crate::model::arn::Arn;
use crate::model::check::Check;
use crate::model::report::{Report, Verdict};
use crate::model::text::{counted, printable};
use crate::vault::archive::Archive;

/// Only the newest are read, so that a storm of reports does not hold up the policy that would end it.
const MAX_REPORTS: usize = 5_000;

pub(super) struct Change<'a> {
    pub(super) bucket: &'a Bucket,
    /// The present policy, as S3 gave it.
    pub(super) text: Option<String>,
    pub(super) old: Document,
    pub(super) new: Document,
}

impl Change<'_> {
    pub(super) async fn apply(&self, args: &Args, context: &Context, lock: &Lock) -> anyhow::Result<ExitCode> {
        let name = self.bucket.name();
        if self.new.means_the_same_as(&self.old) {
            writeln!(io::stdout(), "The policy of {name} needs no change.")?;
            return Ok(ExitCode::SUCCESS);
        }
        self.show_difference()?;
        if !args.remove {
            let (writers, ()) =
                join!(name_unlisted_writers(args, context, lock), warn_of_identity_center(context, lock));
            writers?;
        }
        if !args.yes && !prompt::confirm(&format!("Apply this to the bucket {name}?"))? {
            note("Nothing was changed.");
            return Ok(ExitCode::FAILURE);
        }
        // S3 has no conditional put of a policy, and the question may have stood for long.
        if !Document::parse(self.bucket.policy().await?.as_deref())?.means_the_same_as(&self.old) {
            bail!("the policy of {name} has changed since it was read, so nothing was applied: run this again");
        }
        self.save_old(args, context)?;
        self.bucket.set_policy(text_of(&self.new, Document::compact)).await?;
        writeln!(io::stdout(), "Applied to the bucket {name}.")?;
        Ok(ExitCode::SUCCESS)
    }

    fn show_difference(&self) -> io::Result<()> {
        let [old, new] = [&self.old, &self.new].map(|it| text_of(it, Document::pretty).unwrap_or_default());
        let difference = TextDiff::from_lines(&old, &new).unified_diff().header("present", "new").to_string();
        let mut out = anstream::stdout();
        for line in difference.lines() {
            let style = match line.chars().next() {
                Some('+') => AnsiColor::Green.on_default(),
                Some('-') => AnsiColor::Red.on_default(),
                _ => Style::new(),
            };
            writeln!(out, "{style}{}{style:#}", printable(line))?;
        }
        Ok(())
    }

    fn save_old(&self, args: &Args, context: &Context) -> anyhow::Result<()> {
        let name = self.bucket.name();
        let Some(text) = &self.text else {
            return Ok(writeln!(io::stdout(), "The bucket had no policy to save. To go back, use --remove --apply.")?);
        };
        let dated = || format!("{name}-policy-{}.json", Utc::now().format("%Y%m%dT%H%M%S%.3fZ")).into();
        let path = args.backup.clone().unwrap_or_else(dated);
        let saved =
            File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()));
        saved
            .with_context(|| format!("nothing was applied, as the old policy cannot be saved in {}", path.display()))?;
        let (file, region) = (format!("file://{}", path.display()), context.session.region());
        let undo = shlex::try_join([
            "aws",
            "s3api",
            "put-bucket-policy",
            "--region",
            region,
            "--bucket",
            name,
            "--policy",
            &file,
        ])?;
        Ok(writeln!(io::stdout(), "Saved the old policy. To go back: {}", printable(&undo))?)
    }
}

fn text_of(policy: &Document, form: fn(&Document) -> String) -> Option<String> {
    (!policy.statements().is_empty()).then(|| form(policy))
}

async fn name_unlisted_writers(args: &Args, context: &Context, lock: &Lock) -> anyhow::Result<()> {
    if args.skip_reports || context.settings.text(config::VAULT).is_none() {
        note("No reports were read. The queries of any writer that is not listed will fail.");
        return Ok(());
    }
    let reports = recent_reports(args, context).await;
    let reports = reports.context("cannot tell whose queries would fail (--skip-reports goes on without knowing)")?;
    let (writers, since) = (stopped(&reports, lock), args.since.format("%Y-%m-%d %H:%M UTC"));
    if writers.is_empty() {
        return Ok(writeln!(io::stdout(), "\nNo report since {since} names a writer that this would stop.")?);
    }
    let who = counted(writers.len(), "unlisted principal has", "unlisted principals have");
    let rows = writers.into_iter().map(|(who, times)| {
        let last = times.iter().max().map(|time| time.format("%Y-%m-%d %H:%M").to_string());
        [who.to_owned(), times.len().to_string(), last.unwrap_or_default()]
    });
    let rows = table(&["WRITER", "REPORTS", "LAST"], rows);
    Ok(writeln!(
        io::stdout(),
        "\n{who} written here since {since}. Their queries and writes would now fail:\n{rows}\n"
    )?)
}

async fn recent_reports(args: &Args, context: &Context) -> anyhow::Result<Vec<Report>> {
    // Under another list than the guard's, a writer that it trusts can be unlisted too.
    let verdicts =
        if args.settings.writers.is_empty() { &[Verdict::Untrusted, Verdict::Forged] } else { Verdict::VARIANTS };
    let archive = Archive::new(context.cloud.store.clone(), context.vault()?);
    let mut entries = archive.list(args.since, verdicts).await?;
    if entries.len() > MAX_REPORTS {
        note(format!("Reading the newest {MAX_REPORTS} of {} reports.", entries.len()));
        entries.truncate(MAX_REPORTS);
    }
    Ok(archive.load(entries).try_collect().await?)
}

/// When each principal made a write that the lock would deny as unlisted.
fn stopped<'a>(reports: &'a [Report], lock: &Lock) -> BTreeMap<&'a str, Vec<Time>> {
    let writer = |report: &'a Report| {
        let uri = report.uri().filter(|uri| lock.covers(uri) && report.test.is_none())?;
        let is_write = !report.has(Check::UnlistedReader) && !report.has(Check::DeniedWrite);
        let is_spared = lock.writers.admit(&report.event, &uri) || lock.exempts(&report.event, &uri);
        let id = report.event.principal.as_ref().filter(|_| is_write && !is_spared)?;
        Some((
            report.event.arn.as_ref().map(Arn::as_str).unwrap_or(id.unique_id()),
            report.event.time.unwrap_or(report.time),
        ))
    };
    reports.iter().filter_map(writer).into_group_map().into_iter().collect()
}

async fn warn_of_identity_center(context: &Context, lock: &Lock) {
    let session = &context.session;
    let all = async {
        aws::workgroups::workgroups(session, &aws::workgroups::workgroup_names(session).await?)
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
    };
    let workgroups = all.await.unwrap_or_else(|error| {
        note(format!("Workgroups that use IAM Identity Center would stop working, and were not looked for: {error}"));
        Vec::new()
    });
    for workgroup in workgroups.iter().filter(|it| it.identity_center && it.writes_under(&lock.watch)) {
        note(format!(
            "The workgroup {} uses IAM Identity Center, so S3 cannot tell that its writes are Athena's. \
             Its queries would fail unless --allow-direct names its S3 Access Grants role.",
            workgroup.name
        ));
    }
}
