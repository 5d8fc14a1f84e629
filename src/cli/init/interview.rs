//! The value of each parameter: from its flag, the person, the present configuration or what was found, in that order.

use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;

use super::find::{discover, or_warn, samples};
use super::lists::{List, Proposal, UnaskedDrop, items};
use super::prompt::Question;
use super::roster::Roster;
use super::{Args, parsed};
use crate::aws::Cloud;
use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::bucket::discovery::Discovery;
use crate::cli::output::note;
use crate::config::stack::{self, DataBucket, Destination};
use crate::config::{self, Entry, Pattern, Principals, Settings};
use crate::model::uri::S3Uri;

pub(super) struct Interview<'a> {
    pub(super) args: &'a Args,
    pub(super) present: &'a Settings,
    pub(super) destination: &'a Destination,
    pub(super) found: Discovery,
    session: &'a Session,
    cloud: Cloud,
}

#[derive(Default)]
pub(super) struct Answers {
    pub(super) parameters: Vec<(&'static str, String)>,
    pub(super) unasked_drops: Vec<UnaskedDrop>,
    /// The locations whose notification rule is the user's to add.
    pub(super) rules_to_add: Vec<stack::ResultLocation>,
}

impl<'a> Interview<'a> {
    pub(super) async fn begin(
        args: &'a Args,
        present: &'a Settings,
        session: &'a Session,
        destination: &'a Destination,
    ) -> Self {
        let needs_no_search = args.lists.is_a_change() && !args.lists.results().is_given();
        let found = if needs_no_search { Discovery::default() } else { discover(session).await };
        Self { args, present, destination, found, session, cloud: session.cloud(&destination.account) }
    }

    pub(super) fn never_ask(&self) -> bool {
        self.args.yes || self.args.lists.is_a_change()
    }

    pub(super) fn bucket(&self, name: &str) -> Bucket {
        Bucket::new(self.session, name, &self.destination.account)
    }

    pub(super) async fn answers(&self) -> anyhow::Result<Answers> {
        let (lists, mut answers) = (&self.args.lists, Answers::default());
        let before = stack::result_locations(self.present)?;
        let locations = self.locations(&before, &mut answers).await?;
        let watched = locations.into_iter().map(|location| location.prefix).collect_vec();
        // A change brings in only what its new locations need, so that it never undoes an earlier drop.
        let is_searched = |prefix: &&S3Uri| !lists.is_a_change() || before.iter().all(|old| old.prefix != **prefix);
        let searched = watched.iter().filter(is_searched).cloned().collect_vec();
        let buckets = searched.iter().map(S3Uri::bucket).unique();
        let (encryptions, samples) = join!(
            join_all(buckets.map(async |name| self.bucket(name).encryption().await)),
            samples(&self.cloud, &self.found, &searched)
        );
        let encryptions = or_warn("a bucket's KMS key", encryptions).into_iter().flatten().collect_vec();

        let roster = Roster::new(&self.cloud);
        self.writers(&roster, &watched, &mut answers).await?;
        self.data_buckets(self.found.data_buckets(&searched, &watched, &samples), &mut answers).await?;
        self.keys(self.found.keys(&searched, &encryptions, &samples), &mut answers).await?;
        self.workgroups(&mut answers).await?;
        self.email(&mut answers).await?;
        if lists.readers().is_given() {
            let proposal = Proposal { never_ask: true, ..self.proposal("Readers", stack::READERS) };
            let read = async |list: &str| Ok(roster.resolve(list).await?.into_iter().map(|(text, _)| text).collect());
            self.list(stack::READERS, lists.readers(), proposal, &mut answers, read).await?;
        }
        answers.parameters.extend(self.args.mode.as_ref().map(|mode| (stack::MODE, mode.to_lowercase())));
        Ok(answers)
    }

