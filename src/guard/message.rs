//! One SQS message.

use std::time::Duration;

use tokio::time::Instant;

use super::within;
use crate::aws::{Queue, ReceiptHandle};

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub id: String,
    pub body: String,
    /// How often SQS has delivered it, this time included.
    pub deliveries: u32,
    /// There is none if it did not come through a queue.
    pub receipt: Option<ReceiptHandle>,
}

impl Message {
    /// If SQS fails, the message still comes again, after the queue's visibility timeout.
    pub(crate) async fn retry_later(&self, queue: &dyn Queue, delay: Duration, deadline: Instant) {
        if let Some(receipt) = &self.receipt
            && let Err(error) = within(deadline, queue.retry_later(receipt, delay)).await
        {
            tracing::warn!(message_id = self.id, "the message's visibility timeout was not changed: {error}");
        }
    }
}
