//! S3 clients that can read whatever a stranger stored, and that find a data bucket in another region.

use std::collections::HashMap;
use std::sync::Mutex;

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::BeforeSerializationInterceptorContextRef;
use aws_sdk_s3::config::{Builder, ConfigBag, Intercept};
use aws_sdk_s3::error::BoxError;
use aws_smithy_runtime_api::http::NonUtf8HeaderHandling;

use super::log::LogCalls;
use super::{CallError, status};
use crate::lock;

pub(super) struct Clients {
    pub(super) home: Client,
    abroad: Mutex<HashMap<String, Client>>,
}

impl Clients {
    pub(super) fn new(config: &SdkConfig) -> Self {
        let home = Client::from_conf(Builder::from(config).interceptor(SkipOddHeaders).interceptor(LogCalls).build());
        Self { home, abroad: Mutex::default() }
    }

    /// Athena writes to buckets in any region, and the SDK does not follow S3's redirects.
    pub(super) async fn in_region_of<T, E, F>(
        &self,
        bucket: &str,
        call: impl Fn(Client) -> F,
    ) -> Result<T, CallError<E>>
    where
        F: Future<Output = Result<T, CallError<E>>>,
    {
        let client = lock(&self.abroad).get(bucket).unwrap_or(&self.home).clone();
        let answer = call(client).await;
        let redirect = answer.as_ref().err().filter(|error| status(error) == Some(301));
        let Some(region) = redirect.and_then(|error| error.raw_response()?.headers().get("x-amz-bucket-region")) else {
            return answer;
        };
        let client = Client::from_conf(self.home.config().to_builder().region(Region::new(region.to_owned())).build());
        lock(&self.abroad).insert(bucket.to_owned(), client.clone());
        call(client).await
    }
}

/// By default one Latin-1 byte in a forgery's `Content-Disposition` would fail every read of it.
#[derive(Debug)]
struct SkipOddHeaders;

impl Intercept for SkipOddHeaders {
    fn name(&self) -> &'static str {
        "SkipOddHeaders"
    }

    fn read_before_execution(
        &self,
        _: &BeforeSerializationInterceptorContextRef<'_>,
        bag: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        bag.interceptor_state().store_put(NonUtf8HeaderHandling::Skip);
        Ok(())
    }
}
