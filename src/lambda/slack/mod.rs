//! The `slack` function, which relays the alert topic from a queue of its own.

mod webhook;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures_util::future::join_all;
use lambda_runtime::{LambdaEvent, service_fn};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout_at};

use self::webhook::{Refusal, Webhook};
use super::{batch, time_left};
use crate::aws::Queue;
use crate::aws::sdk::Session;
use crate::aws::secrets::Secret;
use crate::config::{self, Settings};
use crate::lock;
use crate::model::error::Error;
use crate::render::{Links, Summary};

/// The delay after a first failure. After an outage it grows fourfold with each delivery.
const SOON: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(900);

struct Relay {
    webhook: Webhook,
    secret: Secret,
    queue: Arc<dyn Queue>,
    links: Links,
    /// Slack's last `Retry-After`, which holds for every message.
    not_before: Mutex<Instant>,
}

pub(super) async fn serve(settings: &Settings) -> Result<(), lambda_runtime::Error> {
    let secret = settings.required(config::SLACK_SECRET, |id| Ok(id.to_owned()))?;
    if secret.contains("://") {
        return Err(format!("{}: give the ARN of a secret that holds the URL", config::SLACK_SECRET).into());
    }
    let (links, session) = (Links::read(settings)?, Session::of_function().await);
    let relay = Relay {
        webhook: Webhook::new()?,
        secret: Secret::new(&session, &secret),
        queue: session.queue(),
        links,
        not_before: Mutex::new(Instant::now()),
    };
    lambda_runtime::run(service_fn(|event| relay.handle(event))).await
}

impl Relay {
    /// Posts one at a time, as a webhook's rate limit asks.
    async fn handle(&self, event: LambdaEvent<SqsEvent>) -> Result<SqsBatchResponse, lambda_runtime::Error> {
        let time = time_left(&event.context);
        let deadline = Instant::now() + time * 3 / 4;
        // Alerts are rare, so the secret is read for each batch, and a new webhook is used at once.
        let (mut url, mut failed) = (None, Vec::new());
        for message in batch::messages(event.payload) {
            let summary = Summary::of_message(&unwrapped(&message.body), &self.links);
            let relayed = timeout_at(deadline, self.relay(&summary, &mut url, deadline)).await;
            if let Err(refusal) =
                relayed.unwrap_or_else(|_| Err(Refusal::Outage("the function ran out of time".into())))
            {
                tracing::warn!(message_id = message.id, "the alert has not reached Slack: {refusal}");
                failed.push((delay(&refusal, message.deliveries), message));
            }
        }
        let by = Instant::now() + time / 8;
        join_all(failed.iter().map(|(delay, message)| message.retry_later(&*self.queue, *delay, by))).await;
        Ok(batch::response(failed.into_iter().map(|(_, message)| message.id)))
    }

    async fn relay(&self, summary: &Summary, url: &mut Option<Url>, deadline: Instant) -> Result<(), Refusal> {
        let known = match url {
            Some(known) => known,
            None => url.insert(self.read_url().await?),
        };
        let mut posted = self.post(known, &summary.slack(), deadline).await;
        if matches!(posted, Err(Refusal::Revoked(_))) {
            let stale = std::mem::replace(known, self.read_url().await?);
            if *known != stale {
                posted = self.post(known, &summary.slack(), deadline).await;
            }
        }
        if let Err(Refusal::Invalid(why)) = &posted {
            tracing::warn!("the alert goes without its blocks: {why}");
            return self.post(known, &summary.slack_without_blocks(), deadline).await;
        }
        posted
    }

    /// Waits out a rate limit, if it ends in time for another try.
    async fn post(&self, url: &Url, payload: &Value, deadline: Instant) -> Result<(), Refusal> {
        loop {
            let (not_before, now) = (*lock(&self.not_before), Instant::now());
            if not_before > now && not_before + webhook::TIMEOUT > deadline {
                return Err(Refusal::Limited(not_before - now));
            }
            sleep_until(not_before).await;
            match self.webhook.post(url, payload).await {
                Err(Refusal::Limited(wait)) => *lock(&self.not_before) = Instant::now() + wait,
                posted => return posted,
            }
        }
    }

    async fn read_url(&self) -> Result<Url, Refusal> {
        let text = self.secret.read().await.map_err(|error| match error {
            Error::Transient(why) => Refusal::Outage(why),
            other => Refusal::Revoked(other.to_string()),
        })?;
        webhook::url(&text).map_err(|problem| Refusal::Revoked(format!("the secret {} {problem}", self.secret.id)))
    }
}

/// What waiting will not cure comes round quickly, so that the dead-letter queue's alarm soon tells of it.
fn delay(refusal: &Refusal, deliveries: u32) -> Duration {
    match refusal {
        Refusal::Limited(wait) => Duration::from_secs_f64(wait.as_secs_f64().ceil()),
        Refusal::Outage(_) => SOON.saturating_mul(4_u32.saturating_pow(deliveries.saturating_sub(1))).min(MAX_BACKOFF),
        Refusal::Revoked(_) | Refusal::Invalid(_) => SOON,
    }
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
