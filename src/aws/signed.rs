//! Signed JSON requests, for Glue and Security Hub. Each has two calls here, and an SDK crate that takes minutes to build.

use std::time::{Duration, SystemTime};

use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};

use super::sdk::Session;
use crate::model::arn::partition_of;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type AnyError = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct SignedClient {
    client: Client,
    credentials: SharedCredentialsProvider,
    service: &'static str,
    pub region: String,
    endpoint: String,
}

impl SignedClient {
    /// `service` is the name in the service's host name and in its signatures.
    pub(super) fn new(session: &Session, service: &'static str) -> Result<Self, AnyError> {
        let (config, region) = (session.config(), session.region());
        let domain = match partition_of(region) {
            "aws-cn" => "amazonaws.com.cn",
            "aws-eusc" => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let fips = if config.use_fips() == Some(true) { "-fips" } else { "" };
        let endpoint = config.endpoint_url().map(|url| url.trim_end_matches('/').to_owned());
        Ok(Self {
            client: Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build()?,
            credentials: config.credentials_provider().ok_or("there are no credentials")?,
            service,
            region: region.to_owned(),
            endpoint: endpoint.unwrap_or_else(|| format!("https://{service}{fips}.{region}.{domain}")),
        })
    }

    pub(super) async fn post(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<RequestBuilder, AnyError> {
        let url = format!("{}{path}", self.endpoint);
        let identity = self.credentials.provide_credentials().await?.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let signable =
            SignableRequest::new("POST", &url, headers.iter().copied(), SignableBody::Bytes(body.as_bytes()))?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();
        let mut request = self.client.post(url);
        for (name, value) in signature.headers().chain(headers.iter().copied()) {
            request = request.header(name, value);
        }
        Ok(request.body(body))
    }
}
