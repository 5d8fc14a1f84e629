//! The values that `template.yaml` takes, so that a mistake shows now and not in a failed deployment.

use super::partition;
use crate::config;
use crate::model::account::Key;
use crate::model::uri::S3Uri;

pub(crate) fn bucket(text: &str) -> Result<String, String> {
    let name = config::bucket(text)?;
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    let is_valid = is_plain && (3..=63).contains(&name.len()) && name.trim_matches(['.', '-']) == name;
    is_valid.then_some(name).ok_or_else(|| "is not a bucket name that the stack takes: 3 to 63 of a-z 0-9 . -".into())
}

pub(crate) fn results(text: &str) -> Result<S3Uri, String> {
    let location = config::location(text)?;
    bucket(location.bucket())?;
    let is_odd = |folder: &str| folder.is_empty() || folder.starts_with(char::is_whitespace);
    match location.key() {
        prefix if prefix.contains(['?', '$', ',', '"', '\\']) || prefix.split_terminator('/').any(is_odd) => {
            Err("has one of ? $ , \" \\ or // or a folder that starts with a space: watch a prefix above that".into())
        }
        prefix if prefix.chars().count() > 256 => Err("has a prefix of over 256 characters".into()),
        _ => Ok(location),
    }
}

/// The ARN of a key that is given by its ARN or its id.
pub(crate) fn key(text: &str, region: &str, account: &str) -> Result<String, String> {
    let is_id = |id: &str| id.len() >= 36 && id.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    match (Key::of(text), &text.split(':').collect::<Vec<_>>()[..]) {
        (Key::Id(_), [id]) if is_id(id) => Ok(format!("arn:{}:kms:{region}:{account}:key/{id}", partition(region))),
        (Key::Id(id), ["arn", _, "kms", _, _, name]) if name.starts_with("key/") && is_id(id) => Ok(text.to_owned()),
        (Key::Id(_), _) => Err("is not a KMS key's ARN or id".into()),
        _ => Err("is an alias, which IAM cannot grant: `aws kms describe-key --key-id` gives its key's ARN".into()),
    }
}

pub(crate) fn email(text: &str) -> Result<String, String> {
    let is_address = matches!(
        text.split('@').collect::<Vec<_>>()[..],
        [name, host] if !name.is_empty() && host.trim_matches('.').contains('.')
    );
    let is_one = !text.contains(|it: char| it.is_whitespace() || ",;<>".contains(it));
    (is_address && is_one).then(|| text.to_owned()).ok_or_else(|| "is not one email address".into())
}

pub(crate) fn stack(text: &str) -> Result<String, String> {
    // Each function is named after the stack, in at most 64 characters.
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_valid = is_plain && text.starts_with(|it: char| it.is_ascii_alphabetic()) && text.len() <= 57;
    is_valid.then(|| text.to_owned()).ok_or_else(|| "is not a letter and then up to 56 letters, digits and -".into())
}
