//! A bucket's event notifications: which rules S3 would refuse together, and how to add ours and keep the rest.

use std::fmt;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::text::printable;
use crate::model::uri::decode_key;

/// The events that the guard needs.
pub(crate) const EVENTS: [&str; 2] = ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"];

/// The same, as a rule can name them one by one.
const EACH_EVENT: [&str; 6] = [
    "s3:ObjectCreated:Put",
    "s3:ObjectCreated:Post",
    "s3:ObjectCreated:Copy",
    "s3:ObjectCreated:CompleteMultipartUpload",
    "s3:ObjectRemoved:Delete",
    "s3:ObjectRemoved:DeleteMarkerCreated",
];

const ID_PREFIX: &str = "manifest-guard-";

/// Few enough that the advice still fits a custom resource's answer.
const MAX_NAMED: usize = 3;

const ENCODED_IN_FILTERS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b' ');

/// S3 replaces all of this at once, so whatever was read must be written back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Notifications {
    pub rules: Vec<NotificationRule>,
    pub event_bridge: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NotificationRule {
    pub id: String,
    pub target: Target,
    pub events: Vec<String>,
    /// Form-encoded, as S3 holds it.
    pub prefix: Option<String>,
    pub suffix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub kind: DestinationType,
    pub arn: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DestinationType {
    Queue,
    Topic,
    Function,
}

/// Rules that S3 would not accept beside ours. Its text says what to do.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Overlap {
    pub prefix: String,
    pub rules: Vec<NotificationRule>,
}

impl NotificationRule {
    /// The rule of the stack `stack`, for the plain `prefix`.
    pub(crate) fn guard(stack: &str, queue_arn: &str, prefix: &str) -> Self {
        let encoded = utf8_percent_encode(prefix, ENCODED_IN_FILTERS).to_string().replace(' ', "+");
        Self {
            id: format!("{ID_PREFIX}{stack}"),
            target: Target { kind: DestinationType::Queue, arn: queue_arn.to_owned() },
            events: EVENTS.map(String::from).into(),
            prefix: Some(encoded).filter(|prefix| !prefix.is_empty()),
            suffix: None,
        }
    }

    /// The stack's rules for one bucket. A stack's name has no underscore, so no other stack has these ids.
    pub(crate) fn guards<'a>(stack: &str, queue_arn: &str, prefixes: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let name = |index| if index == 0 { stack.to_owned() } else { format!("{stack}_{}", index + 1) };
        prefixes.enumerate().map(|(index, prefix)| Self::guard(&name(index), queue_arn, prefix)).collect()
    }

    fn belongs_to(&self, stack: &str) -> bool {
        self.id.split('_').next().and_then(|id| id.strip_prefix(ID_PREFIX)) == Some(stack)
    }

    /// Whether one event could match both rules.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (prefix, other_prefix) = (plain(&self.prefix), plain(&other.prefix));
        let (suffix, other_suffix) = (plain(&self.suffix), plain(&other.suffix));
        (prefix.starts_with(&other_prefix) || other_prefix.starts_with(&prefix))
            && (suffix.ends_with(&other_suffix) || other_suffix.ends_with(&suffix))
            && self.events.iter().cartesian_product(&other.events).any(|(a, b)| includes(a, b) || includes(b, a))
    }

    /// Whether this rule sends `event` for every key under the plain `prefix`.
    fn covers(&self, event: &str, prefix: &str) -> bool {
        prefix.starts_with(&plain(&self.prefix))
            && plain(&self.suffix).is_empty()
            && self.events.iter().any(|own| includes(own, event))
    }
}

fn plain(filter: &Option<String>) -> String {
    decode_key(filter.as_deref().unwrap_or_default())
}

fn includes(pattern: &str, event: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == event, |family| event.starts_with(family))
}

impl Notifications {
    /// The rules in the way of `ours`. An earlier form of it, with its id, is not one.
    pub(crate) fn overlapping<'a>(&'a self, ours: &'a NotificationRule) -> impl Iterator<Item = &'a NotificationRule> {
        self.rules.iter().filter(move |rule| rule.id != ours.id && rule.overlaps(ours))
    }

