//! The result locations and data buckets of a stack.

use std::fmt;

use itertools::Itertools;

use super::{ATTACH, DATA_BUCKETS, EVENT_TOPIC_ARN, RESULT_LOCATIONS, RESULTS_BUCKET, RESULTS_PREFIX};
use crate::config::{self, BadSetting, Settings, unset};
use crate::model::uri::S3Uri;

/// The template has this many heartbeat alarms.
const MAX_LOCATIONS: usize = 10;
const MAX_PREFIX_CHARACTERS: usize = 256;

/// How a result location's events reach the guard's queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Attach {
    /// The stack adds a rule to the bucket's notifications.
    #[default]
    Bucket,
    /// The stack subscribes to this topic, which gets the events already.
    Topic(String),
    /// Whoever owns the bucket's notifications adds the rule.
    None,
}

impl Attach {
    fn parse(text: &str) -> Option<Result<Self, String>> {
        match text.to_lowercase().as_str() {
            "bucket" => Some(Ok(Self::Bucket)),
            "none" => Some(Ok(Self::None)),
            "topic" => Some(Err("names no topic: put the topic's ARN after the =".into())),
            arn if arn.starts_with("arn:") => Some(
                config::topic(text).map(Self::Topic).map_err(|problem| format!("ends in something that {problem}")),
            ),
            _ => None,
        }
    }

    /// What the parameters `Attach` and `EventTopicArn` say, which holds for each location that says nothing itself.
    pub(crate) fn default_of(given: &Settings) -> Result<Self, BadSetting> {
        match (given.text(ATTACH), given.optional(EVENT_TOPIC_ARN, config::topic)?) {
            (Some("topic"), Some(topic)) => Ok(Self::Topic(topic)),
            (Some("topic"), None) => Err(unset(EVENT_TOPIC_ARN)),
            (_, Some(_)) => Err(BadSetting { name: EVENT_TOPIC_ARN, problem: "it needs Attach=topic".into() }),
            (None | Some("bucket"), None) => Ok(Self::Bucket),
            (Some("none"), None) => Ok(Self::None),
            (Some(other), None) => {
                Err(BadSetting { name: ATTACH, problem: format!("{other:?} is none of bucket, topic and none") })
            }
        }
    }
}

impl fmt::Display for Attach {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Bucket => "bucket",
            Self::Topic(arn) => arn,
            Self::None => "none",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResultLocation {
    pub prefix: S3Uri,
    pub attach: Attach,
}

impl ResultLocation {
    /// Reads `s3://bucket/prefix/`, which may be followed by `=bucket`, `=none` or `=` and a topic's ARN.
    pub(crate) fn parse(text: &str) -> Result<(S3Uri, Option<Attach>), String> {
        let Some((before, attach)) = text.rsplit_once('=').and_then(|(a, b)| Some((a, Attach::parse(b.trim())?)))
        else {
            return Ok((prefix(text)?, None));
        };
        let (before, attach) = (before.trim(), attach?);
        // A folder can be named `compression=none`.
        if !before.ends_with('/') && !matches!(attach, Attach::Topic(_)) {
            return Err(format!("is ambiguous: write {before}/={attach} to say how it is attached, or else {text}/"));
        }
        Ok((prefix(before)?, Some(attach)))
    }

