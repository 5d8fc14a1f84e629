//! Invoking a function and running a statement, which only `selftest` does.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_sdk_athena::types::{QueryExecutionContext, ResultConfiguration};
use aws_sdk_lambda::primitives::Blob;
use serde::Deserialize;

use crate::aws::sdk::{Session, classify};
use crate::model::error::Error;
use crate::model::query::QueryId;
use crate::model::uri::S3Uri;

/// Longer than any of the stack's functions may run.
const INVOKE_TIMEOUT: Duration = Duration::from_secs(130);

/// What a function threw.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Thrown {
    pub error_type: String,
    pub error_message: String,
}

pub(crate) struct Place<'a> {
    pub workgroup: &'a str,
    pub database: &'a str,
    /// A workgroup that enforces its own location ignores this.
    pub results: &'a S3Uri,
}

/// Gives what the function returned, or what it threw.
pub(crate) async fn invoke(
    session: &Session,
    function: &str,
    input: &impl serde::Serialize,
) -> Result<Result<Vec<u8>, Thrown>, Error> {
    let patient = TimeoutConfig::builder().read_timeout(INVOKE_TIMEOUT).build();
    let request = aws_sdk_lambda::Client::new(session.config()).invoke().function_name(function);
    let request = request.payload(Blob::new(crate::to_json(input))).customize();
    let sent = request.config_override(aws_sdk_lambda::Config::builder().timeout_config(patient)).send().await;
    let answer = sent.map_err(|error| classify("lambda:InvokeFunction", function, error))?;
    let payload = answer.payload.map(Blob::into_inner).unwrap_or_default();
    if answer.function_error.is_some() {
        return Ok(Err(serde_json::from_slice(&payload).unwrap_or_default()));
    }
    Ok(Ok(payload))
}

pub(crate) async fn start_query(session: &Session, sql: &str, place: &Place<'_>) -> Result<QueryId, Error> {
    let request = aws_sdk_athena::Client::new(session.config())
        .start_query_execution()
        .query_string(sql)
        .work_group(place.workgroup)
        .query_execution_context(QueryExecutionContext::builder().database(place.database).build())
        .result_configuration(ResultConfiguration::builder().output_location(place.results.as_str()).build());
    let workgroup = format!("the workgroup {}", place.workgroup);
    let answer = request.send().await.map_err(|error| classify("athena:StartQueryExecution", workgroup, error))?;
    answer.query_execution_id().and_then(QueryId::parse).ok_or_else(|| Error::Transient("Athena gave no id".into()))
}

/// `None` while the query runs, and then Athena's reason if it did not succeed.
pub(crate) async fn query_outcome(session: &Session, id: &QueryId) -> Result<Option<Result<(), String>>, Error> {
    let request = aws_sdk_athena::Client::new(session.config()).get_query_execution().query_execution_id(id.as_str());
    let answer = request.send().await.map_err(|error| classify("athena:GetQueryExecution", id, error))?;
    let status = answer.query_execution.and_then(|query| query.status);
    Ok(status.and_then(|status| match status.state?.as_str() {
        "SUCCEEDED" => Some(Ok(())),
        state @ ("FAILED" | "CANCELLED") => Some(Err(status.state_change_reason.unwrap_or_else(|| state.into()))),
        _ => None,
    }))
}
