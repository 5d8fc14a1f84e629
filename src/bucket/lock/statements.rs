//! Writes a lock as the statements of a bucket policy.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{ATHENA, LocationType, Lock, LockError, Purpose, Scope, folders, label};
use crate::config::{Pattern, Principals};
use crate::model::keys::patterns;
use crate::model::principal::{PrincipalId, PrincipalType};
use crate::model::uri::S3Uri;

const PUT: &[&str] = &["s3:PutObject", "s3:ReplicateObject"];
const CHANGE: &[&str] =
    &["s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion", "s3:ReplicateObject", "s3:ReplicateDelete"];
const READ: &[&str] = &["s3:GetObject", "s3:GetObjectVersion"];
const DELETE_VERSION: &[&str] = &["s3:DeleteObjectVersion"];

/// One statement, but for its `Sid` and actions.
struct Denial {
    /// Patterns of `bucket/key`.
    resources: Vec<String>,
    exempt: Vec<Pattern>,
    exempts_athena: bool,
}

/// The objects that a list of principals is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Objects {
    Manifests,
    All,
}

impl Lock {
    pub(crate) fn statements(&self) -> Result<Vec<Value>, LockError> {
        self.check()?;
        let mut statements = Vec::new();
        for (purpose, actions, denials) in self.denials() {
            for (index, denial) in denials.into_iter().enumerate() {
                let sid = format!("{}{purpose}{}", label(&self.location), index + 1);
                statements.push(self.statement(&sid, actions, denial)?);
            }
        }
        Ok(statements)
    }

    fn check(&self) -> Result<(), LockError> {
        let (location, scope) = (self.location.clone(), self.options.scope);
        let needs_writers = self.locks_manifests() || scope == Scope::All;
        if self.kind == LocationType::Data && scope == Scope::Manifests {
            Err(LockError::NoManifests(location))
        } else if needs_writers && self.folders().all(|folder| self.writers.at(folder).next().is_none()) {
            Err(LockError::NoWriter(location))
        } else if !needs_writers && self.options.readers.is_some() {
            Err(LockError::NothingToRead(location))
        } else {
            Ok(())
        }
    }

    fn locks_manifests(&self) -> bool {
        self.kind == LocationType::Results && self.options.scope != Scope::None
    }

