//! `manifest-guard show`.

mod case;
mod diff;
mod exposure;
mod page;
#[cfg(test)]
mod tests;
mod timeline;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context as _, bail};
use bytes::Bytes;
use futures_util::join;
use itertools::Itertools;

use self::case::Case;
use self::page::Comparison;
use super::context::{Target, VaultFlags};
use super::output::note;
use crate::aws::Store;
use crate::model::error::Error;
use crate::model::manifest::MAX_BYTES;
use crate::model::object::Digest;
use crate::model::report::{Action, Report};
use crate::model::text::counted;
use crate::model::uri::S3Uri;
use crate::render::Links;
use crate::vault::Vault;
use crate::vault::archive::ReportId;
use crate::verify;

/// Evidence is held in memory to check its hash.
const MAX_SAVED_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A report's id, a query's id, or the s3:// URI of a manifest or a SELECT result
    #[arg(value_name = "ID")]
    wanted: Wanted,
    /// Save the forged bytes to this file, which must not exist yet
    #[arg(long, value_name = "FILE")]
    evidence: Option<PathBuf>,
    #[command(flatten)]
    settings: VaultFlags,
}

#[derive(Clone)]
enum Wanted {
    Report(ReportId),
    History(verify::Target),
}

impl FromStr for Wanted {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let report = ReportId::parse(&text.trim().trim_matches('"').to_lowercase()).map(Self::Report);
        let history = || text.parse().ok().map(Self::History);
        report
            .or_else(history)
            .ok_or("give a report id of 16 hex digits, a query id, or the s3:// URI of a manifest or a SELECT result")
    }
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let context = target.open(&args.settings.into()).await?;
    let (vault, store) = (context.vault()?, &context.cloud.store);
    let links = Links { region: target.region.clone(), ..Links::read(&context.settings)? };
    let cases = match &args.wanted {
        Wanted::Report(id) => vec![case::of_report(&context, &vault, *id).await?],
        Wanted::History(target) => case::of_result(&context, &vault, target).await?,
    };
    let mut out = anstream::stdout();
    for (number, case) in cases.iter().enumerate() {
        let comparison = compare(&**store, &vault, case).await;
        write!(out, "{}{}", if number == 0 { "" } else { "\n" }, page::render(case, comparison.as_ref(), &links))?;
    }
    if let Some(path) = &args.evidence {
        save_evidence(&**store, &cases, path).await?;
    }
    Ok(ExitCode::SUCCESS)
}

/// What could not be read is said in place of the diff, so that the rest is still shown.
async fn compare(store: &dyn Store, vault: &Vault, case: &Case) -> Option<Result<Comparison, Error>> {
    let report = case.report.as_ref()?;
    let evidence = evidence(store, report.evidence.as_ref()?, report, MAX_BYTES);
    let sealed = async {
        // The guard quarantines only if there is no seal, or a void one.
        let record = case.record.as_ref().filter(|_| report.action != Action::Quarantined);
        let Some((record, seal)) = record.and_then(|it| Some((it, it.seal.as_ref()?))) else { return Ok(None) };
        Ok(Some(vault.sealed_manifest(&record.uri, seal).await?.bytes().clone()))
    };
    let (evidence, sealed) = join!(evidence, sealed);
    Some(evidence.and_then(|evidence| sealed.map(|sealed| Comparison { evidence, sealed })))
}

async fn evidence(store: &dyn Store, uri: &S3Uri, report: &Report, max_bytes: u64) -> Result<Bytes, Error> {
    let refused = |problem: &str| Error::Permanent(format!("the evidence {uri} {problem}"));
    let object = store.get(uri, max_bytes).await?.ok_or_else(|| refused("is gone: it may have expired"))?;
    let too_large = || refused(&format!("has {} bytes, over the limit of {} MiB", object.size, max_bytes >> 20));
    let body = object.body.clone().ok_or_else(too_large)?;
    if report.object.sha256.as_ref().is_some_and(|sha256| *sha256 != Digest::of(&body)) {
        return Err(refused("does not match the report's SHA-256"));
    }
    Ok(body)
}

async fn save_evidence(store: &dyn Store, cases: &[Case], path: &Path) -> anyhow::Result<()> {
    let reports = cases.iter().filter_map(|case| case.report.as_ref());
    let (report, uri) = match reports.filter_map(|it| Some((it, it.evidence.as_ref()?))).at_most_one() {
        Ok(only) => only.context("there is no evidence to save")?,
        Err(several) => bail!("several reports have evidence: give one of {}", several.map(|it| &it.0.id).join(", ")),
    };
    let body = evidence(store, uri, report, MAX_SAVED_BYTES).await?;
    let failed = || format!("the evidence was not saved to {}", path.display());
    let mut file = File::create_new(path).with_context(failed)?;
    // Half of the evidence must not pass for all of it.
    file.write_all(&body).inspect_err(|_| drop(fs::remove_file(path))).with_context(failed)?;
    let size = counted(body.len(), "byte", "bytes");
    note(format!("saved the evidence of {} to {}: {size}, SHA-256 {}", report.id, path.display(), Digest::of(&body)));
    Ok(())
}
