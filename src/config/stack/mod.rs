//! The parameters of `template.yaml`.
//!
//! `init` and the setup function both read them here. So whatever would fail in CloudFormation, Lambda, IAM or S3 is
//! refused by the parameter's name, before anything changes.

mod attributes;
mod locations;

use itertools::Itertools;

pub(crate) use self::locations::{Attach, DataBucket, Locations, ResultLocation, result_locations};
use super::{BadSetting, Settings, mode, workgroup};
use crate::model::account::Key;
use crate::model::arn::Arn;

pub(crate) const RESULT_LOCATIONS: &str = "ResultLocations";
pub(crate) const RESULTS_BUCKET: &str = "ResultsBucket";
pub(crate) const RESULTS_PREFIX: &str = "ResultsPrefix";
pub(crate) const ATTACH: &str = "Attach";
pub(crate) const EVENT_TOPIC_ARN: &str = "EventTopicArn";
pub(crate) const DATA_BUCKETS: &str = "DataBuckets";
pub(crate) const WRITERS: &str = "Writers";
pub(crate) const READERS: &str = "Readers";
pub(crate) const WORKGROUPS: &str = "Workgroups";
pub(crate) const MODE: &str = "Mode";
pub(crate) const RESULTS_KMS_KEYS: &str = "ResultsKmsKeys";
pub(crate) const ALERT_EMAIL: &str = "AlertEmail";
pub(crate) const ARCHITECTURE: &str = "Architecture";
const VAULT_KMS_KEY: &str = "VaultKmsKey";
const SECURITY_HUB: &str = "SecurityHub";
const ALERT_ON_DENIED_WRITES: &str = "AlertOnDeniedWrites";
const DOCS_URL: &str = "DocsUrl";
const WHOLE_NUMBERS: [&str; 3] = ["RecordRetentionDays", "EvidenceRetentionDays", "MaxConcurrency"];

/// CloudFormation's limit.
const MAX_PARAMETER_BYTES: usize = 4096;
/// What is left of Lambda's 4 KB of variables beside their names, and the stack's own ARNs and ids.
const MAX_VARIABLE_BYTES: usize = 3200;
const MAX_FUNCTION_NAME: usize = 64;
const IDENTITY_CENTER_PATH: &str = ":role/aws-reserved/sso.amazonaws.com/";

/// Where a stack is deployed.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub stack: String,
    pub partition: String,
    pub region: String,
    pub account: String,
}

/// Parameters that have been checked. The template passes on the others as they are.
#[derive(Clone, Debug)]
pub(crate) struct Parameters {
    pub locations: Locations,
    kms_keys: Vec<String>,
}

