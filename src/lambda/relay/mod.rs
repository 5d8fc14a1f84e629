//! The functions that relay the alert topic. Each has a queue of its own, so that one's outage delays nothing else.

pub(super) mod email;
pub(super) mod security_hub;
pub(super) mod slack;

use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures_util::future::join_all;
use lambda_runtime::{LambdaEvent, service_fn};
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::{batch, time_left};
use crate::aws::Queue;
use crate::aws::sdk::Session;
use crate::model::error::Error;

/// The delay after a first failure. After an outage it grows fourfold with each delivery.
const SOON: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(900);

/// Where a relay takes its messages.
trait Destination {
    /// For the log.
    const NAME: &str;
    /// What it keeps from one message of a batch to the next.
    type BatchState: Default;

    async fn deliver(&self, message: &str, state: &mut Self::BatchState, deadline: Instant) -> Result<(), Failure>;
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the rate limit holds for {:.0} more seconds", .0.as_secs_f64())]
    RateLimited(Duration),
    #[error("{0}")]
    Transient(String),
    /// Nothing will get through until a secret, a right or a setting is mended.
    #[error("{0}")]
    Misconfigured(String),
    /// The destination works, but not for this message.
    #[error("{0}")]
    Rejected(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_transient() { Self::Transient(error.to_string()) } else { Self::Misconfigured(error.to_string()) }
    }
}

impl Failure {
    /// What waiting will not cure comes round quickly, so that the dead-letter queue's alarm soon tells of it.
    fn retry_delay(&self, deliveries: u32) -> Duration {
        match self {
            Self::RateLimited(wait) => Duration::from_secs_f64(wait.as_secs_f64().ceil()),
            Self::Transient(_) => {
                SOON.saturating_mul(4_u32.saturating_pow(deliveries.saturating_sub(1))).min(MAX_BACKOFF)
            }
            Self::Misconfigured(_) | Self::Rejected(_) => SOON,
        }
    }
}

async fn run(session: &Session, destination: impl Destination) -> Result<(), lambda_runtime::Error> {
    let queue = session.queue();
    lambda_runtime::run(service_fn(|event| handle(&destination, &*queue, event))).await
}

/// Delivers one message at a time, because every destination has a rate limit.
async fn handle<D: Destination>(
    destination: &D,
    queue: &dyn Queue,
    event: LambdaEvent<SqsEvent>,
) -> Result<SqsBatchResponse, lambda_runtime::Error> {
    let time = time_left(&event.context);
    let deadline = Instant::now() + time * 3 / 4;
    let (mut state, mut failed) = (D::BatchState::default(), Vec::new());
    for message in batch::messages(event.payload) {
        let delivery = timeout_at(deadline, destination.deliver(&unwrapped(&message.body), &mut state, deadline)).await;
        if let Err(failure) =
            delivery.unwrap_or_else(|_| Err(Failure::Transient("the function ran out of time".into())))
        {
            tracing::warn!(message_id = message.id, "the alert has not reached {}: {failure}", D::NAME);
            failed.push((failure.retry_delay(message.deliveries), message));
        }
    }
    let deadline = Instant::now() + time / 8;
    join_all(failed.iter().map(|(delay, message)| message.retry_later(queue, *delay, deadline))).await;
    Ok(batch::response(failed.into_iter().map(|(_, message)| message.id)))
}

/// The message in an SNS envelope. With raw delivery there is no envelope.
fn unwrapped(body: &str) -> String {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(rename = "Message")]
        message: String,
    }
    serde_json::from_str(body).map_or_else(|_| body.to_owned(), |Envelope { message }| message)
}