    fn proposal<'q>(&self, question: &'q str, parameter: &str) -> Proposal<'q> {
        let present = items(self.present.text(parameter).unwrap_or_default()).map(String::from).collect();
        Proposal { question, present, found: Vec::new(), may_be_empty: true, never_ask: self.never_ask() }
    }

    async fn list(
        &self,
        parameter: &'static str,
        flags: List<'_>,
        proposal: Proposal<'_>,
        answers: &mut Answers,
        read: impl AsyncFn(&str) -> anyhow::Result<Vec<String>>,
    ) -> anyhow::Result<Vec<String>> {
        let present = proposal.present.clone();
        let list = flags.answer(proposal, &mut answers.unasked_drops, read).await?;
        if list != present || list.is_empty() {
            answers.parameters.push((parameter, list.join(",")));
        }
        // An empty list of these means that there is no restriction, so one item is not an addition.
        if [stack::WORKGROUPS, stack::READERS].contains(&parameter) && flags.set.is_empty() {
            match (present.is_empty(), list.is_empty()) {
                (true, false) if !flags.add.is_empty() => {
                    note(format!("warning: {parameter} was empty, which allows any. Now all others raise an alert."));
                }
                (false, true) => note(format!("warning: {parameter} is now empty, which allows any.")),
                _ => {}
            }
        }
        Ok(list)
    }

    async fn writers(&self, roster: &Roster<'_>, watched: &[S3Uri], answers: &mut Answers) -> anyhow::Result<()> {
        let question = "Roles or users that run queries there, which Athena does not record (names or ARNs)";
        let proposal = Proposal { may_be_empty: false, ..self.proposal(question, stack::WRITERS) };
        let flags = self.args.lists.writers();
        let read = async |list: &str| {
            let (texts, entries): (Vec<_>, Vec<_>) = roster.resolve(list).await?.into_iter().unzip();
            // The whole configuration is checked at the end. A person who is typing hears now, and is asked again.
            if !self.never_ask() {
                let writers = Principals(entries);
                let suits = watched.iter().try_for_each(|prefix| writers.suit(prefix, &self.destination.account));
                suits.map_err(anyhow::Error::msg)?;
            }
            Ok(texts)
        };
        for writer in self.list(stack::WRITERS, flags, proposal, answers, read).await? {
            let Ok(Entry { pattern: Pattern::Arn(arn), .. }) = Entry::parse(&writer) else { continue };
            let Some(all) = or_warn("a mistyped writer", [roster.all().await]).pop() else { break };
            if !all.iter().any(|principal| arn.matches(&principal.arn)) {
                note(format!("warning: no role or user matches {arn}. An ARN includes the role's path."));
            }
        }
        Ok(())
    }

    async fn data_buckets(&self, mut found: Vec<String>, answers: &mut Answers) -> anyhow::Result<()> {
        let flags = self.args.lists.data_buckets();
        let proposal = self.proposal("Buckets that queries write data to", stack::DATA_BUCKETS);
        // What was found has no account, so it must not stand beside the same bucket with one.
        let named = [&proposal.present, flags.add].concat().join(",");
        let named = items(&named).flat_map(DataBucket::parse).map(|bucket| bucket.name).collect_vec();
        found.retain(|name| !named.contains(name));
        let read = async |list: &str| items(list).map(|it| Ok(parsed(it, DataBucket::parse)?.to_string())).collect();
        self.list(stack::DATA_BUCKETS, flags, Proposal { found, ..proposal }, answers, read).await.map(drop)
    }

    async fn workgroups(&self, answers: &mut Answers) -> anyhow::Result<()> {
        let proposal = self.proposal("Workgroups to insist on (none allows any)", stack::WORKGROUPS);
        let read = async |list: &str| items(list).map(|item| parsed(item, config::workgroup)).collect();
        self.list(stack::WORKGROUPS, self.args.lists.workgroups(), proposal, answers, read).await.map(drop)
    }

    async fn keys(&self, found: Vec<String>, answers: &mut Answers) -> anyhow::Result<()> {
        let Destination { partition, region, account, .. } = self.destination;
        let arn = |key: &str| {
            if key.contains([':', '/']) {
                return parsed(key, stack::kms_key_arn);
            }
            parsed(&format!("arn:{partition}:kms:{region}:{account}:key/{key}"), stack::kms_key_arn)
        };
        let (found, unusable): (Vec<_>, Vec<_>) = found.iter().map(|key| arn(key)).partition_result();
        for problem in unusable {
            note(format!("warning: results are encrypted under a key that --kms-keys must name: {problem}"));
        }
        let present = items(self.present.text(stack::RESULTS_KMS_KEYS).unwrap_or_default());
        let question = Question {
            text: "KMS keys that encrypt results",
            flag: ("--kms-keys", &self.args.kms_keys),
            default: Some(present.chain(found.iter().map(String::as_str)).unique().join(",")),
        };
        let read = async |list: &str| items(list).map(arn).process_results(|all| all.unique().join(","));
        answers.parameters.push((stack::RESULTS_KMS_KEYS, question.answer(self.never_ask(), read).await?));
        Ok(())
    }

    async fn email(&self, answers: &mut Answers) -> anyhow::Result<()> {
        let question = Question {
            text: "Email address for alerts",
            flag: ("--alert-email", self.args.alert_email.as_slice()),
            default: Some(self.present.text(stack::ALERT_EMAIL).unwrap_or_default().to_owned()),
        };
        let read = async |text: &str| if text.is_empty() { Ok(String::new()) } else { parsed(text, stack::email) };
        answers.parameters.push((stack::ALERT_EMAIL, question.answer(self.never_ask(), read).await?));
        Ok(())
    }
}
