//! Whether a location's S3 events reach the guard's queue.

use itertools::Itertools;

use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::aws::subscriptions::is_subscribed;
use crate::model::error::Error;
use crate::model::notification::DestinationType;
use crate::model::uri::S3Uri;

pub(crate) enum EventRoute {
    /// Every event reaches the queue. This is the queue's ARN, or that of the topic that passes the events on.
    Through(String),
    /// Every event reaches a topic whose subscriptions the caller may not list, as in another account.
    Unseen(Error),
    Missing,
}

pub(crate) async fn route(
    session: &Session,
    bucket: &Bucket,
    location: &S3Uri,
    queue: &str,
) -> Result<EventRoute, Error> {
    let notifications = bucket.notifications().await?.unwrap_or_default();
    if notifications.delivers(queue, location.key()) {
        return Ok(EventRoute::Through(queue.to_owned()));
    }
    let targets = notifications.rules.iter().map(|rule| &rule.target);
    let topics = targets.filter(|target| target.kind == DestinationType::Topic).map(|target| &target.arn);
    // S3 refuses rules that overlap, so at most one topic gets every event.
    let Some(topic) = topics.unique().find(|topic| notifications.delivers(topic, location.key())) else {
        return Ok(EventRoute::Missing);
    };
    match is_subscribed(session, queue, topic).await {
        Ok(true) => Ok(EventRoute::Through(topic.clone())),
        Ok(false) => Ok(EventRoute::Missing),
        Err(error @ Error::Denied { .. }) => Ok(EventRoute::Unseen(error)),
        Err(error) => Err(error),
    }
}
