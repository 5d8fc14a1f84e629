//! Reading a secret.

use aws_sdk_secretsmanager::Client;

use super::sdk::{Session, classify};
use crate::model::error::Error;

/// One secret in Secrets Manager. Its value is not kept.
pub(crate) struct Secret {
    client: Client,
    pub id: String,
}

impl Secret {
    pub(crate) fn new(session: &Session, id: &str) -> Self {
        Self { client: Client::new(session.config()), id: id.to_owned() }
    }

    pub(crate) async fn read(&self) -> Result<String, Error> {
        let answer = self.client.get_secret_value().secret_id(&self.id).send().await;
        let answer = answer.map_err(|error| classify("secretsmanager:GetSecretValue", &self.id, error))?;
        answer.secret_string.ok_or_else(|| Error::Permanent(format!("the secret {} is binary, not a string", self.id)))
    }
}
