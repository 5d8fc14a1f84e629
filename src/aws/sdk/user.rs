//! A person's credentials and region, found as the AWS CLI finds them.

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::future;
use aws_sdk_s3::config::{Credentials, ProvideCredentials, SharedCredentialsProvider};

use super::{Session, causes, loader};
use crate::model::error::Error;

const ABOUT_TO_EXPIRE: Duration = Duration::from_secs(30);

impl Session {
    /// Says at once if there are no credentials or no region.
    pub(crate) async fn of_user(profile: Option<&str>, region: Option<&str>) -> Result<Self, Error> {
        let mut loader = loader(5);
        if let Some(profile) = profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = region {
            loader = loader.region(Region::new(region.to_owned()));
        }
        let config = loader.load().await;
        if config.region().is_none() {
            return Err(Error::Permanent("no AWS region is set: pass --region, or set AWS_REGION".into()));
        }
        // In the default chain, keys in the environment would win over the profile that was asked for.
        let named = profile.map(|name| {
            let regional = ProviderConfig::without_region().with_region(config.region().cloned());
            SharedCredentialsProvider::new(
                ProfileFileCredentialsProvider::builder().configure(&regional).profile_name(name).build(),
            )
        });
        let Some(source) = named.or(config.credentials_provider()) else { return Ok(Self { config }) };
        let first = source.provide_credentials().await.map_err(|error| {
            let advice = "pass --profile, or sign in with `aws sso login`";
            Error::Permanent(format!("no usable AWS credentials: {advice} ({})", causes(&error)))
        })?;
        let provider = SharedCredentialsProvider::new(Tried { first, source });
        Ok(Self { config: config.into_builder().credentials_provider(provider).build() })
    }
}

/// Hands on the credentials that were fetched to try the source while they last, so that nobody is asked for an MFA
/// code twice.
#[derive(Debug)]
struct Tried {
    first: Credentials,
    source: SharedCredentialsProvider,
}

impl ProvideCredentials for Tried {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        if self.first.expiry().is_none_or(|expiry| SystemTime::now() + ABOUT_TO_EXPIRE < expiry) {
            future::ProvideCredentials::ready(Ok(self.first.clone()))
        } else {
            self.source.provide_credentials()
        }
    }
}
