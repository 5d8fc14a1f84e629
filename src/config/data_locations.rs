//! The places outside the watched locations that queries write to, and the accounts that own their buckets.

use std::collections::HashMap;

use super::{BadSetting, DATA_LOCATIONS, Settings, account, location};
use crate::model::uri::S3Uri;

/// `s3://lake/`, or `s3://lake/=444455556666` if the bucket is another account's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DataLocation {
    pub prefix: S3Uri,
    pub owner: Option<String>,
}

impl DataLocation {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let Some((before, after)) = text.rsplit_once('=').map(|(before, after)| (before.trim(), after.trim())) else {
            return Ok(Self { prefix: location(text)?, owner: None });
        };
        let ends_a_location = before.ends_with('/') || S3Uri::folder(before).is_some_and(|it| it.key().is_empty());
        if ends_a_location {
            let owner = account(after).map_err(|problem| format!("ends in {after:?}, which {problem}"))?;
            return Ok(Self { prefix: location(before)?, owner: Some(owner) });
        }
        // A partition's folder can be named `account=444455556666`.
        if account(after).is_ok() {
            return Err(format!(
                "is ambiguous: write {before}/={after} for the bucket's owner, or {text}/ for a folder"
            ));
        }
        Ok(Self { prefix: location(text)?, owner: None })
    }
}

/// The account that each bucket must belong to. Every S3 call names it, so a bucket that changed hands is refused.
#[derive(Clone, Debug)]
pub(crate) struct BucketOwners {
    own_account: String,
    others: HashMap<String, String>,
}

impl BucketOwners {
    pub(crate) fn only(own_account: &str) -> Self {
        Self { own_account: own_account.to_owned(), others: HashMap::new() }
    }

    pub(crate) fn read(settings: &Settings, own_account: &str) -> Result<Self, BadSetting> {
        let mut owners = Self::only(own_account);
        for DataLocation { prefix, owner } in settings.list(DATA_LOCATIONS, DataLocation::parse)? {
            let Some(owner) = owner else { continue };
            let earlier = owners.others.insert(prefix.bucket().to_owned(), owner.clone());
            if let Some(earlier) = earlier.filter(|earlier| *earlier != owner) {
                let problem = format!("the bucket {} has two owners, {earlier} and {owner}", prefix.bucket());
                return Err(BadSetting { name: DATA_LOCATIONS, problem });
            }
        }
        Ok(owners)
    }

    pub(crate) fn of(&self, bucket: &str) -> &str {
        self.others.get(bucket).unwrap_or(&self.own_account)
    }
}
