//! Who is subscribed to a topic.

use aws_sdk_sns::types::Subscription;

use super::sdk::{Session, classify};
use crate::model::error::Error;

/// What CloudFormation puts in the names of the queues that pass alerts on to the email topic.
const EMAIL_RELAY_QUEUES: [&str; 2] = ["-EmailQueue", "-EmailAlarmQueue"];

pub(crate) async fn is_subscribed(session: &Session, queue: &str, topic: &str) -> Result<bool, Error> {
    Ok(confirmed(session, topic).await?.iter().any(|subscription| subscription.endpoint() == Some(queue)))
}

/// The protocol of each confirmed subscription that alerts reach. The email relay itself is no listener: the
/// subscribers of `email_topic` are.
pub(crate) async fn listeners(
    session: &Session,
    alert_topic: &str,
    email_topic: Option<&str>,
) -> Result<Vec<String>, Error> {
    let is_email_relay = |subscription: &Subscription| {
        EMAIL_RELAY_QUEUES.iter().any(|name| subscription.endpoint().unwrap_or_default().contains(name))
    };
    let (relays, mut listeners): (Vec<_>, Vec<_>) =
        confirmed(session, alert_topic).await?.into_iter().partition(is_email_relay);
    if let Some(email_topic) = email_topic
        && !relays.is_empty()
    {
        listeners.extend(confirmed(session, email_topic).await?);
    }
    Ok(listeners.into_iter().filter_map(|subscription| subscription.protocol).collect())
}

async fn confirmed(session: &Session, topic: &str) -> Result<Vec<Subscription>, Error> {
    let request = aws_sdk_sns::Client::new(session.config()).list_subscriptions_by_topic().topic_arn(topic);
    let all = request.into_paginator().items().send().try_collect().await;
    let mut all = all.map_err(|error| classify("sns:ListSubscriptionsByTopic", topic, error))?;
    // In place of an ARN, the others have a word such as `PendingConfirmation` or `Deleted`.
    all.retain(|subscription| subscription.subscription_arn().is_some_and(|arn| arn.starts_with("arn:")));
    Ok(all)
}
