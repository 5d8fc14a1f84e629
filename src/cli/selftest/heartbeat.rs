//! The canary's write, followed from each result location to the topics.

use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail};
use chrono::Utc;
use futures_util::future::join_all;

use super::{Selftest, poll, print_failure, print_passed};
use crate::aws;
use crate::cli::output::note;
use crate::config::Settings;
use crate::config::stack::{self, Attach};
use crate::model::error::Error;
use crate::model::heartbeat::{Answer, CanaryInput, Ping, canary_uri};
use crate::model::uri::S3Uri;

const MAX_ANSWER_BYTES: u64 = 1024;
/// A write is lost if its rule does not work yet, or if the scheduled one replaces it before the guard reads it.
const WRITE_AGAIN_AFTER: Duration = Duration::from_secs(10);

impl Selftest<'_> {
    /// Whether every location's heartbeat came.
    pub(super) async fn heartbeats(&self) -> anyhow::Result<bool> {
        let each = self.locations.iter().enumerate().map(async |(index, location)| {
            let ping = Ping { nonce: Some(format!("{}_{index}", self.nonce)), test_alert: false };
            self.heartbeat(location, ping).await
        });
        let mut all_came = true;
        for (location, answer) in self.locations.iter().zip(join_all(each).await) {
            let Some(Answer { written, received, published }) = print_failure(answer)? else {
                all_came = false;
                continue;
            };
            print_passed(received - written, format!("the canary's write to {location} reached the guard"))?;
            print_passed(published - received, "the guard published to the verdict topic")?;
        }
        Ok(all_came)
    }

    pub(super) async fn test_alert(&self) -> anyhow::Result<()> {
        let (topic, email_topic) = (self.output("GuardAlertTopic")?, self.output("EmailTopicArn").ok());
        let listeners = aws::subscriptions::listeners(&self.context.session, topic, email_topic).await?;
        if listeners.is_empty() {
            bail!("nobody would hear an alert: {topic} has no confirmed subscriber. Set AlertEmail, and confirm it");
        }
        let start = Utc::now();
        self.heartbeat(&self.locations[0], Ping { nonce: Some(self.nonce.clone()), test_alert: true }).await?;
        print_passed(Utc::now() - start, "the guard published a test alert to the alert topic")?;
        note("Look for the test alert in each channel. An email address gets none until it confirms its subscription.");
        Ok(())
    }

    async fn heartbeat(&self, location: &S3Uri, ping: Ping) -> anyhow::Result<Answer> {
        let uri = self.context.vault()?.heartbeat_uri(ping.nonce.as_deref().unwrap_or_default());
        // Each write of a test alert reaches people, so that is repeated only once.
        let patience = if ping.test_alert { self.wait() / 2 } else { self.wait().min(WRITE_AGAIN_AFTER) };
        let (start, input) = (Instant::now(), CanaryInput { location: Some(location.clone()), ping });
        let mut is_explained = false;
        loop {
            self.write_canary(location, &input).await?;
            if let Some(object) = poll(patience, || self.context.cloud.store.get(&uri, MAX_ANSWER_BYTES)).await? {
                let answer = serde_json::from_slice(&object.body.unwrap_or_default());
                return answer.with_context(|| format!("{uri} is no answer"));
            }
            let target = self.event_target(location)?;
            let rule = match self.has_rule(location, &target).await {
                Ok(true) => "The bucket's rule is in place".to_owned(),
                Ok(false) => bail!(
                    "the bucket has no rule that sends every write and delete under {location} to {target}. \
                     See \"Attaching to the bucket\" in docs/deploying.md"
                ),
                Err(error) => format!("The bucket's rules could not be checked ({error})"),
            };
            if start.elapsed() >= self.wait() {
                let log = format!("/aws/lambda/{}-guard", self.stack.name);
                bail!(
                    "the guard did not answer for {location} in {} s. {rule}. Read the log group {log}",
                    self.args.wait
                );
            }
            if !std::mem::replace(&mut is_explained, true) {
                note(format!(
                    "No answer for {location} yet. {rule}, and a new one can take five minutes to work. \
                     Trying for up to {} s.",
                    self.args.wait
                ));
            }
        }
    }

    async fn write_canary(&self, location: &S3Uri, input: &CanaryInput) -> anyhow::Result<()> {
        let answer = aws::selftest::invoke(&self.context.session, self.output("CanaryFunction")?, input).await?;
        answer.map(drop).map_err(|thrown| {
            anyhow!(
                "the canary could not write {} with any encryption: {}. The bucket's policy must admit the stack's \
                 CanaryRoleArn from outside any VPC, and ResultsKmsKeys must have any key that it demands",
                canary_uri(location),
                thrown.error_message
            )
        })
    }

    /// The topic or queue that the bucket must send this location's events to.
    fn event_target(&self, location: &S3Uri) -> anyhow::Result<String> {
        let all = stack::result_locations(&Settings::from_iter(&self.stack.parameters))?;
        match all.into_iter().find(|it| it.prefix == *location).map(|it| it.attach) {
            Some(Attach::Topic(topic)) => Ok(topic),
            _ => Ok(self.output("QueueArn")?.to_owned()),
        }
    }

    async fn has_rule(&self, location: &S3Uri, target: &str) -> Result<bool, Error> {
        let rules = self.context.bucket(location.bucket()).notifications().await?;
        Ok(rules.unwrap_or_default().delivers(target, location.key()))
    }
}
