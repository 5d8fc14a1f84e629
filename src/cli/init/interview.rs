//! The value of each parameter: from its flag, the person, the present file or what was found, in that order.

use std::collections::BTreeMap;

use anyhow::{Context as _, anyhow, bail};
use futures_util::join;
use itertools::Itertools;

use super::find::{discover, or_warn, samples};
use super::prompt::Question;
use super::roster::Roster;
use super::{Args, parsed};
use crate::aws;
use crate::aws::Cloud;
use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::bucket::discovery::Discovery;
use crate::bucket::parameter;
use crate::cli::output::{note, table};
use crate::config::{self, Entry, Parser, Pattern, Principals};
use crate::model::error::Error;
use crate::model::notification::{DestinationType, NotificationRule, Notifications};
use crate::model::query::EncryptionOption;
use crate::model::uri::S3Uri;

type Parameters = Vec<(&'static str, String)>;

pub(super) struct Interview<'a> {
    args: &'a Args,
    present: &'a BTreeMap<String, String>,
    session: &'a Session,
    account: String,
    cloud: Cloud,
    found: Discovery,
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn each(list: &str, parser: Parser<String>) -> anyhow::Result<String> {
    items(list).map(|item| parsed(item, parser)).process_results(|all| all.unique().join(","))
}

impl<'a> Interview<'a> {
    pub(super) async fn begin(
        args: &'a Args,
        present: &'a BTreeMap<String, String>,
        session: &'a Session,
    ) -> anyhow::Result<Self> {
        let (caller, found) = join!(aws::stack::caller(session), discover(session));
        let account = caller?.account;
        Ok(Self { args, present, session, cloud: session.cloud(&account), account, found })
    }

    pub(super) async fn parameters(&self, stack: &str) -> anyhow::Result<Parameters> {
        let (args, results) = (self.args, self.results().await?);
        let bucket = Bucket::new(self.session, results.bucket(), &self.account);
        let (notifications, default, samples) =
            join!(bucket.notifications(), bucket.encryption(), samples(&self.cloud, &self.found, &results));
        let attachment = self.attachment(stack, &results, notifications)?;
        let default = or_warn("the bucket's KMS key", [default]).pop().flatten();
        self.warn_of_workgroups(&results);

        let roster = Roster::new(&self.cloud);
        let mut parameters = vec![
            ("ResultsBucket", results.bucket().to_owned()),
            ("ResultsPrefix", results.key().to_owned()),
            ("Writers", self.writers(&roster, &results).await?),
        ];
        let data = self.question(
            "Buckets that queries write data to",
            ("--data-buckets", &args.data_buckets),
            "DataBuckets",
            self.found.data_buckets(&results, &samples),
        );
        parameters.push(("DataBuckets", data.answer(args.yes, async |list| each(list, parameter::bucket)).await?));
        parameters.push(("ResultsKmsKeys", self.keys(self.found.keys(&results, default.as_ref(), &samples)).await?));
        let workgroups = self.question(
            "Workgroups to insist on (none allows any)",
            ("--workgroups", &args.workgroups),
            "Workgroups",
            Vec::new(),
        );
        parameters.push(("Workgroups", workgroups.answer(args.yes, async |list| each(list, config::workgroup)).await?));
        let email = self.question(
            "Email address for alerts",
            ("--alert-email", args.alert_email.as_slice()),
            "AlertEmail",
            Vec::new(),
        );
        let address =
            async |text: &str| if text.is_empty() { Ok(String::new()) } else { parsed(text, parameter::email) };
        parameters.push(("AlertEmail", email.answer(args.yes, address).await?));
        if !args.readers.is_empty() {
            let readers = self.question("Readers", ("--readers", &args.readers), "Readers", Vec::new());
            let entries = readers.answer(true, async |list| roster.resolve(list).await).await?;
            parameters.push(("Readers", entries.iter().map(|(text, _)| text).join(",")));
        }
        parameters.extend(args.mode.as_ref().map(|mode| ("Mode", mode.to_lowercase())));
        Ok([parameters, attachment].concat())
    }

    /// Its default is what the file has, and what was found besides.
    fn question<'q>(
        &self,
        text: &'q str,
        flag: (&'q str, &'q [String]),
        name: &str,
        found: Vec<String>,
    ) -> Question<'q> {
        let present = self.present.get(name).map_or("", String::as_str);
        Question {
            text,
            flag,
            default: Some(items(present).chain(found.iter().map(String::as_str)).unique().join(",")),
        }
    }

    async fn results(&self) -> anyhow::Result<S3Uri> {
        let candidates = self.found.candidates();
        if self.args.results.is_none() && !candidates.is_empty() {
            let rows = candidates.iter().enumerate().map(|(at, it)| {
                [(at + 1).to_string(), it.location.to_string(), it.manifests.to_string(), it.workgroups.join(", ")]
            });
            table(&["", "RESULT LOCATION", "RECENT MANIFESTS", "WORKGROUPS"], rows).lines().for_each(note);
        }
        let prefix = self.present.get("ResultsPrefix").map_or("", String::as_str);
        let present = self.present.get("ResultsBucket").map(|bucket| S3Uri::new(bucket, prefix));
        let only = candidates.iter().exactly_one().ok().map(|it| &it.location);
        let question = Question {
            text: "Result location to guard (a number, or s3://bucket/prefix/)",
            flag: ("--results", self.args.results.as_slice()),
            default: present.as_ref().or(only).map(S3Uri::to_string),
        };
        let read = async |text: &str| match text.parse::<usize>() {
            Ok(number) => {
                let chosen = candidates
                    .get(number.wrapping_sub(1))
                    .with_context(|| format!("no location has the number {number}"))?;
                parsed(chosen.location.as_str(), parameter::results)
            }
            Err(_) => parsed(text, parameter::results),
        };
        let results = question.answer(self.args.yes, read).await?;
        if let Some(present) = present.filter(|it| it.bucket() != results.bucket()) {
            note(format!(
                "warning: a stack that is deployed for {present} cannot move. --config-env adds a second one."
            ));
        }
        Ok(results)
    }

    async fn writers(&self, roster: &Roster<'_>, results: &S3Uri) -> anyhow::Result<String> {
        let question = Question {
            text: "Roles or users that run queries there, which Athena does not record (names or ARNs)",
            flag: ("--writers", &self.args.writers),
            default: self.present.get("Writers").cloned(),
        };
        let read = async |list: &str| {
            let entries = roster.resolve(list).await?;
            let writers = Principals(entries.iter().map(|(_, entry)| entry.clone()).collect());
            writers.suit(results, &self.account).map_err(anyhow::Error::msg)?;
            Ok(entries)
        };
        let entries = question.answer(self.args.yes, read).await?;
        for (_, Entry { pattern, .. }) in &entries {
            let Pattern::Arn(arn) = pattern else { continue };
            let Some(all) = or_warn("a mistyped writer", [roster.all().await]).pop() else { break };
            if !all.iter().any(|it| arn.matches(&it.arn)) {
                note(format!("warning: no role or user matches {arn}. An ARN includes the role's path."));
            }
        }
        Ok(entries.iter().map(|(text, _)| text).join(","))
    }

    async fn keys(&self, found: Vec<String>) -> anyhow::Result<String> {
        let arn = |key: &str| {
            parameter::key(key, self.session.region(), &self.account).map_err(|problem| anyhow!("{key:?} {problem}"))
        };
        let (found, unusable): (Vec<_>, Vec<_>) = found.iter().map(|key| arn(key)).partition_result();
        for problem in unusable {
            note(format!("warning: results are encrypted under a key that --kms-keys must name: {problem}"));
        }
        let question = self.question(
            "KMS keys that encrypt results",
            ("--kms-keys", &self.args.kms_keys),
            "ResultsKmsKeys",
            found,
        );
        question
            .answer(self.args.yes, async |list| items(list).map(arn).process_results(|all| all.unique().join(",")))
            .await
    }

    fn attachment(
        &self,
        stack: &str,
        results: &S3Uri,
        notifications: Result<Option<Notifications>, Error>,
    ) -> anyhow::Result<Parameters> {
        let notifications = match notifications {
            Ok(None) => bail!("there is no bucket {}", results.bucket()),
            Err(Error::Permanent(why)) => bail!(why),
            answer => or_warn("overlapping notifications", [answer]).pop().flatten().unwrap_or_default(),
        };
        let (args, ours) = (self.args, NotificationRule::guard(stack, "", results.key()));
        let targets = notifications.overlapping(&ours).map(|rule| &rule.target);
        let mut topics =
            targets.filter(|it| it.kind == DestinationType::Topic && notifications.delivers(&it.arn, results.key()));
        let present = |name| self.present.get(name).filter(|value| !value.is_empty());
        let topic = args.event_topic.as_ref().or(present("EventTopicArn")).or(topics.next().map(|it| &it.arn));
        let asked =
            args.attach.as_ref().map(|it| it.to_lowercase()).or(args.event_topic.as_ref().map(|_| "topic".into()));
        let attach =
            asked.or(present("Attach").cloned()).unwrap_or(if topic.is_some() { "topic" } else { "bucket" }.into());
        let topic = match attach.as_str() {
            "topic" => topic.context("no topic gets these events: pass --event-topic")?.clone(),
            _ if args.event_topic.is_some() => bail!("--event-topic needs --attach topic"),
            _ => String::new(),
        };
        if let ("bucket", Err(overlap)) = (attach.as_str(), notifications.with(ours.clone())) {
            note(format!("warning: `sam deploy` will fail as things are. {overlap}"));
        }
        Ok(vec![("Attach", attach), ("EventTopicArn", topic)])
    }

    fn warn_of_workgroups(&self, results: &S3Uri) {
        for workgroup in self.found.workgroups.iter().filter(|it| it.writes_under(std::slice::from_ref(results))) {
            if !workgroup.enforced {
                note(format!(
                    "warning: the workgroup {} lets clients put results where the guard does not look.",
                    workgroup.name
                ));
            }
            if workgroup.encryption == Some(EncryptionOption::CseKms) {
                note(format!(
                    "warning: the workgroup {} uses CSE_KMS, so its manifests cannot be verified.",
                    workgroup.name
                ));
            }
        }
    }
}