impl Parameters {
    pub(crate) fn read(given: &Settings, destination: &Destination) -> Result<Self, BadSetting> {
        let parameters =
            Self { locations: Locations::read(given)?, kms_keys: given.list(RESULTS_KMS_KEYS, kms_key_arn)? };
        let writers = given.principals(WRITERS)?;
        for location in &parameters.locations.results {
            let suits = writers.suit(&location.prefix, &destination.account);
            suits.map_err(|problem| BadSetting { name: WRITERS, problem })?;
            if let Attach::Topic(topic) = &location.attach {
                check_region(RESULT_LOCATIONS, topic, destination)?;
            }
        }
        given.principals(READERS)?;
        given.list(WORKGROUPS, workgroup)?;
        given.optional(MODE, mode)?;
        given.optional(ALERT_EMAIL, email)?;
        if let Some(key) = given.optional(VAULT_KMS_KEY, kms_key_arn)? {
            check_region(VAULT_KMS_KEY, &key, destination)?;
        }
        for name in WHOLE_NUMBERS {
            given.optional(name, |text| text.parse::<u32>().map_err(|_| "is not a whole number".into()))?;
        }
        for name in [SECURITY_HUB, ALERT_ON_DENIED_WRITES] {
            given.optional(name, |text| text.parse::<bool>().map_err(|_| r#"is neither "true" nor "false""#.into()))?;
        }
        let longest_function = format!("{}-security-hub", destination.stack);
        if given.text(SECURITY_HUB) == Some("true") && longest_function.len() > MAX_FUNCTION_NAME {
            let problem = format!("the stack's name is too long for a function named {longest_function}");
            return Err(BadSetting { name: SECURITY_HUB, problem });
        }
        parameters.check_sizes(given, destination)?;
        Ok(parameters)
    }

    fn check_sizes(&self, given: &Settings, destination: &Destination) -> Result<(), BadSetting> {
        let length = |name| given.text(name).unwrap_or_default().len();
        let mut variables = [WRITERS, READERS, WORKGROUPS, DOCS_URL].map(|name| (name, length(name))).to_vec();
        variables.push((RESULT_LOCATIONS, self.locations.watch().len()));
        variables.push((DATA_BUCKETS, self.locations.data_locations().len()));
        let total: usize = variables.iter().map(|(_, bytes)| bytes).sum();
        if total > MAX_VARIABLE_BYTES {
            let (name, bytes) = variables.into_iter().max_by_key(|(_, bytes)| *bytes).unwrap_or_default();
            let problem = format!(
                "it takes {bytes} bytes, which makes {total} with the other lists, and Lambda's variables have room \
                 for {MAX_VARIABLE_BYTES}. {}",
                how_to_shorten(name, given)
            );
            return Err(BadSetting { name, problem });
        }
        if let Some(name) = [RESULT_LOCATIONS, RESULTS_KMS_KEYS].into_iter().find(|it| length(it) > MAX_PARAMETER_BYTES)
        {
            return Err(BadSetting { name, problem: format!("it has more than {MAX_PARAMETER_BYTES} bytes") });
        }
        self.check_attribute_sizes(destination)
    }
}

fn how_to_shorten(name: &str, given: &Settings) -> String {
    if ![WRITERS, READERS].contains(&name) {
        return "Shorten it, or split the locations between two stacks".into();
    }
    let entries = given.text(name).unwrap_or_default().split(',').map(str::trim);
    let folders = entries.filter_map(|entry| Some(&entry[..entry.find(IDENTITY_CENTER_PATH)?]));
    match folders.counts().into_iter().max_by_key(|(_, count)| *count) {
        Some((start, count)) if count > 1 => format!(
            "Its {count} Identity Center roles can be one entry, which admits every permission set: \
             '{start}{IDENTITY_CENTER_PATH}*'"
        ),
        _ => "Use * in a role's path or name, or give unique ids (AROA…), which are shorter".into(),
    }
}

fn check_region(name: &'static str, arn: &str, destination: &Destination) -> Result<(), BadSetting> {
    if Arn::parse(arn).is_some_and(|arn| arn.region() == destination.region) {
        return Ok(());
    }
    Err(BadSetting { name, problem: format!("{arn} is not in the stack's region, {}", destination.region) })
}

pub(crate) fn kms_key_arn(text: &str) -> Result<String, String> {
    let Key::Id(id) = Key::of(text) else {
        return Err("is an alias, which IAM cannot grant: `aws kms describe-key --key-id` gives its key's ARN".into());
    };
    let is_id = id.len() >= 36 && id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    match Arn::parse(text) {
        Some(arn) if is_id && arn.service() == "kms" && arn.resource().strip_prefix("key/") == Some(id) => {
            Ok(text.to_owned())
        }
        _ => Err("is not a KMS key's ARN".into()),
    }
}

pub(crate) fn email(text: &str) -> Result<String, String> {
    let is_address = matches!(
        text.split('@').collect_vec()[..],
        [name, host] if !name.is_empty() && host.trim_matches('.').contains('.')
    );
    let is_several = text.contains(|character: char| character.is_whitespace() || ",;<>".contains(character));
    if is_address && !is_several { Ok(text.to_owned()) } else { Err("is not one email address".into()) }
}

pub(crate) fn stack_name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let fits = text.len() + "-canary".len() <= MAX_FUNCTION_NAME;
    if is_plain && fits && text.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return Ok(text.to_owned());
    }
    Err("is not a letter and then up to 56 letters, digits and -".into())
}
