//! Reading and replacing a bucket's notifications.

use aws_sdk_s3::error::BuildError;
use aws_sdk_s3::operation::get_bucket_notification_configuration::GetBucketNotificationConfigurationOutput;
use aws_sdk_s3::types::{
    Event, EventBridgeConfiguration, FilterRule, FilterRuleName, LambdaFunctionConfiguration,
    NotificationConfiguration, NotificationConfigurationFilter, QueueConfiguration, S3KeyFilter, TopicConfiguration,
};

use super::Bucket;
use crate::model::error::Error;
use crate::model::notification::{DestinationType, NotificationRule, Notifications, Target};

impl Bucket {
    /// Gives `None` if there is no such bucket.
    pub(crate) async fn notifications(&self) -> Result<Option<Notifications>, Error> {
        let answer = request!(self.get_bucket_notification_configuration).send().await;
        Ok(self.part(answer, "s3:GetBucketNotification", Some("NoSuchBucket"))?.map(from_sdk))
    }

    pub(crate) async fn set_notifications(&self, notifications: &Notifications) -> Result<(), Error> {
        let configuration = to_sdk(notifications).map_err(|error| Error::Permanent(error.to_string()))?;
        // Validation sends test events to other people's consumers, and fails if any of their targets is gone.
        let request = request!(self.put_bucket_notification_configuration).skip_destination_validation(true);
        let answer = request.notification_configuration(configuration).send().await;
        self.part(answer, "s3:PutBucketNotification", None).map(drop)
    }
}

fn from_sdk(answer: GetBucketNotificationConfigurationOutput) -> Notifications {
    let queues = answer.queue_configurations.into_iter().flatten();
    let topics = answer.topic_configurations.into_iter().flatten();
    let functions = answer.lambda_function_configurations.into_iter().flatten();
    let rules = (queues.map(|it| rule(DestinationType::Queue, it.queue_arn, it.id, it.events, it.filter)))
        .chain(topics.map(|it| rule(DestinationType::Topic, it.topic_arn, it.id, it.events, it.filter)))
        .chain(
            functions.map(|it| rule(DestinationType::Function, it.lambda_function_arn, it.id, it.events, it.filter)),
        );
    Notifications { rules: rules.collect(), event_bridge: answer.event_bridge_configuration.is_some() }
}

fn rule(
    kind: DestinationType,
    arn: String,
    id: Option<String>,
    events: Vec<Event>,
    filter: Option<NotificationConfigurationFilter>,
) -> NotificationRule {
    let filters = filter.and_then(|filter| filter.key?.filter_rules).unwrap_or_default();
    // S3 answers `Prefix`, where its own model has `prefix`.
    let value = |name: &str| {
        let is_it = |filter: &&FilterRule| filter.name().is_some_and(|own| own.as_str().eq_ignore_ascii_case(name));
        filters.iter().find(is_it).and_then(|filter| filter.value.clone())
    };
    NotificationRule {
        id: id.unwrap_or_default(),
        target: Target { kind, arn },
        events: events.iter().map(|event| event.as_str().to_owned()).collect(),
        prefix: value("prefix"),
        suffix: value("suffix"),
    }
}

fn to_sdk(notifications: &Notifications) -> Result<NotificationConfiguration, BuildError> {
    let event_bridge = notifications.event_bridge.then(|| EventBridgeConfiguration::builder().build());
    let mut all = NotificationConfiguration::builder().set_event_bridge_configuration(event_bridge);
    for rule in &notifications.rules {
        let events = Some(rule.events.iter().map(|event| event.as_str().into()).collect());
        let (id, arn, filter) = (Some(rule.id.clone()).filter(|id| !id.is_empty()), &rule.target.arn, filter(rule));
        all = match rule.target.kind {
            DestinationType::Queue => {
                let it = QueueConfiguration::builder().queue_arn(arn);
                all.queue_configurations(it.set_id(id).set_events(events).set_filter(filter).build()?)
            }
            DestinationType::Topic => {
                let it = TopicConfiguration::builder().topic_arn(arn);
                all.topic_configurations(it.set_id(id).set_events(events).set_filter(filter).build()?)
            }
            DestinationType::Function => {
                let it = LambdaFunctionConfiguration::builder().lambda_function_arn(arn);
                all.lambda_function_configurations(it.set_id(id).set_events(events).set_filter(filter).build()?)
            }
        };
    }
    Ok(all.build())
}

fn filter(rule: &NotificationRule) -> Option<NotificationConfigurationFilter> {
    let filters: Vec<_> = [(FilterRuleName::Prefix, &rule.prefix), (FilterRuleName::Suffix, &rule.suffix)]
        .into_iter()
        .filter_map(|(name, value)| Some(FilterRule::builder().name(name).value(value.as_ref()?).build()))
        .collect();
    (!filters.is_empty()).then(|| {
        let key = S3KeyFilter::builder().set_filter_rules(Some(filters)).build();
        NotificationConfigurationFilter::builder().key(key).build()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_rule_is_written_back_as_it_was_read() {
        let rule = |kind, prefix: Option<&str>, suffix: Option<&str>| NotificationRule {
            id: format!("{kind:?}"),
            target: Target { kind, arn: format!("arn:{kind:?}") },
            events: vec!["s3:ObjectCreated:Put".into(), "s3:NotInventedYet:*".into()],
            prefix: prefix.map(String::from),
            suffix: suffix.map(String::from),
        };
        let rules = vec![
            rule(DestinationType::Queue, Some("a+b%3D/"), Some(".jpg")),
            rule(DestinationType::Topic, None, None),
            rule(DestinationType::Function, Some(""), None),
        ];
        let notifications = Notifications { rules, event_bridge: true };
        let sent = to_sdk(&notifications).unwrap();
        let answer = GetBucketNotificationConfigurationOutput::builder()
            .set_queue_configurations(sent.queue_configurations)
            .set_topic_configurations(sent.topic_configurations)
            .set_lambda_function_configurations(sent.lambda_function_configurations)
            .set_event_bridge_configuration(sent.event_bridge_configuration);
        assert_eq!(from_sdk(answer.build()), notifications);
    }
}
