//! Subscribing the guard's queue to a topic that gets a bucket's events.

use super::sdk::{Session, classify};
use crate::model::error::Error;

/// Gives the subscription's ARN. If the queue is subscribed already, SNS gives that one's and adds none.
pub(crate) async fn subscribe(session: &Session, topic: &str, queue_arn: &str) -> Result<String, Error> {
    let request = aws_sdk_sns::Client::new(session.config()).subscribe().topic_arn(topic).protocol("sqs");
    let request = request.endpoint(queue_arn).attributes("RawMessageDelivery", "true").return_subscription_arn(true);
    let answer = request.send().await.map_err(|error| classify("sns:Subscribe", topic, error))?;
    Ok(answer.subscription_arn.unwrap_or_default())
}

pub(crate) async fn unsubscribe(session: &Session, topic: &str, queue_arn: &str) -> Result<(), Error> {
    // This finds the subscription without the right to list those of another account's topic.
    let subscription = subscribe(session, topic, queue_arn).await?;
    let answer = aws_sdk_sns::Client::new(session.config()).unsubscribe().subscription_arn(subscription).send().await;
    answer.map(drop).map_err(|error| classify("sns:Unsubscribe", topic, error))
}
