//! `Custom::Notification`: the stack's rule among the bucket's own.

use std::time::Duration;

use anyhow::bail;
use serde::Deserialize;
use serde_json::Value;

use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::config::{self, Settings};
use crate::model::error::Error;
use crate::model::notification::NotificationRule;

/// Seconds between tries. Even a denial is tried again, because a new role's rights take a moment to spread.
const PAUSES: [f32; 6] = [0.2, 0.5, 1.0, 2.0, 4.0, 8.0];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    bucket: String,
    prefix: String,
    /// There is no queue yet when the settings are checked.
    #[serde(default)]
    queue_arn: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Only see that nothing is in the rule's way.
    Possible,
    Added,
    Removed,
}

pub(super) struct Attachment {
    bucket: Bucket,
    rule: NotificationRule,
}

impl Attachment {
    pub(super) fn new(session: &Session, settings: &Settings, properties: &Value) -> anyhow::Result<Self> {
        let Properties { bucket, prefix, queue_arn } = Properties::deserialize(properties)?;
        let stack = settings.text(config::STACK).ok_or(config::unset(config::STACK))?;
        let bucket = Bucket::new(session, &bucket, &settings.required(config::OWNER, config::account)?);
        Ok(Self { bucket, rule: NotificationRule::guard(stack, &queue_arn, &prefix) })
    }

    /// The physical id is the rule's, which no update changes: a new one would make CloudFormation delete the old.
    pub(super) async fn reach(&self, goal: Goal, id: &mut Option<String>) -> anyhow::Result<()> {
        let mut pauses = PAUSES.into_iter();
        loop {
            match (self.step(goal, id).await, pauses.next()) {
                (Ok(true), _) => return Ok(()),
                (Err(error), pause) if pause.is_none() || !error.is::<Error>() => return Err(error),
                (_, Some(seconds)) => tokio::time::sleep(Duration::from_secs_f32(seconds)).await,
                (_, None) => bail!("something else keeps changing the notifications of {}", self.bucket.name()),
            }
        }
    }

    /// Gives true if the bucket is as it should be. Otherwise it writes, for the next step to read back: S3 has no
    /// conditional write here, so only that shows that another writer has not undone this one.
    async fn step(&self, goal: Goal, id: &mut Option<String>) -> anyhow::Result<bool> {
        let present = match self.bucket.notifications().await? {
            Some(present) => present,
            None if goal == Goal::Removed => return Ok(true),
            None => bail!("ResultsBucket: there is no bucket named {}", self.bucket.name()),
        };
        let wanted = match goal {
            Goal::Possible | Goal::Added => present.with(self.rule.clone())?,
            Goal::Removed => present.without(&self.rule.id),
        };
        id.get_or_insert_with(|| self.rule.id.clone());
        if goal == Goal::Possible || wanted.is_same_as(&present) {
            return Ok(true);
        }
        self.bucket.set_notifications(&wanted).await?;
        Ok(false)
    }
}
