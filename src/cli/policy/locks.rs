//! From settings and flags to a lock for each location.

use anyhow::{Context as _, bail};
use itertools::Itertools;

use super::Args;
use crate::bucket::data_locations;
use crate::bucket::lock::present::{PresentLock, ReadersByFolder};
use crate::bucket::lock::{LocationType, Lock, Options, StackRoles, spelling};
use crate::cli::context::Context;
use crate::cli::init::roster::Roster;
use crate::cli::output::note;
use crate::config::{self, Entry, Pattern, Principals, Settings};
use crate::model::uri::S3Uri;

/// A lock with the default options for each location of this type.
pub(in crate::cli) async fn of_context(
    context: &Context,
    roster: &Roster<'_>,
    kind: LocationType,
) -> anyhow::Result<Vec<Lock>> {
    let settings = &context.settings;
    let role = |output: &str, variable| -> anyhow::Result<Option<Pattern>> {
        let Some(stack) = &context.stack else {
            return Ok(settings.optional(variable, config::unique_id)?.map(Pattern::UniqueId));
        };
        let entry = stack.outputs.get(output).and_then(|arn| Entry::parse(arn).ok());
        Ok(Some(entry.with_context(|| format!("stack {} has no usable {output} output", stack.name))?.pattern))
    };
    let roles = StackRoles {
        guard: role("GuardRoleArn", config::SELF)?,
        verify: role("VerifyRoleArn", config::VERIFIER)?,
        canary: role("CanaryRoleArn", config::CANARY)?,
    };
    let locations = locations(settings, &context.owner, kind)?;
    let writers = roster.resolve(settings.text(config::WRITERS).unwrap_or_default()).await.context(config::WRITERS)?;
    let writers = Principals(writers.into_iter().map(|(_, entry)| entry).collect());
    let lock =
        |location| Lock { roles: roles.clone(), ..Lock::new(context.session.region(), location, kind, &writers) };
    Ok(locations.into_iter().map(lock).collect())
}

pub(super) fn locations(settings: &Settings, owner: &str, kind: LocationType) -> anyhow::Result<Vec<S3Uri>> {
    let locations = match kind {
        LocationType::Results => settings.list(config::WATCH, config::location)?,
        LocationType::Data => {
            let (own, foreign) = data_locations(settings, owner)?;
            for location in foreign {
                note(format!("{location} is left out: only its own account can change its bucket's policy."));
            }
            own
        }
    };
    match kind {
        _ if !locations.is_empty() => Ok(locations.into_iter().sorted().dedup().collect()),
        LocationType::Results => bail!("no result location is given: pass --stack or --watch, or set GUARD_WATCH"),
        LocationType::Data => {
            bail!("this account has no data location outside the watched ones: pass --stack or --data-locations")
        }
    }
}

/// Takes each entry of `--allow-direct` with its text.
pub(in crate::cli) fn allow_direct(entries: Vec<(String, Entry)>) -> anyhow::Result<Vec<Pattern>> {
    let pattern = |(text, entry): (String, Entry)| match entry {
        Entry { scope: None, pattern } if pattern != Pattern::Anyone => Ok(pattern),
        _ => bail!("--allow-direct: {text:?} is not one role or user"),
    };
    entries.into_iter().map(pattern).collect()
}

/// `given` with each option that no flag names taken from the present lock. It says which those are.
pub(super) fn keep_present_options(args: &Args, given: &Options, present: &PresentLock) -> anyhow::Result<Options> {
    let (mut options, mut kept) = (given.clone(), Vec::new());
    let location = &present.lock.location;
    if let Some(scope) = present.scope()
        && args.scope.is_none()
        && scope != options.scope
    {
        options.scope = scope;
        kept.push(format!("--scope {scope}"));
    }
    if present.keeps_versions() && !args.keep_versions && !args.no_keep_versions {
        options.keep_versions = true;
        kept.push("--keep-versions".into());
    }
    if args.readers.is_none() && !args.no_readers {
        options.readers = match present.readers() {
            Ok(readers) => readers,
            Err(ReadersByFolder) => {
                bail!("the lock on {location} has readers for single folders: pass --readers again, or --no-readers")
            }
        };
        if let Some(readers) = &options.readers {
            kept.push(format!("--readers {}", readers.0.iter().map(|entry| spelling(&entry.pattern)).join(",")));
        }
    }
    if args.allow_direct.is_empty() && !args.no_allow_direct {
        options.allow_direct = present.allow_direct();
        if !options.allow_direct.is_empty() {
            kept.push(format!("--allow-direct {}", options.allow_direct.iter().map(spelling).join(",")));
        }
    }
    if !kept.is_empty() {
        note(format!("Kept from the present lock on {location}: {}", kept.join(" ")));
    }
    Ok(options)
}

/// Refuses a lock that would shut out a function of the stack.
pub(super) fn require_stack_roles(lock: &Lock, args: &Args, cure: &str) -> anyhow::Result<()> {
    let unknown = lock.unknown_roles();
    if unknown.is_empty() || args.no_guard {
        return Ok(());
    }
    let roles = unknown.join(" and ");
    bail!("the policy would lock out the stack's {roles} role: pass {cure}, or --no-guard if none is deployed")
}

pub(super) fn only_bucket(locks: &mut Vec<Lock>, args: &Args) -> anyhow::Result<()> {
    let Some(name) = &args.bucket else { return Ok(()) };
    let buckets = locks.iter().map(|lock| lock.location.bucket()).unique().join(", ");
    locks.retain(|lock| lock.location.bucket() == name);
    if locks.is_empty() {
        bail!("--bucket: no location is in {name}, only in {buckets}");
    }
    Ok(())
}
