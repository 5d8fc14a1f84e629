//! A debug line for each request to AWS. It never holds a body or a header, where SQL and secrets would be.

use aws_sdk_s3::config::interceptors::FinalizerInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_smithy_runtime_api::client::orchestrator::Metadata;

#[derive(Debug)]
pub(super) struct LogCalls;

impl Intercept for LogCalls {
    fn name(&self) -> &'static str {
        "LogCalls"
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        bag: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let (call, response) = (bag.load::<Metadata>(), context.response());
        let header = |name| response?.headers().get(name);
        tracing::debug!(
            service = call.map(Metadata::service),
            operation = call.map(Metadata::name),
            status = response.map(|response| response.status().as_u16()),
            request_id = header("x-amz-request-id").or_else(|| header("x-amzn-requestid")),
            "called AWS"
        );
        Ok(())
    }
}
