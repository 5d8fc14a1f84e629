//! What Athena writes for a query, and when.

use std::time::Duration;

use crate::Time;
use crate::model::query::EncryptionOption;
use crate::model::query::QueryState;
use crate::model::query::{Execution, QueryId};
use crate::model::uri::S3Uri;
use serde::{Deserialize, Serialize};

use super::{COLUMNS, PIPELINE, WATCHED, World, uri};
use crate::suite::fake::{Change, EPOCH};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Statement {
    Ctas,
    BucketedCtas,
    ExternalCtas,
    Unload,
    PartitionedUnload,
    /// With no files, it writes no manifest.
    Insert,
    /// Its result stands in for a manifest, and is its only file.
    Select,
}

/// How a query's run goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Course {
    Smooth,
    /// A first attempt writes files and a manifest, and its files are removed.
    Retried,
    RetriedLeavingFiles,
    /// Its manifest lists files that were never written.
    Failed,
    /// It ran in another account, so Athena does not know it here.
    Foreign,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub statement: Statement,
    pub file_count: usize,
    pub course: Course,
    pub caller: &'static str,
    pub submitted: Time,
    /// A retry needs three seconds.
    pub lasts: Duration,
    /// Tells the queries of one world apart.
    pub serial: u32,
}

impl Query {
    /// A query that is submitted now.
    pub fn new(world: &World, statement: Statement, file_count: usize) -> Self {
        let submitted = world.aws.now();
        let (serial, lasts) = ((submitted - EPOCH).num_seconds() as u32, Duration::from_secs(4));
        Self { statement, file_count, course: Course::Smooth, caller: PIPELINE, submitted, lasts, serial }
    }

    pub fn id(&self) -> QueryId {
        QueryId::parse(&format!("c9640000-0000-4000-8000-{:012x}", self.serial)).unwrap()
    }

    pub fn completed(&self) -> Time {
        self.submitted + self.lasts
    }

    /// Whether other queries write where this one does.
    pub fn is_shared(&self) -> bool {
        matches!(self.statement, Statement::Insert | Statement::PartitionedUnload)
    }

    fn output_location(&self) -> String {
        let is_ctas = matches!(self.statement, Statement::Ctas | Statement::BucketedCtas | Statement::ExternalCtas);
        let (folder, suffix) = (if is_ctas { "tables/" } else { "" }, if self.is_select() { ".csv" } else { "" });
        format!("{WATCHED}{folder}{}{suffix}", self.id())
    }

    pub fn manifest(&self) -> S3Uri {
        uri(&format!("{}{}", self.output_location(), if self.is_select() { "" } else { "-manifest.csv" }))
    }

    pub fn metadata(&self) -> S3Uri {
        uri(&format!("{}.metadata", self.output_location()))
    }

    pub fn is_select(&self) -> bool {
        self.statement == Statement::Select
    }

    pub fn writes_a_result(&self) -> bool {
        match self.statement {
            Statement::Insert => self.file_count > 0,
            Statement::Select => self.course != Course::Failed,
            _ => true,
        }
    }

    pub fn location(&self) -> String {
        match self.statement {
            Statement::Ctas | Statement::BucketedCtas => format!("{}/", self.output_location()),
            Statement::ExternalCtas => format!("s3://lake/table {}/", self.serial),
            Statement::Unload => format!("{WATCHED}unload/{}/", self.serial),
            Statement::PartitionedUnload => format!("{WATCHED}exports/"),
            Statement::Insert => "s3://lake/sales/".into(),
            Statement::Select => WATCHED.into(),
        }
    }

    fn sql(&self) -> String {
        let (place, select) = (self.location(), "SELECT 'a secret'");
        match self.statement {
            Statement::Ctas | Statement::BucketedCtas => format!("CREATE TABLE t AS {select}"),
            Statement::ExternalCtas => format!("CREATE TABLE t WITH (external_location = '{place}') AS {select}"),
            Statement::Unload => format!("UNLOAD ({select}) TO '{place}' WITH (format = 'PARQUET')"),
            Statement::PartitionedUnload => {
                format!("UNLOAD ({select}) TO '{place}' WITH (partitioned_by = ARRAY['p'])")
            }
            Statement::Select => select.into(),
            Statement::Insert => format!("INSERT INTO sales {select}"),
        }
    }

