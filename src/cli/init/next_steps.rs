//! The commands that carry a new configuration out, in order.

use itertools::Itertools;

use super::Args;
use super::difference::Difference;
use crate::config::stack::{self, Attach, Destination, ResultLocation};
use crate::model::notification::EVENTS;

pub(super) struct NextSteps<'a> {
    pub(super) args: &'a Args,
    pub(super) destination: &'a Destination,
    pub(super) profile: Option<&'a str>,
    pub(super) needs_build: bool,
    pub(super) difference: &'a Difference,
    /// The locations whose events no rule sends to the guard yet, and for which the stack will add none.
    pub(super) rules_to_add: &'a [ResultLocation],
}

impl NextSteps<'_> {
    /// Each is a command or a shell comment.
    pub(super) fn lines(&self) -> anyhow::Result<Vec<String>> {
        let Difference { locations_before: before, locations_after: after, .. } = self.difference;
        let is_in = |all: &[ResultLocation], one: &ResultLocation| all.iter().any(|it| it.prefix == one.prefix);
        let mut lines = Vec::new();
        if self.needs_build {
            lines.push("make dist".to_owned());
        }
        lines.push(self.sam_deploy()?);
        for ResultLocation { prefix, attach } in self.rules_to_add {
            let target = match attach {
                Attach::Topic(topic) => topic,
                _ => "the queue in the stack's output QueueArn",
            };
            lines.push(format!("# Add a rule that sends {} under {prefix} to {target}.", EVENTS.join(" and ")));
        }
        for dropped in before.iter().filter(|location| !is_in(after, location)) {
            if dropped.attach == Attach::None {
                lines.push(format!("# Remove your notification rule for {}.", dropped.prefix));
            }
            lines.push(format!("# Its lock would go on refusing writers, so take it off {}:", dropped.prefix));
            lines.push(self.cli(&["policy", "--watch", dropped.prefix.as_str(), "--remove", "--apply"])?);
        }
        lines.push(self.cli(&["selftest"])?);
        let has_new_location = after.iter().any(|location| !is_in(before, location));
        if has_new_location || [stack::WRITERS, stack::READERS].into_iter().any(|it| self.difference.changes(it)) {
            if !before.is_empty() {
                lines.push("# The lock must follow: it still has the old locations, writers and readers.".to_owned());
            }
            lines.push(self.cli(&["policy", "--apply"])?);
        }
        Ok(lines)
    }

    fn sam_deploy(&self) -> anyhow::Result<String> {
        let file = self.args.config_file.display().to_string();
        let mut words = vec!["sam", "deploy"];
        if file != "samconfig.toml" {
            words.extend(["--config-file", &file]);
        }
        if self.args.config_env != "default" {
            words.extend(["--config-env", &self.args.config_env]);
        }
        Ok(shlex::try_join(words)?)
    }

    fn cli(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let mut words = ["manifest-guard"].into_iter().chain(arguments.iter().copied()).collect_vec();
        words.extend(["--stack", &self.destination.stack, "--region", &self.destination.region]);
        words.extend(self.profile.into_iter().flat_map(|profile| ["--profile", profile]));
        Ok(shlex::try_join(words)?)
    }
}
