//! Reads what each control needs, all at once. A read that fails makes only its own controls unknown.

use futures_util::future::join_all;
use futures_util::{join, try_join};
use itertools::Itertools;

use super::Args;
use crate::aws;
use crate::bucket::audit::policy::{PolicyAudit, needs_roster};
use crate::bucket::audit::{Control, Outcome, Row, bucket, stack};
use crate::bucket::data_locations;
use crate::bucket::document::Document;
use crate::bucket::events::{self, EventRoute};
use crate::bucket::lock::present::PresentLock;
use crate::bucket::lock::{LocationType, Lock, Scope};
use crate::bucket::probes::Probes;
use crate::cli::context::Context;
use crate::cli::init::roster::Roster;
use crate::cli::policy::locks;
use crate::config;
use crate::model::error::Error;
use crate::model::uri::S3Uri;

const POLICY_CONTROLS: [Control; 4] =
    [Control::UnlistedWrites, Control::DirectWrites, Control::DataWrites, Control::NoLockout];

pub(super) struct Audit<'a> {
    pub args: &'a Args,
    pub context: &'a Context,
    pub watch: Vec<S3Uri>,
    pub vault: Option<String>,
    pub listed_workgroups: Vec<String>,
    /// The KMS keys that the stack may use on results. They are unknown without a stack.
    pub granted_keys: Option<Vec<String>>,
    roster: Roster<'a>,
}

pub(super) async fn audit(args: &Args, context: &Context) -> anyhow::Result<Vec<Row>> {
    let roster = Roster::new(&context.cloud);
    let mut locks = locks::of_context(context, &roster, LocationType::Results).await?;
    let allow_direct = locks::allow_direct(roster.resolve(&args.allow_direct.join(",")).await?)?;
    locks.iter_mut().for_each(|lock| lock.options.allow_direct.clone_from(&allow_direct));
    let (own_data, foreign_data) = data_locations(&context.settings, &context.owner)?;
    let keys = context.stack.as_ref().and_then(|stack| stack.parameters.get("ResultsKmsKeys"));
    let audit = Audit {
        args,
        context,
        watch: locks.iter().map(|lock| lock.location.clone()).collect(),
        vault: context.settings.optional(config::VAULT, config::bucket)?,
        listed_workgroups: context.settings.list(config::WORKGROUPS, config::workgroup)?,
        granted_keys: keys.map(|keys| keys.split([',', ' ']).filter(|key| !key.is_empty()).map(Into::into).collect()),
        roster,
    };
    let buckets = audit.watch.iter().map(S3Uri::bucket).chain(audit.vault.as_deref()).unique();
    let (stack, locations, data, buckets, athena) = join!(
        audit.stack(),
        join_all(locks.iter().map(|lock| audit.result_location(lock))),
        audit.data_locations(&own_data, &foreign_data),
        join_all(buckets.map(|name| audit.bucket(name))),
        audit.athena(),
    );
    Ok([stack, locations.concat(), data, buckets.concat(), athena].concat())
}

pub(super) fn needs_stack(what: &str) -> Outcome {
    Outcome::unknown(format!("{what} is not known"), "Pass --stack.")
}

