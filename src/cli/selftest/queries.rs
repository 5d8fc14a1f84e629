//! `selftest --query`: runs one small query of each kind, sees what Athena wrote, and removes it all again.

use std::io::{self, Write};

use anyhow::{Context as _, anyhow};
use chrono::Utc;
use itertools::Itertools;
use serde_json::json;

use super::beliefs::{self, Belief, Observation, Statement};
use super::overwrite::Overwrite;
use super::{Selftest, poll, print_failure, print_passed};
use crate::aws::selftest::Place;
use crate::aws::{self, Cursor, Depth};
use crate::cli::output::note;
use crate::config;
use crate::model::manifest::{self, Manifest};
use crate::model::principal::PrincipalId;
use crate::model::query::{QueryId, QueryStatus};
use crate::model::report::Report;
use crate::model::uri::S3Uri;

/// What there is to clean up.
#[derive(Default)]
struct Traces {
    tables: Vec<String>,
    queries: Vec<QueryId>,
}

impl Selftest<'_> {
    /// Whether every query ran and no belief was found false.
    pub(super) async fn queries(&self, beliefs: &mut Vec<Belief>) -> anyhow::Result<bool> {
        let allowed = self.context.settings.list(config::WORKGROUPS, config::workgroup)?;
        let workgroup = self.args.workgroup.as_ref().or(allowed.first()).map_or("primary", String::as_str);
        let place = Place { workgroup, database: &self.args.database, results: &self.locations[0] };
        let mut traces = Traces::default();
        let outcome = self.check_beliefs(&place, &mut traces, beliefs).await;
        self.clean_up(&place, traces).await;
        outcome
    }

    async fn check_beliefs(
        &self,
        place: &Place<'_>,
        traces: &mut Traces,
        beliefs: &mut Vec<Belief>,
    ) -> anyhow::Result<bool> {
        let caller = PrincipalId::new(&aws::stack::caller(&self.context.session).await?.user_id);
        let (mut observations, mut overwrite, mut has_passed) = (Vec::new(), None, true);
        for statement in Statement::ALL {
            let Some(seen) = print_failure(self.observe(statement, place, traces).await)? else {
                has_passed = false;
                // The others read or fill its table.
                if statement == Statement::Ctas {
                    break;
                }
                continue;
            };
            // Without a seal, the guard has nothing to put back.
            if let (Statement::Ctas, true, Some(uri)) = (statement, seen.is_accepted, &seen.query.manifest) {
                overwrite = print_failure(self.overwrite(uri).await)?;
                has_passed &= overwrite.is_some();
            }
            observations.push(seen);
        }
        *beliefs = beliefs::judge(&observations, &caller, overwrite == Some(Overwrite::Denied));
        write!(io::stdout(), "\n{}\n", beliefs::table(beliefs))?;
        if overwrite == Some(Overwrite::Undone) {
            note("Nothing denied the overwrite. Run `manifest-guard policy --apply`, and then this again.");
        }
        Ok(has_passed && !beliefs.iter().any(Belief::is_false))
    }

    /// The guard knows a forgery for a test by how these tables' names begin.
    fn table(&self, statement: Statement) -> String {
        let suffix = if statement == Statement::EmptyCtas { "_empty" } else { "" };
        format!("manifest_guard_selftest_{}{suffix}", self.nonce)
    }

    fn unload_folder(&self) -> S3Uri {
        self.locations[0].join(&format!("manifest-guard-selftest-{}/", self.nonce))
    }

    fn sql(&self, statement: Statement) -> String {
        let (table, folder) = (self.table(statement), self.unload_folder().as_str().replace('\'', "''"));
        match statement {
            Statement::Ctas => format!("CREATE TABLE {table} AS SELECT 1 AS one"),
            Statement::Select => "SELECT 1 AS one".to_owned(),
            Statement::Insert => format!("INSERT INTO {table} SELECT 2"),
            Statement::Unload => format!("UNLOAD (SELECT 1 AS one) TO '{folder}' WITH (format = 'PARQUET')"),
            Statement::EmptyCtas => format!("CREATE TABLE {table} AS SELECT 1 AS one WHERE false"),
            Statement::EmptyInsert => format!("INSERT INTO {table} SELECT 3 WHERE false"),
        }
    }

    async fn observe(
        &self,
        statement: Statement,
        place: &Place<'_>,
        traces: &mut Traces,
    ) -> anyhow::Result<Observation> {
        let start = Utc::now();
        if matches!(statement, Statement::Ctas | Statement::EmptyCtas) {
            traces.tables.push(self.table(statement));
        }
        let id = self.run_query(&self.sql(statement), place, traces).await?;
        print_passed(Utc::now() - start, format!("Athena ran the {statement} {id}"))?;
        let (is_accepted, report) = self.ask_verify(&id, statement == Statement::EmptyInsert).await?;

        let cloud = &self.context.cloud;
        let execution = cloud.athena.execution(&id).await?.with_context(|| format!("Athena has lost query {id}"))?;
        let output_location = execution.output_location.clone().unwrap_or_default();
        let query = QueryStatus::from(execution).ended().with_context(|| format!("query {id} is running again"))?;
        let manifest = match &query.manifest {
            Some(uri) => cloud.store.get(uri, manifest::MAX_BYTES).await?,
            None => None,
        };
        let has_manifest = manifest.is_some();
        let manifest = manifest.and_then(|object| object.body).and_then(Manifest::parse);
        let files = manifest.iter().flat_map(Manifest::sorted).map(String::from).collect_vec();
        Ok(Observation { statement, query, output_location, has_manifest, files, is_accepted, report })
    }

    async fn run_query(&self, sql: &str, place: &Place<'_>, traces: &mut Traces) -> anyhow::Result<QueryId> {
        let id = aws::selftest::start_query(&self.context.session, sql, place).await?;
        traces.queries.push(id.clone());
        let outcome = poll(self.wait(), || aws::selftest::query_outcome(&self.context.session, &id)).await?;
        let outcome = outcome.with_context(|| format!("query {id} did not end in {} s", self.args.wait))?;
        outcome.map_err(|reason| anyhow!("query {id} failed: {reason}"))?;
        Ok(id)
    }

    /// Whether the verify function accepts the query, and its report either way.
    async fn ask_verify(&self, id: &QueryId, allow_no_manifest: bool) -> anyhow::Result<(bool, Report)> {
        let input = json!({"query_id": id, "wait": self.args.wait, "allow_no_manifest": allow_no_manifest});
        match aws::selftest::invoke(&self.context.session, self.output("VerifyFunction")?, &input).await? {
            Ok(answer) => Ok((true, serde_json::from_slice(&answer).context("the verify function gave no report")?)),
            Err(thrown) => match serde_json::from_str(&thrown.error_message) {
                Ok(report) => Ok((false, report)),
                Err(_) => Err(anyhow!("the verify function failed: {}: {}", thrown.error_type, thrown.error_message)),
            },
        }
    }

    async fn clean_up(&self, place: &Place<'_>, mut traces: Traces) {
        if traces.queries.is_empty() {
            return;
        }
        for table in std::mem::take(&mut traces.tables) {
            if let Err(error) = self.run_query(&format!("DROP TABLE IF EXISTS {table}"), place, &mut traces).await {
                note(format!("The table {}.{table} may be left: {error:#}", place.database));
            }
        }
        for id in &traces.queries {
            if let Err(error) = self.delete_objects_of(id).await {
                note(format!("The objects of query {id} may be left: {error:#}"));
            }
        }
        if let Err(error) = self.delete_all_under(&self.unload_folder()).await {
            note(format!("{} may be left: {error:#}", self.unload_folder()));
        }
    }

    /// All that a query writes in the result location starts with its output location, up to the end of its id.
    async fn delete_objects_of(&self, id: &QueryId) -> anyhow::Result<()> {
        let output = self.context.cloud.athena.execution(id).await?.and_then(|query| query.output_location);
        let Some((folder, _)) = output.as_ref().and_then(|output| output.rsplit_once(id.as_str())) else {
            return Ok(());
        };
        self.delete_all_under(&S3Uri::try_from(format!("{folder}{id}"))?).await
    }

    async fn delete_all_under(&self, prefix: &S3Uri) -> anyhow::Result<()> {
        let (store, mut cursor) = (&self.context.cloud.store, Some(Cursor::Start));
        while let Some(from) = cursor {
            let page = store.list(prefix, &from, Depth::All).await?;
            for file in &page.files {
                store.delete(&file.uri, &file.etag).await?;
            }
            cursor = page.next;
        }
        Ok(())
    }
}
