//! Which result locations the stack guards, and how each is attached.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context as _, bail};
use futures_util::future::join_all;
use itertools::Itertools;

use super::find::or_warn;
use super::interview::{Answers, Interview};
use super::lists::{Proposal, items};
use super::parsed;
use crate::bucket::discovery::Candidate;
use crate::cli::output::{note, table};
use crate::config::stack::{self, Attach, ResultLocation};
use crate::model::error::Error;
use crate::model::notification::{DestinationType, NotificationRule, Notifications};
use crate::model::query::EncryptionOption;
use crate::model::uri::S3Uri;

impl Interview<'_> {
    pub(super) async fn locations(
        &self,
        present: &[ResultLocation],
        answers: &mut Answers,
    ) -> anyhow::Result<Vec<ResultLocation>> {
        let (prefixes, named) = self.choose(present, answers).await?;
        let buckets = prefixes.iter().map(S3Uri::bucket).unique().collect_vec();
        let notifications = join_all(buckets.iter().map(|name| self.others_rules(name))).await;
        let notifications: BTreeMap<_, _> = buckets.into_iter().zip(notifications).collect();
        let mut locations = Vec::new();
        for prefix in &prefixes {
            let rules = notifications[prefix.bucket()].as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
            let old = present.iter().find(|location| location.prefix == *prefix).map(|location| &location.attach);
            let attach = match named.get(prefix) {
                Some(Some(attach)) => attach.clone(),
                Some(None) => self.attach(prefix, old, rules, true)?,
                None => self.attach(prefix, old, rules, !self.names_locations())?,
            };
            let location = ResultLocation { prefix: prefix.clone(), attach };
            if self.needs_a_rule(&location, rules) {
                answers.rules_to_add.push(location.clone());
            }
            locations.push(location);
        }
        self.warn_of_workgroups(&prefixes);
        if locations != present {
            answers.parameters.extend(self.spell(&locations)?);
        }
        Ok(locations)
    }

    fn names_locations(&self) -> bool {
        let list = self.args.lists.results();
        !list.set.is_empty() || !list.add.is_empty()
    }

    /// The prefixes to guard. With them, those that a flag names and how, if at all, an answer attaches each.
    async fn choose(
        &self,
        present: &[ResultLocation],
        answers: &mut Answers,
    ) -> anyhow::Result<(Vec<S3Uri>, BTreeMap<S3Uri, Option<Attach>>)> {
        let (list, candidates) = (self.args.lists.results(), self.found.candidates());
        if !list.is_given() && !candidates.is_empty() {
            let rows = candidates.iter().enumerate().map(|(at, it)| {
                [(at + 1).to_string(), it.location.to_string(), it.manifests.to_string(), it.workgroups.join(", ")]
            });
            table(&["", "RESULT LOCATION", "RECENT MANIFESTS", "WORKGROUPS"], rows).lines().for_each(note);
        }
        let given = [list.set, list.add].concat().join(",");
        let offers_all = !list.is_given() || items(&given).any(|item| item.eq_ignore_ascii_case("all"));
        let usable = if offers_all { self.usable(&candidates).await } else { Vec::new() };
        let expand = |text: &str| -> anyhow::Result<Vec<(S3Uri, Option<Attach>)>> {
            if text.eq_ignore_ascii_case("all") {
                return Ok(usable.iter().map(|prefix| (prefix.clone(), None)).collect());
            }
            let Ok(number) = text.parse::<usize>() else { return Ok(vec![parsed(text, ResultLocation::parse)?]) };
            let chosen = candidates.get(number.wrapping_sub(1));
            let chosen = chosen.with_context(|| format!("no location has the number {number}"))?;
            Ok(vec![parsed(chosen.location.as_str(), ResultLocation::parse)?])
        };
        let named = RefCell::new(BTreeMap::new());
        let read = async |text: &str| {
            let all: Vec<_> = items(text).map(expand).flatten_ok().try_collect()?;
            named.borrow_mut().extend(all.iter().filter(|(_, attach)| attach.is_some()).cloned());
            Ok(all.into_iter().map(|(prefix, _)| prefix.to_string()).collect())
        };
        let proposal = Proposal {
            question: "Result locations to guard (numbers, s3://bucket/prefix/, or all)",
            present: present.iter().map(|location| location.prefix.to_string()).collect(),
            found: usable.iter().filter(|_| present.is_empty()).map(S3Uri::to_string).collect(),
            may_be_empty: false,
            never_ask: self.never_ask(),
        };
        let chosen = list.answer(proposal, &mut answers.unasked_drops, read).await?;
        let mut named = named.into_inner();
        for (prefix, _) in items(&given).flat_map(expand).flatten() {
            named.entry(prefix).or_insert(None);
        }
        Ok((chosen.iter().filter_map(|prefix| S3Uri::parse(prefix)).collect(), named))
    }

    /// A workgroup can name a location that no stack here can guard, such as one in another account's bucket.
    async fn usable(&self, candidates: &[Candidate]) -> Vec<S3Uri> {
        let check = async |Candidate { location, .. }: &Candidate| {
            let problem = match self.bucket(location.bucket()).notifications().await {
                Ok(None) => Some("is in a bucket that does not exist".to_owned()),
                Err(error @ (Error::Permanent(_) | Error::Denied { .. })) => Some(format!("cannot be read: {error}")),
                Ok(Some(_)) | Err(Error::Transient(_)) => ResultLocation::parse(location.as_str()).err(),
            };
            let Some(problem) = problem else { return Some(location.clone()) };
            note(format!("warning: {location} is not offered. It {problem}"));
            None
        };
        join_all(candidates.iter().map(check)).await.into_iter().flatten().collect()
    }

    /// The bucket's notification rules, but for those that the stack itself has added.
    async fn others_rules(&self, bucket: &str) -> anyhow::Result<Notifications> {
        let all = match self.bucket(bucket).notifications().await {
            Ok(None) => bail!("there is no bucket {bucket}"),
            Err(Error::Permanent(why)) => bail!(why),
            answer => or_warn("overlapping notifications", [answer]).pop().flatten().unwrap_or_default(),
        };
        Ok(all.without_stack(&self.destination.stack))
    }

    /// Goes by the flags, then by the present configuration, then by the bucket's rules.
    fn attach(
        &self,
        prefix: &S3Uri,
        old: Option<&Attach>,
        rules: &Notifications,
        takes_flags: bool,
    ) -> anyhow::Result<Attach> {
        let mut targets = rules.rules.iter().map(|rule| &rule.target);
        let topic = targets.find(|it| it.kind == DestinationType::Topic && rules.delivers(&it.arn, prefix.key()));
        let found = topic.map(|target| Attach::Topic(target.arn.clone()));
        let flag = self.args.attach.as_ref().map(|name| name.to_lowercase()).filter(|_| takes_flags);
        Ok(match (flag.as_deref(), self.args.event_topic.clone().filter(|_| takes_flags)) {
            (None | Some("topic"), Some(topic)) => Attach::Topic(topic),
            (Some(_), Some(_)) => bail!("--event-topic needs --attach topic"),
            (Some("topic"), None) => {
                let old_topic = old.filter(|old| matches!(old, Attach::Topic(_))).cloned();
                old_topic
                    .or(found)
                    .with_context(|| format!("no topic gets the events of {prefix}: pass --event-topic"))?
            }
            (Some("none"), None) => Attach::None,
            (Some(_), None) => Attach::Bucket,
            (None, None) => old.cloned().or(found).unwrap_or_default(),
        })
    }

    /// Whether the user has a rule to add. It warns of any rule that is in the way of theirs or the stack's.
    fn needs_a_rule(&self, ResultLocation { prefix, attach }: &ResultLocation, rules: &Notifications) -> bool {
        let stack = &self.destination.stack;
        // This is how CloudFormation names the stack's queue.
        let is_our_queue = |arn: &str| arn.contains(&format!(":{stack}-Queue-"));
        let mut targets = rules.rules.iter().map(|rule| &rule.target.arn);
        let has_rule = match attach {
            Attach::Bucket => false,
            Attach::Topic(topic) => rules.delivers(topic, prefix.key()),
            Attach::None => targets.any(|arn| is_our_queue(arn) && rules.delivers(arn, prefix.key())),
        };
        if let (false, Err(overlap)) = (has_rule, rules.with(NotificationRule::guard(stack, "", prefix.key()))) {
            let refused = if *attach == Attach::Bucket { "`sam deploy` will fail" } else { "S3 will refuse your rule" };
            note(format!("warning: {refused} for {prefix} as things are. {overlap}"));
        }
        !has_rule && *attach != Attach::Bucket
    }

    /// The parameters that say these locations. `Attach` and `EventTopicArn` stay while a location goes by them.
    fn spell(&self, locations: &[ResultLocation]) -> anyhow::Result<Vec<(&'static str, String)>> {
        let mut default = Attach::default_of(self.present)?;
        let mut parameters = vec![(stack::RESULTS_BUCKET, String::new()), (stack::RESULTS_PREFIX, String::new())];
        if !locations.iter().any(|location| location.attach == default) {
            default = Attach::Bucket;
            parameters.extend([(stack::ATTACH, default.to_string()), (stack::EVENT_TOPIC_ARN, String::new())]);
        }
        parameters.retain(|(name, _)| self.present.text(name).is_some());
        parameters.push((stack::RESULT_LOCATIONS, locations.iter().map(|location| location.item(&default)).join(",")));
        Ok(parameters)
    }

    fn warn_of_workgroups(&self, watched: &[S3Uri]) {
        for workgroup in &self.found.workgroups {
            let name = &workgroup.name;
            if !workgroup.writes_under(watched) {
                if let Some(location) = &workgroup.location {
                    note(format!("The workgroup {name} is left out. To guard it, pass --add-results {location}"));
                }
                continue;
            }
            if !workgroup.enforced {
                note(format!("warning: the workgroup {name} lets clients put results where the guard does not look."));
            }
            if workgroup.encryption == Some(EncryptionOption::CseKms) {
                note(format!("warning: the workgroup {name} uses CSE_KMS, so its manifests cannot be verified."));
            }
        }
    }
}
