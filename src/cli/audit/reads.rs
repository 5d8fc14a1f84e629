//! Reads what each control needs, all at once. A read that fails makes only its own controls unknown.

use std::collections::HashSet;

use chrono::Utc;
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, TryStreamExt, join, stream, try_join};
use itertools::Itertools;

use super::Args;
use crate::aws;
use crate::bucket::audit::policy::{Trial, needs_roster};
use crate::bucket::audit::{Control, Outcome, Row, athena, bucket};
use crate::bucket::document::Document;
use crate::bucket::lock::Lock;
use crate::cli::context::Context;
use crate::cli::init::roster::Roster;
use crate::cli::policy;
use crate::config;
use crate::model::error::Error;
use crate::model::notification::DestinationType;
use crate::model::query::Query;
use crate::model::uri::S3Uri;
use crate::vault::Vault;

const LOOKUPS_AT_ONCE: usize = 64;

struct Audit<'a> {
    args: &'a Args,
    context: &'a Context,
    lock: Lock,
    roster: Roster<'a>,
    vault: Option<String>,
    listed_workgroups: Vec<String>,
    /// The KMS keys that the stack may use on results. Unknown without a stack.
    granted: Option<Vec<String>>,
    /// The command that applies the lock.
    fix: String,
}

pub(super) async fn audit(args: &Args, context: &Context) -> anyhow::Result<Vec<Row>> {
    let keys = context.stack.as_ref().and_then(|stack| stack.parameters.get("ResultsKmsKeys"));
    let stack = context.stack.iter().flat_map(|stack| ["--stack", &stack.name]);
    let direct = args.allow_direct.iter().flat_map(|role| ["--allow-direct", role]);
    let audit = Audit {
        args,
        context,
        lock: policy::lock(context, &args.allow_direct).await?,
        roster: Roster::new(&context.cloud),
        vault: context.settings.optional(config::VAULT, config::bucket)?,
        listed_workgroups: context.settings.list(config::WORKGROUPS, config::workgroup)?,
        granted: keys.map(|keys| keys.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect()),
        fix: shlex::try_join(["manifest-guard", "policy", "--apply"].into_iter().chain(stack).chain(direct))?,
    };
    let buckets = audit.lock.watch.iter().map(S3Uri::bucket).chain(audit.vault.as_deref()).unique();
    let (locations, buckets, athena) = join!(
        join_all(audit.lock.watch.iter().map(|prefix| audit.location(prefix))),
        join_all(buckets.map(|name| audit.configuration(name))),
        audit.athena(),
    );
    Ok([locations.concat(), buckets.concat(), athena].concat())
}

fn needs_stack(what: &str) -> Outcome {
    Outcome::unknown(format!("{what} is not known"), "Pass --stack.")
}

