//! `manifest-guard policy`.

mod apply;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use itertools::Itertools;

use super::context::{Context, Flags, Target};
use super::init::roster::Roster;
use super::output::{note, since};
use crate::Time;
use crate::bucket::document::Document;
use crate::bucket::lock::{Lock, OwnRoles, Scope, folders};
use crate::bucket::partition;
use crate::config::{self, Entry, Pattern, Principals, Settings};

#[derive(clap::Args)]
pub(super) struct Args {
    /// What the statements cover
    #[arg(long, value_enum, default_value_t)]
    scope: Scope,
    /// Also deny reads by all but the writers and these; with no value, the stack's readers [GUARD_READERS]
    #[arg(long, value_name = "PRINCIPALS", num_args = 0..=1)]
    readers: Option<Vec<String>>,
    /// Exempt a role from every statement: its name, ARN or unique id
    #[arg(long, value_name = "ROLE")]
    allow_direct: Vec<String>,
    /// No guard is deployed for this location, so it has no roles to exempt
    #[arg(long)]
    no_guard: bool,
    /// Take manifest-guard's statements for this location out of the policy
    #[arg(long, conflicts_with_all = ["scope", "readers", "allow_direct"])]
    remove: bool,
    /// Show the difference and whom it stops, ask, save the old policy, and put the new one
    #[arg(long)]
    apply: bool,
    /// Do not ask
    #[arg(long, short, requires = "apply")]
    yes: bool,
    /// Where to save the old policy [default: <bucket>-policy-<time>.json]
    #[arg(long, value_name = "FILE", requires = "apply")]
    backup: Option<PathBuf>,
    /// How far back to look for unlisted writers in the reports
    #[arg(long, value_name = "SPAN", default_value = "7d", value_parser = since, requires = "apply")]
    since: Time,
    /// Do not look for unlisted writers
    #[arg(long, requires = "apply", conflicts_with = "since")]
    skip_reports: bool,
    #[command(flatten)]
    settings: Flags,
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let context = target.open(&args.settings).await?;
    let mut lock = lock(&context, &args.allow_direct).await?;
    let Ok(name) = lock.watch.iter().map(|prefix| prefix.bucket()).all_equal_value() else {
        bail!("a policy is for one bucket: pass --watch with the locations in one of them");
    };
    let bucket = context.bucket(name);
    let ours = if args.remove {
        Vec::new()
    } else {
        lock.scope = args.scope;
        lock.readers = args.readers.as_ref().map(|given| readers(given, &context.settings)).transpose()?;
        let statements = lock.statements()?;
        spare_the_stack(&lock, &args)?;
        caveats(&lock);
        statements
    };
    let text = bucket.policy().await?;
    let old = Document::parse(text.as_deref())?;
    let new = old.with(&lock.watch, ours)?;
    for resource in new.other_locks(&lock.watch) {
        note(format!("Kept: the statements for {resource}. `policy --remove --watch` with that prefix removes them."));
    }
    let dropped = old.dropped_in(&new);
    if !args.remove && !dropped.is_empty() {
        note(format!("This drops {}. To keep --scope all or --readers, pass them each time.", dropped.join(", ")));
    }
    if args.apply {
        let change = apply::Change { bucket: &bucket, text, old, new };
        return change.apply(&args, &context, &lock).await;
    }
    if new.statements().is_empty() {
        note("No statement is left. S3 takes no empty policy, so --apply deletes it.");
    }
    io::stdout().write_all(new.pretty().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The default lock for the context's settings.
pub(super) async fn lock(context: &Context, allow_direct: &[String]) -> anyhow::Result<Lock> {
    let watch = context.settings.list(config::WATCH, config::location)?;
    if watch.is_empty() {
        bail!("no result location is given: pass --stack or --watch, or set GUARD_WATCH");
    }
    let role = |output: &str, variable| -> anyhow::Result<Option<Pattern>> {
        let Some(stack) = &context.stack else {
            return Ok(context.settings.optional(variable, config::unique_id)?.map(Pattern::UniqueId));
        };
        let entry = stack.outputs.get(output).and_then(|arn| Entry::parse(arn).ok());
        Ok(Some(entry.with_context(|| format!("stack {} has no usable {output} output", stack.name))?.pattern))
    };
    Ok(Lock {
        partition: partition(context.session.region()),
        watch,
        scope: Scope::default(),
        writers: context.settings.principals(config::WRITERS)?,
        readers: None,
        direct: direct(allow_direct, context).await.context("--allow-direct")?,
        own: OwnRoles {
            guard: role("GuardRoleArn", config::SELF)?,
            verifier: role("VerifyRoleArn", config::VERIFIER)?,
            canary: role("CanaryRoleArn", config::CANARY)?,
        },
    })
}

async fn direct(given: &[String], context: &Context) -> anyhow::Result<Vec<Pattern>> {
    let entries = Roster::new(&context.cloud).resolve(&given.join(",")).await?;
    let pattern = |(text, entry): (String, Entry)| match entry {
        Entry { scope: None, pattern } if pattern != Pattern::Anyone => Ok(pattern),
        _ => bail!("{text:?} is not one role or user"),
    };
    entries.into_iter().map(pattern).collect()
}

fn readers(given: &[String], settings: &Settings) -> anyhow::Result<Principals> {
    let readers = match given {
        [] => settings.principals(config::READERS)?,
        given => Settings::from_iter([("--readers", given.join(","))]).principals("--readers")?,
    };
    if readers.is_empty() {
        bail!("--readers names nobody: give it a list, or deploy the stack with Readers");
    }
    Ok(readers)
}

fn spare_the_stack(lock: &Lock, args: &Args) -> anyhow::Result<()> {
    let unknown = lock.unknown_roles();
    if unknown.is_empty() || args.no_guard {
        return Ok(());
    }
    bail!(
        "the policy would lock out the stack's {} role: pass --stack NAME, or --no-guard if none is deployed",
        unknown.join(" and ")
    )
}

fn caveats(lock: &Lock) {
    for prefix in &lock.watch {
        if lock.writers.at(prefix).contains(&Pattern::Anyone) {
            note(format!("The writers of {prefix} are *, so anyone may write there through Athena, and delete."));
        } else if folders(&lock.writers, prefix).count() > 1 {
            note(format!(
                "A writer listed for one folder is denied the other listed folders and the results of {prefix} \
                 itself. A policy cannot keep it out of unlisted folders: there the guard reports it."
            ));
        }
        if lock.scope == Scope::All {
            note(format!(
                "Only Athena can put objects under {prefix}. A role that uploads there, as dbt does with seeds, \
                 needs --allow-direct."
            ));
        }
    }
}
