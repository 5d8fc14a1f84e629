//! The record of a manifest, and who its writers are.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::task::Task;
use super::{Ask, Gatherer};
use crate::config::ListMatch;
use crate::model::error::{Error, Fact};
use crate::model::record::{Record, Write};
use crate::vault::Stored;

const TIME_FOR_A_NAME: Duration = Duration::from_millis(500);
const TIME_FOR_IAM: Duration = Duration::from_secs(20);

impl Gatherer {
    /// The stored record, and the same with the new writes and every writer's ARN.
    pub(super) async fn record(&self, ask: Ask<'_>) -> Result<(Fact<Stored>, Record), Error> {
        let stored = match &self.vault {
            Some(vault) => Fact::of(vault.load(ask.uri).await)?,
            None => Fact::Absent,
        };
        let mut record = stored.known().map_or_else(|| Record::new(ask.uri.clone()), |stored| stored.record.clone());
        ask.writes.iter().for_each(|write| record.add_write(write.clone()));
        let list_match = |write: &Write| ask.rules.list_match(write, ask.uri);
        let wanted = |write: &&mut Write| list_match(write) == ListMatch::Unknown || ask.writes.contains(write);
        try_join_all(record.writes.iter_mut().filter(wanted).map(|write| self.identify(write, list_match))).await?;
        Ok((stored, record))
    }

    /// Has IAM asked about new writers while the record is still being read.
    pub(super) async fn identify_early(&self, ask: Ask<'_>) -> Result<(), Error> {
        let list_match = |write: &Write| ask.rules.list_match(write, ask.uri);
        let each =
            ask.writes.iter().cloned().map(|mut write| async move { self.identify(&mut write, list_match).await });
        try_join_all(each).await.map(drop)
    }

    /// Looks up the writer's ARN. IAM's outage is an error only if the writer's list_match hangs on its answer.
    pub(crate) async fn identify(
        &self,
        write: &mut Write,
        list_match: impl Fn(&Write) -> ListMatch,
    ) -> Result<ListMatch, Error> {
        if list_match(write) != ListMatch::Unknown && write.needs_arn() {
            // The ARN is then only for people to read. A slow IAM is not waited for, and its answer serves the next.
            let (directory, mut named) = (self.directory.clone(), write.clone());
            let asking = in_background(async move { directory.identify(&mut named).await.map(|()| named) });
            if let Ok(Ok(named)) = timeout(TIME_FOR_A_NAME, asking.result()).await {
                *write = named;
            }
            return Ok(list_match(write));
        }
        match (self.directory.identify(write).await, list_match(write)) {
            (Err(outage @ Error::Transient(_)), ListMatch::Unknown) => Err(outage),
            (_, list_match) => Ok(list_match),
        }
    }
}

/// A refresh holds up every other, so one that no message's deadline bounds needs its own.
pub(super) fn in_background<T: Send + 'static>(
    ask: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Task<T> {
    Task::start(async { timeout(TIME_FOR_IAM, ask).await.map_err(|_| Error::Transient("IAM did not answer".into()))? })
}
