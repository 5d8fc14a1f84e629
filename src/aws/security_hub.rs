//! The two calls to Security Hub. They are signed here, because its SDK crate is too large for the guard's binary.

use std::time::{Duration, SystemTime};

use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::sdk::{Session, causes};
use crate::model::arn::partition_of;
use crate::model::error::Error;
use crate::model::text::clip;

/// The most values that one filter of `GetFindings` takes.
pub(crate) const MAX_IDS: usize = 20;
const TIMEOUT: Duration = Duration::from_secs(10);
const CONTENT_TYPE: (&str, &str) = ("content-type", "application/json");

type AnyError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct SecurityHub {
    client: Client,
    credentials: SharedCredentialsProvider,
    region: String,
    endpoint: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Found {
    findings: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Imported {
    failed_count: usize,
    #[serde(default)]
    failed_findings: Value,
}

impl SecurityHub {
    pub(crate) fn new(session: &Session) -> Result<Self, AnyError> {
        let (config, region) = (session.config(), session.region());
        let domain = match partition_of(region) {
            "aws-cn" => "amazonaws.com.cn",
            "aws-eusc" => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let endpoint = config.endpoint_url().map(|url| url.trim_end_matches('/').to_owned());
        Ok(Self {
            client: Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build()?,
            credentials: config.credentials_provider().ok_or("there are no credentials")?,
            region: region.to_owned(),
            endpoint: endpoint.unwrap_or_else(|| format!("https://securityhub.{region}.{domain}")),
        })
    }

    /// Those of a product's findings that have one of these ids.
    pub(crate) async fn findings(&self, product_arn: &str, ids: &[String]) -> Result<Vec<Value>, Error> {
        let equals = |value: &str| json!({ "Value": value, "Comparison": "EQUALS" });
        let filters =
            json!({ "ProductArn": [equals(product_arn)], "Id": Vec::from_iter(ids.iter().map(|id| equals(id))) });
        let request = json!({ "Filters": filters, "MaxResults": 100 });
        let found: Found = self.post("securityhub:GetFindings", "the hub", "/findings", &request).await?;
        Ok(found.findings)
    }

    pub(crate) async fn import(&self, product_arn: &str, findings: &[Value]) -> Result<(), Error> {
        let (permission, request) = ("securityhub:BatchImportFindings", json!({ "Findings": findings }));
        let imported: Imported = self.post(permission, product_arn, "/findings/import", &request).await?;
        if imported.failed_count > 0 {
            let reasons = clip(&imported.failed_findings.to_string(), 2000);
            return Err(Error::Permanent(format!("it refused {} findings: {reasons}", imported.failed_count)));
        }
        Ok(())
    }

    async fn post<T: DeserializeOwned>(
        &self,
        permission: &str,
        resource: &str,
        path: &str,
        request: &Value,
    ) -> Result<T, Error> {
        let failed = |why: &str| format!("{permission} on {resource} failed ({why})");
        let signed = self.signed(path, request.to_string()).await;
        let response = signed.map_err(|error| Error::Permanent(failed(&causes(&*error))))?.send().await;
        let response = response.map_err(|error| Error::Transient(failed(&causes(&error))))?;
        let status = response.status().as_u16();
        let error_type = response.headers().get("x-amzn-errortype").and_then(|value| value.to_str().ok());
        let code =
            error_type.and_then(|it| it.split(':').next()).map_or_else(|| format!("HTTP {status}"), String::from);
        let body = response.bytes().await.map_err(|error| Error::Transient(failed(&causes(&error))))?;
        let said = || failed(&format!("{code}: {}", clip(&String::from_utf8_lossy(&body), 500)));
        match status {
            200 => serde_json::from_slice(&body).map_err(|error| Error::Transient(failed(&error.to_string()))),
            401 => Err(Error::Permanent(format!("enable Security Hub in {}: {}", self.region, said()))),
            403 => Err(Error::Denied { permission: permission.to_owned(), resource: resource.to_owned(), code }),
            408 | 429 | 500.. => Err(Error::Transient(said())),
            _ => Err(Error::Permanent(said())),
        }
    }

    async fn signed(&self, path: &str, body: String) -> Result<RequestBuilder, AnyError> {
        let (url, identity) =
            (format!("{}{path}", self.endpoint), self.credentials.provide_credentials().await?.into());
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("securityhub")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let signable =
            SignableRequest::new("POST", &url, [CONTENT_TYPE].into_iter(), SignableBody::Bytes(body.as_bytes()))?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();
        let mut request = self.client.post(url);
        for (name, value) in signature.headers().chain([CONTENT_TYPE]) {
            request = request.header(name, value);
        }
        Ok(request.body(body))
    }
}
