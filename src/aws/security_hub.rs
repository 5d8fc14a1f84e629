//! The two calls to Security Hub.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::sdk::{Session, causes};
use super::signed::{AnyError, SignedClient};
use crate::model::error::Error;
use crate::model::text::clip;

/// The most values that one filter of `GetFindings` takes.
pub(crate) const MAX_IDS: usize = 20;
const CONTENT_TYPE: (&str, &str) = ("content-type", "application/json");

pub(crate) struct SecurityHub {
    client: SignedClient,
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
        Ok(Self { client: SignedClient::new(session, "securityhub")? })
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
        let signed = self.client.post(path, &[CONTENT_TYPE], request.to_string()).await;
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
            401 => Err(Error::Permanent(format!("enable Security Hub in {}: {}", self.client.region, said()))),
            403 => Err(Error::Denied { permission: permission.to_owned(), resource: resource.to_owned(), code }),
            408 | 429 | 500.. => Err(Error::Transient(said())),
            _ => Err(Error::Permanent(said())),
        }
    }
}
