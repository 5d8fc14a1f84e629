//! Sends a report to the verdict topic, and to the alert topic if people must hear of it.

mod groups;

use std::sync::Arc;

use futures_util::join;

use self::groups::Groups;
use crate::aws::{Clock, Cloud, Publication, Topics};
use crate::config::{self, BadSetting, Settings};
use crate::model::error::Error;
use crate::model::report::{Report, Test};
use crate::render::{self, Links};

#[derive(Clone, Debug)]
pub(crate) struct Channels {
    pub alert_topic: String,
    pub verdict_topic: String,
    pub links: Links,
}

impl Channels {
    pub(crate) fn read(settings: &Settings) -> Result<Self, BadSetting> {
        Ok(Self {
            alert_topic: settings.required(config::ALERT_TOPIC, config::topic)?,
            verdict_topic: settings.required(config::VERDICT_TOPIC, config::topic)?,
            links: Links::read(settings)?,
        })
    }
}

pub(crate) struct Notifier {
    topics: Arc<dyn Topics>,
    clock: Clock,
    channels: Channels,
    groups: Groups,
}

impl Notifier {
    pub(crate) fn new(cloud: &Cloud, channels: Channels) -> Self {
        Self { topics: cloud.topics.clone(), clock: cloud.clock.clone(), channels, groups: Groups::default() }
    }

    /// One topic's outage does not hold back the other.
    pub(crate) async fn send(&self, report: &Report) -> Result<(), Error> {
        if report.test == Some(Test::Alert) {
            return self.topics.publish(self.alert(report)).await;
        }
        let verdict = self.topics.publish(publication(&self.channels.verdict_topic, report));
        let (verdict, alert) = join!(verdict, self.alert_unless_held_back(report));
        alert.and(verdict)
    }

    async fn alert_unless_held_back(&self, report: &Report) -> Result<(), Error> {
        if !report.is_alert() {
            return Ok(());
        }
        let group = self.groups.of(report, (self.clock)());
        // One at a time, so that only what was sent is counted.
        let mut group = group.lock().await;
        if let Some(more_held_back) = group.admit(report, (self.clock)()) {
            self.topics.publish(self.alert(&Report { more_held_back, ..report.clone() })).await?;
            group.count(report, (self.clock)());
        }
        Ok(())
    }

    fn alert(&self, report: &Report) -> Publication<'_> {
        let email = Some(render::email(report, &self.channels.links));
        Publication { email, ..publication(&self.channels.alert_topic, report) }
    }
}

fn publication<'a>(topic: &'a str, report: &Report) -> Publication<'a> {
    let attributes = [("verdict", report.verdict.into_str()), ("severity", report.severity().into_str())];
    Publication { topic, json: report.to_json(), email: None, attributes }
}
