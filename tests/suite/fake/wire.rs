//! The way from one process to the account. Every call is logged, takes time, and can go wrong.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use crate::Time;
use crate::aws::{self, Cloud, Cursor, Depth, Outcome, Page, Pin, Publication, Put, ReceiptHandle};
use crate::model::error::Error;
use crate::model::object::{Digest, ETag, Object};
use crate::model::principal::{PrincipalId, PrincipalType};
use crate::model::query::QueryState;
use crate::model::query::{Execution, QueryId};
use crate::model::uri::S3Uri;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::{Account, Aws, Published, S3};

const ONE_WAY: Duration = Duration::from_millis(10);
const MAX_SNS_BYTES: usize = 262_144;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Get,
    Head,
    Put,
    Copy,
    Delete,
    List,
    Acl,
    Athena,
    Iam,
    Publish,
    RetryLater,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub number: usize,
    pub op: Op,
    /// A URI, a topic or an id.
    pub target: String,
    pub at: Time,
    /// One more than that of the deepest call that had been answered when it was made.
    pub depth: usize,
    pub mishap: Option<Mishap>,
}

impl Call {
    pub fn is(&self, op: Op, part_of_target: &str) -> bool {
        self.op == op && self.target.contains(part_of_target)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mishap {
    Outage,
    Denial,
    /// The call takes effect, and the caller sees an outage.
    LostReply,
    /// The reply is lost, and the SDK sends the request again.
    Resent,
    /// A conditional request has no effect, and gets this answer. Other calls are unharmed.
    Answer(#[serde(skip, default = "raced")] Outcome),
    /// The process dies before the call takes effect.
    Crash,
    /// The process dies once the call has taken effect.
    CrashAfter,
    Hang,
}

/// It is the only such answer in a simulated history.
fn raced() -> Outcome {
    Outcome::Raced
}

impl Mishap {
    pub const ALL: [Self; 8] = {
        use Mishap::*;
        [Outage, Denial, LostReply, Resent, Answer(Outcome::Raced), Crash, CrashAfter, Hang]
    };
}

pub struct Process {
    aws: Aws,
    principal: &'static str,
    is_dead: watch::Sender<bool>,
}

impl Process {
    pub fn new(aws: &Aws, principal: &'static str) -> Arc<Self> {
        Arc::new(Self { aws: aws.clone(), principal, is_dead: watch::Sender::new(false) })
    }

    pub fn cloud(self: &Arc<Self>) -> Cloud {
        let (it, aws) = (|| self.clone(), self.aws.clone());
        Cloud { store: it(), athena: it(), iam: it(), topics: it(), queue: it(), clock: Arc::new(move || aws.now()) }
    }

    /// Gives `None` if the process crashes first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut is_dead = self.is_dead.subscribe();
        tokio::select! {
            biased;
            _ = is_dead.wait_for(|is_dead| *is_dead) => None,
            result = work => Some(result),
        }
    }

    fn begin(&self, op: Op, target: String) -> (usize, Option<Mishap>) {
        let account = &mut *self.aws.account();
        let depth = 1 + account.answered_depth;
        let (number, at) = (account.calls.len(), self.aws.now());
        let call = Call { number, op, target, at, depth, mishap: None };
        let mishap = account.plans.iter_mut().find_map(|plan| plan(&call));
        account.calls.push(Call { mishap, ..call });
        (number, mishap)
    }

    async fn travel(&self) {
        let latency = self.aws.account().latency.as_mut().map_or(ONE_WAY, |latency| latency());
        sleep(latency).await;
        if *self.is_dead.borrow() {
            pending().await
        }
    }

    /// `serve` is told the answer that a conditional request must get, if any.
    async fn call<T>(
        &self,
        op: Op,
        target: impl ToString,
        serve: impl Fn(&mut Account, Option<Outcome>) -> T,
    ) -> Result<T, Error> {
        let (target, serve) = (target.to_string(), |answer| serve(&mut self.aws.account(), answer));
        let (number, mishap) = self.begin(op, target.clone());
        self.travel().await;
        if matches!(mishap, Some(Mishap::LostReply | Mishap::Resent | Mishap::CrashAfter)) {
            serve(None);
        }
        if matches!(mishap, Some(Mishap::Crash | Mishap::CrashAfter)) {
            self.is_dead.send_replace(true);
        }
        let answer = match mishap {
            Some(Mishap::Outage | Mishap::LostReply) => Err(Error::Transient(format!("{op:?} on {target} failed"))),
            Some(Mishap::Denial) => {
                Err(Error::Denied { permission: format!("{op:?}"), resource: target, code: "AccessDenied".into() })
            }
            Some(Mishap::Crash | Mishap::CrashAfter | Mishap::Hang) => pending().await,
            Some(Mishap::Resent) => {
                self.travel().await;
                Ok(serve(None))
            }
            Some(Mishap::Answer(outcome)) => Ok(serve(Some(outcome))),
            None => Ok(serve(None)),
        };
        self.travel().await;
        let account = &mut *self.aws.account();
        account.answered_depth = account.answered_depth.max(account.calls[number].depth);
        answer
    }

    /// A conditional request. If it changes a bucket other than the vault, its event is sent like any other.
    async fn change(
        &self,
        op: Op,
        uri: &S3Uri,
        change: impl Fn(&mut S3, (&str, Time)) -> Outcome,
    ) -> Result<Outcome, Error> {
        let serve = |account: &mut Account, answer: Option<Outcome>| {
            let outcome = answer.unwrap_or_else(|| change(&mut account.s3, (self.principal, self.aws.now())));
            if outcome == Outcome::Done && uri.bucket() != "vault" {
                account.queue.send(account.s3.changes.last().unwrap().event(), Instant::now());
            }
            outcome
        };
        self.call(op, uri, serve).await
    }

    fn describe(&self, account: &Account, id: &QueryId) -> Option<Execution> {
        let ended = account.queries.get(id)?.clone();
        let has_ended = ended.completed.is_some_and(|completed| completed <= self.aws.now());
        Some(if has_ended { ended } else { Execution { state: QueryState::Running, completed: None, ..ended } })
    }
}

#[async_trait]
impl aws::Store for Process {
    async fn get(&self, uri: &S3Uri, max_bytes: u64) -> Result<Option<Object>, Error> {
        self.call(Op::Get, uri, |account, _| account.s3.get(uri, max_bytes)).await
    }

    async fn exists(&self, uri: &S3Uri) -> Result<bool, Error> {
        self.call(Op::Head, uri, |account, _| account.s3.current(uri).is_some()).await
    }

    async fn put(&self, uri: &S3Uri, put: Put<'_>) -> Result<Outcome, Error> {
        assert!(put.sha256.is_none_or(|claimed| *claimed == Digest::of(&put.body)), "BadDigest: {uri}");
        self.change(Op::Put, uri, |s3, request| s3.put(request, uri, &put)).await
    }

    async fn copy(&self, from: &S3Uri, pin: Pin<'_>, to: &S3Uri) -> Result<Outcome, Error> {
        self.change(Op::Copy, to, |s3, request| s3.copy(request, from, pin, to)).await
    }

    async fn delete(&self, uri: &S3Uri, if_match: &ETag) -> Result<Outcome, Error> {
        self.change(Op::Delete, uri, |s3, request| s3.delete(request, uri, if_match)).await
    }

    async fn list(&self, prefix: &S3Uri, from: &Cursor, depth: Depth) -> Result<Page, Error> {
        self.call(Op::List, prefix, |account, _| account.s3.list(prefix, from, depth)).await
    }

    async fn policy(&self, bucket: &str) -> Result<Option<String>, Error> {
        self.call(Op::Acl, bucket, |account, _| account.s3.policy(bucket)).await
    }

    async fn acl_owner(&self, bucket: &str) -> Result<Option<String>, Error> {
        self.call(Op::Acl, bucket, |account, _| account.s3.has_acls.then(|| S3::OWNER.to_owned())).await
    }

    async fn owner(&self, uri: &S3Uri) -> Result<Option<(ETag, String)>, Error> {
        self.call(Op::Acl, uri, |account, _| account.s3.current(uri).map(|it| (it.etag.clone(), it.owner.clone())))
            .await
    }
}

#[async_trait]
impl aws::Athena for Process {
    async fn execution(&self, id: &QueryId) -> Result<Option<Execution>, Error> {
        self.call(Op::Athena, id, |account, _| self.describe(account, id)).await
    }

    async fn executions(&self, ids: &[QueryId]) -> Result<Vec<Result<Option<Execution>, Error>>, Error> {
        self.call(Op::Athena, "batch", |account, _| ids.iter().map(|id| Ok(self.describe(account, id))).collect()).await
    }
}

#[async_trait]
impl aws::Iam for Process {
    async fn principals(&self, kind: PrincipalType) -> Result<Vec<(String, String)>, Error> {
        let is_wanted = |(id, _): &&(String, String)| PrincipalId::new(id).kind() == Some(kind);
        let list = |account: &mut Account, _| account.principals.iter().filter(is_wanted).cloned().collect();
        self.call(Op::Iam, format!("{kind:?}"), list).await
    }
}

#[async_trait]
impl aws::Topics for Process {
    async fn publish(&self, Publication { topic, json, email, attributes }: Publication<'_>) -> Result<(), Error> {
        assert!(json.len() + email.as_ref().map_or(0, |it| it.text.len()) < MAX_SNS_BYTES, "too large for SNS");
        let publish = |account: &mut Account, _| {
            let Ok(report) = serde_json::from_str(&json) else {
                return account.digests.push(serde_json::from_str(&json).expect("a report or a digest"));
            };
            let after_changes = account.s3.changes.len();
            let has_email = email.is_some();
            account.published.push(Published { topic: topic.into(), report, attributes, has_email, after_changes });
        };
        self.call(Op::Publish, topic, publish).await
    }
}

#[async_trait]
impl aws::Queue for Process {
    async fn retry_later(&self, receipt: &ReceiptHandle, delay: Duration) -> Result<(), Error> {
        self.call(Op::RetryLater, &receipt.handle, |account, _| account.queue.retry_later(receipt, delay)).await
    }
}
