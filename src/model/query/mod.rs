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
use crate::model::text::clip;
use crate::model::uri::S3Uri;

/// S3's `LastModified` and the time in an engine id are in whole seconds, so each can be off by this much.
pub(crate) const ROUNDING: TimeDelta = TimeDelta::seconds(1);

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
    pub manifest: Option<S3Uri>,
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
    /// A statement that never writes a manifest, such as a SELECT or an Iceberg CTAS.
    NoManifest,
    /// Neither the text nor Athena says what it is.
    Unknown,
}

impl From<Execution> for QueryStatus {
    fn from(execution: Execution) -> Self {
        let manifest = execution.manifest.as_deref().and_then(S3Uri::parse);
        let ended = !matches!(execution.state, QueryState::Queued | QueryState::Running);
        let Some(completed) = execution.completed.filter(|_| ended) else {
            return Self::Running(Running { manifest, workgroup: execution.workgroup, state: execution.state });
        };
        let statement = Statement::read(&execution.sql);
        let kind = kind(&execution, &statement);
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
            table: table.filter(|name| !name.is_empty()).map(|name| clip(&name, 512)),
            exclusive: exclusive && !locations.is_empty(),
            locations: locations.into_iter().flat_map(|place| [place.collapsed(), place]).unique().collect(),
            encryption: execution.encryption,
            kms_key: execution.kms_key,
        })
    }
}

fn kind(execution: &Execution, statement: &Statement) -> StatementKind {
    let is_s3_tables = |name: &str| name.starts_with("s3tablescatalog");
    match (statement, execution.substatement.as_deref()) {
        _ if execution.manifest.is_none() => StatementKind::NoManifest,
        (Statement::Ctas { iceberg: true, .. }, _) => StatementKind::NoManifest,
        (Statement::Ctas { table, .. }, _) if is_s3_tables(table) => StatementKind::NoManifest,
        // A qualified name can leave the default catalog, so nothing is certain.
        (Statement::Ctas { .. }, _) if execution.catalog.as_deref().is_some_and(is_s3_tables) => StatementKind::Unknown,
        (Statement::Ctas { .. }, _) | (_, Some("CREATE_TABLE_AS_SELECT")) => StatementKind::Ctas,
        (Statement::Unload { .. }, _) | (_, Some("UNLOAD")) => StatementKind::Unload,
        (Statement::Insert { .. }, _) | (_, Some("INSERT")) => StatementKind::Insert,
        (_, Some("SELECT" | "MERGE" | "UPDATE" | "DELETE" | "VACUUM_TABLE")) => StatementKind::NoManifest,
        _ => StatementKind::Unknown,
    }
}

impl Query {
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
