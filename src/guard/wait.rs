//! The events of a manifest whose query still runs.

use super::Guard;
use super::job::{Job, Progress, Retry};
use crate::config::ListMatch;
use crate::judge::History;
use crate::judge::checks::origin;
use crate::model::error::Fact;
use crate::model::query::Running;
use crate::model::record::{Record, Write};
use crate::model::report::Draft;
use crate::vault::Stored;

impl Guard {
    /// Reports an unlisted writer at once, and notes that these deliveries count toward nothing.
    pub(super) async fn wait(
        &self,
        job: &Job<'_>,
        mut record: Record,
        stored: &Fact<Stored>,
        Running { workgroup, state, .. }: Running,
    ) -> Option<Progress> {
        let (rules, uri, causes) = (&self.deployment.rules, job.uri(), job.causes());
        let is_due =
            |write: &&Write| causes.contains(&write.sequencer) && rules.list_match(write, uri) == ListMatch::Unlisted;
        let report = |write| {
            let draft = Draft::on(uri, Some(write), origin::of_writer(write, ListMatch::Unlisted));
            let mut report = draft.report(self.gatherer.now());
            (report.query.workgroup, report.query.state) = (Some(workgroup.clone()), Some(state.clone()));
            report
        };
        let reports = record.writes.iter().filter(is_due).map(report).collect();

        job.messages().for_each(|message| record.note_wait(&message.id, message.deliveries));
        record.compact(&[History { record: &record, query: &Fact::Absent, rules }.witnesses(), causes].concat());
        // The messages come again whatever happens, so a vault that fails now is for that delivery to report.
        if !matches!(stored, Fact::OutOfReach(_)) && self.vault.save(&record, stored.known()).await == Ok(false) {
            return None;
        }
        Some(Progress { reports, retry: Some(Retry::after(job.deliveries(), format!("the query is {state}"))) })
    }
}
