//! The `slack` function, which posts alerts and alarms to a webhook.

mod webhook;

use std::sync::Mutex;

use reqwest::Url;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use self::webhook::Webhook;
use super::{Destination, Failure};
use crate::aws::sdk::Session;
use crate::aws::secrets::Secret;
use crate::config::{self, Settings};
use crate::lock;
use crate::render::{Links, Summary};

struct Slack {
    webhook: Webhook,
    secret: Secret,
    links: Links,
    /// Slack's last `Retry-After`, which holds for every message.
    not_before: Mutex<Instant>,
}

pub(crate) async fn serve(settings: &Settings) -> Result<(), lambda_runtime::Error> {
    let secret = settings.required(config::SLACK_SECRET, |id| Ok(id.to_owned()))?;
    if secret.contains("://") {
        return Err(format!("{}: give the ARN of a secret that holds the URL", config::SLACK_SECRET).into());
    }
    let (links, session) = (Links::read(settings)?, Session::of_function().await);
    let secret = Secret::new(&session, &secret);
    let slack = Slack { webhook: Webhook::new()?, secret, links, not_before: Mutex::new(Instant::now()) };
    super::run(&session, slack).await
}

impl Destination for Slack {
    const NAME: &str = "Slack";
    /// Alerts are rare, so the secret is read for each batch, and a new webhook is used at once.
    type BatchState = Option<Url>;

    async fn deliver(&self, message: &str, url: &mut Option<Url>, deadline: Instant) -> Result<(), Failure> {
        let summary = Summary::of_message(message, &self.links);
        let known = match url {
            Some(known) => known,
            None => url.insert(self.read_url().await?),
        };
        let mut posted = self.post(known, &summary.slack(), deadline).await;
        if matches!(posted, Err(Failure::Misconfigured(_))) {
            let stale = std::mem::replace(known, self.read_url().await?);
            if *known != stale {
                posted = self.post(known, &summary.slack(), deadline).await;
            }
        }
        if let Err(Failure::Rejected(why)) = &posted {
            tracing::warn!("the alert goes without its blocks: {why}");
            return self.post(known, &summary.slack_without_blocks(), deadline).await;
        }
        posted
    }
}

impl Slack {
    /// Waits out a rate limit, if it ends in time for another try.
    async fn post(&self, url: &Url, payload: &Value, deadline: Instant) -> Result<(), Failure> {
        loop {
            let (not_before, now) = (*lock(&self.not_before), Instant::now());
            if not_before > now && not_before + webhook::TIMEOUT > deadline {
                return Err(Failure::RateLimited(not_before - now));
            }
            sleep_until(not_before).await;
            match self.webhook.post(url, payload).await {
                Err(Failure::RateLimited(wait)) => *lock(&self.not_before) = Instant::now() + wait,
                posted => return posted,
            }
        }
    }

    async fn read_url(&self) -> Result<Url, Failure> {
        let text = self.secret.read().await?;
        webhook::url(&text)
            .map_err(|problem| Failure::Misconfigured(format!("the secret {} {problem}", self.secret.id)))
    }
}