    /// As an item of `ResultLocations`.
    pub(crate) fn item(&self, default: &Attach) -> String {
        if self.attach == *default { self.prefix.to_string() } else { format!("{}={}", self.prefix, self.attach) }
    }
}

fn prefix(text: &str) -> Result<S3Uri, String> {
    let location = config::location(text)?;
    bucket(location.bucket())?;
    let is_odd = |folder: &str| folder.is_empty() || folder.starts_with(char::is_whitespace);
    let key = location.key();
    if key.contains(['?', '$', ',', '"', '\\']) || key.split_terminator('/').any(is_odd) {
        return Err(
            "has one of ? $ , \" \\ or // or a folder that starts with a space: watch a prefix above that".into()
        );
    }
    if key.chars().count() > MAX_PREFIX_CHARACTERS {
        return Err(format!("has a prefix of over {MAX_PREFIX_CHARACTERS} characters"));
    }
    Ok(location)
}

fn bucket(text: &str) -> Result<String, String> {
    let name = config::bucket(text)?;
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    if is_plain && (3..=63).contains(&name.len()) && name.trim_matches(['.', '-']) == name {
        return Ok(name);
    }
    Err("is not a bucket name that the stack takes: 3 to 63 of a-z 0-9 . -".into())
}

/// The locations in `ResultLocations`, or else the one in `ResultsBucket` and `ResultsPrefix`. There may be none.
pub(crate) fn result_locations(given: &Settings) -> Result<Vec<ResultLocation>, BadSetting> {
    let default = Attach::default_of(given)?;
    let mut items = given.list(RESULT_LOCATIONS, ResultLocation::parse)?;
    if let Some(bucket) = given.optional(RESULTS_BUCKET, bucket)? {
        if !items.is_empty() {
            return Err(BadSetting {
                name: RESULTS_BUCKET,
                problem: format!("it must be empty with {RESULT_LOCATIONS}"),
            });
        }
        let text = S3Uri::new(&bucket, given.text(RESULTS_PREFIX).unwrap_or_default());
        let refusal = |problem| BadSetting { name: RESULTS_PREFIX, problem: format!("{text} {problem}") };
        items.push((prefix(text.as_str()).map_err(refusal)?, None));
    }
    let complete =
        |(prefix, attach): (_, Option<_>)| ResultLocation { prefix, attach: attach.unwrap_or(default.clone()) };
    Ok(items.into_iter().map(complete).collect())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DataBucket {
    pub name: String,
    /// Its account, if that is not the stack's.
    pub owner: Option<String>,
}

impl DataBucket {
    /// Reads `lake` or `lake=444455556666`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let Some((name, owner)) = text.split_once('=') else { return Ok(Self { name: bucket(text)?, owner: None }) };
        let owner = config::account(owner.trim()).map_err(|problem| format!("ends in something that {problem}"))?;
        Ok(Self { name: bucket(name.trim())?, owner: Some(owner) })
    }

    pub(crate) fn root(&self) -> S3Uri {
        S3Uri::new(&self.name, "")
    }

    fn owner_suffix(&self) -> String {
        self.owner.as_ref().map_or_else(String::new, |owner| format!("={owner}"))
    }
}

impl fmt::Display for DataBucket {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.name, self.owner_suffix())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Locations {
    pub results: Vec<ResultLocation>,
    pub data_buckets: Vec<DataBucket>,
}

impl Locations {
    pub(crate) fn read(given: &Settings) -> Result<Self, BadSetting> {
        let (results, data_buckets) = (result_locations(given)?, given.list(DATA_BUCKETS, DataBucket::parse)?);
        let refuse = |name, problem| Err(BadSetting { name, problem });
        if results.is_empty() {
            return Err(unset(RESULT_LOCATIONS));
        }
        if results.len() > MAX_LOCATIONS {
            let cure = "guard a prefix above several, or deploy a second stack";
            let problem = format!("it has {} locations, and a stack takes {MAX_LOCATIONS}: {cure}", results.len());
            return refuse(RESULT_LOCATIONS, problem);
        }
        for (outer, inner) in results.iter().map(|location| &location.prefix).sorted().tuple_windows() {
            if outer.holds(inner) {
                return refuse(RESULT_LOCATIONS, format!("{outer} covers {inner} already: keep one of them"));
            }
        }
        for (one, other) in data_buckets.iter().tuple_combinations() {
            if one.name == other.name && one.owner != other.owner {
                return refuse(DATA_BUCKETS, format!("it has both {one} and {other}: keep one of them"));
            }
        }
        Ok(Self { results, data_buckets })
    }

    /// The value of `GUARD_WATCH`.
    pub(super) fn watch(&self) -> String {
        self.results.iter().map(|location| &location.prefix).join(",")
    }

    /// The value of `GUARD_DATA_LOCATIONS`.
    pub(super) fn data_locations(&self) -> String {
        self.data_buckets.iter().map(|bucket| format!("{}{}", bucket.root(), bucket.owner_suffix())).join(",")
    }
}
