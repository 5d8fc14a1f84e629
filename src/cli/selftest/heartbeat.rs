//! The canary's write, followed from the bucket to the topics.

use anyhow::{Context as _, anyhow, bail};
use chrono::Utc;

use super::{Selftest, passed, poll};
use crate::aws;
use crate::cli::output::note;
use crate::model::heartbeat::{Answer, Ping, canary_uri};

const MAX_ANSWER_BYTES: u64 = 1024;

impl Selftest<'_> {
    pub(super) async fn heartbeat(&self) -> anyhow::Result<()> {
        let uri = self.context.vault()?.heartbeat_uri(&self.nonce);
        let answered = || poll(self.wait() / 2, || self.context.cloud.store.get(&uri, MAX_ANSWER_BYTES));
        let start = Utc::now();
        self.ping().await?;
        passed(Utc::now() - start, format!("the canary wrote {}", canary_uri(&self.watch)))?;
        let mut object = answered().await?;
        if object.is_none() {
            // A scheduled write may have replaced this one before the guard read it.
            self.ping().await?;
            object = answered().await?;
        }
        let Some(object) = object else {
            bail!("the guard did not answer in {} s: {}", self.args.wait, self.likely_cause().await?);
        };
        let Answer { written, received, published } =
            serde_json::from_slice(&object.body.unwrap_or_default()).with_context(|| format!("{uri} is no answer"))?;
        passed(received - written, "its event reached the guard")?;
        if !self.args.test_alert {
            return Ok(passed(published - received, "the guard published to the verdict topic")?);
        }
        passed(published - received, "the guard published to the verdict topic, and a test alert to the alert topic")?;
        note("Look for the test alert in each channel. An email address must have confirmed its subscription.");
        Ok(())
    }

    async fn ping(&self) -> anyhow::Result<()> {
        let ping = Ping { nonce: Some(self.nonce.clone()), test_alert: self.args.test_alert };
        aws::selftest::invoke(&self.context.session, self.output("CanaryFunction")?, &ping).await?.map_err(|thrown| {
            let advice = "Check the bucket's policy, and that ResultsKmsKeys has its key";
            anyhow!("the canary could not write: {}. {advice}", thrown.error_message)
        })
    }

    async fn likely_cause(&self) -> anyhow::Result<String> {
        let topic = self.stack.parameters.get("EventTopicArn").filter(|arn| !arn.is_empty());
        let target = topic.map_or_else(|| self.output("QueueArn"), |arn| Ok(arn))?;
        let log = format!("read the log group /aws/lambda/{}-guard", self.stack.name);
        let bucket = self.context.bucket(self.watch.bucket());
        Ok(match bucket.notifications().await.map(Option::unwrap_or_default) {
            Ok(rules) if rules.delivers(target, self.watch.key()) => format!("the bucket's rule is in place, so {log}"),
            Ok(_) => format!(
                "the bucket has no rule that sends every write and delete under {} to {target}. \
                 See \"Attaching to the bucket\" in docs/deploying.md",
                self.watch
            ),
            Err(error) => format!("{log}. The bucket's rules could not be checked ({error})"),
        })
    }
}
