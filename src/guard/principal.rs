//! Events for which only the principal is checked: data files, deletions, and what CloudTrail shows.

use super::Guard;
use super::job::{Arrival, Progress, Retry, Stall};
use crate::config::{ListMatch, READERS};
use crate::guard::event::{Event, EventType};
use crate::judge::checks::origin;
use crate::lock;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::query::EngineId;
use crate::model::record::Write;
use crate::model::report::Draft;

const MAX_REMEMBERED_IDS: usize = 4096;

impl Guard {
    pub(super) async fn check_principal(&self, arrival: &Arrival<'_>) -> Result<Progress, Stall> {
        let Event { uri, kind, write } = &arrival.event;
        let list_match = |write: &Write| match (kind, &self.deployment.readers) {
            (EventType::DeniedWrite, _) => ListMatch::Unlisted,
            (EventType::Read, Some(readers)) => ListMatch::of(write, readers, uri),
            _ => self.deployment.rules.list_match(write, uri),
        };
        if list_match(write) == ListMatch::Listed {
            return Ok(Progress::default());
        }
        let mut write = write.clone();
        let list_match = self.gatherer.identify(&mut write, list_match).await?;
        let mut findings = match kind {
            EventType::DeniedWrite => Findings::one(Check::DeniedWrite, "a policy refused this change to a manifest"),
            EventType::Read => origin::of_list_match(&write, list_match, Check::UnlistedReader, READERS),
            _ => origin::of_writer(&write, list_match),
        };
        let mut progress = Progress::default();
        if let (EventType::Created { .. }, ListMatch::Unlisted, Some(engine)) =
            (kind, list_match, EngineId::of(uri.as_str()))
        {
            match self.mark_touched(engine).await {
                Ok(()) => {}
                Err(Error::Transient(why)) => progress.retry = Some(Retry::after(arrival.message.deliveries, why)),
                Err(why) => findings.add(Check::CannotVerify, why.to_string()),
            }
        }
        if !findings.is_empty() {
            let report = Draft::on(uri, Some(&write), findings).report(self.gatherer.now());
            if self.notifier.should_report(&report).await {
                progress.reports.push(report);
            }
        }
        Ok(progress)
    }

    /// All the files of one query share an id, so each instance writes it once.
    async fn mark_touched(&self, engine: EngineId) -> Result<(), Error> {
        if !lock(&self.touched).contains(&engine) {
            self.vault.mark_touched(engine).await?;
            let mut touched = lock(&self.touched);
            if touched.len() >= MAX_REMEMBERED_IDS {
                touched.clear();
            }
            touched.insert(engine);
        }
        Ok(())
    }
}
