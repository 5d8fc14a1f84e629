//! `policy --offline`: only the lock's statements, from flags alone, for a bucket whose policy Terraform or CDK owns.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context as _, bail};
use itertools::Itertools;

use super::{Args, locks};
use crate::bucket::document::Document;
use crate::bucket::lock::{Lock, Options, StackRoles};
use crate::cli::context::Target;
use crate::cli::output::json_line;
use crate::config::{self, Entry, Pattern, Settings};

#[derive(clap::Args)]
#[command(next_help_heading = "Without AWS")]
pub(super) struct OfflineFlags {
    /// Print only the lock's statements, as {"<bucket>": "<policy document>"}. Needs --region, and no credentials
    #[arg(long, conflicts_with_all = ["apply", "remove"])]
    pub offline: bool,
    /// The stack's output GuardRoleArn
    #[arg(long, value_name = "ARN", requires = "offline")]
    guard_role: Option<String>,
    /// The stack's output VerifyRoleArn
    #[arg(long, value_name = "ARN", requires = "offline")]
    verify_role: Option<String>,
    /// The stack's output CanaryRoleArn
    #[arg(long, value_name = "ARN", requires = "offline")]
    canary_role: Option<String>,
}

/// Each value of the object is a string, as Terraform's `external` data source demands.
pub(super) fn print(args: &Args, target: &Target) -> anyhow::Result<()> {
    if target.stack.is_some() {
        bail!("--offline cannot read a stack: pass --watch, --writers and the stack's roles");
    }
    let region = target.region.as_deref().context("--offline needs --region, which decides how ARNs begin")?;
    let mut settings = Settings::default();
    args.settings.apply(&mut settings)?;
    let roles = StackRoles {
        guard: role("--guard-role", args.offline.guard_role.as_deref())?,
        verify: role("--verify-role", args.offline.verify_role.as_deref())?,
        canary: role("--canary-role", args.offline.canary_role.as_deref())?,
    };
    let readers = list("--readers", args.readers.as_deref().unwrap_or_default()).principals("--readers")?;
    let allow_direct = list("--allow-direct", &args.allow_direct)
        .list("--allow-direct", |text| Ok((text.to_owned(), Entry::parse(text)?)))?;
    let options = Options {
        scope: args.scope.unwrap_or_default(),
        keep_versions: args.keep_versions,
        readers: Some(readers).filter(|readers| !readers.is_empty()),
        allow_direct: locks::allow_direct(allow_direct)?,
    };
    let owner = settings.optional(config::OWNER, config::account)?.unwrap_or_default();
    let (writers, kind) = (settings.principals(config::WRITERS)?, args.location_type());
    let lock = |location| Lock {
        roles: roles.clone(),
        options: options.clone(),
        ..Lock::new(region, location, kind, &writers)
    };
    let mut all = locks::locations(&settings, &owner, kind)?.into_iter().map(lock).collect_vec();
    locks::only_bucket(&mut all, args)?;

    let mut policies = BTreeMap::<&str, Document>::new();
    for lock in &all {
        let flags = lock.unknown_roles().iter().map(|name| format!("--{name}-role")).join(" and ");
        locks::require_stack_roles(lock, args, &flags)?;
        let policy = policies.entry(lock.location.bucket()).or_default();
        *policy = policy.with(std::slice::from_ref(&lock.location), lock.statements()?)?;
    }
    let texts: BTreeMap<_, _> = policies.into_iter().map(|(bucket, policy)| (bucket, policy.compact())).collect();
    Ok(json_line(&mut io::stdout(), &texts)?)
}

/// A template often passes an empty value for one that it does not have.
fn role(flag: &'static str, arn: Option<&str>) -> anyhow::Result<Option<Pattern>> {
    match Settings::from_iter([(flag, arn.unwrap_or_default())]).optional(flag, Entry::parse)? {
        None => Ok(None),
        Some(Entry { scope: None, pattern }) if pattern != Pattern::Anyone => Ok(Some(pattern)),
        Some(_) => bail!("{flag}: give the ARN of one role"),
    }
}

fn list(flag: &str, values: &[String]) -> Settings {
    Settings::from_iter([(flag, values.join(","))])
}
