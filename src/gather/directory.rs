//! Puts ARNs to the unique ids in events, asking IAM as seldom as is safe.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use tokio::time::timeout;

use crate::aws::rate_limit::RateLimit;
use crate::aws::{Clock, Iam};
use crate::config::ListMatch;
use crate::model::arn::Arn;
use crate::model::error::Error;
use crate::model::principal::{Identity, PrincipalType, Requester};
use crate::{Time, lock};

/// Strangers can bring new ids at will, and IAM's rate limit is shared with the whole account.
const BURST: u32 = 30;
const ONE_MORE_EVERY: Duration = Duration::from_secs(2);
/// IAM's lists can lag behind a new role, and a user can be renamed.
const STRANGER_FOR: TimeDelta = TimeDelta::minutes(5);
const KNOWN_FOR: TimeDelta = TimeDelta::hours(1);
/// How long to wait for an ARN that is only for people to read.
const TIME_FOR_A_NAME: Duration = Duration::from_millis(500);
/// A listing holds up every other lookup, so it needs a limit of its own.
const TIME_FOR_A_LISTING: Duration = Duration::from_secs(20);

pub(crate) struct Directory {
    roles: Arc<Roster>,
    users: Arc<Roster>,
}

impl Directory {
    pub(crate) fn new(iam: &Arc<dyn Iam>, clock: &Clock) -> Self {
        let roster = |kind| {
            Arc::new(Roster {
                iam: iam.clone(),
                clock: clock.clone(),
                kind,
                limit: RateLimit::new(BURST, ONE_MORE_EVERY),
                state: Default::default(),
                refreshing: Default::default(),
            })
        };
        Self { roles: roster(PrincipalType::Role), users: roster(PrincipalType::User) }
    }

    /// Fills in the requester's ARN. IAM's failure is an error only if `list_match` hangs on its answer.
    pub(crate) async fn identify(
        &self,
        requester: &mut Requester,
        list_match: impl Fn(&Requester) -> ListMatch,
    ) -> Result<(), Error> {
        self.identify_from_cache(requester);
        if !requester.needs_lookup() {
            return Ok(());
        }
        let (roster, id) = (self.roster_of(requester).clone(), requester.principal.unique_id().to_owned());
        let lookup = in_background(async move { roster.identity(&id).await });
        if list_match(requester) == ListMatch::Unknown {
            requester.identity = lookup.await?;
        } else if let Ok(Ok(identity)) = timeout(TIME_FOR_A_NAME, lookup).await {
            requester.identity = identity;
        }
        Ok(())
    }

    /// The same for an ARN that is only for people to read.
    pub(crate) async fn name(&self, requester: &mut Requester) {
        let _ = self.identify(requester, |_| ListMatch::Unlisted).await;
    }

    /// The same with no call, as far as that goes.
    pub(crate) fn identify_from_cache(&self, requester: &mut Requester) {
        if requester.needs_lookup() {
            let roster = self.roster_of(requester);
            let cached = lock(&roster.state).answer(requester.principal.unique_id(), (roster.clock)());
            requester.identity = cached.unwrap_or(Identity::NotLookedUp);
        }
    }

    pub(crate) async fn preload(&self) -> Result<(), Error> {
        let roles = self.roles.clone();
        in_background(async move {
            let _turn = roles.refreshing.lock().await;
            roles.refresh().await
        })
        .await
    }

    fn roster_of(&self, requester: &Requester) -> &Arc<Roster> {
        if requester.principal.kind() == Some(PrincipalType::Role) { &self.roles } else { &self.users }
    }
}

/// Unlike other reads, this goes on if its caller gives up: a large account's listing is slow, and serves the next.
async fn in_background<T: Send + 'static>(
    lookup: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    match tokio::spawn(timeout(TIME_FOR_A_LISTING, lookup)).await {
        Ok(Ok(answer)) => answer,
        _ => Err(Error::Transient("IAM did not answer".into())),
    }
}

/// All of the account's roles, or all of its users.
struct Roster {
    iam: Arc<dyn Iam>,
    clock: Clock,
    kind: PrincipalType,
    limit: RateLimit,
    state: std::sync::Mutex<State>,
    refreshing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// A deleted role stays: its writes may still be in the queue.
    arns: HashMap<String, Arn>,
    refreshed: Option<Time>,
    /// Refreshes are numbered. Only one that began after an id was first seen can show that IAM lacks it.
    begun: u64,
    completed: u64,
    failed: Option<(u64, Error)>,
    first_seen: HashMap<String, (u64, Time)>,
}

impl State {
    /// Gives `None` if IAM must be asked.
    fn answer(&mut self, id: &str, now: Time) -> Option<Identity> {
        if let Some(arn) = self.arns.get(id).filter(|_| self.refreshed.is_some_and(|at| now - at < KNOWN_FOR)) {
            return Some(Identity::Arn(arn.clone()));
        }
        if self.first_seen.get(id).is_none_or(|(_, at)| now - *at >= STRANGER_FOR) {
            self.first_seen.retain(|_, (_, at)| now - *at < STRANGER_FOR);
            self.first_seen.insert(id.to_owned(), (self.begun, now));
        }
        (self.completed > self.first_seen[id].0).then_some(Identity::NotInIam)
    }
}

impl Roster {
    async fn identity(&self, id: &str) -> Result<Identity, Error> {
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
            (arn, _) => Ok(arn.cloned().map_or(Identity::NotInIam, Identity::Arn)),
        }
    }

    async fn refresh(&self) -> Result<(), Error> {
        if !self.limit.try_take().await {
            let put_off = || Error::Transient("so many new principals are writing that asking IAM is put off".into());
            let state = lock(&self.state);
            return Err(state.failed.clone().map_or_else(put_off, |(_, error)| error));
        }
        let number = {
            let mut state = lock(&self.state);
            state.begun += 1;
            state.begun
        };
        let listed = self.iam.principals(self.kind).await;
        let mut state = lock(&self.state);
        state.failed = listed.as_ref().err().map(|error| (number, error.clone()));
        state.arns.extend(listed?.into_iter().filter_map(|(id, arn)| Some((id, Arn::parse(&arn)?))));
        (state.completed, state.refreshed) = (number, Some((self.clock)()));
        Ok(())
    }
}