    /// Adds `ours`, or replaces the rule with its id.
    pub(crate) fn with(&self, ours: NotificationRule) -> Result<Self, Overlap> {
        let rules: Vec<_> = self.overlapping(&ours).cloned().collect();
        if !rules.is_empty() {
            return Err(Overlap { prefix: plain(&ours.prefix), rules });
        }
        let mut merged = self.without(&ours.id);
        merged.rules.push(ours);
        Ok(merged)
    }

    pub(crate) fn without_stack(&self, stack: &str) -> Self {
        Self { rules: self.rules.iter().filter(|rule| !rule.belongs_to(stack)).cloned().collect(), ..*self }
    }

    fn without(&self, id: &str) -> Self {
        Self { rules: self.rules.iter().filter(|rule| rule.id != id).cloned().collect(), ..*self }
    }

    /// Whether the queue or topic `arn` gets every event that the guard needs under the plain `prefix`.
    pub(crate) fn delivers(&self, arn: &str, prefix: &str) -> bool {
        EACH_EVENT
            .iter()
            .all(|event| self.rules.iter().any(|rule| rule.target.arn == arn && rule.covers(event, prefix)))
    }

    /// Equal but for order and the spelling of filters, which S3 need not keep.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let sorted = |all: &Self| {
            let tidy = |rule: &NotificationRule| NotificationRule {
                events: rule.events.iter().cloned().sorted().collect(),
                prefix: Some(plain(&rule.prefix)),
                suffix: Some(plain(&rule.suffix)),
                ..rule.clone()
            };
            all.rules.iter().map(tidy).sorted().collect_vec()
        };
        self.event_bridge == other.event_bridge && sorted(self) == sorted(other)
    }
}

impl fmt::Display for NotificationRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (events, prefix, suffix) = (self.events.join(" and "), plain(&self.prefix), plain(&self.suffix));
        let text = format!("\"{}\" ({events} on {prefix}*{suffix}, to {})", self.id, self.target.arn);
        out.write_str(&printable(&text))
    }
}

impl fmt::Display for Overlap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let more = (self.rules.len() > MAX_NAMED).then(|| format!("{} more", self.rules.len() - MAX_NAMED));
        let rules = self.rules.iter().take(MAX_NAMED).map(NotificationRule::to_string).chain(more).join(" and ");
        write!(out, "S3 allows one notification rule an event, and {:?} overlaps the rule {rules}. ", self.prefix)?;
        let targets: Vec<_> = self.rules.iter().map(|rule| &rule.target).dedup().collect();
        let existing = Notifications { rules: self.rules.clone(), event_bridge: false };
        match targets[..] {
            [Target { kind: DestinationType::Topic, arn }] if existing.delivers(arn, &self.prefix) => {
                write!(out, "Take the events from that topic: `manifest-guard init --add-results LOCATION={arn}`.")
            }
            _ => write!(
                out,
                "Either narrow that rule, or send the prefix's {} events to an SNS topic, subscribe the present \
                 target to it, and run `manifest-guard init --add-results LOCATION=TOPIC_ARN`.",
                EVENTS.join(" and ")
            ),
        }
    }
}

impl std::error::Error for Overlap {}

#[cfg(test)]
mod tests {
    use super::*;

    const QUEUE: &str = "arn:aws:sqs:us-east-1:111122223333:guard";
    const TOPIC: &str = "arn:aws:sns:us-east-1:111122223333:events";

    fn theirs(events: &[&str], prefix: &str, suffix: &str) -> NotificationRule {
        let filter = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        NotificationRule {
            id: "theirs".into(),
            target: Target { kind: DestinationType::Topic, arn: TOPIC.into() },
            events: events.iter().map(|event| event.to_string()).collect(),
            prefix: filter(prefix),
            suffix: filter(suffix),
        }
    }