    /// When each attempt starts and ends.
    fn attempts(&self) -> Vec<(Time, Time)> {
        let half = self.submitted + self.lasts / 2;
        match self.course {
            Course::Retried | Course::RetriedLeavingFiles => vec![(self.submitted, half), (half, self.completed())],
            _ => vec![(self.submitted, self.completed())],
        }
    }

    fn file_of(&self, attempt: usize, started: Time, number: usize) -> S3Uri {
        let date = started.to_rfc3339().replace(['-', ':'], "").replace('T', "_");
        let engine = format!("{}_{:04}{attempt}_btbdp", &date[..15], self.serial % 10_000);
        let partition = if self.is_shared() { format!("p={}/", number % 2) } else { String::new() };
        let name = match self.statement {
            Statement::BucketedCtas => format!("{number:06}_0_7e6b24d8_{engine}"),
            _ => format!("{engine}_{number:06}"),
        };
        uri(&format!("{}{partition}{name}", self.location()))
    }

    /// The name that the last attempt gives to a file, or would give if it wrote so many.
    pub fn file(&self, number: usize) -> S3Uri {
        if self.is_select() {
            return self.manifest();
        }
        let attempts = self.attempts();
        self.file_of(attempts.len() - 1, attempts[attempts.len() - 1].0, number)
    }

    pub fn files(&self) -> Vec<S3Uri> {
        (0..if self.is_select() { 1 } else { self.file_count }).map(|number| self.file(number)).collect()
    }

    /// The genuine manifest.
    pub fn body(&self) -> String {
        Self::listing(&self.files())
    }

    pub fn listing(files: &[S3Uri]) -> String {
        files.iter().map(|file| format!("{file}\n")).collect()
    }

    /// Writes as Athena does, with the caller's rights, and tells of each change as it is made.
    pub async fn run(&self, world: &World, mut tell: impl FnMut(Change)) {
        self.submit(world);
        let (attempts, ms) = (self.attempts(), Duration::from_millis);
        for (attempt, &(start, end)) in attempts.iter().enumerate() {
            let files = Vec::from_iter((0..self.file_count).map(|number| self.file_of(attempt, start, number)));
            world.aws.sleep_until(end - ms(700)).await;
            for file in files.iter().filter(|_| self.course != Course::Failed && !self.is_select()) {
                tell(world.put(self.caller, file, "genuine rows"));
            }
            world.aws.sleep_until(end - ms(300)).await;
            if attempt == attempts.len() - 1 {
                tell(world.put(self.caller, &self.metadata(), COLUMNS));
            }
            if self.writes_a_result() {
                tell(world.put(self.caller, &self.manifest(), Self::listing(&files)));
            }
            if self.course == Course::Retried && attempt == 0 {
                files.iter().for_each(|file| tell(world.delete(self.caller, file)));
            }
        }
    }

    pub fn submit(&self, world: &World) {
        let account = &mut *world.aws.account();
        let execution = Execution {
            id: self.id(),
            sql: self.sql(),
            catalog: None,
            substatement: None,
            workgroup: "primary".into(),
            state: if self.course == Course::Failed { QueryState::Failed } else { QueryState::Succeeded },
            submitted: self.submitted,
            completed: Some(self.completed()),
            output_location: Some(self.output_location()),
            manifest: (!self.is_select()).then(|| self.manifest().to_string()),
            engine_version: Some("Athena engine version 3".into()),
            encryption: account.s3.kms_key.as_ref().map(|_| EncryptionOption::SseKms),
            kms_key: account.s3.kms_key.clone(),
        };
        if self.course != Course::Foreign {
            account.queries.insert(self.id(), execution);
        }
    }
}
