//! The vault: the bucket in which the guard keeps what it knows. Each kind of thing has a module and a prefix.
//!
//! Records change by compare-and-swap. Seals, receipts, evidence and reports are written once. Nothing is shared
//! between queries, so each thing can expire with its own.

pub(crate) mod alerts;
pub(crate) mod archive;
mod evidence;
mod receipts;
mod records;
mod seals;

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use chrono::NaiveDate;

pub(crate) use self::evidence::Evidence;
pub(crate) use self::receipts::FirstReceipts;
pub(crate) use self::records::Stored;
use crate::aws::range::KeyRange;
use crate::aws::{Depth, Outcome, Put, Store};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::query::QueryId;
use crate::model::report::{Report, Verdict};
use crate::model::uri::S3Uri;

const FULL_PAGE: usize = 1000;

#[derive(Clone)]
pub(crate) struct Vault {
    store: Arc<dyn Store>,
    root: S3Uri,
}

impl Vault {
    pub(crate) fn new(store: Arc<dyn Store>, bucket: &str) -> Self {
        Self { store, root: S3Uri::new(bucket, "") }
    }

    /// `<area>/<query id>/<name>`.
    fn place(&self, area: &str, manifest: &S3Uri, name: &str) -> S3Uri {
        let id = keys::query_id(manifest);
        self.root.join(&format!("{area}/{}/{name}", id.as_ref().map_or("none", QueryId::as_str)))
    }

    /// The folder of all reports. Below it are `<day>/<verdict>/<id>`.
    pub(crate) fn reports(&self) -> S3Uri {
        self.root.join("reports/")
    }

    pub(crate) fn report_uri(&self, day: NaiveDate, verdict: Verdict, id: &str) -> S3Uri {
        self.reports().join(&format!("{day}/{verdict}/{id}"))
    }

    /// A report is filed under its event's day, in UTC, so that duplicates have one key.
    pub(crate) async fn put_report(&self, report: &Report) -> Result<(), Error> {
        self.put_once(&self.place_of(report), Put::new(report.to_json())).await
    }

    pub(crate) async fn has_report(&self, report: &Report) -> Result<bool, Error> {
        self.store.exists(&self.place_of(report)).await
    }

    fn place_of(&self, report: &Report) -> S3Uri {
        self.report_uri(report.event.time.unwrap_or(report.time).date_naive(), report.verdict, &report.id)
    }

    pub(crate) fn heartbeat_uri(&self, nonce: &str) -> S3Uri {
        self.root.join(&format!("heartbeats/{nonce}"))
    }

    /// The keys of a folder that holds a few. A page can be short or empty, so this reads on, up to a full page's worth.
    async fn first_keys(&self, folder: &S3Uri) -> Result<Vec<S3Uri>, Error> {
        let (mut rest, mut keys) = (Some(KeyRange::whole(folder.clone(), Depth::All)), Vec::new());
        while let Some(range) = rest.take_if(|_| keys.len() < FULL_PAGE) {
            let page;
            (page, rest) = range.next_page(&*self.store).await?;
            keys.extend(page.files.into_iter().map(|file| file.uri));
        }
        Ok(keys)
    }

    /// Writes an object that never changes. If the key is taken, it already holds the same.
    pub(crate) async fn put_once(&self, uri: &S3Uri, put: Put<'_>) -> Result<(), Error> {
        match until_not_raced(uri, || self.store.put(uri, put.clone())).await? {
            Outcome::Done | Outcome::Unmet => Ok(()),
            Outcome::Gone | Outcome::Raced => Err(Error::Permanent(format!("S3 did not store {uri}"))),
        }
    }
}

/// Repeats a conditional request that raced another. A lost race proves nothing, since the other request may fail too.
async fn until_not_raced<F>(uri: &S3Uri, request: impl Fn() -> F) -> Result<Outcome, Error>
where
    F: Future<Output = Result<Outcome, Error>>,
{
    let raced = Error::Transient(format!("other requests keep writing {uri}"));
    let attempt = || async {
        match request().await? {
            Outcome::Raced => Err(raced.clone()),
            outcome => Ok(outcome),
        }
    };
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(25)).with_max_times(4);
    attempt.retry(backoff).when(|error| *error == raced).await
}
