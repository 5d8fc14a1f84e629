//! Listings of objects and of versions.

use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::operation::list_object_versions::{ListObjectVersionsError, ListObjectVersionsOutput};
use aws_sdk_s3::operation::list_objects_v2::{ListObjectsV2Error, ListObjectsV2Output};
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::EncodingType;
use chrono::SubsecRound;

use super::{CallError, time};
use crate::aws::{Cursor, Depth, Page};
use crate::model::object::{ETag, Listed, NULL_VERSION, Version};
use crate::model::uri::{S3Uri, decode_key};

/// One request for a page. Keys are asked for URL-encoded, because XML cannot carry every key.
pub(super) struct Listing<'a> {
    pub prefix: &'a S3Uri,
    pub from: &'a Cursor,
    pub owner: &'a str,
}

impl Listing<'_> {
    pub(super) async fn objects(
        &self,
        client: Client,
        depth: Depth,
    ) -> Result<ListObjectsV2Output, CallError<ListObjectsV2Error>> {
        let request = client
            .list_objects_v2()
            .expected_bucket_owner(self.owner)
            .bucket(self.prefix.bucket())
            .prefix(self.prefix.key())
            .encoding_type(EncodingType::Url)
            .set_delimiter((depth == Depth::Folder).then(|| "/".into()));
        let request = match self.from {
            Cursor::Start => request,
            Cursor::After(key) | Cursor::AfterVersion { key, .. } => request.start_after(key),
            Cursor::Few(key, rows) => request.start_after(key).max_keys(*rows as i32),
            Cursor::Token(token) => request.continuation_token(token),
        };
        request.customize().interceptor(RequireWholeListing).send().await
    }

    pub(super) async fn versions(
        &self,
        client: Client,
    ) -> Result<ListObjectVersionsOutput, CallError<ListObjectVersionsError>> {
        let request = client
            .list_object_versions()
            .expected_bucket_owner(self.owner)
            .bucket(self.prefix.bucket())
            .prefix(self.prefix.key())
            .encoding_type(EncodingType::Url);
        let request = match self.from {
            Cursor::Start => request,
            Cursor::After(key) | Cursor::Token(key) => request.key_marker(key),
            Cursor::Few(key, rows) => request.key_marker(key).max_keys(*rows as i32),
            Cursor::AfterVersion { key, version } => request.key_marker(key).version_id_marker(version),
        };
        request.customize().interceptor(RequireWholeListing).send().await
    }

    /// Gives `None` if a part is missing: a row that went unread would be a file that nobody checks.
    pub(super) fn page_of_objects(&self, answer: ListObjectsV2Output) -> Option<Page> {
        let files =
            answer.contents().iter().map(|row| self.row(row.key()?, row.e_tag()?, row.size?, row.last_modified()?));
        let folders = answer.common_prefixes().iter().map(|folder| Some(self.uri(folder.prefix()?)));
        Some(Page {
            files: files.collect::<Option<_>>()?,
            folders: folders.collect::<Option<_>>()?,
            delete_markers: Vec::new(),
            next: if answer.is_truncated? { Some(Cursor::Token(answer.next_continuation_token?)) } else { None },
        })
    }

    pub(super) fn page_of_versions(&self, answer: ListObjectVersionsOutput) -> Option<Page> {
        let files = answer.versions().iter().map(|row| {
            let id = row.version_id().unwrap_or(NULL_VERSION).to_owned();
            let version = Some(Version { id, is_latest: row.is_latest? });
            Some(Listed { version, ..self.row(row.key()?, row.e_tag()?, row.size?, row.last_modified()?)? })
        });
        let delete_markers = answer.delete_markers().iter().map(|marker| Some(self.uri(marker.key()?)));
        let next = || {
            let key = decode_key(answer.next_key_marker()?);
            Some(match answer.next_version_id_marker().filter(|version| !version.is_empty()) {
                Some(version) => Cursor::AfterVersion { key, version: version.to_owned() },
                None => Cursor::After(key),
            })
        };
        Some(Page {
            files: files.collect::<Option<_>>()?,
            folders: Vec::new(),
            delete_markers: delete_markers.collect::<Option<_>>()?,
            next: if answer.is_truncated? { Some(next()?) } else { None },
        })
    }

    fn row(&self, key: &str, etag: &str, size: i64, modified: &DateTime) -> Option<Listed> {
        // Some stores list fractions of a second, which a read never gives, and the two get compared.
        let modified = time(modified).trunc_subsecs(0);
        Some(Listed { uri: self.uri(key), etag: ETag::new(etag), size: size.try_into().ok()?, modified, version: None })
    }

    fn uri(&self, encoded_key: &str) -> S3Uri {
        S3Uri::new(self.prefix.bucket(), &decode_key(encoded_key))
    }
}

/// S3 documents that a 200 can hold invalid XML, and the SDK takes XML that stops between two rows for a whole page.
#[derive(Debug)]
struct RequireWholeListing;

impl Intercept for RequireWholeListing {
    fn name(&self) -> &'static str {
        "RequireWholeListing"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = context.response().body().bytes().unwrap_or_default().trim_ascii_end();
        // The root element is a ListBucketResult or a ListVersionsResult.
        if context.response().status().is_success() && !body.ends_with(b"Result>") {
            return Err("the listing was cut short".into());
        }
        Ok(())
    }
}
