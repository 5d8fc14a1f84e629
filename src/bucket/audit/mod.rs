//! The audit's controls. Each is a function from facts to an [`Outcome`].

pub(crate) mod athena;
pub(crate) mod bucket;
pub(crate) mod policy;
pub(crate) mod stack;

use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};

use crate::model::account::Key;
use crate::model::error::Error;

/// In the order of the audit's output. Those that no general tool can check come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Control {
    Guard,
    Backlog,
    Alerts,
    Notification,
    Coverage,
    UnlistedWrites,
    DirectWrites,
    DataWrites,
    NoLockout,
    ProvableFiles,
    Workgroups,
    LeftOut,
    Retention,
    Versioning,
    Ownership,
    Encryption,
    PublicAccess,
    Classification,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Pass,
    Unknown,
    Fail,
}

impl Control {
    /// Controls of NIST SP 800-53, and safeguards of CIS Control 3 (version 8).
    pub(crate) fn supports(self) -> &'static [&'static str] {
        match self {
            Self::Guard | Self::Backlog | Self::Alerts | Self::ProvableFiles => &["NIST SI-7"],
            Self::Notification | Self::Coverage | Self::LeftOut => &["NIST AU-9", "CIS 3.14"],
            Self::UnlistedWrites
            | Self::DirectWrites
            | Self::DataWrites
            | Self::NoLockout
            | Self::Workgroups
            | Self::Ownership
            | Self::PublicAccess => &["NIST AC-6", "CIS 3.3"],
            Self::Versioning => &["NIST AU-9"],
            Self::Encryption => &["NIST SC-28", "CIS 3.11"],
            Self::Classification => &["CIS 3.7"],
            Self::Retention => &["NIST AU-9", "CIS 3.4"],
        }
    }

    /// The row for `subject`. A call that failed makes it unknown.
    pub(crate) fn on(self, subject: impl ToString, outcome: Result<Outcome, Error>) -> Row {
        let error = outcome.as_ref().err().cloned();
        let outcome = outcome.unwrap_or_else(|error| match error {
            Error::Transient(why) => Outcome::unknown(why, "Run the audit again."),
            other => Outcome::unknown(other.to_string(), "Fix that, and run the audit again."),
        });
        Row { control: self, subject: subject.to_string(), outcome, supports: self.supports(), error }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Outcome {
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row {
    pub control: Control,
    pub subject: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub supports: &'static [&'static str],
    /// The failed call that made it unknown.
    #[serde(skip)]
    pub error: Option<Error>,
}

impl Outcome {
    pub(crate) fn pass(detail: impl Into<String>) -> Self {
        Self { status: Status::Pass, detail: detail.into(), fix: None }
    }

    pub(crate) fn fail(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fail, detail: detail.into(), fix: Some(fix.into()) }
    }

    pub(crate) fn unknown(detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Unknown, ..Self::fail(detail, fix) }
    }
}

/// What is wrong, if results are written under `key` and the stack may use only the keys in `granted`.
fn key_not_granted(key: Option<&str>, granted: Option<&[String]>) -> Option<Outcome> {
    let (name, granted) = (key?, granted?);
    let fix = "Add the key's ARN to the stack's ResultsKmsKeys.";
    match Key::of(name) {
        Key::Managed => None,
        Key::Alias(alias) if !granted.is_empty() => Some(Outcome::unknown(
            format!("the key is named by {alias}, which may not be among the stack's"),
            "Name the key by its ARN.",
        )),
        key if granted.iter().any(|arn| Key::of(arn) == key) => None,
        _ => Some(Outcome::fail(format!("the guard cannot decrypt results under {name}"), fix)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_each_control_with_what_it_supports() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/controls.md")).unwrap();
        for control in Control::VARIANTS {
            let row = manual.lines().find(|line| line.starts_with(&format!("| `{control}` |")));
            assert!(
                row.is_some_and(|row| row.ends_with(&format!("| {} |", control.supports().join(", ")))),
                "{control}"
            );
        }
    }
}
