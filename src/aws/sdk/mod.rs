//! The traits of the module above, on the AWS SDK.

mod athena;
mod error;
mod iam;
mod log;
mod s3;
mod s3_client;
mod s3_listing;
mod sns;
mod sqs;
#[cfg(feature = "cli")]
mod user;

use std::sync::Arc;
use std::time::Duration;

use aws_config::environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, Region, SdkConfig};
use aws_sdk_s3::primitives::DateTime;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;

pub(crate) use self::error::{CallError, causes, classify, is_passing, status};
use self::log::LogCalls;
pub(crate) use self::s3::is_owner_enforced;
use super::Cloud;
use crate::Time;
use crate::config::BucketOwners;

/// Credentials and a region.
#[derive(Clone)]
pub(crate) struct Session {
    config: SdkConfig,
}

impl Session {
    /// Lambda puts both credentials and region in the environment, so no file or other source is tried.
    pub(crate) async fn of_function() -> Self {
        let credentials = EnvironmentVariableCredentialsProvider::new();
        let loader = loader(3).credentials_provider(credentials).region(EnvironmentVariableRegionProvider::new());
        // One client for all services reads the trusted certificates once, and shares its connections.
        Self { config: loader.http_client(https_client()).load().await }
    }

    pub(crate) fn region(&self) -> &str {
        self.config.region().map_or("", Region::as_ref)
    }

    pub(super) fn config(&self) -> &SdkConfig {
        &self.config
    }

    /// For a caller that only uses the buckets of one account.
    pub(crate) fn cloud(&self, owner: &str) -> Cloud {
        self.cloud_across(BucketOwners::only(owner))
    }

    pub(crate) fn cloud_across(&self, owners: BucketOwners) -> Cloud {
        let athena = aws_sdk_athena::config::Builder::from(&self.config).interceptor(LogCalls).build();
        let iam = aws_sdk_iam::config::Builder::from(&self.config).interceptor(LogCalls).build();
        let sns = aws_sdk_sns::config::Builder::from(&self.config).interceptor(LogCalls).build();
        Cloud {
            store: Arc::new(s3::S3::new(&self.config, owners)),
            athena: Arc::new(aws_sdk_athena::Client::from_conf(athena)),
            iam: Arc::new(aws_sdk_iam::Client::from_conf(iam)),
            topics: Arc::new(aws_sdk_sns::Client::from_conf(sns)),
            queue: self.queue(),
            clock: Arc::new(chrono::Utc::now),
        }
    }

    pub(crate) fn queue(&self) -> Arc<dyn super::Queue> {
        Arc::new(sqs::Sqs::new(&self.config))
    }
}

fn loader(attempts: u32) -> ConfigLoader {
    // The SDK has no read timeout of its own, and its first retry can wait a second.
    let timeouts =
        TimeoutConfig::builder().connect_timeout(Duration::from_secs(3)).read_timeout(Duration::from_secs(5));
    let retries = RetryConfig::standard().with_max_attempts(attempts).with_initial_backoff(Duration::from_millis(50));
    aws_config::from_env().timeout_config(timeouts.build()).retry_config(retries)
}

fn https_client() -> aws_sdk_s3::config::SharedHttpClient {
    aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build_https()
}

/// To the millisecond: Athena sends its times as floating-point seconds.
pub(crate) fn time(time: &DateTime) -> Time {
    Time::from_timestamp_millis((time.as_secs_f64() * 1000.0).round() as i64).unwrap_or_default()
}
