//! The flags for the parameters that are lists. Adding is easy, and nothing is dropped unless that was asked for.

use anyhow::{Context as _, bail};
use itertools::Itertools;

use super::prompt::{self, Question};
use crate::model::uri::{S3Uri, file_name};

#[derive(clap::Args)]
#[command(next_help_heading = "Lists (comma-separated)")]
pub(super) struct Lists {
    /// The Athena result locations to guard, or `all` that are found. One can end in /=bucket, /=none or /=TOPIC_ARN
    #[arg(long, alias = "watch", value_name = "S3_PREFIXES")]
    results: Vec<String>,
    /// Who runs queries there: names or ARNs of roles and users, unique ids, or '*'
    #[arg(long, value_name = "PRINCIPALS")]
    writers: Vec<String>,
    /// Who else may read manifests; needs a trail of the buckets' data events
    #[arg(long, value_name = "PRINCIPALS")]
    readers: Vec<String>,
    /// The only workgroups that may write there
    #[arg(long, value_name = "NAMES")]
    workgroups: Vec<String>,
    /// The buckets that queries write data to, outside the result locations. Another account's is NAME=ACCOUNT_ID
    #[arg(long, value_name = "BUCKETS")]
    data_buckets: Vec<String>,

    /// Guard these locations too, or change how they are attached
    #[arg(long, value_name = "S3_PREFIXES", help_heading = CHANGES)]
    add_results: Vec<String>,
    /// Stop guarding these locations
    #[arg(long, value_name = "S3_PREFIXES", help_heading = CHANGES)]
    drop_results: Vec<String>,
    /// List these writers too
    #[arg(long, value_name = "PRINCIPALS", help_heading = CHANGES)]
    add_writers: Vec<String>,
    /// Take these off the writers
    #[arg(long, value_name = "PRINCIPALS", help_heading = CHANGES)]
    drop_writers: Vec<String>,
    /// List these readers too
    #[arg(long, value_name = "PRINCIPALS", help_heading = CHANGES)]
    add_readers: Vec<String>,
    /// Take these off the readers
    #[arg(long, value_name = "PRINCIPALS", help_heading = CHANGES)]
    drop_readers: Vec<String>,
    /// Allow these workgroups too
    #[arg(long, value_name = "NAMES", help_heading = CHANGES)]
    add_workgroups: Vec<String>,
    /// Stop allowing these workgroups
    #[arg(long, value_name = "NAMES", help_heading = CHANGES)]
    drop_workgroups: Vec<String>,
    /// List these data buckets too
    #[arg(long, value_name = "BUCKETS", help_heading = CHANGES)]
    add_data_buckets: Vec<String>,
    /// Take these off the data buckets
    #[arg(long, value_name = "BUCKETS", help_heading = CHANGES)]
    drop_data_buckets: Vec<String>,
}

const CHANGES: &str = "Changing a deployment (asks no questions)";

/// The three flags of one list: `--NAME`, `--add-NAME` and `--drop-NAME`.
#[derive(Clone, Copy)]
pub(super) struct List<'a> {
    name: &'static str,
    pub(super) set: &'a [String],
    pub(super) add: &'a [String],
    drop: &'a [String],
}

/// An item that a new list leaves out, though no `--drop-` flag names it.
pub(super) struct UnaskedDrop {
    list: &'static str,
    item: String,
}

impl Lists {
    pub(super) fn results(&self) -> List<'_> {
        List { name: "results", set: &self.results, add: &self.add_results, drop: &self.drop_results }
    }

    pub(super) fn writers(&self) -> List<'_> {
        List { name: "writers", set: &self.writers, add: &self.add_writers, drop: &self.drop_writers }
    }

    pub(super) fn readers(&self) -> List<'_> {
        List { name: "readers", set: &self.readers, add: &self.add_readers, drop: &self.drop_readers }
    }

    pub(super) fn workgroups(&self) -> List<'_> {
        List { name: "workgroups", set: &self.workgroups, add: &self.add_workgroups, drop: &self.drop_workgroups }
    }

    pub(super) fn data_buckets(&self) -> List<'_> {
        let (set, add, drop) = (&self.data_buckets, &self.add_data_buckets, &self.drop_data_buckets);
        List { name: "data-buckets", set, add, drop }
    }

    pub(super) fn is_a_change(&self) -> bool {
        let all = [self.results(), self.writers(), self.readers(), self.workgroups(), self.data_buckets()];
        all.iter().any(|list| !list.add.is_empty() || !list.drop.is_empty())
    }
}

pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// What is known of a list before the person answers.
pub(super) struct Proposal<'a> {
    pub(super) question: &'a str,
    pub(super) present: Vec<String>,
    pub(super) found: Vec<String>,
    pub(super) may_be_empty: bool,
    pub(super) never_ask: bool,
}

impl List<'_> {
    pub(super) fn is_given(&self) -> bool {
        [self.set, self.add, self.drop].iter().any(|values| !values.is_empty())
    }

    /// The new list. `read` checks a comma-separated list, and gives its items as the parameter spells them.
    pub(super) async fn answer(
        self,
        proposal: Proposal<'_>,
        unasked_drops: &mut Vec<UnaskedDrop>,
        read: impl AsyncFn(&str) -> anyhow::Result<Vec<String>>,
    ) -> anyhow::Result<Vec<String>> {
        let Proposal { question, present, found, may_be_empty, never_ask } = proposal;
        let dropped = self.dropped(&present).with_context(|| format!("--drop-{}", self.name))?;
        let kept = present.iter().filter(|item| !dropped.contains(item)).collect_vec();
        let default = kept.iter().copied().chain(&found).filter(|item| !dropped.contains(item)).unique().join(",");
        let has_default = may_be_empty || !default.is_empty() || !present.is_empty();
        let flag = format!("--{}", self.name);
        let question = Question { text: question, flag: (&flag, self.set), default: has_default.then_some(default) };
        let mut list = question.answer(never_ask, &read).await?;
        // The word `none` is a request to drop everything.
        if !list.is_empty() {
            let kept = read(&kept.into_iter().join(",")).await.unwrap_or_else(|_| present.clone());
            let lost = kept.into_iter().filter(|item| !list.contains(item) && !dropped.contains(item));
            unasked_drops.extend(lost.map(|item| UnaskedDrop { list: self.name, item }));
        }
        list.retain(|item| !dropped.contains(item));
        if !self.add.is_empty() {
            let added = async { read(&non_empty(self.add)?).await };
            list.extend(added.await.with_context(|| format!("--add-{}", self.name))?);
        }
        unasked_drops.retain(|lost| lost.list != self.name || !list.contains(&lost.item));
        Ok(list.into_iter().unique().collect())
    }

    /// These are matched as text, so that a role that IAM no longer knows can be dropped by its name.
    fn dropped(&self, present: &[String]) -> anyhow::Result<Vec<String>> {
        if self.drop.is_empty() {
            return Ok(Vec::new());
        }
        let find = |text: &str| match &present.iter().filter(|item| is_named(item, text)).collect_vec()[..] {
            _ if present.iter().any(|item| item == text) => Ok(text.to_owned()),
            [item] => Ok((*item).clone()),
            [] => bail!("{text:?} is not in the list, which has: {}", present.join(", ")),
            several => bail!("{text:?} could be {}", several.iter().join(" or ")),
        };
        items(&non_empty(self.drop)?).map(find).collect()
    }
}

/// An unset shell variable must not pass for a change that was made.
fn non_empty(values: &[String]) -> anyhow::Result<String> {
    let list = values.join(",");
    if items(&list).next().is_none() {
        bail!("it is empty");
    }
    Ok(list)
}

fn is_named(item: &str, text: &str) -> bool {
    let without_account = item.split('=').next().unwrap_or_default();
    let is_same_place = |item| S3Uri::folder(item).is_some_and(|place| S3Uri::folder(text) == Some(place));
    file_name(item).eq_ignore_ascii_case(text)
        || is_same_place(item)
        || (!item.contains('/') && is_same_place(without_account))
}

pub(super) fn confirm(drops: &[UnaskedDrop], never_ask: bool) -> anyhow::Result<()> {
    if drops.is_empty() {
        return Ok(());
    }
    let all = drops.iter().map(|drop| &drop.item).join(", ");
    if !never_ask && prompt::confirm(&format!("Drop {all}?")).unwrap_or(false) {
        return Ok(());
    }
    let flags = drops.iter().flat_map(|drop| [format!("--drop-{}", drop.list), drop.item.clone()]).collect_vec();
    let flags = shlex::try_join(flags.iter().map(String::as_str))?;
    bail!("this would drop {all}. To add to a list, use --add-{}. To drop them, also pass {flags}", drops[0].list)
}
