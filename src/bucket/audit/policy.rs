//! The controls on the bucket policy. They try requests against it, so it does not matter who wrote it or how.

use itertools::{Itertools, iproduct};
use serde_json::Value;

use super::Outcome;
use crate::bucket::document::Document;
use crate::bucket::evaluate::{Caller, Denied, Probe, denies};
use crate::bucket::lock::{Lock, folders};
use crate::config::{self, Pattern};
use crate::model::arn::Arn;
use crate::model::heartbeat::canary_uri;
use crate::model::keys::MANIFEST_SUFFIX;
use crate::model::principal::{PrincipalId, PrincipalType, Request};
use crate::model::uri::{S3Uri, file_name};

const QUERY_ID: &str = "0a1b2c3d-0000-4000-8000-000000000000";
const OTHER_ACCOUNT: &str = "000000000000";
const ANYONE: &str = "any-other";
const PUT: &str = "s3:PutObject";
const GET: &str = "s3:GetObject";
const DELETE: &str = "s3:DeleteObject";

/// The policy at one watched prefix.
pub(crate) struct Trial<'a> {
    pub policy: &'a Document,
    pub lock: &'a Lock,
    pub prefix: &'a S3Uri,
    pub owner: &'a str,
    /// The account's roles and users. They matter only if `needs_roster`.
    pub roster: &'a [Caller],
    /// The command that applies the lock.
    pub fix: &'a str,
}

/// Only IAM can tell whether a unique id in one place and an ARN in another are the same principal.
pub(crate) fn needs_roster(policy: &Document, lock: &Lock) -> bool {
    patterns(lock).any(|pattern| matches!(pattern, Pattern::UniqueId(_)))
        || policy.compact().to_lowercase().contains("aws:userid")
}

fn patterns(lock: &Lock) -> impl Iterator<Item = &Pattern> {
    lock.writers.0.iter().map(|entry| &entry.pattern).chain(lock.exempt())
}