    fn denials(&self) -> Vec<(Purpose, &'static [&'static str], Vec<Denial>)> {
        let (scope, everything) = (self.options.scope, vec!["*".to_owned()]);
        let exempt = self.exempt().cloned().collect_vec();
        let exempt_and = |role: &Option<Pattern>| exempt.iter().chain(role).cloned().collect_vec();
        let (other_purpose, other_names) = match self.kind {
            LocationType::Results => {
                (Purpose::DirectResultPut, [patterns::data_files(), patterns::results_and_metadata()].concat())
            }
            LocationType::Data => (Purpose::DirectDataPut, patterns::data_files()),
        };
        let mut denials = Vec::new();
        if self.locks_manifests() {
            let unlisted = self.unlisted(Objects::Manifests, &self.writers, &exempt);
            denials.push((Purpose::UnlistedManifestWrite, CHANGE, unlisted));
            let purpose =
                if scope == Scope::Manifests { Purpose::DirectManifestOnlyPut } else { Purpose::DirectManifestPut };
            denials.push((purpose, PUT, self.direct(&patterns::manifests(), &exempt)));
        }
        if scope >= Scope::Athena {
            denials.push((other_purpose, PUT, self.direct(&other_names, &exempt)));
        }
        if scope == Scope::All {
            let exempt = exempt_and(&self.roles.canary);
            denials.push((Purpose::UnlistedWrite, CHANGE, self.unlisted(Objects::All, &self.writers, &exempt)));
            denials.push((Purpose::DirectPut, PUT, self.direct(&everything, &exempt)));
        }
        if let Some(readers) = &self.options.readers {
            let listed = Principals([&self.writers.0[..], &readers.0].concat());
            let objects = if scope == Scope::All { Objects::All } else { Objects::Manifests };
            let unlisted = self.unlisted(objects, &listed, &exempt_and(&self.roles.verify));
            denials.push((Purpose::UnlistedRead, READ, unlisted));
        }
        if self.options.keep_versions {
            let names = match self.kind {
                _ if scope == Scope::All => everything,
                LocationType::Results => [patterns::manifests(), other_names].concat(),
                LocationType::Data => other_names,
            };
            // `verify --own-query` relies on this statement only if it has no condition, so nobody is exempt.
            let denial = Denial { resources: under(&self.location, &names), exempt: vec![], exempts_athena: false };
            denials.push((Purpose::KeepVersions, DELETE_VERSION, vec![denial]));
        }
        denials
    }

    /// Denies every request that does not come through Athena.
    fn direct(&self, names: &[String], exempt: &[Pattern]) -> Vec<Denial> {
        vec![Denial { resources: under(&self.location, names), exempt: exempt.to_vec(), exempts_athena: true }]
    }

    /// Denies everyone who is not in `list`.
    ///
    /// A resource cannot say "this prefix but not that folder". So a folder's statement exempts whoever is listed
    /// anywhere in it, and a second statement keeps those who are listed only further down out of the keys that Athena
    /// writes in the folder itself.
    fn unlisted(&self, objects: Objects, list: &Principals, exempt: &[Pattern]) -> Vec<Denial> {
        let mut denials = Vec::new();
        let mut deny = |resources: Vec<String>, listed: Vec<&Pattern>| {
            if !resources.is_empty() && !listed.contains(&&Pattern::Anyone) {
                let exempt = listed.into_iter().chain(exempt).cloned().collect();
                denials.push(Denial { resources, exempt, exempts_athena: false });
            }
        };
        let names = if objects == Objects::All { vec!["*".to_owned()] } else { patterns::manifests() };
        for folder in folders(list, &self.location) {
            let listed_here = list.at(folder).collect_vec();
            let listed_further_down = listed_in(list, folder).filter(|it| !listed_here.contains(it)).collect_vec();
            deny(under(folder, &names), [&listed_here[..], &listed_further_down].concat());
            if !listed_further_down.is_empty() {
                deny(own_results(folder, objects, list), listed_here);
            }
        }
        denials
    }

    fn statement(&self, sid: &str, actions: &[&str], denial: Denial) -> Result<Value, LockError> {
        let (mut arns, mut ids) = (Vec::new(), Vec::new());
        for pattern in denial.exempt {
            match pattern {
                Pattern::Arn(arn) => arns.push(arn.to_string()),
                Pattern::UniqueId(id) => ids.push(user_id(&id)?),
                Pattern::Anyone => {}
            }
        }
        // All conditions must hold, so being on either list is enough to be exempt. `NotPrincipal` is not used,
        // because it would deny every role that has a permissions boundary.
        let mut condition = Map::new();
        for (operator, key, values) in [("ArnNotLike", "aws:PrincipalArn", arns), ("StringNotLike", "aws:userid", ids)]
        {
            if !values.is_empty() {
                condition.insert(operator.into(), json!({key: one_or_many(values.into_iter().sorted().dedup())}));
            }
        }
        if denial.exempts_athena {
            // A direct call lacks this key, and `ForAllValues` is true of a missing key.
            condition.insert("ForAllValues:StringNotEquals".into(), json!({"aws:CalledVia": ATHENA}));
        }
        let resources = denial.resources.iter().map(|resource| format!("arn:{}:s3:::{resource}", self.partition));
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

/// Those who are listed for `folder` by name, or for a folder inside it.
fn listed_in<'a>(list: &'a Principals, folder: &'a S3Uri) -> impl Iterator<Item = &'a Pattern> {
    list.0.iter().filter(|entry| entry.scope.as_ref().is_some_and(|it| folder.holds(it))).map(|entry| &entry.pattern)
}

/// What queries write when their result location is `folder` itself.
fn own_results(folder: &S3Uri, objects: Objects, list: &Principals) -> Vec<String> {
    let (name, mut resources) = match objects {
        Objects::Manifests => (patterns::manifest_here(), under(folder, &[patterns::manifest_here()])),
        Objects::All => (patterns::ctas_files(), Vec::new()),
    };
    let ctas_folder = folder.join(patterns::TABLES);
    if listed_in(list, &ctas_folder).next().is_none() {
        resources.extend(under(&ctas_folder, &[name]));
    }
    resources
}

/// `bucket/folder/name` for each name. Characters of the folder that mean something in a policy are escaped.
fn under(folder: &S3Uri, names: &[String]) -> Vec<String> {
    let escape = |it: char| if "*?$".contains(it) { format!("${{{it}}}") } else { it.to_string() };
    let key = folder.key().chars().map(escape).join("");
    names.iter().map(|name| format!("{}/{key}{name}", folder.bucket())).collect()
}

/// The pattern of `aws:userid`, which for a role ends in the session's name.
fn user_id(id: &str) -> Result<String, LockError> {
    match PrincipalId::new(id).kind() {
        Some(PrincipalType::Role) => Ok(format!("{id}:*")),
        Some(PrincipalType::User) => Ok(id.to_owned()),
        None => Err(LockError::UnknownId(id.to_owned())),
    }
}

/// S3 stores a list of one as its item.
fn one_or_many<T: Into<Value>>(items: impl Iterator<Item = T>) -> Value {
    items.exactly_one().map_or_else(Iterator::collect, Into::into)
}
