//! One bucket, for what `Store` rules out: its configuration, and a write with no condition.

/// The SDK's builders share no trait.
macro_rules! request {
    ($bucket:ident . $call:ident) => {
        $bucket.client.$call().bucket(&$bucket.name).expected_bucket_owner(&$bucket.owner)
    };
}

mod controls;
mod notifications;

use aws_sdk_s3::error::ProvideErrorMetadata;

use super::sdk::{CallError, Session, classify, status};
use crate::model::error::Error;
use crate::model::object::Encryption;
use crate::model::uri::S3Uri;

pub(crate) struct Bucket {
    client: aws_sdk_s3::Client,
    name: String,
    owner: String,
}

impl Bucket {
    pub(crate) fn new(session: &Session, name: &str, owner: &str) -> Self {
        Self { client: aws_sdk_s3::Client::new(session.config()), name: name.to_owned(), owner: owner.to_owned() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// With no condition, which would take the right to read the key as well. Some bucket policies demand the ACL, and
    /// S3 takes it even where ACLs are off.
    pub(crate) async fn overwrite(&self, key: &str, body: String, encryption: &Encryption) -> Result<(), Error> {
        let request = request!(self.put_object)
            .key(key)
            .acl(aws_sdk_s3::types::ObjectCannedAcl::BucketOwnerFullControl)
            .set_server_side_encryption(encryption.algorithm.as_ref().map(|name| name.to_string().as_str().into()))
            .set_ssekms_key_id(encryption.kms_key.clone())
            .body(body.into_bytes().into());
        let permission = "s3:PutObject and s3:PutObjectAcl (with kms:GenerateDataKey for its key)";
        request.send().await.map(drop).map_err(|error| classify(permission, S3Uri::new(&self.name, key), error))
    }

    /// S3 answers with the error `unset` for a part of the configuration that was never set.
    fn part<T, E>(
        &self,
        answer: Result<T, CallError<E>>,
        permission: &str,
        unset: Option<&str>,
    ) -> Result<Option<T>, Error>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        match answer {
            Ok(part) => Ok(Some(part)),
            Err(error) if unset.is_some() && error.code() == unset => Ok(None),
            Err(error) if status(&error) == Some(301) => Err(Error::Permanent(format!(
                "the bucket {} is in another region: the stack, and --region, must be in the same",
                self.name
            ))),
            Err(error) => Err(classify(permission, format!("bucket {} of account {}", self.name, self.owner), error)),
        }
    }
}
