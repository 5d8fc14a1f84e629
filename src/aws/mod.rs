//! What the two flows ask of AWS. Only the modules below this one name an SDK.

#[cfg(feature = "aws")]
pub(crate) mod bucket;
#[cfg(feature = "lambda")]
pub(crate) mod event_topics;
#[cfg(feature = "cli")]
pub(crate) mod glue;
#[cfg(feature = "cli")]
pub(crate) mod health;
pub(crate) mod queries;
pub(crate) mod range;
pub(crate) mod rate_limit;
#[cfg(feature = "aws")]
pub(crate) mod sdk;
#[cfg(feature = "lambda")]
pub(crate) mod secrets;
#[cfg(feature = "lambda")]
pub(crate) mod security_hub;
#[cfg(feature = "cli")]
pub(crate) mod selftest;
#[cfg(feature = "aws")]
mod signed;
#[cfg(feature = "cli")]
pub(crate) mod stack;
#[cfg(feature = "aws")]
pub(crate) mod subscriptions;
pub(crate) mod task;
#[cfg(feature = "cli")]
pub(crate) mod workgroups;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Time;
use crate::model::error::Error;
use crate::model::object::{Digest, ETag, Encryption, Listed, Object};
use crate::model::principal::PrincipalType;
use crate::model::query::{Execution, QueryId};
use crate::model::table::{Storage, TableName};
use crate::model::uri::S3Uri;

#[derive(Clone)]
pub(crate) struct Cloud {
    pub store: Arc<dyn Store>,
    pub athena: Arc<dyn Athena>,
    pub iam: Arc<dyn Iam>,
    pub topics: Arc<dyn Topics>,
    pub queue: Arc<dyn Queue>,
    pub clock: Clock,
}

pub(crate) type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

/// S3. Every change is conditional, and nothing here can delete a version.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Leaves out the body of an object that is larger than `max_bytes`.
    async fn get(&self, uri: &S3Uri, max_bytes: u64) -> Result<Option<Object>, Error>;
    async fn exists(&self, uri: &S3Uri) -> Result<bool, Error>;
    async fn put(&self, uri: &S3Uri, put: Put<'_>) -> Result<Outcome, Error>;
    /// Copies to a key that must be free. `Gone` says that the source is not as pinned, and `Unmet` that `to` is taken.
    async fn copy(&self, from: &S3Uri, pin: Pin<'_>, to: &S3Uri) -> Result<Outcome, Error>;
    async fn delete(&self, uri: &S3Uri, if_match: &ETag) -> Result<Outcome, Error>;
    /// One page, in UTF-8 byte order.
    async fn list(&self, prefix: &S3Uri, from: &Cursor, depth: Depth) -> Result<Page, Error>;
    /// The text of the bucket's policy. S3 gives it only to the bucket's own account.
    async fn policy(&self, bucket: &str) -> Result<Option<String>, Error>;
    /// The canonical id of the bucket's owner, or `None` if S3 makes it the owner of every object.
    async fn acl_owner(&self, bucket: &str) -> Result<Option<String>, Error>;
    /// The canonical id of an object's owner, with the ETag that it goes with.
    async fn owner(&self, uri: &S3Uri) -> Result<Option<(ETag, String)>, Error>;
}

#[derive(Clone, Debug)]
pub(crate) struct Put<'a> {
    pub body: Bytes,
    /// `None` demands that the key be free.
    pub replaces: Option<&'a ETag>,
    /// `None` takes the bucket's default.
    pub encryption: Option<&'a Encryption>,
    /// If it is known already, S3 checks this and no other checksum is computed.
    pub sha256: Option<&'a Digest>,
    /// For a restore: the fingerprint of the forgery that it replaces. It becomes `Object::restored_over`.
    pub restores_over: Option<&'a str>,
}

impl Put<'_> {
    pub(crate) fn new(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), replaces: None, encryption: None, sha256: None, restores_over: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pin<'a> {
    ETag(&'a ETag),
    Version(&'a str),
}

/// After anything but `Done`, look again: with a lost reply and a retry, the change in the way was your own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// The key holds something else (412).
    Unmet,
    /// The object to be replaced, deleted or copied is not there (404).
    Gone,
    /// Another request was changing the key (409).
    Raced,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Cursor {
    #[default]
    Start,
    /// After this key, which need not exist.
    After(String),
    /// The same, for a page of at most so many rows, which S3 returns sooner than a full one.
    Few(String, usize),
    /// From `Page::next`.
    Token(String),
    /// From `Page::next`, in a listing of versions.
    AfterVersion { key: String, version: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Depth {
    All,
    /// Stops at the next `/`, and gives what is below as `Page::folders`.
    Folder,
    /// Gives every version of each key, the newest first, and its delete markers.
    Versions,
}

/// A page can be empty and still have a next one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Page {
    pub files: Vec<Listed>,
    pub folders: Vec<S3Uri>,
    pub delete_markers: Vec<S3Uri>,
    pub next: Option<Cursor>,
}

impl Page {
    pub(crate) fn last(&self) -> Option<&S3Uri> {
        self.files.last().map(|file| &file.uri).max(self.folders.last()).max(self.delete_markers.last())
    }
}

/// The most ids that one `Athena::executions` takes.
pub(crate) const ATHENA_BATCH: usize = 50;

#[async_trait]
pub(crate) trait Athena: Send + Sync {
    async fn execution(&self, id: &QueryId) -> Result<Option<Execution>, Error>;
    /// One answer for each id, in order.
    async fn executions(&self, ids: &[QueryId]) -> Result<Vec<Result<Option<Execution>, Error>>, Error>;
}

/// The Glue Data Catalog.
#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    async fn storage(&self, table: &TableName) -> Result<Storage, Error>;
}

#[async_trait]
pub(crate) trait Iam: Send + Sync {
    /// The unique id and ARN of each of the account's roles, or users.
    async fn principals(&self, kind: PrincipalType) -> Result<Vec<(String, String)>, Error>;
}

#[derive(Clone, Debug)]
pub(crate) struct Publication<'a> {
    pub topic: &'a str,
    pub json: String,
    pub email: Option<Email>,
    pub attributes: [(&'static str, &'static str); 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Email {
    pub subject: String,
    pub text: String,
}

#[async_trait]
pub(crate) trait Topics: Send + Sync {
    async fn publish(&self, publication: Publication<'_>) -> Result<(), Error>;
}

#[derive(Clone, Debug)]
pub(crate) struct ReceiptHandle {
    pub queue_arn: String,
    pub handle: String,
}

#[async_trait]
pub(crate) trait Queue: Send + Sync {
    /// Has a message that is about to be failed delivered again after `delay`.
    async fn retry_later(&self, receipt: &ReceiptHandle, delay: Duration) -> Result<(), Error>;
}
