//! Objects, listings and owners.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{
    AnnotationDirective, EncodingType, MetadataDirective, ObjectCannedAcl, ObjectOwnership, TaggingDirective,
};
use aws_sdk_s3::{Client, Config};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::s3_client::Clients;
use super::s3_listing::Listing;
use super::{CallError, causes, classify, status, time};
use crate::aws::{Cursor, Depth, Outcome, Page, Pin, Put, Store};
use crate::config::BucketOwners;
use crate::model::error::Error;
use crate::model::object::{ETag, Encryption, Object};
use crate::model::uri::{S3Uri, decode_key};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// The name of the user metadata by which a restore can be told from any other write of the same bytes.
const RESTORED_OVER: &str = "manifest-guard-restored-over";
/// The read timeout includes the upload, and the time that S3 takes to copy.
const LARGE_BYTES: usize = 8 << 20;
const LARGE_TIMEOUT: Duration = Duration::from_secs(25);

/// A request for one object in the stack's region. The SDK's builders share no trait.
macro_rules! object_request {
    ($s3:ident . $call:ident, $uri:ident) => {
        $s3.clients.home.$call().expected_bucket_owner($s3.owner_of($uri)).bucket($uri.bucket()).key($uri.key())
    };
}

pub(super) struct S3 {
    clients: Clients,
    owners: BucketOwners,
}

impl S3 {
    pub(super) fn new(config: &SdkConfig, owners: BucketOwners) -> Self {
        Self { clients: Clients::new(config), owners }
    }

    fn owner_of(&self, uri: &S3Uri) -> &str {
        self.owners.of(uri.bucket())
    }
}

#[async_trait]
impl Store for S3 {
    async fn get(&self, uri: &S3Uri, max_bytes: u64) -> Result<Option<Object>, Error> {
        let request = object_request!(self.get_object, uri);
        let answer = match request.send().await {
            Ok(answer) => answer,
            Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
            Err(error) if error.code() == Some("InvalidObjectState") => {
                return Err(Error::Permanent(format!(
                    "{uri} is archived: restore it to a storage class that can be read"
                )));
            }
            Err(error) => {
                return Err(classify("s3:GetObject (with s3:ListBucket, and kms:Decrypt for its key)", uri, error));
            }
        };
        let (Some(etag), Some(modified), Some(size)) = (&answer.e_tag, &answer.last_modified, answer.content_length)
        else {
            return Err(Error::Transient(format!("S3 gave {uri} without its ETag, time or size")));
        };
        let size = size.unsigned_abs();
        Ok(Some(Object {
            etag: ETag::new(etag),
            modified: time(modified),
            version: answer.version_id,
            restored_over: answer.metadata.and_then(|mut metadata| metadata.remove(RESTORED_OVER)),
            size,
            encryption: Encryption {
                algorithm: answer.server_side_encryption.map(|name| name.as_str().into()),
                kms_key: answer.ssekms_key_id,
            },
            body: if size <= max_bytes { Some(download(uri, answer.body, size).await?) } else { None },
        }))
    }

    async fn exists(&self, uri: &S3Uri) -> Result<bool, Error> {
        let request = object_request!(self.head_object, uri);
        match request.send().await {
            Ok(_) => Ok(true),
            Err(error) if status(&error) == Some(404) => Ok(false),
            Err(error) => Err(classify("s3:GetObject", uri, error)),
        }
    }

