//! What is known of a query. Its SQL can hold secrets, so it is read here and kept nowhere.

mod id;
pub(crate) mod sql;

use chrono::{SubsecRound, TimeDelta};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

pub(crate) use self::id::{EngineId, QueryId};
use self::sql::Statement;
use crate::Time;
use crate::model::keys;
use crate::model::text::clip;
use crate::model::uri::S3Uri;

/// S3's `LastModified` and the time in an engine id are in whole seconds, so each can be off by this much.
pub(crate) const ROUNDING: TimeDelta = TimeDelta::seconds(1);
/// How far the clocks of S3 and Athena may differ.
const CLOCK_DIFFERENCE: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum QueryState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

/// How a query or a workgroup asks Athena to encrypt results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum EncryptionOption {
    SseS3,
    SseKms,
    CseKms,
}

/// Athena's description of a query. It holds the SQL, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Execution {
    pub id: QueryId,
    pub sql: String,
    pub catalog: Option<String>,
    pub substatement: Option<String>,
    pub workgroup: String,
    pub state: QueryState,
    pub submitted: Time,
    pub completed: Option<Time>,
    pub output_location: Option<String>,
    pub manifest: Option<String>,
    pub encryption: Option<EncryptionOption>,
    pub kms_key: Option<String>,
    /// `EffectiveEngineVersion`, such as "Athena engine version 3".
    pub engine_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum QueryStatus {
    Running(Running),
    Ended(Query),
}

