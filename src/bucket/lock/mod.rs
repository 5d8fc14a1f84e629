//! The lock: the statements that manifest-guard adds to a bucket's policy for one location.
//!
//! Each statement denies actions on objects. None grants anything or names the bucket itself, so whoever could change
//! the policy before still can.

pub(crate) mod present;
mod statements;

use itertools::Itertools;
use strum::Display;

use super::evaluate::Caller;
use crate::config::{Entry, Pattern, Principals};
use crate::model::arn::partition_of;
use crate::model::object::Digest;
use crate::model::uri::S3Uri;

/// What the `Sid` of every statement of a lock starts with.
pub(crate) const SID_PREFIX: &str = "ManifestGuard";
/// Athena, as `aws:CalledVia` names it.
pub(crate) const ATHENA: &str = "athena.amazonaws.com";

/// Which writes a lock denies. Each scope includes the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Scope {
    /// No write; for --keep-versions alone
    None,
    /// Only writers can change a manifest, and only through Athena
    Manifests,
    /// Also, nobody can directly put a SELECT result or a data file with a name that Athena gives
    #[default]
    Athena,
    /// Only writers can change any object, and only through Athena
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LocationType {
    /// An Athena query result location.
    Results,
    /// A place for tables, which holds data files and no manifests.
    Data,
}

/// What a person can choose about a lock.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Options {
    pub scope: Scope,
    /// Whether everyone is denied the deletion of versions.
    pub keep_versions: bool,
    /// Who may read besides the writers. `None` leaves reads alone.
    pub readers: Option<Principals>,
    /// Exempt from every statement but that of `keep_versions`.
    pub allow_direct: Vec<Pattern>,
}

/// The roles of the stack's functions. One that is unknown cannot be exempted.
#[derive(Clone, Debug, Default)]
pub(crate) struct StackRoles {
    pub guard: Option<Pattern>,
    pub verify: Option<Pattern>,
    pub canary: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub(crate) struct Lock {
    pub partition: &'static str,
    pub location: S3Uri,
    pub kind: LocationType,
    pub writers: Principals,
    pub roles: StackRoles,
    pub options: Options,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LockError {
    #[error("no writer is listed for {0}, so every query there would fail: pass --stack or --writers")]
    NoWriter(S3Uri),
    #[error("a policy cannot name {0}: it is the id of neither a role (AROA…) nor a user (AIDA…)")]
    UnknownId(String),
    #[error("{0} is a data location, which holds no manifests: choose the scope none, athena or all")]
    NoManifests(S3Uri),
    #[error("--readers limits who reads manifests, or with --scope all every object, and {0} is locked for neither")]
    NothingToRead(S3Uri),
}

/// What a statement is for. This is the middle of its `Sid`, so a later run can tell which options were chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
enum Purpose {
    UnlistedManifestWrite,
    DirectManifestPut,
    /// The same as the last, under `Scope::Manifests`. A lock from before `Scope::Athena` lacks it, and is widened.
    DirectManifestOnlyPut,
    DirectResultPut,
    DirectDataPut,
    UnlistedWrite,
    DirectPut,
    UnlistedRead,
    KeepVersions,
}

/// What the `Sid` of each statement for `location` starts with. Several locations can share a bucket's policy.
pub(crate) fn label(location: &S3Uri) -> String {
    format!("{SID_PREFIX}{}", &Digest::of(location.key()).as_str()[..8])
}

impl Lock {
    /// A lock with the default options.
    pub(crate) fn new(region: &str, location: S3Uri, kind: LocationType, writers: &Principals) -> Self {
        let mut writers = writers.clone();
        if kind == LocationType::Data {
            // A writer that is listed for one result folder can keep its tables in any data location.
            writers.0.iter_mut().for_each(|entry| entry.scope = None);
        }
        let (roles, options) = Default::default();
        Self { partition: partition_of(region), location, kind, writers, roles, options }
    }

    /// Who may write directly, listed or not. The guard must, to restore a manifest.
    pub(crate) fn exempt(&self) -> impl Iterator<Item = &Pattern> {
        self.options.allow_direct.iter().chain(&self.roles.guard)
    }

    pub(crate) fn exempts(&self, caller: &Caller) -> bool {
        caller.is_in(&for_every_folder(self.exempt().cloned()), &self.location)
    }

    /// Whether this principal is a writer in the location, or in any folder of it.
    pub(crate) fn lists_anywhere(&self, caller: &Caller) -> bool {
        self.folders().any(|folder| caller.is_in(&self.writers, folder))
    }

    /// The location, and each folder in it that has writers of its own.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &S3Uri> {
        folders(&self.writers, &self.location)
    }

    /// The stack's functions that the statements would shut out, because their roles are not known.
    pub(crate) fn unknown_roles(&self) -> Vec<&'static str> {
        let Options { scope, readers, .. } = &self.options;
        let is_results = self.kind == LocationType::Results;
        let needs = [
            ("guard", is_results && *scope != Scope::None, &self.roles.guard),
            ("verify", is_results && readers.is_some(), &self.roles.verify),
            ("canary", is_results && *scope == Scope::All, &self.roles.canary),
        ];
        needs.into_iter().filter(|(_, is_needed, role)| *is_needed && role.is_none()).map(|(name, ..)| name).collect()
    }
}

fn folders<'a>(list: &'a Principals, location: &'a S3Uri) -> impl Iterator<Item = &'a S3Uri> {
    let inside = list.0.iter().filter_map(|entry| entry.scope.as_ref()).filter(|folder| location.holds(folder));
    inside.chain([location]).sorted().dedup()
}

pub(crate) fn for_every_folder(patterns: impl IntoIterator<Item = Pattern>) -> Principals {
    Principals(patterns.into_iter().map(|pattern| Entry { scope: None, pattern }).collect())
}

/// A principal as it is written in a list.
pub(crate) fn spelling(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Anyone => "*".into(),
        Pattern::UniqueId(id) => id.clone(),
        Pattern::Arn(arn) => arn.to_string(),
    }
}
