//! What came of an intent. The guard that saved it may have crashed at any point, so the object in place must tell.

use chrono::TimeDelta;

use super::Facts;
use crate::Time;
use crate::model::record::{Change, Intent, SavedReport};
use crate::model::report::Action;

/// The guard's function times out after this long.
const LONGEST_INVOCATION: TimeDelta = TimeDelta::seconds(60);

/// Whether the instance that saved the intent may still act on it. If that then crashes, only the intent can tell.
pub(super) fn may_be_under_way(intent: &Intent, now: Time) -> bool {
    intent.change.is_some() && now - intent.report.time < LONGEST_INVOCATION
}

/// The report on the record's intent, or `None` while the object that it is about may still be in place.
pub(super) fn outcome(facts: &Facts, intent: &Intent, now: Time) -> Option<SavedReport> {
    let object = facts.object.as_ref().ok()?;
    let is_still_in_place = object.as_ref().is_some_and(|object| match &intent.fingerprint {
        Some(fingerprint) => object.fingerprint() == *fingerprint,
        None => Some(&object.etag) == intent.report.etag.as_ref(),
    });
    if is_still_in_place {
        return None;
    }
    let change = match (object, &intent.fingerprint) {
        // The guard stores the evidence first, so without it the guard changed nothing.
        _ if !facts.has_intent_evidence => None,
        (None, _) => intent.change.filter(|change| *change == Change::Remove),
        // A restore says which forgery it replaced. Someone else's write of the sealed bytes does not.
        (Some(object), Some(_)) => (object.restored_over == intent.fingerprint).then_some(Change::Restore),
        (Some(_), None) => intent.change.filter(|change| *change == Change::Restore && facts.has_sealed_bytes()),
    };
    Some(report(facts, intent, change, now))
}

/// The report on an intent that the guard is known to have carried out.
pub(crate) fn report_of_change(facts: &Facts, intent: &Intent, now: Time) -> SavedReport {
    report(facts, intent, intent.change, now)
}

fn report(facts: &Facts, intent: &Intent, change: Option<Change>, now: Time) -> SavedReport {
    let action = match change {
        Some(Change::Restore) => Action::Restored,
        Some(Change::Remove) => Action::Quarantined,
        None => return SavedReport { superseded: true, ..intent.report.clone() },
    };
    let exposed = intent.report.event.time.map(|written| (now - written).num_milliseconds().max(0) as f64 / 1000.0);
    SavedReport { exposed_seconds: exposed, ..intent.report.with_action(action, &facts.record.uri) }
}
