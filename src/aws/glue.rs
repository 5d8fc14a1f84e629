//! Asks Glue where a table's rows are.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::Catalog;
use super::sdk::{Session, causes, is_passing};
use super::signed::SignedClient;
use crate::model::error::Error;
use crate::model::keys;
use crate::model::table::{Storage, TableName};
use crate::model::text::clip;
use crate::model::uri::S3Uri;

const MAX_PARTITIONS: usize = 200_000;
/// Glue gives a table's partitions in up to ten segments, which can be read at the same time.
const SEGMENTS: usize = 4;

pub(crate) struct Glue {
    session: Session,
    /// It is made when a table is first asked about, since that reads the trusted certificates.
    client: OnceCell<SignedClient>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct FoundTable {
    table: Table,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Table {
    table_type: Option<String>,
    storage_descriptor: Option<StorageDescriptor>,
    partition_keys: Option<Vec<Column>>,
    parameters: Option<HashMap<String, Option<String>>>,
    target_table: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct StorageDescriptor {
    location: Option<String>,
    input_format: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Column {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Partitions {
    partitions: Vec<Partition>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Partition {
    storage_descriptor: Option<StorageDescriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    #[serde(rename = "__type")]
    code: String,
    #[serde(alias = "Message")]
    message: String,
}

#[async_trait]
impl Catalog for Glue {
    async fn storage(&self, name: &TableName) -> Result<Storage, Error> {
        if let Some(catalog) = &name.catalog {
            return Ok(Storage::NotCovered(format!("it is in the catalog {catalog}, and not in this account's Glue")));
        }
        let request = json!({ "DatabaseName": name.database, "Name": name.name });
        let Some(FoundTable { table }) = self.call("GetTable", name, &request).await? else {
            return Ok(Storage::NoSuchTable);
        };
        if let Some(reason) = table.why_not_covered() {
            return Ok(Storage::NotCovered(reason));
        }
        let segments = if table.partition_keys.iter().flatten().next().is_some() { SEGMENTS } else { 0 };
        let partitions = try_join_all((0..segments).map(|segment| self.partitions(name, segment))).await?;
        let descriptors = [table.storage_descriptor].into_iter().chain(partitions.into_iter().flatten());
        let folders = descriptors.map(|descriptor| descriptor.unwrap_or_default().folder());
        Ok(folders.collect::<Result<_, _>>().map_or_else(Storage::NotCovered, Storage::Folders))
    }
}

impl Glue {
    pub(crate) fn new(session: &Session) -> Self {
        Self { session: session.clone(), client: OnceCell::new() }
    }

    async fn partitions(&self, name: &TableName, segment: usize) -> Result<Vec<Option<StorageDescriptor>>, Error> {
        let mut request = json!({
            "DatabaseName": name.database,
            "TableName": name.name,
            "Segment": { "SegmentNumber": segment, "TotalSegments": SEGMENTS },
            "MaxResults": 1000,
            "ExcludeColumnSchema": true,
        });
        let mut descriptors = Vec::new();
        loop {
            let page: Option<Partitions> = self.call("GetPartitions", name, &request).await?;
            let page = page.ok_or_else(|| Error::Transient(format!("{name} was dropped while it was being read")))?;
            descriptors.extend(page.partitions.into_iter().map(|partition| partition.storage_descriptor));
            if descriptors.len() > MAX_PARTITIONS / SEGMENTS {
                let limit = format!("{name} has more partitions than the limit of about {MAX_PARTITIONS}");
                return Err(Error::Permanent(format!("{limit}: verify its folders instead")));
            }
            match page.next_token.filter(|token| !token.is_empty()) {
                Some(token) => request["NextToken"] = token.into(),
                None => return Ok(descriptors),
            }
        }
    }

    /// Gives `None` if Glue has no such database or table.
    async fn call<T: DeserializeOwned>(
        &self,
        action: &str,
        name: &TableName,
        request: &Value,
    ) -> Result<Option<T>, Error> {
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter().with_max_times(4);
        let body = (|| self.call_once(action, name, request)).retry(backoff).when(Error::is_transient).await?;
        let answer = body.map(|body| serde_json::from_slice(&body)).transpose();
        answer.map_err(|error| Error::Transient(format!("glue:{action} on {name} gave no usable answer ({error})")))
    }

    async fn call_once(&self, action: &str, name: &TableName, request: &Value) -> Result<Option<bytes::Bytes>, Error> {
        let (permission, target) = (format!("glue:{action}"), format!("AWSGlue.{action}"));
        let failed = |why: &str| format!("{permission} on {name} failed ({why})");
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", target.as_str())];
        let signed = async {
            let client = self.client.get_or_try_init(|| async { SignedClient::new(&self.session, "glue") }).await?;
            client.post("/", &headers, request.to_string()).await
        };
        let signed = signed.await.map_err(|error| Error::Permanent(failed(&causes(&*error))))?;
        let response = signed.send().await.map_err(|error| Error::Transient(failed(&causes(&error))))?;
        let status = response.status().as_u16();
        let body = response.bytes().await.map_err(|error| Error::Transient(failed(&causes(&error))))?;
        if status == 200 {
            return Ok(Some(body));
        }
        let Failure { code, message } = serde_json::from_slice(&body).unwrap_or_default();
        let code = code.rsplit('#').next().filter(|code| !code.is_empty());
        let code = code.map_or_else(|| format!("HTTP {status}"), String::from);
        let said = failed(&clip(&format!("{code}: {message}"), 500));
        if code == "EntityNotFoundException" {
            Ok(None)
        } else if is_passing(&code) || code == "OperationTimeoutException" || matches!(status, 408 | 429 | 500..) {
            Err(Error::Transient(said))
        } else if status == 403 || code.contains("AccessDenied") {
            Err(Error::Denied { permission, resource: name.to_string(), code })
        } else {
            Err(Error::Permanent(said))
        }
    }
}

impl Table {
    fn parameter(&self, name: &str) -> Option<String> {
        let (_, value) = self.parameters.iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        value.as_deref().map(str::to_lowercase)
    }

    fn why_not_covered(&self) -> Option<String> {
        let formats = ["table_type", "spark.sql.sources.provider"].map(|name| self.parameter(name));
        let is_format = |wanted: &str| formats.iter().flatten().any(|format| format == wanted);
        let has_hidden_column = self.partition_keys.iter().flatten().any(|column| keys::is_hidden(&column.name));
        let is_projected_elsewhere = self.parameter("projection.enabled").as_deref() == Some("true")
            && (has_hidden_column || self.parameter("storage.location.template").is_some());
        let reason = if self.table_type.as_deref().is_some_and(|kind| kind.ends_with("VIEW")) {
            "it is a view, which has no files: verify the tables that it reads"
        } else if is_format("iceberg") {
            "it is an Iceberg table, for whose writes Athena leaves no manifest"
        } else if is_format("delta") || is_format("hudi") {
            "it is a Delta Lake or Hudi table, which Athena does not write"
        } else if self.target_table.is_some() {
            "it is a resource link: verify the table that it links to"
        } else if is_projected_elsewhere {
            "its partitions are projected, and Glue does not list their locations: verify its folders"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }
}

impl StorageDescriptor {
    /// The folder whose files are the rows, or why there is none.
    fn folder(self) -> Result<S3Uri, String> {
        let format = self.input_format.unwrap_or_default();
        if ["symlink", "hudi", "iceberg"].iter().any(|word| format.to_lowercase().contains(word)) {
            return Err(format!("its input format, {format}, does not read the files of a folder as they are"));
        }
        let location = self.location.unwrap_or_default();
        let folder = S3Uri::folder(&location).filter(|_| location.contains("://"));
        folder.ok_or_else(|| format!("its location, or a partition's, is not in S3: {:?}", clip(&location, 200)))
    }
}
