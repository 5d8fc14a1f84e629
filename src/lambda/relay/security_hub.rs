//! The `security-hub` function, which keeps one finding for each incident and day.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use chrono::Utc;
use itertools::Itertools;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Destination, Failure};
use crate::aws::sdk::Session;
use crate::aws::security_hub::{MAX_IDS, SecurityHub};
use crate::config::{self, Settings};
use crate::lock;
use crate::render::Links;
use crate::render::asff::{Product, Update};

/// `GetFindings` takes three requests a second.
const PAUSE_BETWEEN_REQUESTS: Duration = Duration::from_millis(400);
const MAX_REMEMBERED_FINDINGS: usize = 500;

struct Findings {
    hub: SecurityHub,
    product: Product,
    links: Links,
    /// What this instance imported last, by id. `GetFindings` can take a while to show an import.
    imported: Mutex<HashMap<String, Value>>,
}

pub(crate) async fn serve(settings: &Settings) -> Result<(), lambda_runtime::Error> {
    let (account, links) = (settings.required(config::OWNER, config::account)?, Links::read(settings)?);
    let session = Session::of_function().await;
    let product = Product::new(session.region(), &account, links.stack.as_deref());
    let findings = Findings { hub: SecurityHub::new(&session)?, product, links, imported: Mutex::default() };
    super::run(&session, findings).await
}

impl Destination for Findings {
    const NAME: &str = "Security Hub";
    /// Whether the batch has made a request yet.
    type BatchState = bool;

    async fn deliver(&self, message: &str, has_asked: &mut bool, _: Instant) -> Result<(), Failure> {
        for updates in Update::all_in(message, &self.links, Utc::now()).chunks(MAX_IDS) {
            if std::mem::replace(has_asked, true) {
                sleep(PAUSE_BETWEEN_REQUESTS).await;
            }
            self.import(updates).await?;
        }
        Ok(())
    }
}

impl Findings {
    async fn import(&self, updates: &[Update]) -> Result<(), Failure> {
        let ids = updates.iter().map(|update| self.product.finding_id(update)).collect_vec();
        let stored = self.hub.findings(&self.product.arn(), &ids).await?;
        let updated = updates.iter().zip(&ids).map(|(update, id)| {
            let imported = lock(&self.imported).get(id).cloned();
            let versions = stored.iter().filter(|finding| finding["Id"] == **id).chain(&imported);
            let latest = versions.max_by_key(|finding| finding["UpdatedAt"].as_str());
            self.product.finding(update, latest, Utc::now())
        });
        let findings = updated.collect_vec();
        self.hub.import(&self.product.arn(), &findings).await?;

        let mut imported = lock(&self.imported);
        if imported.len() > MAX_REMEMBERED_FINDINGS {
            imported.clear();
        }
        imported.extend(ids.into_iter().zip(findings));
        Ok(())
    }
}
