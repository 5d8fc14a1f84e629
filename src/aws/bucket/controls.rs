//! The parts of a bucket's configuration that `policy`, `audit`, `init` and the `watch` function look at.

use aws_sdk_s3::types::{BucketVersioningStatus, ExpirationStatus, LifecycleRule};
use chrono::Utc;

use super::Bucket;
use crate::aws::sdk::{is_owner_enforced, time};
use crate::model::account::Expiry;
use crate::model::error::Error;
use crate::model::object::Encryption;

impl Bucket {
    pub(crate) async fn policy(&self) -> Result<Option<String>, Error> {
        let answer = request!(self.get_bucket_policy).send().await;
        Ok(self.part(answer, "s3:GetBucketPolicy", Some("NoSuchBucketPolicy"))?.and_then(|it| it.policy))
    }

    pub(crate) async fn set_policy(&self, policy: Option<String>) -> Result<(), Error> {
        match policy {
            Some(policy) => {
                let answer = request!(self.put_bucket_policy).policy(policy).send().await;
                self.part(answer, "s3:PutBucketPolicy", None).map(drop)
            }
            None => {
                let answer = request!(self.delete_bucket_policy).send().await;
                self.part(answer, "s3:DeleteBucketPolicy", None).map(drop)
            }
        }
    }

    pub(crate) async fn is_versioned(&self) -> Result<bool, Error> {
        let answer = self.part(request!(self.get_bucket_versioning).send().await, "s3:GetBucketVersioning", None)?;
        Ok(answer.and_then(|it| it.status) == Some(BucketVersioningStatus::Enabled))
    }

    pub(crate) async fn owns_every_object(&self) -> Result<bool, Error> {
        is_owner_enforced(&self.client, &self.name, &self.owner).await
    }

    pub(crate) async fn encryption(&self) -> Result<Option<Encryption>, Error> {
        let answer = request!(self.get_bucket_encryption).send().await;
        let unset = Some("ServerSideEncryptionConfigurationNotFoundError");
        let answer = self.part(answer, "s3:GetEncryptionConfiguration", unset)?;
        let mut rules =
            answer.and_then(|it| it.server_side_encryption_configuration).into_iter().flat_map(|it| it.rules);
        Ok(rules.find_map(|rule| rule.apply_server_side_encryption_by_default).map(|default| Encryption {
            algorithm: Some(default.sse_algorithm.as_str().into()),
            kms_key: default.kms_master_key_id.filter(|key| !key.is_empty()),
        }))
    }

    /// The settings of Block Public Access that are off.
    pub(crate) async fn public_access_gaps(&self) -> Result<Vec<&'static str>, Error> {
        let answer = request!(self.get_public_access_block).send().await;
        let answer =
            self.part(answer, "s3:GetBucketPublicAccessBlock", Some("NoSuchPublicAccessBlockConfiguration"))?;
        let block = answer.and_then(|it| it.public_access_block_configuration);
        let on = block.map(|it| {
            [it.block_public_acls, it.ignore_public_acls, it.block_public_policy, it.restrict_public_buckets]
        });
        let names = ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"];
        Ok(names
            .into_iter()
            .zip(on.unwrap_or_default())
            .filter(|(_, on)| *on != Some(true))
            .map(|(name, _)| name)
            .collect())
    }

    pub(crate) async fn tags(&self) -> Result<Vec<(String, String)>, Error> {
        let answer = request!(self.get_bucket_tagging).send().await;
        let answer = self.part(answer, "s3:GetBucketTagging", Some("NoSuchTagSet"))?;
        Ok(answer.into_iter().flat_map(|it| it.tag_set).map(|tag| (tag.key, tag.value)).collect())
    }

    pub(crate) async fn expiries(&self) -> Result<Vec<Expiry>, Error> {
        let answer = request!(self.get_bucket_lifecycle_configuration).send().await;
        let answer = self.part(answer, "s3:GetLifecycleConfiguration", Some("NoSuchLifecycleConfiguration"))?;
        Ok(answer.iter().flat_map(|it| it.rules()).filter_map(expiry).collect())
    }
}

fn expiry(rule: &LifecycleRule) -> Option<Expiry> {
    let expiration = rule.expiration().filter(|_| rule.status == ExpirationStatus::Enabled)?;
    let until_date = || Some((time(expiration.date()?) - Utc::now()).num_days().max(0));
    let days = expiration.days().map(i64::from).or_else(until_date)?;
    #[expect(deprecated, reason = "S3 still gives old rules back in their old form")]
    let unfiltered = rule.prefix();
    let (prefix, has_tags, sizes) = match (rule.filter(), rule.filter().and_then(|filter| filter.and())) {
        (_, Some(all)) => {
            (all.prefix(), !all.tags().is_empty(), all.object_size_greater_than.or(all.object_size_less_than))
        }
        (Some(one), _) => (one.prefix(), one.tag.is_some(), one.object_size_greater_than.or(one.object_size_less_than)),
        _ => (unfiltered, false, None),
    };
    Some(Expiry { prefix: prefix.unwrap_or_default().to_owned(), days, selective: has_tags || sizes.is_some() })
}