impl Trial<'_> {
    pub(crate) fn unlisted_writes(&self) -> Outcome {
        if folders(&self.lock.writers, self.prefix)
            .any(|folder| self.lock.writers.at(folder).contains(&Pattern::Anyone))
        {
            return Outcome::fail(
                "the writers are *, so anyone is listed",
                "Name the writers, and apply the policy again.",
            );
        }
        let attempts = [(PUT, true), (PUT, false), (DELETE, false), ("s3:DeleteObjectVersion", false)];
        let probes = iproduct!(self.writes(false), attempts);
        let probes =
            probes.map(|((caller, uri), (action, through_athena))| Probe { caller, action, uri, through_athena });
        self.all_denied(probes, "only listed writers can put or delete a manifest")
    }

    pub(crate) fn direct_writes(&self) -> Outcome {
        let writes = self.writes(true).chain(self.writes(false));
        let probes = writes.map(|(caller, uri)| Probe { caller, action: PUT, uri, through_athena: false });
        let but = if self.lock.direct.is_empty() { "" } else { ", or by a role of --allow-direct" };
        self.all_denied(probes, &format!("a manifest can be put only through Athena{but}"))
    }

    pub(crate) fn no_lockout(&self) -> Outcome {
        let (own, manifest) = (&self.lock.own, self.prefix.join(&format!("tables/{QUERY_ID}{MANIFEST_SUFFIX}")));
        let needs = [
            (&own.guard, GET, &manifest),
            (&own.guard, PUT, &manifest),
            (&own.guard, DELETE, &manifest),
            (&own.verifier, GET, &manifest),
            (&own.canary, PUT, &canary_uri(self.prefix)),
        ];
        let stack = needs.into_iter().filter_map(|(role, action, uri)| {
            Some(Probe { caller: self.caller_like(role.as_ref()?), action, uri: uri.clone(), through_athena: false })
        });
        let queries = self.writes(true).map(|(caller, uri)| Probe { caller, action: PUT, uri, through_athena: true });
        let fix = format!("Exempt it from that statement. If the statement is manifest-guard's: {}", self.fix);
        match self.tried(stack.chain(queries)).max_by(|a, b| a.0.cmp(&b.0)) {
            Some((Denied::Yes(by), probe)) => Outcome::fail(format!("{by} denies {}", described(&probe)), fix),
            Some((Denied::Maybe(why) | Denied::ByHeader(why), probe)) => Outcome::unknown(
                format!("{} may be denied: {why}", described(&probe)),
                "`manifest-guard selftest --query` tries it.",
            ),
            _ if own.guard.is_none() => Outcome::unknown("the guard's role is not known", "Pass --stack."),
            _ => Outcome::pass("the writers' queries and the stack's roles are not denied"),
        }
    }

    fn all_denied(&self, probes: impl Iterator<Item = Probe>, detail: &str) -> Outcome {
        match self.tried(probes).min_by(|a, b| a.0.cmp(&b.0)) {
            None | Some((Denied::Yes(_), _)) => Outcome::pass(detail),
            Some((Denied::Maybe(why), probe)) => {
                Outcome::unknown(format!("{} may get through: {why}", described(&probe)), self.fix)
            }
            Some((_, probe)) => Outcome::fail(format!("nothing denies {}", described(&probe)), self.fix),
        }
    }

    fn tried(&self, probes: impl Iterator<Item = Probe>) -> impl Iterator<Item = (Denied, Probe)> {
        probes.map(|probe| (denies(self.policy, &probe), probe))
    }

    /// Each caller that is not exempt, with each key of a manifest for which it is listed, or is not.
    fn writes(&self, listed: bool) -> impl Iterator<Item = (Caller, S3Uri)> {
        let writers = &self.lock.writers;
        let folders = folders(writers, self.prefix).collect_vec();
        // Where a CTAS, an INSERT and the console put theirs.
        let places = iproduct!(self.callers(), folders.clone(), ["tables/", "", "Unsaved/2027/01/01/"]);
        places.filter_map(move |(caller, folder, place)| {
            let uri = folder.join(&format!("{place}{QUERY_ID}{MANIFEST_SUFFIX}"));
            let principal = Some(PrincipalId::new(&caller.unique_id));
            let request = Request { principal, arn: Arn::parse(&caller.arn), ..Request::default() };
            // No policy can keep a writer of one folder out of every other folder beside it.
            let is_beyond_policy =
                !listed && place.starts_with("Unsaved") && folders.iter().any(|it| writers.admit(&request, it));
            let is_tried =
                writers.admit(&request, &uri) == listed && !self.lock.exempts(&request, &uri) && !is_beyond_policy;
            is_tried.then_some((caller, uri))
        })
    }

    /// A stranger of this account and of another, each writer, and whomever the policy names.
    fn callers(&self) -> Vec<Caller> {
        let named = self.policy.statements().iter().flat_map(strings).filter_map(|text| self.caller_named(text));
        let strangers = [self.owner, OTHER_ACCOUNT].map(|account| self.stranger(account));
        let writers = patterns(self.lock).map(|pattern| self.caller_like(pattern));
        strangers.into_iter().chain(writers).chain(named).unique().collect()
    }

    fn caller_like(&self, pattern: &Pattern) -> Caller {
        let named = match pattern {
            Pattern::Anyone => None,
            Pattern::UniqueId(id) => self.caller_named(id),
            Pattern::Arn(arn) => self.caller_named(&arn.to_string()),
        };
        named.unwrap_or_else(|| self.stranger(self.owner))
    }

    /// Somebody whom a string of a policy could mean. What IAM does not know of them is made up.
    fn caller_named(&self, text: &str) -> Option<Caller> {
        let known = |is_it: &dyn Fn(&Caller) -> bool| self.roster.iter().find(|it| is_it(it)).cloned();
        match text.split(':').collect_vec()[..] {
            [account] | ["arn", _, "iam", "", account, "root"] if config::account(account).is_ok() => {
                Some(self.stranger(account))
            }
            ["arn", _, "iam", "", account, name] => {
                let account = if account.contains('*') { self.owner } else { account };
                let name = name.replace('*', ANYONE).replace('?', "x");
                let arn = format!("arn:{}:iam::{account}:{name}", self.lock.partition);
                known(&|it| it.arn == arn).or(Some(Caller { arn, unique_id: "AROAMADEUP".into() }))
            }
            [id] | [id, _] => {
                let kind = if PrincipalId::new(&config::unique_id(id).ok()?).kind()? == PrincipalType::Role {
                    "role"
                } else {
                    "user"
                };
                let arn = format!("arn:{}:iam::{OTHER_ACCOUNT}:{kind}/{id}", self.lock.partition);
                known(&|it| it.unique_id == id).or(Some(Caller { arn, unique_id: id.into() }))
            }
            _ => None,
        }
    }

    fn stranger(&self, account: &str) -> Caller {
        let arn = format!("arn:{}:iam::{account}:role/{ANYONE}", self.lock.partition);
        Caller { arn, unique_id: "AROAMADEUP".into() }
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn described(Probe { caller, action, through_athena, .. }: &Probe) -> String {
    let who = match caller.arn.rsplit(':').next().unwrap_or_default() {
        name if name == format!("role/{ANYONE}") => "an arbitrary role",
        name if file_name(name) == caller.unique_id => &caller.unique_id,
        name => name,
    };
    format!("{action} by {who}{}", if *through_athena { " through Athena" } else { "" })
}
