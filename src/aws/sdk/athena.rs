//! Athena's descriptions of queries.

use async_trait::async_trait;
use aws_sdk_athena::Client;
use aws_sdk_athena::operation::get_query_execution::GetQueryExecutionError;
use aws_sdk_athena::types::QueryExecution;

use super::{classify, time};
use crate::aws::Athena;
use crate::model::error::Error;
use crate::model::query::{Execution, QueryId};

/// Other errors share the exception, and must not pass for an unknown query.
const NOT_FOUND: &str = "QUERY_EXECUTION_NOT_FOUND";

#[async_trait]
impl Athena for Client {
    async fn execution(&self, id: &QueryId) -> Result<Option<Execution>, Error> {
        match self.get_query_execution().query_execution_id(id.as_str()).send().await {
            Ok(answer) => answer.query_execution().and_then(execution).map(Some).ok_or_else(|| incomplete(id)),
            Err(error) => match error.as_service_error() {
                Some(GetQueryExecutionError::InvalidRequestException(it))
                    if it.athena_error_code() == Some(NOT_FOUND) =>
                {
                    Ok(None)
                }
                _ => Err(classify("athena:GetQueryExecution", format_args!("the workgroup of query {id}"), error)),
            },
        }
    }

    async fn executions(&self, ids: &[QueryId]) -> Result<Vec<Result<Option<Execution>, Error>>, Error> {
        let request = self
            .batch_get_query_execution()
            .set_query_execution_ids(Some(ids.iter().map(QueryId::to_string).collect()));
        let answer =
            request.send().await.map_err(|error| classify("athena:BatchGetQueryExecution", "the workgroups", error))?;
        let each = |id: &QueryId| {
            let is_it = |other: Option<&str>| other == Some(id.as_str());
            if let Some(found) = answer.query_executions().iter().find(|it| is_it(it.query_execution_id())) {
                return execution(found).map(Some).ok_or_else(|| incomplete(id));
            }
            let unprocessed = answer.unprocessed_query_execution_ids().iter().find(|it| is_it(it.query_execution_id()));
            match unprocessed.and_then(|it| it.error_code()) {
                Some(NOT_FOUND) => Ok(None),
                code => Err(Error::Transient(format!("Athena left query {id} out ({})", code.unwrap_or("no reason")))),
            }
        };
        Ok(ids.iter().map(each).collect())
    }
}

fn incomplete(id: &QueryId) -> Error {
    Error::Transient(format!("Athena's description of query {id} lacks its state or its time"))
}

pub(crate) fn execution(query: &QueryExecution) -> Option<Execution> {
    let (status, results) = (query.status()?, query.result_configuration());
    let encryption = results.and_then(|results| results.encryption_configuration());
    let owned = |text: Option<&str>| text.map(str::to_owned);
    Some(Execution {
        id: QueryId::parse(query.query_execution_id()?)?,
        sql: query.query().unwrap_or_default().to_owned(),
        catalog: owned(query.query_execution_context().and_then(|context| context.catalog())),
        substatement: owned(query.substatement_type()),
        workgroup: query.work_group().unwrap_or("primary").to_owned(),
        state: status.state()?.as_str().parse().ok()?,
        submitted: time(status.submission_date_time()?),
        completed: status.completion_date_time().map(time),
        output_location: owned(results.and_then(|results| results.output_location())),
        manifest: owned(query.statistics().and_then(|statistics| statistics.data_manifest_location())),
        encryption: encryption.and_then(|encryption| encryption.encryption_option().as_str().parse().ok()),
        engine_version: owned(query.engine_version().and_then(|version| version.effective_engine_version())),
        kms_key: owned(encryption.and_then(|encryption| encryption.kms_key())),
    })
}
