//! Puts ARNs to the unique ids in events, asking IAM as seldom as is safe.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use crate::aws::{Clock, Iam};
use crate::model::arn::Arn;
use crate::model::error::Error;
use crate::model::principal::PrincipalType;
use crate::model::record::Write;
use crate::{Time, lock};

/// Strangers can bring new ids at will, and IAM's rate limit is shared with the whole account.
const BURST: i32 = 30;
const ONE_MORE_EVERY: TimeDelta = TimeDelta::seconds(2);
/// IAM's lists can lag behind a new role, and a user can be renamed.
const STRANGER_FOR: TimeDelta = TimeDelta::minutes(5);
const KNOWN_FOR: TimeDelta = TimeDelta::hours(1);

pub(crate) struct Directory {
    roles: Roster,
    users: Roster,
}

impl Directory {
    pub(crate) fn new(iam: &Arc<dyn Iam>, clock: &Clock) -> Self {
        let roster = |kind| Roster {
            iam: iam.clone(),
            clock: clock.clone(),
            kind,
            state: Default::default(),
            refreshing: Default::default(),
        };
        Self { roles: roster(PrincipalType::Role), users: roster(PrincipalType::User) }
    }

    /// Fills in the write's ARN. If IAM fails, the write stays as it was.
    pub(crate) async fn identify(&self, write: &mut Write) -> Result<(), Error> {
        let Some(who) = write.request.principal.as_ref().filter(|_| write.needs_arn()) else { return Ok(()) };
        let roster = if who.kind() == Some(PrincipalType::Role) { &self.roles } else { &self.users };
        write.request.arn = roster.arn(who.unique_id()).await?.as_deref().and_then(Arn::parse);
        write.looked_up = true;
        Ok(())
    }

    pub(crate) async fn preload(&self) -> Result<(), Error> {
        let _turn = self.roles.refreshing.lock().await;
        self.roles.refresh().await
    }
}

struct Roster {
    iam: Arc<dyn Iam>,
    clock: Clock,
    kind: PrincipalType,
    state: std::sync::Mutex<State>,
    refreshing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// A deleted role stays: its writes may still be in the queue.
    arns: HashMap<String, String>,
    refreshed: Option<Time>,
    /// Refreshes are numbered. Only one that began after an id was first seen can show that IAM lacks it.
    begun: u64,
    completed: u64,
    failed: Option<(u64, Error)>,
    first_seen: HashMap<String, (u64, Time)>,
    /// When the rate limit's bucket will be full again.
    rested: Option<Time>,
}

impl State {
    fn answer(&mut self, id: &str, now: Time) -> Option<Option<String>> {
        if let Some(arn) = self.arns.get(id).filter(|_| self.refreshed.is_some_and(|at| now - at < KNOWN_FOR)) {
            return Some(Some(arn.clone()));
        }
        if self.first_seen.get(id).is_none_or(|(_, at)| now - *at >= STRANGER_FOR) {
            self.first_seen.retain(|_, (_, at)| now - *at < STRANGER_FOR);
            self.first_seen.insert(id.to_owned(), (self.begun, now));
        }
        (self.completed > self.first_seen[id].0).then_some(None)
    }

    fn take_turn(&mut self, now: Time) -> Option<u64> {
        let rested = self.rested.map_or(now, |at| at.max(now)) + ONE_MORE_EVERY;
        (rested - now <= ONE_MORE_EVERY * BURST).then(|| {
            self.rested = Some(rested);
            self.begun += 1;
            self.begun
        })
    }
}

impl Roster {
    async fn arn(&self, id: &str) -> Result<Option<String>, Error> {
        let answer = || lock(&self.state).answer(id, (self.clock)());
        if let Some(known) = answer() {
            return Ok(known);
        }
        let asked = lock(&self.state).begun;
        // Lets the rest of the batch note their ids, so that one refresh serves them all.
        tokio::task::yield_now().await;
        let _turn = self.refreshing.lock().await;
        if let Some(known) = answer() {
            return Ok(known);
        }
        let shared_failure = lock(&self.state).failed.clone().filter(|(number, _)| *number > asked);
        let refreshed = match shared_failure {
            Some((_, error)) => Err(error),
            None => self.refresh().await,
        };
        match (lock(&self.state).arns.get(id), refreshed) {
            (None, Err(error)) => Err(error),
            (arn, _) => Ok(arn.cloned()),
        }
    }

    async fn refresh(&self) -> Result<(), Error> {
        let turn = lock(&self.state).take_turn((self.clock)());
        let Some(number) = turn else {
            let put_off = || Error::Transient("so many new principals are writing that asking IAM is put off".into());
            let state = lock(&self.state);
            return Err(state.failed.clone().map_or_else(put_off, |(_, error)| error));
        };
        let listed = self.iam.principals(self.kind).await;
        let mut state = lock(&self.state);
        state.failed = listed.as_ref().err().map(|error| (number, error.clone()));
        state.arns.extend(listed?);
        (state.completed, state.refreshed) = (number, Some((self.clock)()));
        Ok(())
    }
}
