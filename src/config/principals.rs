//! A list of writers or readers.

use wildmatch::WildMatch;

use super::{is_account, location, unique_id};
use crate::model::arn::Arn;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Principals(pub Vec<Entry>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    /// The one prefix for which the principal is listed.
    pub scope: Option<S3Uri>,
    pub pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pattern {
    Anyone,
    UniqueId(String),
    /// A role's or user's ARN, with `*` allowed in its path and name.
    Arn(WildMatch),
}

impl Entry {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        // Both a prefix and a role's name can hold `=`.
        let cut = text.find("arn:").map_or(Some(text), |at| text.get(..at)).and_then(|head| head.rfind('='));
        let Some(cut) = cut else { return Ok(Self { scope: None, pattern: Pattern::parse(text)? }) };
        Ok(Self { scope: Some(location(text[..cut].trim())?), pattern: Pattern::parse(text[cut + 1..].trim())? })
    }
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+=.@_-/*".contains(&byte))
        };
        if text == "*" {
            return Ok(Self::Anyone);
        }
        let is_role_or_user = |arn: &Arn| {
            let is_iam = arn.partition().starts_with("aws") && is_name(arn.partition()) && arn.service() == "iam";
            let is_named = matches!(arn.resource().split_once('/'), Some(("role" | "user", name)) if is_name(name));
            is_iam && arn.region().is_empty() && is_account(arn.account()) && is_named
        };
        match Arn::parse(text) {
            Some(arn) if is_role_or_user(&arn) => Ok(Self::Arn(WildMatch::new(text))),
            Some(arn) if arn.service() == "sts" => {
                Err("is a session: give the role's ARN, arn:aws:iam::ACCOUNT:role/NAME".into())
            }
            _ => unique_id(text)
                .map(Self::UniqueId)
                .map_err(|_| "is not a role's or user's ARN, a unique id (AROA…) or *".into()),
        }
    }
}

impl Principals {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The patterns that apply to `uri`.
    pub(crate) fn at<'a>(&'a self, uri: &'a S3Uri) -> impl Iterator<Item = &'a Pattern> {
        let applies = move |entry: &&Entry| entry.scope.as_ref().is_none_or(|scope| scope.holds(uri));
        self.0.iter().filter(applies).map(|entry| &entry.pattern)
    }

    /// Refuses a list under which a stack in `account` would alert on queries that it was meant to admit.
    pub(crate) fn suit(&self, watch: &S3Uri, account: &str) -> Result<(), String> {
        let applies = |scope: &S3Uri| watch.holds(scope) || scope.holds(watch);
        if !self.0.iter().any(|entry| entry.scope.as_ref().is_none_or(applies)) {
            return Err(format!("it names no writer for {watch}"));
        }
        // An event gives only a unique id, and IAM names only this account's.
        self.0.iter().try_for_each(|entry| match &entry.pattern {
            Pattern::Arn(arn) if Arn::parse(&arn.to_string()).is_none_or(|arn| arn.account() != account) => {
                Err(format!("{arn} is in another account, so it can never match: give its unique id (AROA…)"))
            }
            _ => Ok(()),
        })
    }

    pub(crate) fn admits_anyone(&self, uri: &S3Uri) -> bool {
        self.names(None, None, uri)
    }

    /// Goes by the unique id and its ARN, never by the session name, which the caller chooses.
    pub(crate) fn names(&self, principal: Option<&PrincipalId>, arn: Option<&Arn>, uri: &S3Uri) -> bool {
        self.at(uri).any(|pattern| match pattern {
            Pattern::Anyone => true,
            Pattern::UniqueId(id) => principal.is_some_and(|principal| principal.unique_id() == id),
            Pattern::Arn(pattern) => arn.is_some_and(|arn| pattern.matches(arn.as_str())),
        })
    }

    pub(crate) fn list_match(&self, requester: &Requester, uri: &S3Uri) -> ListMatch {
        if self.names(Some(&requester.principal), requester.arn(), uri) {
            ListMatch::Listed
        } else if requester.needs_lookup() && self.at(uri).any(|pattern| matches!(pattern, Pattern::Arn(_))) {
            ListMatch::Unknown
        } else {
            ListMatch::Unlisted
        }
    }
}

/// Whether a principal is on an allow-list. Of two answers, the greater is the one that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ListMatch {
    Listed,
    /// It depends on an ARN that IAM has not been asked for, or would not give.
    Unknown,
    Unlisted,
}
