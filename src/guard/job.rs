//! The unit of the guard's work, and what can come of it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::route::{Route, routes};
use super::{Deployment, Message};
use crate::guard::event::{self, Event, EventType};
use crate::model::error::Error;
use crate::model::record::{Record, Sequencer, Write};
use crate::model::report::Report;
use crate::model::uri::S3Uri;

/// Seconds until the next delivery, by attempt. The last repeats.
const BACKOFF: [u64; 5] = [5, 30, 120, 300, 900];

/// The events of one batch that are handled as one. Only those of a manifest's key are ever more than one.
pub(super) struct Job<'a> {
    pub(super) route: Route,
    pub(super) arrivals: Vec<Arrival<'a>>,
}

/// An event, and the message that brought it.
pub(super) struct Arrival<'a> {
    pub(super) event: Event,
    pub(super) message: &'a Message,
}

impl<'a> Job<'a> {
    /// Also gives the messages that are no event. They are sent round at once, to reach the dead-letter queue soon.
    pub(super) fn all_in(messages: &'a [Message], deployment: &Deployment) -> (Vec<Self>, Vec<(&'a Message, Retry)>) {
        let (mut manifests, mut others, mut poison) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
        for message in messages {
            let events = event::parse(&message.body).unwrap_or_else(|error| {
                poison.push((message, Retry { why: error.to_string(), delay: Duration::ZERO }));
                Vec::new()
            });
            for event in events {
                for &route in routes(&event, deployment) {
                    let arrival = Arrival { event: event.clone(), message };
                    match route {
                        Route::Manifest => manifests.entry(event.uri.clone()).or_default().push(arrival),
                        _ => others.push(Self { route, arrivals: vec![arrival] }),
                    }
                }
            }
        }
        let manifests = manifests.into_values().map(|arrivals| Self { route: Route::Manifest, arrivals });
        (manifests.chain(others).collect(), poison)
    }

    pub(super) fn uri(&self) -> &S3Uri {
        &self.arrivals[0].event.uri
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &'a Message> {
        self.arrivals.iter().map(|arrival| arrival.message)
    }

    /// The events that made an object, with its size.
    pub(super) fn creations(&self) -> impl Iterator<Item = (&Write, u64)> {
        self.arrivals.iter().filter_map(|Arrival { event, .. }| match event.kind {
            EventType::Created { size } => Some((&event.write, size)),
            _ => None,
        })
    }

    pub(super) fn causes(&self) -> Vec<Sequencer> {
        self.arrivals.iter().map(|arrival| arrival.event.write.sequencer.clone()).collect()
    }

    /// Those of the youngest message.
    pub(super) fn deliveries(&self) -> u32 {
        self.messages().map(|message| message.deliveries).min().unwrap_or(1)
    }

    /// That of the message which has tried most often.
    pub(super) fn attempt(&self, record: Option<&Record>) -> u32 {
        self.arrivals.iter().map(|arrival| arrival.attempt(record)).max().unwrap_or(1)
    }
}

impl Arrival<'_> {
    /// The record knows which deliveries only waited for the query, and so do not count.
    pub(super) fn attempt(&self, record: Option<&Record>) -> u32 {
        let Message { id, deliveries, .. } = self.message;
        record.map_or(*deliveries, |record| record.attempts(id, *deliveries))
    }
}

#[derive(Default)]
pub(super) struct Progress {
    pub(super) reports: Vec<Report>,
    /// Present if the job's messages must come again.
    pub(super) retry: Option<Retry>,
}

impl From<Vec<Report>> for Progress {
    fn from(reports: Vec<Report>) -> Self {
        Self { reports, retry: None }
    }
}

#[derive(Clone)]
pub(super) struct Retry {
    pub(super) why: String,
    pub(super) delay: Duration,
}

impl Retry {
    pub(super) fn after(attempt: u32, why: impl ToString) -> Self {
        let seconds = BACKOFF[(attempt as usize).clamp(1, BACKOFF.len()) - 1];
        Self { why: why.to_string(), delay: Duration::from_secs(seconds) }
    }
}

/// A error that ended a job, with what else to report when it is reported.
pub(super) struct Stall {
    pub(super) error: Error,
    pub(super) reports: Vec<Report>,
}

impl From<Error> for Stall {
    fn from(error: Error) -> Self {
        Self { error, reports: Vec::new() }
    }
}
