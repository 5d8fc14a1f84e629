//! The settings that a verdict depends on.

use super::{
    BadSetting, DATA_LOCATIONS, Pattern, Principals, Settings, WATCH, WORKGROUPS, WRITERS, location, unset, workgroup,
};
use crate::model::principal::Request;
use crate::model::record::Write;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListMatch {
    Listed,
    Unlisted,
    /// It depends on an ARN that IAM has not been asked for, or would not give.
    Unknown,
}

impl ListMatch {
    pub(crate) fn of(write: &Write, list: &Principals, uri: &S3Uri) -> Self {
        if list.admit(&write.request, uri) {
            Self::Listed
        } else if write.needs_arn() && list.at(uri).any(|pattern| matches!(pattern, Pattern::Arn(_))) {
            Self::Unknown
        } else {
            Self::Unlisted
        }
    }
}

impl Rules {
    pub(crate) fn read(settings: &Settings) -> Result<Self, BadSetting> {
        Self {
            watch: settings.list(WATCH, location)?,
            data_locations: settings.list(DATA_LOCATIONS, location)?,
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

    /// Nothing outside this is ever contacted, whatever a manifest or a query names.
    pub(crate) fn reaches(&self, uri: &S3Uri) -> bool {
        self.watches(uri) || self.data_locations.iter().any(|prefix| prefix.holds(uri))
    }

    pub(crate) fn allows_workgroup(&self, name: &str) -> bool {
        self.workgroups.iter().all(|list| list.iter().any(|allowed| allowed == name))
    }

    pub(crate) fn list_match(&self, write: &Write, uri: &S3Uri) -> ListMatch {
        let is = |list_match| self.writers.iter().any(|list| ListMatch::of(write, list, uri) == list_match);
        if is(ListMatch::Unlisted) || !self.has_writers() {
            ListMatch::Unlisted
        } else if is(ListMatch::Unknown) {
            ListMatch::Unknown
        } else {
            ListMatch::Listed
        }
    }

    /// Whether the list is `*`, so that a writer who cannot be known is good enough.
    pub(crate) fn takes_anyone(&self, uri: &S3Uri) -> bool {
        self.has_writers() && self.writers.iter().all(|list| list.admit(&Request::default(), uri))
    }
}
