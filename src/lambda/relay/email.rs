//! The `email` function, which publishes alerts and alarms on the email topic at a pace that SNS allows.
//!
//! SNS suspends an email subscription that gets more than 10 messages in a second. The template lets at most four
//! invocations of this function run at once, and each sends at most one message a second.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Destination, Failure};
use crate::aws::sdk::Session;
use crate::aws::{Publication, Topics};
use crate::config::{self, Settings};
use crate::render::{Links, Summary};

const PAUSE: Duration = Duration::from_secs(1);

struct EmailTopic {
    topics: Arc<dyn Topics>,
    arn: String,
    links: Links,
}

pub(crate) async fn serve(settings: &Settings) -> Result<(), lambda_runtime::Error> {
    let (arn, links) = (settings.required(config::EMAIL_TOPIC, config::topic)?, Links::read(settings)?);
    let session = Session::of_function().await;
    let topics = session.cloud(&settings.required(config::OWNER, config::account)?).topics;
    super::run(&session, EmailTopic { topics, arn, links }).await
}

impl Destination for EmailTopic {
    const NAME: &str = "the email topic";
    type BatchState = ();

    async fn deliver(&self, message: &str, _: &mut (), _: Instant) -> Result<(), Failure> {
        // Even a batch's first message waits: another instance may have sent the last of the batch before.
        sleep(PAUSE).await;
        let email = Summary::of_message(message, &self.links).email();
        let publication = Publication {
            topic: &self.arn,
            json: crate::to_json(&email.subject),
            email: Some(email),
            attributes: [("source", "manifest-guard"), ("type", "email")],
        };
        Ok(self.topics.publish(publication).await?)
    }
}