impl QueryStatus {
    pub(crate) fn ended(self) -> Option<Query> {
        match self {
            Self::Ended(query) => Some(query),
            Self::Running(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Running {
    /// The manifest or SELECT result that it names so far.
    pub result: Option<S3Uri>,
    pub workgroup: String,
    pub state: QueryState,
}

/// A query that has ended. None of this changes any more, so it is kept in the record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Query {
    pub id: QueryId,
    pub kind: StatementKind,
    pub workgroup: String,
    pub state: QueryState,
    pub submitted: Time,
    pub completed: Time,
    /// Only a name: Athena gives one for failed queries and Iceberg writes too.
    pub manifest: Option<S3Uri>,
    /// Also only a name: the `.csv` or `.txt` in its `OutputLocation`. If it reused a result, this is another query's.
    #[serde(default)]
    pub select_result: Option<S3Uri>,
    /// Whether an engine such as DuckDB ran it, which may name its files in any way.
    #[serde(default)]
    pub has_other_engine: bool,
    pub table: Option<String>,
    /// Where its files can be. Empty if that is unknown.
    pub locations: Vec<S3Uri>,
    /// Whether it had those locations to itself.
    pub exclusive: bool,
    pub encryption: Option<EncryptionOption>,
    pub kms_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum StatementKind {
    Ctas,
    Unload,
    Insert,
    /// A SELECT, or another statement whose output is a `.csv` or `.txt`.
    Select,
    /// A statement that leaves no result in the bucket, such as an Iceberg write.
    #[serde(alias = "no-manifest")]
    NoResult,
    /// Neither the text nor Athena says what it is.
    Unknown,
}

impl From<Execution> for QueryStatus {
    fn from(execution: Execution) -> Self {
        let manifest = execution.manifest.as_deref().and_then(S3Uri::parse);
        let select_result = execution.output_location.as_deref().and_then(S3Uri::parse).filter(keys::is_select_result);
        let ended = !matches!(execution.state, QueryState::Queued | QueryState::Running);
        let Some(completed) = execution.completed.filter(|_| ended) else {
            return Self::Running(Running {
                result: manifest.or(select_result),
                workgroup: execution.workgroup,
                state: execution.state,
            });
        };
        let statement = Statement::read(&execution.sql);
        let kind = kind(&execution, &statement, select_result.is_some());
        let (table, locations, exclusive) = match statement {
            // An enforced workgroup may override `external_location` silently, so both places count.
            Statement::Ctas { table, locations: Some(mut locations), .. } => {
                locations.extend(execution.output_location.as_deref().and_then(S3Uri::folder));
                (Some(table), locations, true)
            }
            Statement::Unload { location: Some(location), partitioned } => (None, vec![location], !partitioned),
            Statement::Ctas { table, .. } | Statement::Insert { table } => (Some(table), Vec::new(), false),
            _ => (None, Vec::new(), false),
        };
        Self::Ended(Query {
            id: execution.id,
            kind,
            workgroup: execution.workgroup,
            state: execution.state,
            submitted: execution.submitted,
            completed,
            manifest,
            select_result,
            has_other_engine: execution.engine_version.is_some_and(|name| !name.starts_with("Athena engine version")),
            table: table.filter(|name| !name.is_empty()).map(|name| clip(&name, 512)),
            exclusive: exclusive && !locations.is_empty(),
            locations: locations.into_iter().flat_map(|place| [place.collapsed(), place]).unique().collect(),
            encryption: execution.encryption,
            kms_key: execution.kms_key,
        })
    }
}

/// The SQL is believed before `SubstatementType`, which calls Iceberg's `OPTIMIZE` a CTAS.
fn kind(execution: &Execution, statement: &Statement, names_a_select_result: bool) -> StatementKind {
    use StatementKind::*;
    let is_s3_tables = |name: &str| name.starts_with("s3tablescatalog");
    let substatement = execution.substatement.as_deref().unwrap_or_default();
    let changes_iceberg = match statement {
        Statement::WritesNoResult => true,
        Statement::Ctas { iceberg, table, .. } => *iceberg || is_s3_tables(table),
        Statement::Other => ["MERGE", "UPDATE", "DELETE", "VACUUM_TABLE"].contains(&substatement),
        _ => false,
    };
    if changes_iceberg {
        return NoResult;
    }
    if execution.manifest.is_none() {
        return match statement {
            Statement::Other if names_a_select_result => Select,
            // Its rows are somewhere in a bucket, under a name that is not understood.
            _ if substatement == "SELECT" && execution.output_location.is_some() => Unknown,
            _ => NoResult,
        };
    }
    match (statement, substatement) {
        // A qualified name can leave the default catalog, so nothing is certain.
        (Statement::Ctas { .. }, _) if execution.catalog.as_deref().is_some_and(is_s3_tables) => Unknown,
        (Statement::Ctas { .. }, _) => Ctas,
        (Statement::Unload { .. }, _) => Unload,
        (Statement::Insert { .. }, _) => Insert,
        (_, "CREATE_TABLE_AS_SELECT") => Ctas,
        (_, "UNLOAD") => Unload,
        (_, "INSERT") => Insert,
        (_, "SELECT") => NoResult,
        _ => Unknown,
    }
}

impl Query {
    /// The key of its manifest or SELECT result, if it names one.
    pub(crate) fn result(&self) -> Option<&S3Uri> {
        self.manifest.as_ref().or(self.select_result.as_ref())
    }

    pub(crate) fn reused_a_result(&self) -> bool {
        self.select_result.as_ref().and_then(keys::query_id).is_some_and(|writer| writer != self.id)
    }

    /// Whether only the bucket and the vault can tell if it wrote a manifest. An INSERT of no rows writes none.
    pub(crate) fn may_write_no_manifest(&self) -> bool {
        matches!(self.kind, StatementKind::Insert | StatementKind::Unknown)
    }

    /// The latest time that S3 can give to a write that Athena made for this query.
    pub(crate) fn last_moment(&self) -> Time {
        self.completed + CLOCK_DIFFERENCE
    }

    /// Whether a version of the result that is dated `time` may be Athena's, if `LastModified` was rounded up.
    pub(crate) fn is_early(&self, time: Time) -> bool {
        time <= self.last_moment() + ROUNDING
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.state == QueryState::Succeeded
    }

    /// Whether the manifest is ciphertext to everyone but the client.
    pub(crate) fn is_client_encrypted(&self) -> bool {
        self.encryption == Some(EncryptionOption::CseKms)
    }

    /// True of anything if the output location is unknown.
    pub(crate) fn may_have_written(&self, uri: &str) -> bool {
        self.locations.is_empty() || self.locations.iter().any(|location| location.holds(uri))
    }

    /// The earliest rounded time that can be within the run.
    pub(crate) fn earliest(&self) -> Time {
        self.submitted - ROUNDING
    }

    /// The latest `LastModified` that a file of this query can have.
    pub(crate) fn latest(&self) -> Time {
        self.completed + ROUNDING
    }

    pub(crate) fn ran(&self, engine: EngineId) -> bool {
        (self.earliest()..=self.completed).contains(&engine.started())
    }

    /// An id from the second of completion can be the next query's.
    pub(crate) fn ended_after(&self, engine: EngineId) -> bool {
        engine.started() < self.completed.trunc_subsecs(0)
    }
}