impl Audit<'_> {
    async fn location(&self, prefix: &S3Uri) -> Vec<Row> {
        let (notification, policy, retention) =
            join!(self.notification(prefix), self.policy(prefix), self.retention(prefix));
        let controls = [Control::UnlistedWrites, Control::DirectWrites, Control::NoLockout].into_iter().enumerate();
        let policy = controls.map(|(at, control)| control.on(prefix, policy.clone().map(|all| all[at].clone())));
        policy
            .chain([Control::Notification.on(prefix, notification), Control::Retention.on(prefix, retention)])
            .collect()
    }

    async fn notification(&self, prefix: &S3Uri) -> Result<Outcome, Error> {
        let Context { stack, session, .. } = self.context;
        let Some(queue) = stack.as_ref().and_then(|stack| stack.outputs.get("QueueArn")) else {
            return Ok(needs_stack("the guard's queue"));
        };
        let all = self.context.bucket(prefix.bucket()).notifications().await?.unwrap_or_default();
        if all.delivers(queue, prefix.key()) {
            return Ok(bucket::notification(Some(queue), queue));
        }
        let topics = all.rules.iter().map(|rule| &rule.target).filter(|target| target.kind == DestinationType::Topic);
        let topics = topics.map(|target| target.arn.as_str()).unique().filter(|arn| all.delivers(arn, prefix.key()));
        let routes = topics.map(async |topic| {
            aws::subscriptions::is_subscribed(session, queue, topic).await.map(|is| is.then_some(topic))
        });
        Ok(bucket::notification(try_join_all(routes).await?.into_iter().flatten().next(), queue))
    }

    async fn policy(&self, prefix: &S3Uri) -> Result<[Outcome; 3], Error> {
        if self.lock.writers.is_empty() {
            return Ok([(); 3].map(|()| needs_stack("the list of writers")));
        }
        let text = self.context.bucket(prefix.bucket()).policy().await?;
        let policy = &Document::parse(text.as_deref()).map_err(|error| Error::Permanent(error.to_string()))?;
        let roster = if needs_roster(policy, &self.lock) { self.roster.all().await? } else { &[] };
        let trial = Trial { policy, lock: &self.lock, prefix, owner: &self.context.owner, roster, fix: &self.fix };
        Ok([trial.unlisted_writes(), trial.direct_writes(), trial.no_lockout()])
    }

    async fn retention(&self, prefix: &S3Uri) -> Result<Outcome, Error> {
        let Some(vault) = &self.vault else { return Ok(needs_stack("the vault")) };
        let (results, vault) = (self.context.bucket(prefix.bucket()), self.context.bucket(vault));
        let (results, vault) = try_join!(results.expiries(), vault.expiries())?;
        Ok(bucket::retention(prefix, &results, &vault))
    }

    async fn configuration(&self, name: &str) -> Vec<Row> {
        let (it, is_results) = (self.context.bucket(name), self.vault.as_deref() != Some(name));
        let tags = async { if is_results { Some(it.tags().await) } else { None } };
        let (versioned, owned, encryption, gaps, tags) =
            join!(it.is_versioned(), it.owns_every_object(), it.encryption(), it.public_access_gaps(), tags);
        let (granted, tag) = (self.granted.as_deref().filter(|_| is_results), self.args.classification_tag.as_deref());
        let outcomes = [
            (Control::Versioning, versioned.map(|is| bucket::versioning(is, name))),
            (Control::Ownership, owned.map(|is| bucket::ownership(is, name))),
            (Control::Encryption, encryption.map(|default| bucket::encryption(default.as_ref(), granted, name))),
            (Control::PublicAccess, gaps.map(|off| bucket::public_access(&off, name))),
        ];
        let tags = tags.map(|tags| (Control::Classification, tags.map(|tags| bucket::classification(&tags, tag))));
        outcomes.into_iter().chain(tags).map(|(control, outcome)| control.on(name, outcome)).collect()
    }

    /// With no list of workgroups, those count whose location is watched, and any query whose manifest is.
    async fn athena(&self) -> Vec<Row> {
        let (session, watch) = (&self.context.session, &self.lock.watch);
        let is_listed = !self.listed_workgroups.is_empty();
        let names = if is_listed {
            Ok(self.listed_workgroups.clone())
        } else {
            aws::workgroups::workgroup_names(session).await
        };
        let names = match names {
            Ok(names) => names,
            Err(error) => {
                return [Control::Workgroups, Control::Coverage].map(|it| it.on("Athena", Err(error.clone()))).into();
            }
        };
        let (workgroups, queries) = join!(aws::workgroups::workgroups(session, &names), self.queries(&names));
        let (mut rows, mut ours) = (Vec::new(), HashSet::new());
        for (name, workgroup) in names.iter().zip(workgroups) {
            let is_ours = is_listed || workgroup.as_ref().is_ok_and(|it| it.writes_under(watch));
            ours.extend(is_ours.then_some(name));
            if is_ours || workgroup.is_err() {
                let outcome = workgroup.map(|it| athena::workgroup(&it, watch, self.granted.as_deref()));
                rows.push(Control::Workgroups.on(name, outcome));
            }
        }
        if rows.is_empty() {
            rows.push(Control::Workgroups.on("Athena", Ok(athena::no_workgroup())));
        }
        let coverage = async { self.coverage(&queries?, &ours).await };
        rows.push(Control::Coverage.on("recent queries", coverage.await));
        rows
    }

    /// Those from before the stack have no record, and are no fault of it.
    async fn queries(&self, workgroups: &[String]) -> Result<Vec<Query>, Error> {
        let Context { stack, session, .. } = self.context;
        if self.vault.is_none() || self.args.skip.iter().any(|it| it == Control::Coverage.into_str()) {
            return Ok(Vec::new());
        }
        let created = try_join_all(stack.iter().map(|stack| aws::stack::stack_created(session, &stack.name)));
        let (created, queries) = join!(
            created,
            aws::workgroups::recent_queries(session, workgroups, self.args.since, self.args.queries.into())
        );
        let created = created?.into_iter().flatten().next();
        queries.into_iter().flatten_ok().filter_ok(|query| Some(query.submitted) >= created).collect()
    }

    async fn coverage(&self, queries: &[Query], workgroups: &HashSet<&String>) -> Result<Outcome, Error> {
        let Some(vault) = &self.vault else { return Ok(needs_stack("the vault")) };
        let (store, now) = (&self.context.cloud.store, Utc::now());
        let vault = &Vault::new(store.clone(), vault);
        let is_watched = |uri: &S3Uri| self.lock.watch.iter().any(|prefix| prefix.holds(uri));
        let due = queries.iter().filter_map(|query| Some((query, athena::due(query, now)?)));
        let due = due.filter(|(query, uri)| is_watched(uri) || workgroups.contains(&query.workgroup));
        let looked_up = due.map(|(query, uri)| async move {
            let has_record = is_watched(uri) && store.exists(&vault.record_uri(uri)).await?;
            let counts =
                has_record || athena::always_writes_manifest(query) || (is_watched(uri) && store.exists(uri).await?);
            Ok::<_, Error>(counts.then_some((uri, has_record)))
        });
        let manifests: Vec<_> = stream::iter(looked_up).buffered(LOOKUPS_AT_ONCE).try_collect().await?;
        Ok(athena::coverage(&manifests.into_iter().flatten().collect_vec(), &self.lock.watch))
    }
}
