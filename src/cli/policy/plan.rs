//! The policy that each bucket has, and the one that it would get.

use anyhow::{Context as _, bail};
use futures_util::future::try_join_all;
use itertools::Itertools;

use super::{Args, locks};
use crate::aws::bucket::Bucket;
use crate::bucket::document::Document;
use crate::bucket::lock::present::{PresentLock, locations_locked_for};
use crate::bucket::lock::{LocationType, Lock, Options, Scope};
use crate::cli::context::Context;
use crate::cli::init::roster::Roster;
use crate::cli::output::note;
use crate::config::{self, Pattern, Principals};

pub(super) struct Plan {
    pub bucket: Bucket,
    /// The locks that `new` has for this run's locations. With `--remove` there are none.
    pub locks: Vec<Lock>,
    /// The present policy, as S3 gave it.
    pub old_text: Option<String>,
    pub old: Document,
    pub new: Document,
}

impl Plan {
    pub(super) async fn for_each_bucket(
        args: &Args,
        context: &Context,
        roster: &Roster<'_>,
    ) -> anyhow::Result<Vec<Self>> {
        let mut all = locks::of_context(context, roster, args.location_type()).await?;
        locks::only_bucket(&mut all, args)?;
        let given = given_options(args, context, roster).await?;
        let by_bucket = all.chunk_by(|a, b| a.location.bucket() == b.location.bucket());
        try_join_all(by_bucket.map(|locks| Self::new(args, context, &given, locks.to_vec()))).await
    }

    async fn new(args: &Args, context: &Context, given: &Options, mut locks: Vec<Lock>) -> anyhow::Result<Self> {
        let bucket = context.bucket(locks[0].location.bucket());
        let old_text = bucket.policy().await?;
        let old = Document::parse(old_text.as_deref())?;
        let locations = locks.iter().map(|lock| lock.location.clone()).collect_vec();
        if args.remove {
            locks.clear();
        }
        let mut statements = Vec::new();
        for lock in &mut locks {
            lock.options = locks::keep_present_options(args, given, &PresentLock { policy: &old, lock })?;
            statements.extend(lock.statements()?);
            locks::require_stack_roles(lock, args, "--stack NAME")?;
        }
        let new = old.with(&locations, statements).with_context(|| format!("bucket {}", bucket.name()))?;
        locks.iter().flat_map(caveats).unique().for_each(note);
        if let Some(lock) = locks.first()
            && context.stack.is_some()
            && args.settings.watch.is_empty()
        {
            note_locks_left_behind(lock, &new, context)?;
        }
        Ok(Self { bucket, locks, old_text, old, new })
    }
}

async fn given_options(args: &Args, context: &Context, roster: &Roster<'_>) -> anyhow::Result<Options> {
    let readers = match args.readers.as_deref() {
        None => None,
        Some([]) => Some(context.settings.principals(config::READERS)?),
        Some(given) => {
            let entries = roster.resolve(&given.join(",")).await.context("--readers")?;
            Some(Principals(entries.into_iter().map(|(_, entry)| entry).collect()))
        }
    };
    if readers.as_ref().is_some_and(Principals::is_empty) {
        bail!("--readers names nobody: give it a list, or deploy the stack with Readers");
    }
    let allow_direct = roster.resolve(&args.allow_direct.join(",")).await.context("--allow-direct")?;
    // An unset shell variable must not drop the present exemptions.
    if allow_direct.is_empty() && !args.allow_direct.is_empty() {
        bail!("--allow-direct is empty: to exempt nobody, pass --no-allow-direct");
    }
    Ok(Options {
        scope: args.scope.unwrap_or_default(),
        keep_versions: args.keep_versions,
        readers,
        allow_direct: locks::allow_direct(allow_direct)?,
    })
}

/// Names the locks that were made for this stack, on locations that it does not watch. Another stack's are its own.
fn note_locks_left_behind(lock: &Lock, policy: &Document, context: &Context) -> anyhow::Result<()> {
    let watch = context.settings.list(config::WATCH, config::location)?;
    for location in lock.roles.guard.iter().flat_map(|guard| locations_locked_for(guard, policy)) {
        if !watch.iter().any(|watched| watched.as_str() == location) {
            note(format!(
                "The lock on {location} is kept, though the stack does not watch that location. If it is not needed, \
                 remove it with --remove --watch and that location."
            ));
        }
    }
    Ok(())
}

fn caveats(lock: &Lock) -> Vec<String> {
    let (location, scope) = (&lock.location, lock.options.scope);
    let mut caveats = Vec::new();
    if lock.kind == LocationType::Results && scope != Scope::None {
        if lock.writers.at(location).contains(&Pattern::Anyone) {
            caveats.push(format!(
                "The writers of {location} are *, so anyone may write there through Athena, and delete."
            ));
        } else if lock.folders().count() > 1 {
            caveats.push(format!(
                "A writer listed for one folder is denied the other listed folders and the results of {location} \
                 itself. A policy cannot keep it out of unlisted folders: there the guard reports it."
            ));
        }
    }
    if lock.kind == LocationType::Data && scope != Scope::None {
        caveats.push(
            "Trino names its files as Athena does, and Lake Formation writes as the location's registered role. \
             Either needs --allow-direct."
                .into(),
        );
    }
    if scope == Scope::All {
        caveats.push(format!(
            "Only Athena can put objects under {location}. A role that uploads there, as dbt does with seeds, \
             needs --allow-direct."
        ));
    }
    if lock.options.keep_versions {
        caveats.push(
            "--keep-versions helps only in a bucket with versioning. Lifecycle rules still expire versions, but a tool \
             that deletes them is denied."
                .into(),
        );
    }
    caveats
}
