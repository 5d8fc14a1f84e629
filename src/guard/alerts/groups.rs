//! Keeps a storm from reaching people: five alike in five minutes, in each instance's memory.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use crate::model::check::Check;
use crate::model::report::{Action, Report, Verdict};
use crate::{Time, lock};

const WINDOW: TimeDelta = TimeDelta::minutes(5);
const ALERTS_A_WINDOW: usize = 5;

/// The session name is left out, because the caller can change it at will.
type Likeness = (Option<String>, Verdict, Action, Vec<Check>);
type Shared = Arc<tokio::sync::Mutex<Group>>;

#[derive(Default)]
pub(super) struct Groups(std::sync::Mutex<HashMap<Likeness, Shared>>);

#[derive(Default)]
pub(super) struct Group {
    /// The ids sent since the window opened, and when.
    sent: Vec<(String, Time)>,
}

impl Groups {
    pub(super) fn of(&self, report: &Report, now: Time) -> Shared {
        let principal = report.event.principal.as_ref().map(|who| who.unique_id().to_owned());
        let mut groups = lock(&self.0);
        groups.retain(|_, group| Arc::get_mut(group).is_none_or(|idle| idle.get_mut().is_open(now)));
        groups.entry((principal, report.verdict, report.action, report.checks().collect())).or_default().clone()
    }
}

impl Group {
    fn is_open(&self, now: Time) -> bool {
        self.sent.first().is_some_and(|(_, opened)| now - *opened < WINDOW)
    }

    /// `None` if the alert is held back or was sent already. Otherwise whether it is the window's last.
    pub(super) fn admit(&mut self, report: &Report, now: Time) -> Option<bool> {
        if !self.is_open(now) {
            self.sent.clear();
        }
        let is_news = self.sent.iter().all(|(id, _)| *id != report.id);
        (is_news && self.sent.len() < ALERTS_A_WINDOW).then_some(self.sent.len() + 1 == ALERTS_A_WINDOW)
    }

    pub(super) fn count(&mut self, report: &Report, now: Time) {
        self.sent.push((report.id.clone(), now));
    }
}
