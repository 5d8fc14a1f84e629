//! Publishing to a topic.

use async_trait::async_trait;
use aws_sdk_sns::Client;
use aws_sdk_sns::types::MessageAttributeValue;

use super::classify;
use crate::aws::{Email, Publication, Topics};
use crate::model::error::Error;

#[async_trait]
impl Topics for Client {
    async fn publish(&self, Publication { topic, json, email, attributes }: Publication<'_>) -> Result<(), Error> {
        let mut request = Client::publish(self).topic_arn(topic);
        request = match email {
            Some(Email { subject, text }) => {
                let forms = serde_json::json!({ "default": json, "email": text });
                request.subject(subject).message_structure("json").message(forms.to_string())
            }
            None => request.message(json),
        };
        for (name, value) in attributes {
            let value = MessageAttributeValue::builder().data_type("String").string_value(value).build();
            request = request.message_attributes(name, value.map_err(|error| Error::Permanent(error.to_string()))?);
        }
        request.send().await.map(drop).map_err(|error| classify("sns:Publish", topic, error))
    }
}
