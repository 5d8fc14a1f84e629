//! The statements that lock the publish path.
//!
//! Each one denies actions on objects. None grants anything or names the bucket itself, so whoever could change the
//! policy before still can.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::config::{Entry, Pattern, Principals};
use crate::model::keys::MANIFEST_SUFFIX;
use crate::model::object::Digest;
use crate::model::principal::{PrincipalId, PrincipalType, Request};
use crate::model::uri::S3Uri;

pub(crate) const SID: &str = "ManifestGuard";
pub(crate) const ATHENA: &str = "athena.amazonaws.com";

const PUT: &[&str] = &["s3:PutObject"];
const CHANGE: &[&str] =
    &["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion", "s3:ReplicateObject", "s3:ReplicateDelete"];
const READ: &[&str] = &["s3:GetObject", "s3:GetObjectVersion"];
const ANY_QUERY_ID: &str = "????????-????-????-????-????????????";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Scope {
    /// Only *-manifest.csv
    #[default]
    Manifests,
    /// Every object under the prefix, data files included
    All,
}

/// The stack's roles. One that is unknown cannot be exempted.
#[derive(Clone, Debug, Default)]
pub(crate) struct OwnRoles {
    pub guard: Option<Pattern>,
    pub verifier: Option<Pattern>,
    pub canary: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub(crate) struct Lock {
    pub partition: &'static str,
    pub watch: Vec<S3Uri>,
    pub scope: Scope,
    pub writers: Principals,
    /// `None` leaves reads alone.
    pub readers: Option<Principals>,
    /// Exempt from every statement.
    pub direct: Vec<Pattern>,
    pub own: OwnRoles,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unlockable {
    #[error("no writer is listed for {0}, so every query there would fail: pass --stack or --writers")]
    NoWriter(S3Uri),
    #[error("a policy cannot name {0}: it is the id of neither a role (AROA…) nor a user (AIDA…)")]
    UnknownId(String),
}

/// What the `Sid` of each statement for `prefix` starts with. Several stacks can share a bucket's policy.
pub(crate) fn label(prefix: &S3Uri) -> String {
    format!("{SID}{}", &Digest::of(prefix.key()).as_str()[..8])
}

impl Lock {
    pub(crate) fn statements(&self) -> Result<Vec<Value>, Unlockable> {
        let prefixes = self.watch.iter().sorted().dedup();
        prefixes.map(|prefix| self.statements_for(prefix)).flatten_ok().collect()
    }

    /// Whether a write of `uri` comes under the statements.
    pub(crate) fn covers(&self, uri: &S3Uri) -> bool {
        self.watch.iter().any(|prefix| prefix.holds(uri))
            && (self.scope == Scope::All || crate::model::keys::is_manifest(uri))
    }

    /// Whether no statement about writes applies to the principal of `request`.
    pub(crate) fn exempts(&self, request: &Request, uri: &S3Uri) -> bool {
        let entries = self.exempt().map(|pattern| Entry { scope: None, pattern: pattern.clone() });
        Principals(entries.collect()).admit(request, uri)
    }

    pub(crate) fn exempt(&self) -> impl Iterator<Item = &Pattern> {
        self.direct.iter().chain(&self.own.guard)
    }

    /// The roles of the stack that the statements would shut out, as they are not known.
    pub(crate) fn unknown_roles(&self) -> Vec<&'static str> {
        let needs = [
            ("guard", true, &self.own.guard),
            ("verify", self.readers.is_some(), &self.own.verifier),
            ("canary", self.scope == Scope::All, &self.own.canary),
        ];
        needs.into_iter().filter(|(_, is_needed, role)| *is_needed && role.is_none()).map(|(name, ..)| name).collect()
    }

    fn statements_for(&self, prefix: &S3Uri) -> Result<Vec<Value>, Unlockable> {
        if self.writers.at(prefix).chain(below(&self.writers, prefix)).next().is_none() {
            return Err(Unlockable::NoWriter(prefix.clone()));
        }
        let OwnRoles { verifier, canary, .. } = &self.own;
        let mut statements = Vec::new();
        let mut add = |name: &str, actions: &[&str], denials: Vec<Denial>| {
            for (number, denial) in denials.into_iter().enumerate() {
                let sid = format!("{}{name}{}", label(prefix), number + 1);
                statements.push(self.statement(sid, actions, denial)?);
            }
            Ok(())
        };
        let exempt: Vec<_> = self.exempt().collect();
        add("UnlistedManifestWrite", CHANGE, unlisted(prefix, Scope::Manifests, &self.writers, &exempt))?;
        add("DirectManifestPut", PUT, vec![direct(prefix, Scope::Manifests, &exempt)])?;
        if self.scope == Scope::All {
            let exempt: Vec<_> = exempt.iter().copied().chain(canary).collect();
            add("UnlistedWrite", CHANGE, unlisted(prefix, Scope::All, &self.writers, &exempt))?;
            add("DirectPut", PUT, vec![direct(prefix, Scope::All, &exempt)])?;
        }
        if let Some(readers) = &self.readers {
            let listed = Principals([&self.writers.0[..], &readers.0].concat());
            let exempt: Vec<_> = exempt.iter().copied().chain(verifier).collect();
            add("UnlistedRead", READ, unlisted(prefix, self.scope, &listed, &exempt))?;
        }
        Ok(statements)
    }

    fn statement(&self, sid: String, actions: &[&str], denial: Denial) -> Result<Value, Unlockable> {
        let (mut arns, mut ids) = (Vec::new(), Vec::new());
        for pattern in denial.spared {
            match pattern {
                Pattern::Arn(arn) => arns.push(arn.to_string()),
                Pattern::UniqueId(id) => ids.push(user_id(id)?),
                Pattern::Anyone => {}
            }
        }
        // Conditions must all hold, so being on either list is enough to be spared. `NotPrincipal` would hit every
        // role that has a permissions boundary.
        let mut condition = Map::new();
        for (operator, key, values) in [("ArnNotLike", "aws:PrincipalArn", arns), ("StringNotLike", "aws:userid", ids)]
        {
            if !values.is_empty() {
                condition.insert(operator.into(), json!({key: one_or_many(values.into_iter().sorted().dedup())}));
            }
        }
        if denial.spares_athena {
            // A direct call has no such key, and `ForAllValues` holds for none.
            condition.insert("ForAllValues:StringNotEquals".into(), json!({"aws:CalledVia": ATHENA}));
        }
        let resources = denial.places.iter().map(|place| format!("arn:{}:s3:::{place}", self.partition));
        let mut statement = json!({
            "Sid": sid,
            "Effect": "Deny",
            "Principal": "*",
            "Action": one_or_many(actions.iter().copied()),
            "Resource": one_or_many(resources),
        });
        if !condition.is_empty() {
            statement["Condition"] = condition.into();
        }
        Ok(statement)
    }
}

struct Denial<'a> {
    /// Patterns of `bucket/key`.
    places: Vec<String>,
    spared: Vec<&'a Pattern>,
    spares_athena: bool,
}