    async fn put(
        &self,
        uri: &S3Uri,
        Put { body, replaces, encryption, sha256, restores_over }: Put<'_>,
    ) -> Result<Outcome, Error> {
        let (is_large, encryption) = (body.len() >= LARGE_BYTES, encryption.cloned().unwrap_or_default());
        let checksum =
            sha256.and_then(|digest| hex::decode(digest.as_str()).ok()).map(|raw| BASE64_STANDARD.encode(raw));
        let request = object_request!(self.put_object, uri);
        let request = request
            .set_if_match(replaces.map(quoted))
            .set_if_none_match(replaces.is_none().then(|| "*".into()))
            .set_server_side_encryption(encryption.algorithm.as_ref().map(|name| name.to_string().as_str().into()))
            .set_ssekms_key_id(encryption.kms_key)
            .set_checksum_sha256(checksum)
            .body(body.into());
        let request = match restores_over {
            // Some bucket policies demand this ACL, and S3 takes it even from the owner of a bucket that has no ACLs.
            Some(forgery) => request.metadata(RESTORED_OVER, forgery).acl(ObjectCannedAcl::BucketOwnerFullControl),
            None => request,
        };
        let sent = if is_large {
            // The checksum is signed, and already vouches for the body: signing that too would hash it again.
            request.customize().disable_payload_signing().config_override(patient()).send().await
        } else {
            request.send().await
        };
        outcome("s3:PutObject (with kms:GenerateDataKey for its key)", uri, sent)
    }

    async fn copy(&self, from: &S3Uri, pin: Pin<'_>, to: &S3Uri) -> Result<Outcome, Error> {
        let source = format!("{}/{}", from.bucket(), utf8_percent_encode(from.key(), RESERVED));
        let request = self
            .clients
            .home
            .copy_object()
            .expected_bucket_owner(self.owner_of(to))
            .expected_source_bucket_owner(self.owner_of(from));
        let request = match pin {
            Pin::ETag(etag) => request.copy_source(source).copy_source_if_match(quoted(etag)),
            Pin::Version(id) => {
                request.copy_source(format!("{source}?versionId={}", utf8_percent_encode(id, RESERVED)))
            }
        };
        // Only the bytes are kept: a forger's tags could steer the vault's lifecycle rules.
        let request = request
            .bucket(to.bucket())
            .key(to.key())
            .if_none_match("*")
            .metadata_directive(MetadataDirective::Replace)
            .tagging_directive(TaggingDirective::Replace)
            .annotation_directive(AnnotationDirective::Exclude);
        let sent = request.customize().config_override(patient()).send().await;
        // The version is a delete marker.
        if matches!(pin, Pin::Version(_)) && sent.as_ref().is_err_and(|error| status(error) == Some(405)) {
            return Ok(Outcome::Gone);
        }
        match outcome("s3:GetObjectVersion and s3:PutObject", format!("{from} and {to}"), sent)? {
            // S3 does not say which of the two conditions failed.
            Outcome::Unmet if !self.exists(to).await? => Ok(Outcome::Gone),
            outcome => Ok(outcome),
        }
    }

    async fn delete(&self, uri: &S3Uri, if_match: &ETag) -> Result<Outcome, Error> {
        let request = object_request!(self.delete_object, uri);
        outcome("s3:DeleteObject", uri, request.if_match(quoted(if_match)).send().await)
    }

    async fn list(&self, prefix: &S3Uri, from: &Cursor, depth: Depth) -> Result<Page, Error> {
        let (listing, bucket) = (Listing { prefix, from, owner: self.owner_of(prefix) }, prefix.bucket());
        let place = || format!("{prefix}, in a bucket of account {}", listing.owner);
        let page = if depth == Depth::Versions {
            let answer = self.clients.in_region_of(bucket, |client| listing.versions(client)).await;
            listing.page_of_versions(answer.map_err(|error| classify("s3:ListBucketVersions", place(), error))?)
        } else {
            let answer = self.clients.in_region_of(bucket, |client| listing.objects(client, depth)).await;
            listing.page_of_objects(answer.map_err(|error| classify("s3:ListBucket", place(), error))?)
        };
        page.ok_or_else(|| Error::Transient(format!("S3's listing of {prefix} is incomplete")))
    }

    async fn policy(&self, bucket: &str) -> Result<Option<String>, Error> {
        let ask = |client: Client| {
            client.get_bucket_policy().expected_bucket_owner(self.owners.of(bucket)).bucket(bucket).send()
        };
        match self.clients.in_region_of(bucket, ask).await {
            Ok(answer) => Ok(answer.policy),
            Err(error) if error.code() == Some("NoSuchBucketPolicy") => Ok(None),
            Err(error) => Err(classify("s3:GetBucketPolicy", format!("bucket {bucket}"), error)),
        }
    }

