//! Who is subscribed to a topic.

use super::sdk::{Session, classify};
use crate::model::error::Error;

pub(crate) async fn is_subscribed(session: &Session, queue: &str, topic: &str) -> Result<bool, Error> {
    let request = aws_sdk_sns::Client::new(session.config()).list_subscriptions_by_topic().topic_arn(topic);
    let all = request.into_paginator().items().send().try_collect().await;
    let all = all.map_err(|error| classify("sns:ListSubscriptionsByTopic", topic, error))?;
    Ok(all.iter().any(|subscription| subscription.endpoint() == Some(queue)))
}
