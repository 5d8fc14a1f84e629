//! Choosing when SQS delivers a message again.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;

use super::classify;
use crate::aws::{Queue, ReceiptHandle};
use crate::model::arn::Arn;
use crate::model::error::Error;

pub(super) struct Sqs {
    client: Client,
    urls: tokio::sync::Mutex<HashMap<String, String>>,
}

impl Sqs {
    pub(super) fn new(config: &SdkConfig) -> Self {
        Self { client: Client::new(config), urls: Default::default() }
    }

    async fn url(&self, arn: &str) -> Result<String, Error> {
        let mut urls = self.urls.lock().await;
        if !urls.contains_key(arn) {
            let queue = Arn::parse(arn).ok_or_else(|| Error::Permanent(format!("{arn:?} is no queue's ARN")))?;
            let request =
                self.client.get_queue_url().queue_name(queue.resource()).queue_owner_aws_account_id(queue.account());
            let answer = request.send().await.map_err(|error| classify("sqs:GetQueueUrl", arn, error))?;
            urls.insert(arn.to_owned(), answer.queue_url.unwrap_or_default());
        }
        Ok(urls[arn].clone())
    }
}

#[async_trait]
impl Queue for Sqs {
    async fn retry_later(
        &self,
        ReceiptHandle { queue_arn, handle }: &ReceiptHandle,
        delay: Duration,
    ) -> Result<(), Error> {
        let request =
            self.client.change_message_visibility().queue_url(self.url(queue_arn).await?).receipt_handle(handle);
        let sent = request.visibility_timeout(delay.as_secs().try_into().unwrap_or(i32::MAX)).send().await;
        sent.map(drop).map_err(|error| classify("sqs:ChangeMessageVisibility", queue_arn, error))
    }
}