impl Audit<'_> {
    fn output(&self, name: &str) -> Option<&str> {
        self.context.stack.as_ref()?.outputs.get(name).map(String::as_str)
    }

    async fn stack(&self) -> Vec<Row> {
        let (session, queue) = (&self.context.session, self.output("QueueArn"));
        let guard = async {
            let Some(queue) = queue else { return Ok(needs_stack("the guard's queue")) };
            Ok(stack::guard(&aws::health::event_sources(session, queue).await?))
        };
        let backlog = async {
            let Some(queue) = queue else { return Ok(needs_stack("the guard's queue")) };
            Ok(stack::backlog(&aws::health::backlog(session, queue).await?))
        };
        let alerts = async {
            let Some(topic) = self.output("GuardAlertTopic") else { return Ok(needs_stack("the alert topic")) };
            Ok(stack::alerts(&aws::subscriptions::listeners(session, topic, self.output("EmailTopicArn")).await?))
        };
        let (guard, backlog, alerts) = join!(guard, backlog, alerts);
        let name = self.context.stack.as_ref().map_or("the stack", |stack| &stack.name);
        vec![Control::Guard.on(name, guard), Control::Backlog.on(name, backlog), Control::Alerts.on(name, alerts)]
    }

    async fn result_location(&self, lock: &Lock) -> Vec<Row> {
        let location = &lock.location;
        let (notification, policy, retention) =
            join!(self.notification(location), self.policy(lock), self.retention(location));
        let policy = match policy {
            Ok(outcomes) => outcomes.map(Ok),
            Err(error) => POLICY_CONTROLS.map(|_| Err(error.clone())),
        };
        let others = [(Control::Notification, notification), (Control::Retention, retention)];
        let outcomes = POLICY_CONTROLS.into_iter().zip(policy).chain(others);
        outcomes.map(|(control, outcome)| control.on(location, outcome)).collect()
    }

    async fn notification(&self, location: &S3Uri) -> Result<Outcome, Error> {
        let Some(queue) = self.output("QueueArn") else { return Ok(needs_stack("the guard's queue")) };
        match events::route(&self.context.session, &self.context.bucket(location.bucket()), location, queue).await? {
            EventRoute::Through(arn) => Ok(bucket::notification(Some(&arn), queue)),
            EventRoute::Missing => Ok(bucket::notification(None, queue)),
            EventRoute::Unseen(error) => Err(error),
        }
    }

    /// The outcome of each of `POLICY_CONTROLS`.
    async fn policy(&self, lock: &Lock) -> Result<[Outcome; 4], Error> {
        if lock.writers.is_empty() {
            return Ok(POLICY_CONTROLS.map(|_| needs_stack("the list of writers")));
        }
        let policy = &Document::read(&self.context.bucket(lock.location.bucket())).await?;
        let roster = if needs_roster(policy, lock) { self.roster.all().await? } else { &[] };
        let probes = Probes::new(lock, &self.context.owner, roster, &[policy]);
        let audit = PolicyAudit { policy, lock, probes, fix: self.apply_command(&PresentLock { policy, lock }) };
        Ok([audit.unlisted_writes(), audit.direct_writes(), audit.data_writes(), audit.no_lockout()])
    }

    /// `policy` keeps the present lock's options, so the command overrides those that make a control fail.
    fn apply_command(&self, present: &PresentLock) -> String {
        let mut words = vec!["manifest-guard", "policy", "--apply"];
        words.extend(self.context.stack.iter().flat_map(|stack| ["--stack", &stack.name]));
        words.extend(["--region", self.context.session.region()]);
        if present.scope().is_some_and(|scope| scope < Scope::Athena) {
            words.extend(["--scope", "athena"]);
        }
        words.extend(self.args.allow_direct.iter().flat_map(|role| ["--allow-direct", role]));
        if self.args.allow_direct.is_empty() && !present.allow_direct().is_empty() {
            words.push("--no-allow-direct");
        }
        // Joining fails only for a NUL, which no argument can hold.
        shlex::try_join(words).unwrap_or_default()
    }

    async fn retention(&self, location: &S3Uri) -> Result<Outcome, Error> {
        let Some(vault) = &self.vault else { return Ok(needs_stack("the vault")) };
        let (results, vault) = (self.context.bucket(location.bucket()), self.context.bucket(vault));
        let (results, vault) = try_join!(results.expiries(), vault.expiries())?;
        Ok(bucket::retention(location, &results, &vault))
    }

    async fn data_locations(&self, own: &[S3Uri], foreign: &[S3Uri]) -> Vec<Row> {
        let own = own.iter().map(async |location| {
            let is_versioned = self.context.bucket(location.bucket()).is_versioned().await;
            Control::ProvableFiles.on(location, is_versioned.map(|is| bucket::provable_files(is, location.bucket())))
        });
        let mut rows = join_all(own).await;
        for location in foreign {
            rows.push(Control::ProvableFiles.on(location, Ok(bucket::provable_files_elsewhere(location.bucket()))));
        }
        rows
    }

    /// The controls on a result bucket or the vault.
    async fn bucket(&self, name: &str) -> Vec<Row> {
        let (client, holds_results) = (self.context.bucket(name), self.vault.as_deref() != Some(name));
        let tags = async { if holds_results { Some(client.tags().await) } else { None } };
        let (is_versioned, is_owned, encryption, gaps, tags) = join!(
            client.is_versioned(),
            client.owns_every_object(),
            client.encryption(),
            client.public_access_gaps(),
            tags
        );
        let granted = self.granted_keys.as_deref().filter(|_| holds_results);
        let mut outcomes = vec![
            (Control::Versioning, is_versioned.map(|is| bucket::versioning(is, name))),
            (Control::Ownership, is_owned.map(|is| bucket::ownership(is, name))),
            (Control::Encryption, encryption.map(|default| bucket::encryption(default.as_ref(), granted, name))),
            (Control::PublicAccess, gaps.map(|off| bucket::public_access(&off, name))),
        ];
        if let Some(tags) = tags {
            let wanted = self.args.classification_tag.as_deref();
            outcomes.push((Control::Classification, tags.map(|tags| bucket::classification(&tags, wanted))));
        }
        outcomes.into_iter().map(|(control, outcome)| control.on(name, outcome)).collect()
    }
}