fn direct<'a>(prefix: &S3Uri, scope: Scope, exempt: &[&'a Pattern]) -> Denial<'a> {
    Denial { places: vec![everything(prefix, scope)], spared: exempt.to_vec(), spares_athena: true }
}

/// A resource cannot say "this prefix but not that folder". So a folder's statement spares whoever is listed anywhere
/// in it, and a second one keeps those listed only further down out of the keys that Athena gives its own results.
fn unlisted<'a>(prefix: &'a S3Uri, scope: Scope, list: &'a Principals, exempt: &[&'a Pattern]) -> Vec<Denial<'a>> {
    let mut denials = Vec::new();
    let mut deny = |places: Vec<String>, listed: Vec<&'a Pattern>| {
        if !places.is_empty() && !listed.contains(&&Pattern::Anyone) {
            denials.push(Denial { places, spared: [&listed[..], exempt].concat(), spares_athena: false });
        }
    };
    for folder in folders(list, prefix) {
        let here: Vec<_> = list.at(folder).collect();
        let further: Vec<_> = below(list, folder).filter(|pattern| !here.contains(pattern)).collect();
        deny(vec![everything(folder, scope)], [&here[..], &further].concat());
        if !further.is_empty() {
            deny(own_results(folder, scope, list), here);
        }
    }
    denials
}

/// `prefix`, and each folder in it that has a list of its own.
pub(crate) fn folders<'a>(list: &'a Principals, prefix: &'a S3Uri) -> impl Iterator<Item = &'a S3Uri> {
    let scopes = list.0.iter().filter_map(|entry| entry.scope.as_ref()).filter(|scope| prefix.holds(scope));
    scopes.chain([prefix]).sorted().dedup()
}

fn below<'a>(list: &'a Principals, folder: &'a S3Uri) -> impl Iterator<Item = &'a Pattern> {
    list.0.iter().filter(|entry| entry.scope.as_ref().is_some_and(|it| folder.holds(it))).map(|entry| &entry.pattern)
}

fn everything(folder: &S3Uri, scope: Scope) -> String {
    format!("{}*{}", literal(folder), if scope == Scope::All { "" } else { MANIFEST_SUFFIX })
}

/// Where queries write whose result location is `folder` itself.
fn own_results(folder: &S3Uri, scope: Scope, list: &Principals) -> Vec<String> {
    let tables = folder.join("tables/");
    let ctas = below(list, &tables).next().is_none().then_some(&tables);
    match scope {
        Scope::Manifests => ctas
            .into_iter()
            .chain([folder])
            .map(|it| format!("{}{ANY_QUERY_ID}{MANIFEST_SUFFIX}", literal(it)))
            .collect(),
        Scope::All => ctas.into_iter().map(|it| format!("{}{ANY_QUERY_ID}/*", literal(it))).collect(),
    }
}

/// `bucket/key`, with the characters that mean something in a policy spelt so that they do not.
fn literal(folder: &S3Uri) -> String {
    let spell = |it: char| if "*?$".contains(it) { format!("${{{it}}}") } else { it.to_string() };
    format!("{}/{}", folder.bucket(), folder.key().chars().map(spell).join(""))
}

/// The pattern of `aws:userid`, which for a role ends in the session's name.
fn user_id(id: &str) -> Result<String, Unlockable> {
    match PrincipalId::new(id).kind() {
        Some(PrincipalType::Role) => Ok(format!("{id}:*")),
        Some(PrincipalType::User) => Ok(id.to_owned()),
        None => Err(Unlockable::UnknownId(id.to_owned())),
    }
}

/// S3 stores a list of one as its item.
fn one_or_many<T: Into<Value>>(items: impl Iterator<Item = T>) -> Value {
    items.exactly_one().map_or_else(Iterator::collect, Into::into)
}
