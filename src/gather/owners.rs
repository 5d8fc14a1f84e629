//! Who owns an object, in a bucket that still has ACLs.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use crate::Time;
use crate::aws::Store;
use crate::model::error::Error;
use crate::model::object::ETag;
use crate::model::uri::S3Uri;

/// ACLs can be switched on again.
const KNOWN_FOR: TimeDelta = TimeDelta::minutes(5);

pub(super) struct Owners {
    store: Arc<dyn Store>,
    buckets: tokio::sync::Mutex<HashMap<String, (Option<String>, Time)>>,
}

impl Owners {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, buckets: Default::default() }
    }

    pub(super) async fn of_bucket(&self, bucket: &str, now: Time) -> Result<Option<String>, Error> {
        let mut buckets = self.buckets.lock().await;
        if let Some((owner, _)) = buckets.get(bucket).filter(|(_, at)| now - *at < KNOWN_FOR) {
            return Ok(owner.clone());
        }
        let owner = self.store.acl_owner(bucket).await?;
        buckets.insert(bucket.to_owned(), (owner.clone(), now));
        Ok(owner)
    }

    /// `None` if ACLs are off. Otherwise what the key holds, with its owner if that is not the bucket's.
    pub(super) async fn of_object(&self, uri: &S3Uri, now: Time) -> Result<Option<Owned>, Error> {
        let Some(bucket_owner) = self.of_bucket(uri.bucket(), now).await? else { return Ok(None) };
        let (etag, owner) = self.store.owner(uri).await?.unzip();
        Ok(Some(Owned { etag, foreign_owner: owner.filter(|owner| *owner != bucket_owner) }))
    }
}

pub(super) struct Owned {
    pub(super) etag: Option<ETag>,
    pub(super) foreign_owner: Option<String>,
}
