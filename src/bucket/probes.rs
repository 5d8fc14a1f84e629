//! The requests that a locked location must deny, and those that it must not.
//!
//! `audit` and the `watch` function try them against a policy, so it does not matter who wrote the policy or how.

use itertools::{Itertools, iproduct};
use serde_json::Value;
use strum::VariantArray;

use super::document::Document;
use super::evaluate::{Caller, Probe, Route};
use super::lock::{Lock, spelling};
use crate::config::{self, Pattern};
use crate::model::heartbeat::canary_uri;
use crate::model::keys::examples;
use crate::model::principal::{PrincipalId, PrincipalType};
use crate::model::uri::{S3Uri, file_name};

const OTHER_ACCOUNT: &str = "000000000000";
/// The name of a role that no list or policy names.
const STRANGER: &str = "any-other";
const MADE_UP_ID: &str = "AROAMADEUP";

const PUT: &str = "s3:PutObject";
const GET: &str = "s3:GetObject";
const DELETE: &str = "s3:DeleteObject";
const DELETE_VERSION: &str = "s3:DeleteObjectVersion";

/// One thing that a lock can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub(crate) enum Protection {
    /// Only writers can put or delete a manifest.
    UnlistedWrites,
    /// A manifest can be put only through Athena.
    DirectWrites,
    /// SELECT results and data files can be put only through Athena.
    DataWrites,
    /// Only writers can change any object, and only through Athena.
    AllWrites,
    /// Nobody can delete a version of Athena's objects.
    KeptVersions,
    /// Strangers cannot read.
    Reads,
}

pub(crate) struct Probes<'a> {
    lock: &'a Lock,
    owner: &'a str,
    roster: &'a [Caller],
    callers: Vec<Caller>,
}

impl<'a> Probes<'a> {
    /// The callers are a stranger of the account `owner` and of another, each writer, and whomever `policies` name.
    /// `roster` holds the account's roles and users, and can be empty: what it does not say of a caller is made up.
    pub(crate) fn new(lock: &'a Lock, owner: &'a str, roster: &'a [Caller], policies: &[&Document]) -> Self {
        let mut probes = Self { lock, owner, roster, callers: Vec::new() };
        let listed = lock.writers.0.iter().map(|entry| &entry.pattern).chain(lock.exempt());
        let texts = policies.iter().flat_map(|policy| policy.statements()).flat_map(strings).unique();
        let callers = (probes.strangers().into_iter())
            .chain(listed.map(|pattern| probes.caller_like(pattern)))
            .chain(texts.filter_map(|text| probes.caller_named(text)));
        probes.callers = callers.unique().collect();
        probes
    }

    /// The requests that `protection` denies.
    pub(crate) fn against(&self, protection: Protection) -> Vec<Probe> {
        let direct_put = [(PUT, Route::Direct)];
        let changes = [(PUT, Route::Athena), (PUT, Route::Direct), (DELETE, Route::Direct)];
        let changes = [&changes[..], &[(DELETE_VERSION, Route::Direct)]].concat();
        let manifests = [examples::ctas_manifest(), examples::insert_manifest(), examples::console_manifest()];
        let canary = self.lock.roles.canary.as_ref().map(|role| self.caller_like(role));
        let mut not_exempt = self.callers.clone();
        not_exempt.retain(|caller| !self.lock.exempts(caller));
        if protection == Protection::AllWrites {
            not_exempt.retain(|caller| Some(caller) != canary.as_ref());
        }
        let unlisted = |keys: &[String]| {
            let mut probes = self.combine(&not_exempt, &changes, keys);
            probes.retain(|probe| self.can_be_denied_as_unlisted(probe));
            probes
        };
        match protection {
            Protection::UnlistedWrites => unlisted(&manifests),
            Protection::DirectWrites => self.combine(&not_exempt, &direct_put, &manifests),
            Protection::DataWrites => self.combine(&not_exempt, &direct_put, &examples::other_keys()),
            Protection::AllWrites => {
                let uploads = self.combine(&not_exempt, &direct_put, &["uploads/file".into()]);
                [unlisted(&[examples::data_file()]), uploads].concat()
            }
            Protection::KeptVersions => {
                let keys = [&manifests[..], &examples::other_keys()].concat();
                self.combine(&self.callers, &[(DELETE_VERSION, Route::Direct)], &keys)
            }
            Protection::Reads => {
                let keys = [examples::ctas_manifest(), examples::data_file()];
                self.combine(&self.strangers(), &[(GET, Route::Direct)], &keys)
            }
        }
    }

