//! What `audit` asks to learn whether the guard runs and keeps up.

use std::collections::HashMap;

use aws_sdk_sqs::types::QueueAttributeName;
use serde_json::Value;

use super::sdk::{Session, classify};
use crate::model::account::{Backlog, EventSource};
use crate::model::arn::Arn;
use crate::model::error::Error;

/// The event source mappings that take messages from `queue`.
pub(crate) async fn event_sources(session: &Session, queue: &str) -> Result<Vec<EventSource>, Error> {
    let client = aws_sdk_lambda::Client::new(session.config());
    let request = client.list_event_source_mappings().event_source_arn(queue);
    let mappings = request.into_paginator().items().send().try_collect().await;
    let mappings = mappings.map_err(|error| classify("lambda:ListEventSourceMappings", "the account", error))?;
    let mut sources = Vec::new();
    for mapping in mappings {
        let function = mapping.function_arn.unwrap_or_default();
        let answer = client.get_function_concurrency().function_name(&function).send().await;
        let answer = answer.map_err(|error| classify("lambda:GetFunctionConcurrency", &function, error))?;
        sources.push(EventSource {
            uuid: mapping.uuid.unwrap_or_default(),
            function,
            is_enabled: !matches!(mapping.state.as_deref(), Some("Disabled" | "Disabling" | "Deleting")),
            reserved_concurrency: answer.reserved_concurrent_executions,
        });
    }
    Ok(sources)
}

pub(crate) async fn backlog(session: &Session, queue: &str) -> Result<Backlog, Error> {
    let client = aws_sdk_sqs::Client::new(session.config());
    let main = attributes(&client, queue).await?;
    let mut backlog = Backlog { waiting: visible_messages(&main), ..Backlog::default() };
    let redrive = main.get(&QueueAttributeName::RedrivePolicy).and_then(|text| text.parse::<Value>().ok());
    if let Some(dead_letter_queue) = redrive.as_ref().and_then(|policy| policy["deadLetterTargetArn"].as_str()) {
        backlog.dead_letters = visible_messages(&attributes(&client, dead_letter_queue).await?);
        dead_letter_queue.clone_into(&mut backlog.dead_letter_queue);
    }
    Ok(backlog)
}

type Attributes = HashMap<QueueAttributeName, String>;

async fn attributes(client: &aws_sdk_sqs::Client, queue: &str) -> Result<Attributes, Error> {
    let arn = Arn::parse(queue).ok_or_else(|| Error::Permanent(format!("{queue:?} is not the ARN of a queue")))?;
    let request = client.get_queue_url().queue_name(arn.resource()).queue_owner_aws_account_id(arn.account());
    let url = request.send().await.map_err(|error| classify("sqs:GetQueueUrl", queue, error))?.queue_url;
    let request = client.get_queue_attributes().set_queue_url(url).attribute_names(QueueAttributeName::All);
    let answer = request.send().await.map_err(|error| classify("sqs:GetQueueAttributes", queue, error))?;
    Ok(answer.attributes.unwrap_or_default())
}

/// A message that waits for its query to end is invisible, so it is not counted.
fn visible_messages(attributes: &Attributes) -> usize {
    let count = attributes.get(&QueueAttributeName::ApproximateNumberOfMessages);
    count.and_then(|text| text.parse().ok()).unwrap_or_default()
}
