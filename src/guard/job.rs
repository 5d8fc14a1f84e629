//! The unit of the guard's work, and what can come of it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::event::{self, Event, EventType};
use super::route::{Route, routes};
use super::{Deployment, Message};
use crate::model::receipt;
use crate::model::record::{Record, SavedReport};
use crate::model::report::Report;
use crate::model::uri::S3Uri;

/// The seconds until the next delivery, by attempt. The last repeats.
const BACKOFF: [u64; 5] = [5, 30, 120, 300, 900];

/// The events of one batch that are handled as one. Only those of a manifest's key are ever more than one.
pub(super) struct Job<'a> {
    pub route: Route,
    /// Each with the message that brought it.
    events: Vec<(Event, &'a Message)>,
}

/// What a job has come to. It outlives the job's work, which a deadline can cut short.
#[derive(Default)]
pub(super) struct JobState {
    /// The reports that the job set out to send.
    pub reports: Vec<Report>,
    /// What is known of writes that are not dealt with yet. It is sent only if the job keeps failing.
    pub unfinished: Vec<SavedReport>,
    /// It is present if the job's messages must come again.
    pub retry: Option<Retry>,
    /// Which attempt this was, if the job failed.
    pub failed_attempt: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Retry {
    pub why: String,
    pub delay: Duration,
}

impl Retry {
    pub(super) fn after(attempt: u32, why: impl ToString) -> Self {
        let seconds = BACKOFF[(attempt as usize).clamp(1, BACKOFF.len()) - 1];
        Self { why: why.to_string(), delay: Duration::from_secs(seconds) }
    }
}

impl<'a> Job<'a> {
    /// Also gives the messages that are no event. They are retried at once, to reach the dead-letter queue soon.
    pub(super) fn all_in(messages: &'a [Message], deployment: &Deployment) -> (Vec<Self>, Vec<(&'a Message, Retry)>) {
        let (mut manifests, mut others, mut not_events) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for message in messages {
            let events = event::parse(&message.body).unwrap_or_else(|error| {
                not_events.push((message, Retry { why: error.to_string(), delay: Duration::ZERO }));
                Vec::new()
            });
            for event in events {
                let routes = routes(&event, deployment);
                if routes.is_empty() {
                    tracing::debug!(message_id = message.id, key = event.uri.as_str(), "the event is ignored");
                }
                for &route in routes {
                    match route {
                        Route::Manifest => {
                            manifests.entry(event.uri.clone()).or_default().push((event.clone(), message))
                        }
                        _ => others.push(Self { route, events: vec![(event.clone(), message)] }),
                    }
                }
            }
        }
        let manifests = manifests.into_values().map(|events| Self { route: Route::Manifest, events });
        (manifests.chain(others).collect(), not_events)
    }

    pub(super) fn first_event(&self) -> &Event {
        &self.events[0].0
    }

    pub(super) fn uri(&self) -> &S3Uri {
        &self.first_event().uri
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().map(|(event, _)| event)
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &'a Message> {
        self.events.iter().map(|(_, message)| *message)
    }

    pub(super) fn stores_a_receipt(&self) -> bool {
        matches!(self.first_event().kind, EventType::Created { .. }) && receipt::group_of(self.uri()).is_some()
    }

    /// The lowest SQS receive count among this job's messages.
    pub(super) fn fewest_deliveries(&self) -> u32 {
        self.messages().map(|message| message.deliveries).min().unwrap_or(1)
    }

    /// The highest receive count among this job's messages, less the deliveries that the record says only waited.
    pub(super) fn attempt(&self, record: Option<&Record>) -> u32 {
        let attempt = |message: &Message| match record {
            Some(record) => record.attempts(&message.id, message.deliveries),
            None => message.deliveries,
        };
        self.messages().map(attempt).max().unwrap_or(1)
    }

    /// Every log line of the job carries this.
    pub(super) fn span(&self) -> tracing::Span {
        tracing::debug_span!("event", key = self.uri().as_str(), message_id = self.events[0].1.id)
    }

    pub(super) fn log_events(&self) {
        for (Event { requester, time, .. }, message) in &self.events {
            let (name, principal) = (requester.event_name.as_deref(), requester.principal.as_str());
            tracing::debug!(message_id = message.id, deliveries = message.deliveries, name, principal, %time, "received");
        }
    }
}
