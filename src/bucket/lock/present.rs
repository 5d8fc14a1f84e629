//! Reads a lock's options back from its statements, so that the next `policy` keeps them.

use itertools::Itertools;
use serde_json::Value;

use super::{Lock, Purpose, SID_PREFIX, Scope, for_every_folder, label};
use crate::bucket::document::{Document, sid};
use crate::config::{Entry, Pattern, Principals};
use crate::model::version_lock::items;

/// The statements that a bucket's policy now has for the location of `lock`.
pub(crate) struct PresentLock<'a> {
    pub policy: &'a Document,
    pub lock: &'a Lock,
}

/// The statements let different principals read different folders, which only the original list can express.
#[derive(Debug)]
pub(crate) struct ReadersByFolder;

impl PresentLock<'_> {
    /// Gives `None` if no scope was ever chosen.
    pub(crate) fn scope(&self) -> Option<Scope> {
        if self.has(Purpose::DirectPut) {
            Some(Scope::All)
        } else if self.has(Purpose::DirectResultPut) || self.has(Purpose::DirectDataPut) {
            Some(Scope::Athena)
        } else if self.has(Purpose::DirectManifestOnlyPut) {
            Some(Scope::Manifests)
        } else if self.keeps_versions() && !self.has(Purpose::DirectManifestPut) {
            Some(Scope::None)
        } else {
            None
        }
    }

    pub(crate) fn keeps_versions(&self) -> bool {
        self.has(Purpose::KeepVersions)
    }

    pub(crate) fn allow_direct(&self) -> Vec<Pattern> {
        let purposes = [Purpose::DirectManifestPut, Purpose::DirectManifestOnlyPut, Purpose::DirectDataPut];
        let mut exempt = self.exempt_from(&purposes);
        exempt.retain(|pattern| Some(pattern) != self.lock.roles.guard.as_ref());
        exempt
    }

    /// Those who may read and not write. Gives `None` if reads are not limited.
    pub(crate) fn readers(&self) -> Result<Option<Principals>, ReadersByFolder> {
        let mut others = self.exempt_from(&[Purpose::UnlistedManifestWrite, Purpose::UnlistedWrite]);
        others.extend(self.lock.roles.verify.clone());
        let lists = self.statements(Purpose::UnlistedRead).map(|statement| {
            let readers = exempt(statement).filter(|pattern| !others.contains(pattern));
            readers.sorted_by_key(super::spelling).collect_vec()
        });
        match &lists.dedup().collect_vec()[..] {
            [] => Ok(None),
            [readers] => Ok(Some(for_every_folder(readers.clone()))),
            _ => Err(ReadersByFolder),
        }
    }

    fn has(&self, purpose: Purpose) -> bool {
        self.statements(purpose).next().is_some()
    }

    fn statements(&self, purpose: Purpose) -> impl Iterator<Item = &Value> {
        let start = format!("{}{purpose}", label(&self.lock.location));
        self.policy.statements().iter().filter(move |statement| sid(statement).starts_with(&start))
    }

    fn exempt_from(&self, purposes: &[Purpose]) -> Vec<Pattern> {
        purposes.iter().flat_map(|purpose| self.statements(*purpose)).flat_map(exempt).collect()
    }
}

/// The result locations, as `s3://bucket/prefix/`, whose locks exempt `guard` and so were made for its stack.
pub(crate) fn locations_locked_for(guard: &Pattern, policy: &Document) -> Vec<String> {
    let ends = [Purpose::DirectManifestPut, Purpose::DirectManifestOnlyPut].map(|purpose| format!("{purpose}1"));
    let is_of_stack = |statement: &&Value| {
        sid(statement).starts_with(SID_PREFIX)
            && ends.iter().any(|end| sid(statement).ends_with(end))
            && exempt(statement).contains(guard)
    };
    let location = |statement: &Value| {
        let (_, path) = items(&statement["Resource"]).first()?.as_str()?.split_once(":::")?;
        let (folder, _) = path.rsplit_once('/')?;
        Some(format!("s3://{}/", folder.replace("${?}", "?").replace("${$}", "$")))
    };
    policy.statements().iter().filter(is_of_stack).filter_map(location).collect()
}

/// The principals that the condition of one of a lock's statements exempts.
fn exempt(statement: &Value) -> impl Iterator<Item = Pattern> {
    let condition = &statement["Condition"];
    let lists = [&condition["ArnNotLike"]["aws:PrincipalArn"], &condition["StringNotLike"]["aws:userid"]];
    let names = lists.into_iter().flat_map(items).filter_map(Value::as_str);
    let entries = names.filter_map(|name| Entry::parse(name.trim_end_matches(":*")).ok());
    entries.map(|entry| entry.pattern).filter(|pattern| *pattern != Pattern::Anyone)
}
