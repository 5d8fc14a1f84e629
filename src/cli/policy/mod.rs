//! `manifest-guard policy`.

mod apply;
pub(super) mod locks;
mod offline;
mod plan;
mod receipts;
mod stopped;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use itertools::Itertools;

use self::plan::Plan;
use super::context::{Flags, Target};
use super::init::roster::Roster;
use super::output::{note, since};
use crate::Time;
use crate::bucket::lock::{LocationType, Scope};
use crate::config;

#[derive(clap::Args)]
#[command(after_help = "An option that is not given keeps its value in the present lock.\n\
                        Exit status: 1 if you decline, or if the lock broke a query and was taken back; 2 on an error.")]
pub(super) struct Args {
    /// Which writes the lock denies [default: athena]
    #[arg(long, value_enum)]
    scope: Option<Scope>,
    /// Deny everyone the deletion of versions of Athena's objects, so that `verify --own-query` answers at once
    #[arg(long)]
    keep_versions: bool,
    /// Stop doing so
    #[arg(long, conflicts_with = "keep_versions")]
    no_keep_versions: bool,
    /// Also deny reads by all but the writers and these; with no value, the stack's readers [GUARD_READERS]
    #[arg(long, value_name = "PRINCIPALS", num_args = 0..=1)]
    readers: Option<Vec<String>>,
    /// Stop denying reads
    #[arg(long, conflicts_with = "readers")]
    no_readers: bool,
    /// Exempt these roles or users, by name, ARN or unique id, and no others
    #[arg(long, value_name = "ROLES")]
    allow_direct: Vec<String>,
    /// Exempt nobody
    #[arg(long, conflicts_with = "allow_direct")]
    no_allow_direct: bool,
    /// Lock the data locations, and not the result locations
    #[arg(long)]
    data: bool,
    /// Only the locations in this bucket
    #[arg(long, value_name = "NAME", value_parser = config::bucket)]
    bucket: Option<String>,
    /// No guard is deployed for these locations, so it has no roles to exempt
    #[arg(long)]
    no_guard: bool,
    /// Take manifest-guard's statements for these locations out of the policy
    #[arg(long, conflicts_with_all = ["scope", "keep_versions", "readers", "allow_direct"])]
    remove: bool,
    #[command(flatten)]
    apply: ApplyFlags,
    #[command(flatten)]
    offline: offline::OfflineFlags,
    #[command(flatten)]
    settings: Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Applying")]
struct ApplyFlags {
    /// Show the difference and whom it stops, ask, save the old policy, put the new one, and try it with two queries
    #[arg(long)]
    apply: bool,
    /// Do not ask
    #[arg(long, short, requires = "apply")]
    yes: bool,
    /// Where to save the old policy [default: <bucket>-policy-<time>.json]
    #[arg(long, value_name = "FILE", requires = "apply")]
    backup: Option<PathBuf>,
    /// How far back to look for unlisted writers
    #[arg(long, value_name = "SPAN", default_value = "7d", value_parser = since, requires = "apply")]
    since: Time,
    /// Do not look for unlisted writers in the vault's reports and receipts
    #[arg(long, requires = "apply", conflicts_with = "since")]
    skip_reports: bool,
    /// Go on although a workgroup uses IAM Identity Center, or the workgroups cannot be read
    #[arg(long, requires = "apply")]
    skip_workgroups: bool,
    /// Do not try the lock with a SELECT and a CTAS
    #[arg(long, requires = "apply")]
    skip_queries: bool,
    /// The workgroup for those queries [default: one that writes to a locked location]
    #[arg(long, value_name = "NAME", value_parser = config::workgroup, requires = "apply")]
    query_workgroup: Option<String>,
    /// The database for the CTAS's table, which is dropped again
    #[arg(long, value_name = "NAME", default_value = "default", requires = "apply")]
    query_database: String,
    /// How long S3 gets to spread the new policy before those queries run
    #[arg(long, value_name = "SECONDS", default_value_t = 10, requires = "apply")]
    query_delay: u16,
}

impl Args {
    fn location_type(&self) -> LocationType {
        if self.data { LocationType::Data } else { LocationType::Results }
    }
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    if args.offline.offline {
        offline::print(&args, target)?;
        return Ok(ExitCode::SUCCESS);
    }
    let context = target.open(&args.settings).await?;
    let roster = Roster::new(&context.cloud);
    let plans = Plan::for_each_bucket(&args, &context, &roster).await?;
    if args.apply.apply {
        if args.apply.backup.is_some() && plans.len() > 1 {
            let names = plans.iter().map(|plan| plan.bucket.name()).join(", ");
            bail!("--backup names one file, but there is a policy for each of {names}: choose one with --bucket");
        }
        return apply::run(&args, &context, &roster, plans).await;
    }
    for plan in &plans {
        if plans.len() > 1 {
            note(format!("The policy of {0}, which --bucket {0} prints alone:", plan.bucket.name()));
        }
        if plan.new.statements().is_empty() {
            note("No statement is left. S3 takes no empty policy, so --apply deletes it.");
        }
        io::stdout().write_all(plan.new.pretty().as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}
