//! Tries a new lock with a SELECT and a CTAS.
//!
//! The lock tells Athena's writes apart by `aws:CalledVia`. If Athena did not send that key, every query would fail.
//! Each query also runs before the policy changes, so that a right which the caller lacks is not blamed on the lock.

use std::io::{self, Write};
use std::time::Duration;

use chrono::Utc;
use itertools::{Itertools, iproduct};
use strum::Display;
use tokio::time::{Instant, sleep};

use super::Args;
use crate::aws;
use crate::aws::sdk::Session;
use crate::aws::selftest::{Place, query_outcome, start_query};
use crate::bucket::evaluate::Caller;
use crate::bucket::lock::{LocationType, Lock, Scope};
use crate::cli::context::Context;
use crate::cli::init::roster::Roster;
use crate::cli::output::note;
use crate::config;
use crate::model::account::Workgroup;
use crate::model::object::Digest;
use crate::model::principal::PrincipalId;
use crate::model::text::printable;
use crate::model::uri::S3Uri;

const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A caller is often allowed only some of the workgroups.
const MAX_PLACES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "UPPERCASE")]
enum Statement {
    Select,
    Ctas,
}

/// Statements that the caller can run in one workgroup, with their results under a lock.
pub(super) struct Trial<'a> {
    session: &'a Session,
    place: Place<'a>,
    statements: Vec<Statement>,
}

impl<'a> Trial<'a> {
    /// Finds what the caller can run under the old policy of one bucket. If that is nothing, it says so.
    pub(super) async fn before(
        args: &'a Args,
        context: &'a Context,
        roster: &Roster<'_>,
        locks: Vec<&'a Lock>,
        workgroups: &'a [Workgroup],
    ) -> anyhow::Result<Option<Self>> {
        let Some(first) = locks.first().filter(|_| !args.apply.skip_queries) else { return Ok(None) };
        let not_tried = |why: &str| {
            let bucket = first.location.bucket();
            note(format!(
                "The lock in {bucket} will not be tried, as {why}. Run a query of a writer's right after this."
            ));
            Ok(None)
        };
        if first.kind == LocationType::Data {
            return not_tried("a query would leave files among your tables");
        }
        let caller = caller(context, roster).await?;
        let allowed = context.settings.list(config::WORKGROUPS, config::workgroup)?;
        let is_usable = |workgroup: &&Workgroup| {
            let is_chosen = args.apply.query_workgroup.as_ref().is_none_or(|name| *name == workgroup.name);
            is_chosen && !workgroup.identity_center && (allowed.is_empty() || allowed.contains(&workgroup.name))
        };
        let mut trials = Vec::new();
        for (lock, workgroup) in iproduct!(&locks, workgroups.iter().filter(is_usable)) {
            let Some(results) = results_under(lock, workgroup) else { continue };
            let place = Place { workgroup: &workgroup.name, database: &args.apply.query_database, results };
            trials.push(Self { session: &context.session, place, statements: statements_for(&caller, lock, results) });
        }
        let mut why = if trials.is_empty() {
            "no workgroup that the stack allows writes there".to_owned()
        } else {
            "you are exempt from the lock, or are no writer and it is meant to stop your queries".to_owned()
        };
        trials.retain(|trial| !trial.statements.is_empty());
        trials.sort_by_key(|trial| std::cmp::Reverse(trial.statements.len()));
        for mut trial in trials.into_iter().take(MAX_PLACES) {
            let mut failures = Vec::new();
            for statement in trial.statements.clone() {
                if let Err(reason) = trial.run(statement).await {
                    trial.statements.retain(|kept| *kept != statement);
                    failures.push(format!("your {statement} fails under the old policy too ({reason})"));
                }
            }
            if !trial.statements.is_empty() {
                failures.iter().for_each(|failure| note(format!("One query will not be tried, as {failure}.")));
                return Ok(Some(trial));
            }
            why = failures.swap_remove(0);
        }
        not_tried(&why)
    }

    /// Runs the same statements under the new policy.
    pub(super) async fn after(&self) -> Result<(), String> {
        let Place { workgroup, results, .. } = self.place;
        for &statement in &self.statements {
            self.run(statement).await.map_err(|reason| {
                format!("A {statement} in the workgroup {workgroup} ran before the lock, and fails under it: {reason}")
            })?;
        }
        let statements = self.statements.iter().join(" and a ");
        let _ = writeln!(io::stdout(), "A {statements} still ran, with results in {}.", printable(results.as_str()));
        Ok(())
    }

    async fn run(&self, statement: Statement) -> Result<(), String> {
        if statement == Statement::Select {
            return self.execute("SELECT 1").await;
        }
        let unique = Digest::of(format!("{:?} {}", Utc::now(), self.place.results));
        let table = format!("manifest_guard_lock_{}", &unique.as_str()[..16]);
        self.execute(&format!("CREATE TABLE {table} AS SELECT 1 AS one")).await?;
        if let Err(reason) = self.execute(&format!("DROP TABLE IF EXISTS {table}")).await {
            note(format!("The table {}.{table} may be left: {reason}", self.place.database));
        }
        Ok(())
    }

    /// Gives the reason if the query did not succeed.
    async fn execute(&self, sql: &str) -> Result<(), String> {
        let id = start_query(self.session, sql, &self.place).await.map_err(|error| error.to_string())?;
        let (deadline, mut interval) = (Instant::now() + QUERY_TIMEOUT, Duration::from_millis(200));
        while Instant::now() < deadline {
            match query_outcome(self.session, &id).await {
                Ok(Some(outcome)) => return outcome,
                Err(error) if !error.is_transient() => return Err(error.to_string()),
                Ok(None) | Err(_) => sleep(interval).await,
            }
            interval = MAX_POLL_INTERVAL.min(interval * 2);
        }
        Err(format!("query {id} did not end in {} s", QUERY_TIMEOUT.as_secs()))
    }
}

/// STS leaves out a role's path, so the ARN comes from IAM. Without it, the caller is listed only by its unique id.
async fn caller(context: &Context, roster: &Roster<'_>) -> anyhow::Result<Caller> {
    let identity = aws::stack::caller(&context.session).await?;
    let unique_id = PrincipalId::new(&identity.user_id).unique_id().to_owned();
    let known = roster.all().await.unwrap_or_default().iter().find(|caller| caller.unique_id == unique_id);
    Ok(known.cloned().unwrap_or(Caller { arn: identity.arn, unique_id }))
}

/// Where a query in this workgroup would write, if that can be under the lock.
fn results_under<'a>(lock: &'a Lock, workgroup: &'a Workgroup) -> Option<&'a S3Uri> {
    match &workgroup.location {
        _ if workgroup.managed_results => None,
        Some(location) if lock.location.holds(location) => Some(location),
        Some(_) if workgroup.enforced => None,
        _ => Some(&lock.location),
    }
}

/// The statements that the lock applies to and is meant to let through. An unlisted CTAS would also raise an alert.
fn statements_for(caller: &Caller, lock: &Lock, results: &S3Uri) -> Vec<Statement> {
    match (caller.is_in(&lock.writers, results), lock.options.scope) {
        _ if lock.exempts(caller) => vec![],
        (true, Scope::Manifests) => vec![Statement::Ctas],
        (true, _) => vec![Statement::Select, Statement::Ctas],
        (false, Scope::Athena) => vec![Statement::Select],
        (false, _) => vec![],
    }
}