    fn only(rule: NotificationRule) -> Notifications {
        Notifications { rules: vec![rule], event_bridge: true }
    }

    #[test]
    fn rules_overlap_when_one_event_could_match_both() {
        let ours = NotificationRule::guard("g", QUEUE, "my results/env=prod/");
        assert_eq!(ours.prefix.as_deref(), Some("my+results/env%3Dprod/"));
        for (event, prefix, suffix, overlaps) in [
            ("s3:ObjectCreated:*", "", "", true),
            ("s3:ObjectCreated:Put", "", ".jpg", true),
            ("s3:ObjectRemoved:DeleteMarkerCreated", "my", "", true),
            ("s3:ObjectCreated:Copy", "my%20results/env=prod/tables/", "", true),
            ("s3:ObjectCreated:*", "my+results/env%3Ddev/", "", false),
            ("s3:ObjectCreated:*", "My", "", false),
            ("s3:ObjectRestore:*", "", "", false),
            ("s3:LifecycleExpiration:Delete", "", "", false),
        ] {
            let other = theirs(&[event], prefix, suffix);
            assert_eq!((ours.overlaps(&other), other.overlaps(&ours)), (overlaps, overlaps), "{other}");
        }
        assert!(!theirs(&EVENTS, "", ".jpg").overlaps(&theirs(&EVENTS, "", ".png")));
    }

    #[test]
    fn adding_moving_and_removing_our_rule_keeps_the_rest() {
        let before = only(theirs(&EVENTS, "uploads/", ".jpg"));
        let added = before.with(NotificationRule::guard("g", QUEUE, "athena/")).unwrap();
        assert_eq!(added.with(NotificationRule::guard("g", QUEUE, "athena/")).unwrap(), added);
        let moved = added.with(NotificationRule::guard("g", QUEUE, "athena/prod/")).unwrap();
        assert!(moved.delivers(QUEUE, "athena/prod/") && !moved.delivers(QUEUE, "athena/"));
        assert_eq!(moved.without("manifest-guard-g"), before);
        assert!(added.with(NotificationRule::guard("second", QUEUE, "athena/")).is_err());
    }

    #[test]
    fn a_stacks_rules_are_told_from_those_of_a_stack_with_a_longer_name() {
        let rules = |stack| NotificationRule::guards(stack, QUEUE, ["a/", "b/"].into_iter());
        let all = Notifications { rules: [rules("g"), rules("g-2")].concat(), event_bridge: false };
        assert_eq!(all.without_stack("g").rules, rules("g-2"));
    }

    #[test]
    fn a_topic_is_offered_only_if_it_gets_every_event() {
        for (rule, is_offered) in [
            (theirs(&EVENTS, "", ""), true),
            (theirs(&EACH_EVENT, "", ""), true),
            (theirs(&EACH_EVENT[..5], "", ""), false),
            (theirs(&EVENTS[..1], "", ""), false),
            (theirs(&["s3:ObjectCreated:Put", EVENTS[1]], "", ""), false),
            (theirs(&EVENTS, "", ".csv"), false),
            (theirs(&EVENTS, "athena/tables/", ""), false),
        ] {
            let advice = only(rule).with(NotificationRule::guard("g", QUEUE, "athena/")).unwrap_err().to_string();
            assert!(advice.contains("\"theirs\""), "{advice}");
            assert_eq!(advice.contains(&format!("LOCATION={TOPIC}")), is_offered, "{advice}");
        }
    }

    #[test]
    fn order_and_spelling_make_no_difference() {
        let one = only(theirs(&EVENTS, "uploads/", "")).with(NotificationRule::guard("g", QUEUE, "athena/")).unwrap();
        let mut other = one.clone();
        other.rules.reverse();
        other.rules[0].events.reverse();
        other.rules[0].prefix = Some("athena%2F".into());
        assert!(one.is_same_as(&other));
        other.event_bridge = false;
        assert!(!one.is_same_as(&other));
    }
}
