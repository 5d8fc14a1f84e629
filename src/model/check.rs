//! The checks. Search for a check's id, such as `foreign-entry`, to find its rule, its tests and its runbook.

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};
use strum::Display;

/// Each has its rule under `judge/checks/`, and a heading in `docs/checks.md`. Findings are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Check {
    UnlistedWriter,
    LateWrite,
    Overwritten,
    UnknownQuery,
    UnlistedWorkgroup,
    WrongLocation,
    ForeignOwner,
    WrongEncryption,
    Malformed,
    DuplicateEntry,
    ForeignEntry,
    OmittedFile,
    Replaced,
    SecondWriter,
    ChangedFile,
    StrayFile,
    UnlistedReader,
    DeniedWrite,
    CannotVerify,
    FailedQuery,
    MissingFile,
    MissingManifest,
    /// A check of a later release, read from the vault. It keeps its id, and counts as a sign of tampering.
    #[serde(untagged)]
    #[strum(transparent)]
    Unknown(ArrayString<32>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Athena did not write this, for this query.
    Origin,
    /// It is not what the query produced.
    Contents,
    /// Suspicious, but never a ground for removal.
    Other,
    /// Nothing suspicious, but it must not be read.
    Routine,
}

impl Check {
    #[cfg(test)]
    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        <Self as strum::IntoEnumIterator>::iter().filter(|check| !matches!(check, Self::Unknown(_)))
    }

    pub(crate) fn class(self) -> Class {
        use Check::*;
        match self {
            UnlistedWriter | LateWrite | Overwritten | UnknownQuery | UnlistedWorkgroup | WrongLocation
            | ForeignOwner | WrongEncryption => Class::Origin,
            Malformed | DuplicateEntry | ForeignEntry | OmittedFile => Class::Contents,
            Replaced | SecondWriter | ChangedFile | StrayFile | UnlistedReader | DeniedWrite | CannotVerify
            | Unknown(_) => Class::Other,
            FailedQuery | MissingFile | MissingManifest => Class::Routine,
        }
    }

    /// Whether a finding shows that something was changed. The other checks usually mean a wrong setting or an outage.
    pub(crate) fn is_sign_of_tampering(self) -> bool {
        use Check::*;
        let is_often_a_setting = matches!(
            self,
            UnlistedWriter | UnlistedWorkgroup | UnknownQuery | UnlistedReader | DeniedWrite | CannotVerify
        );
        !is_often_a_setting && self.class() != Class::Routine
    }

    /// The runbook's path under `docs/`.
    pub(crate) fn runbook(self) -> String {
        format!("checks.md#{self}")
    }
}
