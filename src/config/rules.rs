//! The settings that a verdict depends on.

use super::{
    BadSetting, DATA_LOCATIONS, DataLocation, ListMatch, Principals, Settings, WATCH, WORKGROUPS, WRITERS, location,
    unset, workgroup,
};
use crate::model::error::Error;
use crate::model::principal::Requester;
use crate::model::uri::S3Uri;

#[derive(Clone, Debug)]
pub(crate) struct Rules {
    /// Empty only for the CLI with no settings, which goes where the query points.
    pub watch: Vec<S3Uri>,
    pub data_locations: Vec<S3Uri>,
    /// A writer must be in every one of these lists, so a reader's list can only narrow the deployed one.
    writers: Vec<Principals>,
    workgroups: Vec<Vec<String>>,
}

impl Rules {
    pub(crate) fn read(settings: &Settings) -> Result<Self, BadSetting> {
        Self {
            watch: settings.list(WATCH, location)?,
            data_locations: settings
                .list(DATA_LOCATIONS, DataLocation::parse)?
                .into_iter()
                .map(|it| it.prefix)
                .collect(),
            writers: Vec::new(),
            workgroups: Vec::new(),
        }
        .narrowed(settings)
    }

    /// The rules of a deployed function, which must say where to look and whom to believe.
    pub(crate) fn deployed(settings: &Settings) -> Result<Self, BadSetting> {
        match Self::read(settings)? {
            rules if rules.watch.is_empty() => Err(unset(WATCH)),
            rules if !rules.has_writers() => Err(unset(WRITERS)),
            rules => Ok(rules),
        }
    }

    /// Also demands the writers and workgroups in `settings`.
    pub(crate) fn narrowed(mut self, settings: &Settings) -> Result<Self, BadSetting> {
        self.writers.extend(Some(settings.principals(WRITERS)?).filter(|list| !list.is_empty()));
        self.workgroups.extend(Some(settings.list(WORKGROUPS, workgroup)?).filter(|list| !list.is_empty()));
        Ok(self)
    }

    pub(crate) fn has_writers(&self) -> bool {
        !self.writers.is_empty()
    }

    pub(crate) fn watches(&self, uri: &S3Uri) -> bool {
        self.watch.is_empty() || self.watch.iter().any(|prefix| prefix.holds(uri))
    }

    pub(crate) fn must_watch(&self, uri: &S3Uri) -> Result<(), Error> {
        if self.watches(uri) { Ok(()) } else { Err(Error::Permanent(format!("{uri} is outside {WATCH}"))) }
    }

    /// Nothing outside this is ever contacted, whatever a manifest or a query names.
    pub(crate) fn reaches(&self, uri: &S3Uri) -> bool {
        self.watches(uri) || self.data_locations.iter().any(|prefix| prefix.holds(uri))
    }

    pub(crate) fn allows_workgroup(&self, name: &str) -> bool {
        self.workgroups.iter().all(|list| list.iter().any(|allowed| allowed == name))
    }

    pub(crate) fn list_match(&self, requester: &Requester, uri: &S3Uri) -> ListMatch {
        self.writers.iter().map(|list| list.list_match(requester, uri)).max().unwrap_or(ListMatch::Unlisted)
    }

    /// Whether the list is `*`, so that a writer who cannot be known is good enough.
    pub(crate) fn takes_anyone(&self, uri: &S3Uri) -> bool {
        self.has_writers() && self.writers.iter().all(|list| list.admits_anyone(uri))
    }
}
