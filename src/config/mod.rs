//! Settings, as people type them.

mod data_locations;
mod principals;
mod rules;
pub(crate) mod stack;

use std::collections::BTreeMap;

pub(crate) use self::data_locations::{BucketOwners, DataLocation};
pub(crate) use self::principals::{Entry, ListMatch, Pattern, Principals};
pub(crate) use self::rules::Rules;
use crate::model::arn::Arn;
use crate::model::uri::{self, S3Uri};

pub(crate) const WATCH: &str = "GUARD_WATCH";
pub(crate) const DATA_LOCATIONS: &str = "GUARD_DATA_LOCATIONS";
pub(crate) const WRITERS: &str = "GUARD_WRITERS";
pub(crate) const READERS: &str = "GUARD_READERS";
pub(crate) const WORKGROUPS: &str = "GUARD_WORKGROUPS";
pub(crate) const OWNER: &str = "GUARD_OWNER";
pub(crate) const SELF: &str = "GUARD_SELF";
pub(crate) const CANARY: &str = "GUARD_CANARY";
pub(crate) const VERIFIER: &str = "GUARD_VERIFIER";
pub(crate) const VAULT: &str = "GUARD_VAULT";
pub(crate) const ALERT_TOPIC: &str = "GUARD_ALERT_TOPIC";
pub(crate) const VERDICT_TOPIC: &str = "GUARD_VERDICT_TOPIC";
pub(crate) const MODE: &str = "GUARD_MODE";
pub(crate) const LOG_LEVEL: &str = "GUARD_LOG_LEVEL";
pub(crate) const STACK: &str = "GUARD_STACK";
pub(crate) const DOCS_URL: &str = "GUARD_DOCS_URL";
pub(crate) const QUEUE_ARN: &str = "GUARD_QUEUE_ARN";
pub(crate) const GUARD_ROLE: &str = "GUARD_GUARD_ROLE";
pub(crate) const CANARY_ROLE: &str = "GUARD_CANARY_ROLE";
pub(crate) const EMAIL_TOPIC: &str = "GUARD_EMAIL_TOPIC";
pub(crate) const SLACK_SECRET: &str = "GUARD_SLACK_SECRET";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {problem}")]
pub(crate) struct BadSetting {
    pub name: &'static str,
    pub problem: String,
}

/// Turns a setting's text, or one item of a list, into its value or says what it should have been.
pub(crate) type Parser<T> = fn(&str) -> Result<T, String>;

/// Settings by name, not yet parsed. A blank one is unset.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings(BTreeMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Settings {
    pub(crate) fn from_env() -> Self {
        std::env::vars_os().map(|(name, value)| (name.display().to_string(), value.display().to_string())).collect()
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub(crate) fn optional<T>(&self, name: &'static str, parser: Parser<T>) -> Result<Option<T>, BadSetting> {
        self.text(name).map(|text| parse(name, text, parser)).transpose()
    }

    pub(crate) fn required<T>(&self, name: &'static str, parser: Parser<T>) -> Result<T, BadSetting> {
        self.optional(name, parser)?.ok_or_else(|| unset(name))
    }

    pub(crate) fn list<T>(&self, name: &'static str, parser: Parser<T>) -> Result<Vec<T>, BadSetting> {
        let items = self.text(name).unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(|item| parse(name, item, parser)).collect()
    }

    pub(crate) fn principals(&self, name: &'static str) -> Result<Principals, BadSetting> {
        self.list(name, Entry::parse).map(Principals)
    }
}

pub(crate) fn unset(name: &'static str) -> BadSetting {
    BadSetting { name, problem: "it must be set".into() }
}

fn parse<T>(name: &'static str, text: &str, parser: Parser<T>) -> Result<T, BadSetting> {
    parser(text).map_err(|problem| BadSetting { name, problem: format!("{text:?} {problem}") })
}

fn checked(text: &str, is_valid: bool, problem: &str) -> Result<String, String> {
    if is_valid { Ok(text.to_owned()) } else { Err(problem.to_owned()) }
}

pub(crate) fn location(text: &str) -> Result<S3Uri, String> {
    match S3Uri::folder(text) {
        Some(folder) if folder.key().contains('*') => {
            Err("has a wildcard: a prefix covers all that is under it".into())
        }
        Some(folder) if folder.key().contains("://") || text.contains(char::is_control) => {
            Err("is more than one location: separate them with commas".into())
        }
        Some(folder) => Ok(folder),
        None => Err("is not a location such as s3://bucket/prefix/".into()),
    }
}

pub(crate) fn bucket(text: &str) -> Result<String, String> {
    let name = text.strip_prefix("s3://").unwrap_or(text).trim_end_matches('/');
    checked(name, uri::is_bucket(name), "is not a bucket's name")
}

/// The console shows an account id with dashes.
pub(crate) fn account(text: &str) -> Result<String, String> {
    let digits = text.replace('-', "");
    checked(&digits, is_account(&digits), "is not an account id of 12 digits")
}

fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn unique_id(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    checked(text, is_plain && text.starts_with('A') && text.len() >= 12, "is not a unique id such as AROA…")
}

pub(crate) fn workgroup(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    checked(text, is_plain && text.len() <= 128, "is not a workgroup's name")
}

pub(crate) fn topic(text: &str) -> Result<String, String> {
    let is_topic = Arn::parse(text).is_some_and(|arn| {
        arn.service() == "sns" && !arn.region().is_empty() && is_account(arn.account()) && is_topic_name(arn.resource())
    });
    checked(text, is_topic, "is not the ARN of a standard SNS topic")
}

fn is_topic_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// What the guard may do to the bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Keep evidence, and never touch the bucket.
    Alert,
    /// Undo what is `forged`.
    #[default]
    Quarantine,
    /// Also remove an unsealed manifest that has an origin finding, even Athena's own.
    Strict,
}

pub(crate) fn mode(text: &str) -> Result<Mode, String> {
    match text.to_lowercase().as_str() {
        "alert" => Ok(Mode::Alert),
        "quarantine" => Ok(Mode::Quarantine),
        "strict" => Ok(Mode::Strict),
        _ => Err("is none of alert, quarantine and strict".into()),
    }
}
