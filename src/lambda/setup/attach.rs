//! `Custom::Notification`: the stack's rules among the buckets' own, and its subscriptions to their topics.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use futures_util::future::join_all;

use crate::aws::bucket::Bucket;
use crate::aws::event_topics;
use crate::aws::sdk::Session;
use crate::config::stack::{Attach, Destination, ResultLocation};
use crate::model::error::Error;
use crate::model::notification::{NotificationRule, Notifications};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub(super) struct Attachment<'a> {
    pub(super) session: &'a Session,
    pub(super) destination: &'a Destination,
    /// Empty when the settings are checked, as there is no queue yet.
    pub(super) queue_arn: &'a str,
    pub(super) retry_until: Instant,
}

/// The buckets in which the stack has rules.
fn buckets(locations: &[ResultLocation]) -> BTreeSet<&str> {
    locations.iter().filter(|it| it.attach == Attach::Bucket).map(|it| it.prefix.bucket()).collect()
}

fn topics(locations: &[ResultLocation]) -> BTreeSet<&str> {
    let topics = locations.iter().filter_map(|location| match &location.attach {
        Attach::Topic(arn) => Some(arn.as_str()),
        Attach::Bucket | Attach::None => None,
    });
    topics.collect()
}

impl Attachment<'_> {
    /// Sees that each bucket exists and that nothing is in the way of its rules. It changes nothing.
    pub(super) async fn check(&self, locations: &[ResultLocation]) -> anyhow::Result<()> {
        let check = async |name| {
            let bucket = self.bucket(name);
            let present = self.retry(|| bucket.notifications()).await?;
            let present = present.with_context(|| format!("there is no bucket named {name}"))?;
            self.wanted(&present, name, locations).map(drop)
        };
        join_all(buckets(locations).into_iter().map(check)).await.into_iter().collect()
    }

    /// The template subscribes to `templates_topic` by itself.
    pub(super) async fn change(
        &self,
        before: &[ResultLocation],
        after: &[ResultLocation],
        templates_topic: Option<&str>,
    ) -> anyhow::Result<()> {
        for topic in topics(after).into_iter().filter(|topic| Some(*topic) != templates_topic) {
            self.retry(|| event_topics::subscribe(self.session, topic, self.queue_arn)).await?;
        }
        let all_buckets = &buckets(before) | &buckets(after);
        // Every change is waited for, so that none is still under way when CloudFormation rolls back.
        let changes = join_all(all_buckets.into_iter().map(|name| self.set_rules(name, after))).await;
        changes.into_iter().collect::<anyhow::Result<()>>()?;
        for topic in topics(before).difference(&topics(after)) {
            // The topic may be gone, or closed to this role. The queue's policy refuses its messages anyway.
            if let Err(error) = event_topics::unsubscribe(self.session, topic, self.queue_arn).await {
                tracing::warn!("the subscription to {topic} may be left: {error}");
            }
        }
        Ok(())
    }

    /// S3 has no conditional write here, so only reading back shows that another writer has not undone this one.
    async fn set_rules(&self, name: &str, locations: &[ResultLocation]) -> anyhow::Result<()> {
        let bucket = self.bucket(name);
        let mut pauses = self.backoff().build();
        loop {
            let Some(present) = self.retry(|| bucket.notifications()).await? else {
                if buckets(locations).contains(name) {
                    bail!("there is no bucket named {name}");
                }
                return Ok(());
            };
            let wanted = self.wanted(&present, name, locations)?;
            if wanted.is_same_as(&present) {
                return Ok(());
            }
            // A failed write is not simply repeated: what it was merged with may have changed by then.
            let written = bucket.set_notifications(&wanted).await;
            let Some(pause) = pauses.next() else {
                written?;
                bail!("something else keeps changing the notifications of {name}");
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn wanted(&self, present: &Notifications, name: &str, all: &[ResultLocation]) -> anyhow::Result<Notifications> {
        let stack = &self.destination.stack;
        let here = all.iter().filter(|it| it.attach == Attach::Bucket && it.prefix.bucket() == name);
        let mut wanted = present.without_stack(stack);
        for rule in NotificationRule::guards(stack, self.queue_arn, here.map(|it| it.prefix.key())) {
            wanted = wanted.with(rule).with_context(|| format!("in the bucket {name}"))?;
        }
        Ok(wanted)
    }

    fn bucket(&self, name: &str) -> Bucket {
        Bucket::new(self.session, name, &self.destination.account)
    }

    /// Even a denial is tried again, because a role's new rights take a moment to spread.
    async fn retry<T, F: Future<Output = Result<T, Error>>>(&self, call: impl Fn() -> F) -> Result<T, Error> {
        call.retry(self.backoff()).await
    }

    fn backoff(&self) -> ExponentialBuilder {
        let time_left = self.retry_until.saturating_duration_since(Instant::now());
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        pauses.without_max_times().with_total_delay(Some(time_left))
    }
}
