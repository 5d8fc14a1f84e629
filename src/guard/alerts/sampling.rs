//! What one instance counts by itself, so that a storm with no sign of tampering costs few reports and puts.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;

use super::window::Windowed;
use crate::Time;
use crate::model::incident::{Incident, is_deletion};
use crate::model::report::Report;

const SAMPLE_WINDOW: TimeDelta = TimeDelta::minutes(5);
const REPORTS_PER_WINDOW: usize = 5;
/// A note is written when a count reaches a power of this. So a digest's count is at least a quarter of the true one.
const GROWTH_BETWEEN_NOTES: u64 = 4;

/// An incident's key, a principal's unique id, and whether the events are deletions. The key alone would not do,
/// because an incident of `cannot-verify` spans principals and events.
type Source = (String, Option<String>, bool);

/// The ids of the reports that were let through.
#[derive(Default)]
pub(super) struct Sampler(Windowed<HashMap<Source, HashSet<String>>>);

impl Sampler {
    /// A report that was let through is let through again, because its event comes back if it could not be sent.
    pub(super) fn admits(&mut self, now: Time, incident: &Incident, report: &Report) -> bool {
        let (_, sources) = self.0.current(now, SAMPLE_WINDOW);
        let principal = report.event.principal.as_ref().map(|who| who.unique_id().to_owned());
        let ids = sources.entry((incident.key.clone(), principal, is_deletion(report))).or_default();
        if ids.len() < REPORTS_PER_WINDOW {
            ids.insert(report.id.clone());
        }
        ids.contains(&report.id)
    }
}

/// The events that were held back in this hour, by incident.
#[derive(Default)]
pub(super) struct Counter(Windowed<HashMap<String, Count>>);

#[derive(Default)]
struct Count {
    seen: u64,
    /// How many of them are in notes.
    noted: u64,
}

impl Counter {
    /// Counts one event. If a note is due, gives the number of events since the last one.
    pub(super) fn count(&mut self, now: Time, incident: &Incident) -> Option<u64> {
        let count = self.count_of(now, incident);
        count.seen += 1;
        if count.seen < count.noted * GROWTH_BETWEEN_NOTES {
            return None;
        }
        let unnoted = count.seen - count.noted;
        count.noted = count.seen;
        Some(unnoted)
    }

    /// The note of so many events was not written, so the next note must count them.
    pub(super) fn take_back(&mut self, now: Time, incident: &Incident, events: u64) {
        let count = self.count_of(now, incident);
        count.noted = count.noted.saturating_sub(events);
    }

    fn count_of(&mut self, now: Time, incident: &Incident) -> &mut Count {
        let (_, incidents) = self.0.current(now, incident.kind.limits().window);
        incidents.entry(incident.key.clone()).or_default()
    }
}
