//! The controls on the bucket policy at one result location.

use itertools::Itertools;

use super::Outcome;
use crate::bucket::document::Document;
use crate::bucket::evaluate::{Denied, Probe, denies};
use crate::bucket::lock::Lock;
use crate::bucket::probes::{Probes, Protection, describe};
use crate::config::Pattern;

pub(crate) struct PolicyAudit<'a> {
    pub policy: &'a Document,
    pub lock: &'a Lock,
    pub probes: Probes<'a>,
    /// The command that applies the lock.
    pub fix: String,
}

/// Only IAM can tell whether a unique id in one place and an ARN in another are the same principal.
pub(crate) fn needs_roster(policy: &Document, lock: &Lock) -> bool {
    let mut patterns = lock.writers.0.iter().map(|entry| &entry.pattern).chain(lock.exempt());
    patterns.any(|pattern| matches!(pattern, Pattern::UniqueId(_)))
        || policy.compact().to_lowercase().contains("aws:userid")
}

impl PolicyAudit<'_> {
    pub(crate) fn unlisted_writes(&self) -> Outcome {
        if self.lock.folders().any(|folder| self.lock.writers.at(folder).contains(&Pattern::Anyone)) {
            return Outcome::fail(
                "the writers are *, so anyone is listed",
                "Name the writers, and apply the policy again.",
            );
        }
        self.require(Protection::UnlistedWrites, "only listed writers can put or delete a manifest".into())
    }

    pub(crate) fn direct_writes(&self) -> Outcome {
        let but = if self.lock.options.allow_direct.is_empty() { "" } else { ", or by a role of --allow-direct" };
        self.require(Protection::DirectWrites, format!("a manifest can be put only through Athena{but}"))
    }

    /// A pass also says how much further the lock goes.
    pub(crate) fn data_writes(&self) -> Outcome {
        let holds = |protection| self.probes.against(protection).iter().all(|it| denies(self.policy, it).is_certain());
        let objects = if holds(Protection::AllWrites) { "all objects" } else { "SELECT results and data files" };
        let versions = if holds(Protection::KeptVersions) { "; nobody can delete a version" } else { "" };
        self.require(Protection::DataWrites, format!("{objects} can be put only through Athena{versions}"))
    }

    pub(crate) fn no_lockout(&self) -> Outcome {
        let needed = [self.probes.of_queries(), self.probes.of_stack()].concat();
        let fix = format!("Exempt that role from the statement. If the statement is manifest-guard's: {}", self.fix);
        match self.evaluate(needed).max_by(|a, b| a.0.cmp(&b.0)) {
            Some((Denied::Yes(by), probe)) => Outcome::fail(format!("{by} denies {}", describe(&probe)), fix),
            Some((Denied::Maybe(why) | Denied::ByHeader(why), probe)) => Outcome::unknown(
                format!("{} may be denied: {why}", describe(&probe)),
                "`manifest-guard selftest --query` tries it.",
            ),
            _ if self.lock.roles.guard.is_none() => Outcome::unknown("the guard's role is not known", "Pass --stack."),
            _ => Outcome::pass("the writers' queries and the stack's roles are not denied"),
        }
    }

    fn require(&self, protection: Protection, detail: String) -> Outcome {
        match self.evaluate(self.probes.against(protection)).min_by(|a, b| a.0.cmp(&b.0)) {
            None | Some((Denied::Yes(_), _)) => Outcome::pass(detail),
            Some((Denied::Maybe(why), probe)) => {
                Outcome::unknown(format!("{} may get through: {why}", describe(&probe)), &self.fix)
            }
            Some((_, probe)) => Outcome::fail(format!("nothing denies {}", describe(&probe)), &self.fix),
        }
    }

    fn evaluate(&self, probes: Vec<Probe>) -> impl Iterator<Item = (Denied, Probe)> {
        probes.into_iter().map(|probe| (denies(self.policy, &probe), probe))
    }
}
