//! An AWS account in memory, behind the traits of `aws/`. Its clock is tokio's, so tests run on paused time.

mod queue;
mod s3;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::Time;
use crate::model::alert::AlertDigest;
use crate::model::query::{Execution, QueryId};
use crate::model::report::Report;
use tokio::time::Instant;

pub use self::queue::Queue;
pub use self::s3::{Change, S3, Version};
pub use self::wire::{Call, Mishap, Op, Process};

/// What the clock shows when an account is made.
pub const EPOCH: Time = Time::from_timestamp(1_798_790_400, 0).expect("2027-01-01T08:00:00Z");

#[derive(Clone)]
pub struct Aws {
    account: Arc<Mutex<Account>>,
    began: Instant,
}

type Plan = Box<dyn FnMut(&Call) -> Option<Mishap> + Send>;

#[derive(Default)]
pub struct Account {
    pub s3: S3,
    pub queue: Queue,
    /// Each as it will end. Until then Athena calls it RUNNING.
    pub queries: HashMap<QueryId, Execution>,
    /// Unique ids and their ARNs.
    pub principals: Vec<(String, String)>,
    pub published: Vec<Published>,
    pub digests: Vec<AlertDigest>,
    pub calls: Vec<Call>,
    /// How long the way to AWS, or back, takes. If absent, every call takes the same time.
    pub latency: Option<Box<dyn FnMut() -> Duration + Send>>,
    /// The depth of the deepest call that has been answered.
    answered_depth: usize,
    plans: Vec<Plan>,
}

#[derive(Clone, Debug)]
pub struct Published {
    pub topic: String,
    pub report: Report,
    pub attributes: [(&'static str, &'static str); 2],
    pub has_email: bool,
    /// How many changes S3 had seen by then.
    pub after_changes: usize,
}

impl Aws {
    pub fn new() -> Self {
        Self { account: Arc::default(), began: Instant::now() }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    pub fn now(&self) -> Time {
        EPOCH + self.began.elapsed()
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.began + (time - EPOCH).to_std().unwrap_or_default()
    }

    pub fn time(&self, instant: Instant) -> Time {
        EPOCH + (instant - self.began)
    }

    pub async fn sleep_until(&self, time: Time) {
        tokio::time::sleep_until(self.instant(time)).await;
    }

    /// Has `mishap` strike every call that `applies`, until `recover`.
    pub fn fail(&self, mishap: Mishap, mut applies: impl FnMut(&Call) -> bool + Send + 'static) {
        self.account().plans.push(Box::new(move |call| applies(call).then_some(mishap)));
    }

    /// Has `mishap` strike the k-th call from now, counting from 0.
    pub fn fail_call(&self, k: usize, mishap: Mishap) {
        let number = self.account().calls.len() + k;
        self.fail(mishap, move |call| call.number == number);
    }

    pub fn recover(&self) {
        self.account().plans.clear();
    }

    /// The calls that `work` makes, with depths that count from its start.
    pub async fn calls_of<T>(&self, work: impl Future<Output = T>) -> Vec<Call> {
        let before = self.account().calls.len();
        work.await;
        let mut calls = self.account().calls[before..].to_vec();
        let earlier = calls.first().map_or(0, |first| first.depth - 1);
        calls.iter_mut().for_each(|call| call.depth -= earlier);
        calls
    }
}