    /// What Athena does for the writers.
    pub(crate) fn of_queries(&self) -> Vec<Probe> {
        let keys = [vec![examples::ctas_manifest(), examples::insert_manifest()], examples::other_keys()].concat();
        let mut probes = self.combine(&self.callers, &[(PUT, Route::Athena)], &keys);
        probes.retain(|probe| probe.caller.is_in(&self.lock.writers, &probe.uri));
        probes
    }

    /// What the stack's functions do, for those whose role is known.
    pub(crate) fn of_stack(&self) -> Vec<Probe> {
        let Lock { location, roles, .. } = self.lock;
        let (manifest, bucket) = (location.join(&examples::ctas_manifest()), S3Uri::new(location.bucket(), ""));
        let reads = [(GET, manifest.clone()), ("s3:ListBucket", bucket.clone()), ("s3:ListBucketVersions", bucket)];
        let writes = |uri: S3Uri| [(PUT, uri.clone()), ("s3:PutObjectAcl", uri)];
        let needs = [
            (&roles.guard, [&reads[..], &writes(manifest.clone()), &[(DELETE, manifest)]].concat()),
            (&roles.verify, reads.to_vec()),
            (&roles.canary, writes(canary_uri(location)).to_vec()),
        ];
        let mut probes = Vec::new();
        for (role, requests) in needs {
            for (role, (action, uri)) in iproduct!(role, requests) {
                probes.push(Probe { caller: self.caller_like(role), action, uri, route: Route::Lambda });
            }
        }
        probes
    }

    /// Each request by each caller, for each key in each folder of the lock.
    fn combine(&self, callers: &[Caller], requests: &[(&'static str, Route)], keys: &[String]) -> Vec<Probe> {
        let all = iproduct!(callers, self.lock.folders().collect_vec(), keys, requests);
        all.map(|(caller, folder, key, &(action, route))| Probe {
            caller: caller.clone(),
            action,
            uri: folder.join(key),
            route,
        })
        .collect()
    }

    fn can_be_denied_as_unlisted(&self, probe: &Probe) -> bool {
        // No policy can keep the writer of one folder out of every other folder beside it.
        if probe.uri.key().ends_with(&examples::console_manifest()) {
            return !self.lock.lists_anywhere(&probe.caller);
        }
        !probe.caller.is_in(&self.lock.writers, &probe.uri)
    }

    fn caller_like(&self, pattern: &Pattern) -> Caller {
        self.caller_named(&spelling(pattern)).unwrap_or_else(|| self.stranger(self.owner))
    }

    /// Somebody whom a string in a policy could mean.
    fn caller_named(&self, text: &str) -> Option<Caller> {
        let partition = self.lock.partition;
        match text.split(':').collect_vec()[..] {
            [account] | ["arn", _, "iam", "", account, "root"] if config::account(account).is_ok() => {
                Some(self.stranger(account))
            }
            ["arn", _, "iam", "", account, name] => {
                let account = if account.contains('*') { self.owner } else { account };
                let name = if name == "*" { "role/*" } else { name }.replace('*', STRANGER).replace('?', "x");
                let arn = format!("arn:{partition}:iam::{account}:{name}");
                let known = self.roster.iter().find(|caller| caller.arn == arn).cloned();
                known.or(Some(Caller { arn, unique_id: MADE_UP_ID.into() }))
            }
            [id] | [id, _] => {
                let kind = match PrincipalId::new(&config::unique_id(id).ok()?).kind()? {
                    PrincipalType::Role => "role",
                    PrincipalType::User => "user",
                };
                let arn = format!("arn:{partition}:iam::{OTHER_ACCOUNT}:{kind}/{id}");
                let known = self.roster.iter().find(|caller| caller.unique_id == id).cloned();
                known.or(Some(Caller { arn, unique_id: id.into() }))
            }
            _ => None,
        }
    }

    fn strangers(&self) -> [Caller; 2] {
        [self.owner, OTHER_ACCOUNT].map(|account| self.stranger(account))
    }

    fn stranger(&self, account: &str) -> Caller {
        let arn = format!("arn:{}:iam::{account}:role/{STRANGER}", self.lock.partition);
        Caller { arn, unique_id: MADE_UP_ID.into() }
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

/// For example `s3:PutObject by role/etl through Athena`.
pub(crate) fn describe(Probe { caller, action, route, .. }: &Probe) -> String {
    let who = match caller.arn.rsplit(':').next().unwrap_or_default() {
        name if name == format!("role/{STRANGER}") => "an arbitrary role".into(),
        name if file_name(name) == caller.unique_id => caller.unique_id.clone(),
        name => name.replace(STRANGER, "*"),
    };
    format!("{action} by {who}{}", if *route == Route::Athena { " through Athena" } else { "" })
}
