//! An SQS queue with its dead-letter queue.

use std::sync::Arc;
use std::time::Duration;

use crate::aws::ReceiptHandle;
use crate::guard::Message;
use tokio::sync::Notify;
use tokio::time::Instant;

const VISIBILITY: Duration = Duration::from_secs(360);
const MAX_RECEIVE_COUNT: u32 = 30;

#[derive(Default)]
pub struct Queue {
    /// Each with the time from which it is visible.
    waiting: Vec<(Message, Instant)>,
    sent: usize,
    /// The body of each message that the guard has finished with, and when.
    pub done: Vec<(String, Instant)>,
    pub dead: Vec<Message>,
    /// The delay of each message that was to be retried later.
    pub retry_delays: Vec<Duration>,
    pub changed: Arc<Notify>,
}

impl Queue {
    pub fn send(&mut self, body: String, visible: Instant) {
        self.sent += 1;
        let id = format!("m{}", self.sent);
        let receipt =
            ReceiptHandle { queue_arn: "arn:aws:sqs:us-east-1:111122223333:events".into(), handle: id.clone() };
        self.waiting.push((Message { id, body, deliveries: 0, receipt: Some(receipt) }, visible));
        self.changed.notify_waiters();
    }

    pub fn receive(&mut self, at_most: usize) -> Vec<Message> {
        let now = Instant::now();
        let is_spent =
            |(message, visible): &mut (Message, _)| *visible <= now && message.deliveries == MAX_RECEIVE_COUNT;
        self.dead.extend(self.waiting.extract_if(.., is_spent).map(|(message, _)| message));
        self.waiting.sort_by_key(|(_, visible)| *visible);
        let ready = self.waiting.iter_mut().filter(|(_, visible)| *visible <= now).take(at_most);
        let deliver = |(message, visible): &mut (Message, Instant)| {
            (message.deliveries, *visible) = (message.deliveries + 1, now + VISIBILITY);
            message.clone()
        };
        ready.map(deliver).collect()
    }

    pub fn retry_later(&mut self, receipt: &ReceiptHandle, delay: Duration) {
        self.retry_delays.push(delay);
        for (_, visible) in self.waiting.iter_mut().filter(|(message, _)| message.id == receipt.handle) {
            *visible = Instant::now() + delay;
        }
        self.changed.notify_waiters();
    }

    pub fn delete(&mut self, id: &str) {
        let deleted = self.waiting.extract_if(.., |(message, _)| message.id == id);
        self.done.extend(deleted.map(|(message, _)| (message.body, Instant::now())));
        self.changed.notify_waiters();
    }

    /// `None` if the queue is empty.
    pub fn next_visible(&self) -> Option<Instant> {
        self.waiting.iter().map(|(_, visible)| *visible).min()
    }
}
