//! What the checks found.

use std::collections::BTreeMap;
use std::collections::btree_map::{Entry, IntoValues};

use serde::{Deserialize, Serialize};

use super::check::{Check, Class};
use super::error::Error;
use crate::model::report::Verdict;
use crate::model::text::{clip, counted};

// With these limits the largest report, with its email text, fits SNS's 256 KiB.
const MAX_EXAMPLES: usize = 10;
const MAX_EXAMPLE_BYTES: usize = 512;
const MAX_MESSAGE_BYTES: usize = 1536;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub check: Check,
    pub message: String,
    pub count: usize,
    pub examples: Vec<String>,
    /// For `cannot-verify`: a short name that findings with the same cure share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// A count of offending things, with the first few as examples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub count: usize,
    pub examples: Vec<String>,
}

impl Tally {
    pub(crate) fn add(&mut self, example: &str) {
        self.count += 1;
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(clip(example, MAX_EXAMPLE_BYTES));
        }
    }

    pub(crate) fn sum<'a>(tallies: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for tally in tallies {
            sum.count += tally.count;
            sum.examples.extend(tally.examples.iter().take(MAX_EXAMPLES - sum.examples.len()).cloned());
        }
        sum
    }

    /// `1 file is` or `2 files are`.
    pub(crate) fn files_are(&self) -> String {
        counted(self.count, "file is", "files are")
    }

    pub(crate) fn entries_are(&self) -> String {
        counted(self.count, "entry is", "entries are")
    }
}

impl<T: AsRef<str>> FromIterator<T> for Tally {
    fn from_iter<I: IntoIterator<Item = T>>(examples: I) -> Self {
        let mut tally = Self::default();
        examples.into_iter().for_each(|example| tally.add(example.as_ref()));
        tally
    }
}

/// At most one finding a check, in the table's order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Findings(BTreeMap<Check, Finding>);

impl Findings {
    pub(crate) fn one(check: Check, message: impl AsRef<str>) -> Self {
        Self::default().with(check, message)
    }

    pub(crate) fn with(mut self, check: Check, message: impl AsRef<str>) -> Self {
        self.add(check, message);
        self
    }

    pub(crate) fn add(&mut self, check: Check, message: impl AsRef<str>) {
        self.add_tally(check, &Tally { count: 1, examples: Vec::new() }, |_| message.as_ref().to_owned());
    }

    /// Adds a `cannot-verify`. `cause` is a short name that findings with the same cure share.
    pub(crate) fn add_gap(&mut self, cause: &str, message: impl AsRef<str>) {
        let (message, cause) = (clip(message.as_ref(), MAX_MESSAGE_BYTES), Some(clip(cause, MAX_EXAMPLE_BYTES)));
        self.merge(Finding { check: Check::CannotVerify, message, count: 1, examples: Vec::new(), cause });
    }

    pub(crate) fn with_gap(mut self, cause: &str, message: impl AsRef<str>) -> Self {
        self.add_gap(cause, message);
        self
    }

    pub(crate) fn with_error(self, error: &Error) -> Self {
        self.with_gap(error.cause(), error.to_string())
    }

    /// Adds nothing if the tally is empty.
    pub(crate) fn add_tally(&mut self, check: Check, tally: &Tally, message: impl FnOnce(&Tally) -> String) {
        if tally.count > 0 {
            let message = clip(&message(tally), MAX_MESSAGE_BYTES);
            self.merge(Finding { check, message, count: tally.count, examples: tally.examples.clone(), cause: None });
        }
    }

    fn merge(&mut self, finding: Finding) {
        match self.0.entry(finding.check) {
            Entry::Vacant(place) => drop(place.insert(finding)),
            Entry::Occupied(known) if known.get().message.contains(&finding.message) => {}
            Entry::Occupied(mut known) => {
                let known = known.get_mut();
                known.message = clip(&format!("{}; {}", known.message, finding.message), MAX_MESSAGE_BYTES);
                known.count += finding.count;
                known.examples.extend(finding.examples);
                known.examples.truncate(MAX_EXAMPLES);
            }
        }
    }

    pub(crate) fn and(mut self, more: impl IntoIterator<Item = Finding>) -> Self {
        more.into_iter().for_each(|finding| self.merge(finding));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, check: Check) -> bool {
        self.0.contains_key(&check)
    }

    pub(crate) fn has_class(&self, class: Class) -> bool {
        self.checks().any(|check| check.class() == class)
    }

    pub(crate) fn checks(&self) -> impl Iterator<Item = Check> {
        self.0.keys().copied()
    }

    /// The verdict on anything but a forgery. `judge/forgery.rs` has the rule for that.
    pub(crate) fn verdict(&self) -> Verdict {
        if self.checks().any(|check| check.class() != Class::Routine) {
            Verdict::Untrusted
        } else if self.is_empty() {
            Verdict::Trusted
        } else {
            Verdict::Unusable
        }
    }
}

impl IntoIterator for Findings {
    type Item = Finding;
    type IntoIter = IntoValues<Check, Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_values()
    }
}