    async fn acl_owner(&self, bucket: &str) -> Result<Option<String>, Error> {
        if is_owner_enforced(&self.clients.home, bucket, self.owners.of(bucket)).await? {
            return Ok(None);
        }
        let acl = self
            .clients
            .home
            .get_bucket_acl()
            .expected_bucket_owner(self.owners.of(bucket))
            .bucket(bucket)
            .send()
            .await;
        let owner = acl.map_err(|error| classify("s3:GetBucketAcl", bucket, error))?.owner.and_then(|owner| owner.id);
        owner.map(Some).ok_or_else(|| Error::Permanent(format!("the ACL of {bucket} names no owner")))
    }

    /// From a listing, which unlike the object's ACL can be read whoever owns it, and comes with the ETag.
    async fn owner(&self, uri: &S3Uri) -> Result<Option<(ETag, String)>, Error> {
        let request =
            self.clients.home.list_objects_v2().expected_bucket_owner(self.owner_of(uri)).bucket(uri.bucket());
        let page =
            request.prefix(uri.key()).encoding_type(EncodingType::Url).fetch_owner(true).max_keys(1).send().await;
        let rows = page.map_err(|error| classify("s3:ListBucket", uri, error))?.contents.unwrap_or_default();
        let Some(row) = rows.iter().find(|row| row.key().map(decode_key).as_deref() == Some(uri.key())) else {
            return Ok(None);
        };
        let owned = row.e_tag().map(ETag::new).zip(row.owner().and_then(|owner| owner.id.clone()));
        owned.map(Some).ok_or_else(|| Error::Permanent(format!("S3 does not say who owns {uri}")))
    }
}

/// Whether ACLs are off, so that the bucket's owner owns every object.
pub(crate) async fn is_owner_enforced(client: &Client, bucket: &str, owner: &str) -> Result<bool, Error> {
    let rules = match client.get_bucket_ownership_controls().expected_bucket_owner(owner).bucket(bucket).send().await {
        Ok(answer) => answer.ownership_controls.map(|controls| controls.rules).unwrap_or_default(),
        Err(error) if error.code() == Some("OwnershipControlsNotFoundError") => Vec::new(),
        Err(error) => return Err(classify("s3:GetBucketOwnershipControls", format!("bucket {bucket}"), error)),
    };
    Ok(rules.iter().any(|rule| rule.object_ownership == ObjectOwnership::BucketOwnerEnforced))
}

fn quoted(etag: &ETag) -> String {
    format!("\"{}\"", etag.as_str())
}

fn patient() -> aws_sdk_s3::config::Builder {
    Config::builder().timeout_config(TimeoutConfig::builder().read_timeout(LARGE_TIMEOUT).build())
}

/// Into one buffer of the right size: collecting the chunks first would take twice the memory.
async fn download(uri: &S3Uri, mut body: ByteStream, size: u64) -> Result<Bytes, Error> {
    let mut bytes = Vec::with_capacity(size as usize);
    let broken = |error| Error::Transient(format!("reading {uri} failed ({})", causes(&error)));
    while let Some(chunk) = body.try_next().await.map_err(broken)? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

fn outcome<T, E>(
    permission: &str,
    resource: impl std::fmt::Display,
    sent: Result<T, CallError<E>>,
) -> Result<Outcome, Error>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let Err(error) = sent else { return Ok(Outcome::Done) };
    match (status(&error), error.code()) {
        (Some(412), _) => Ok(Outcome::Unmet),
        (Some(404), Some("NoSuchKey" | "NoSuchVersion")) => Ok(Outcome::Gone),
        (Some(409), _) => Ok(Outcome::Raced),
        _ => Err(classify(permission, resource, error)),
    }
}
