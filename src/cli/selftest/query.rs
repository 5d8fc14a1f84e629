//! A real CTAS, which must be trusted, and an overwrite of its manifest, which must be denied or undone.

use anyhow::{Context as _, anyhow, bail};
use chrono::Utc;
use itertools::Itertools;
use serde_json::json;

use super::{Selftest, passed, poll};
use crate::aws;
use crate::aws::selftest::{Place, Thrown};
use crate::cli::output::note;
use crate::config::{self, Mode};
use crate::model::error::Error;
use crate::model::manifest;
use crate::model::query::QueryId;
use crate::model::report::Report;
use crate::model::uri::S3Uri;

impl Selftest<'_> {
    pub(super) async fn query(&self) -> anyhow::Result<()> {
        let allowed = self.context.settings.list(config::WORKGROUPS, config::workgroup)?;
        let workgroup = self.args.workgroup.as_ref().or(allowed.first()).map_or("primary", String::as_str);
        let place = Place { workgroup, database: &self.args.database, results: &self.watch };
        let table = format!("manifest_guard_selftest_{}", self.nonce);
        let start = Utc::now();
        let id = aws::selftest::start_query(
            &self.context.session,
            &format!("CREATE TABLE {table} AS SELECT 1 AS one"),
            &place,
        )
        .await?;
        let steps = async {
            self.succeeds(&id).await?;
            passed(Utc::now() - start, format!("Athena ran the CTAS {id}"))?;
            self.is_trusted(&id).await?;
            self.overwrite_does_not_last(&id).await
        };
        let outcome = steps.await;
        let dropped = async {
            self.succeeds(
                &aws::selftest::start_query(&self.context.session, &format!("DROP TABLE IF EXISTS {table}"), &place)
                    .await?,
            )
            .await
        };
        if let Err(error) = dropped.await {
            note(format!("The table {}.{table} may be left: {error:#}", place.database));
        }
        outcome
    }

    async fn succeeds(&self, id: &QueryId) -> anyhow::Result<()> {
        let outcome = poll(self.wait(), || aws::selftest::query_outcome(&self.context.session, id)).await?;
        let outcome = outcome.with_context(|| format!("query {id} did not end in {} s", self.args.wait))?;
        outcome.map_err(|reason| anyhow!("query {id} failed: {reason}"))
    }

    async fn is_trusted(&self, id: &QueryId) -> anyhow::Result<()> {
        let (start, input) = (Utc::now(), json!({"query_id": id, "wait": self.args.wait}));
        if let Err(thrown) =
            aws::selftest::invoke(&self.context.session, self.output("VerifyFunction")?, &input).await?
        {
            bail!("query {id} is not trusted: {}", findings(&thrown));
        }
        Ok(passed(Utc::now() - start, "it is trusted by the verify function")?)
    }

    async fn overwrite_does_not_last(&self, id: &QueryId) -> anyhow::Result<()> {
        let cloud = &self.context.cloud;
        let uri = cloud.athena.execution(id).await?.and_then(|query| S3Uri::parse(&query.manifest?));
        let uri = uri.with_context(|| format!("Athena names no manifest for query {id}"))?;
        let read = || cloud.store.get(&uri, manifest::MAX_BYTES);
        let genuine = read().await?.with_context(|| format!("{uri} is gone"))?;
        let forgery = format!("{}\n", self.watch.join("_manifest-guard/selftest-forgery"));
        let start = Utc::now();
        // Encrypted as Athena's was, so that a policy about encryption cannot pass for the lock.
        match self.context.bucket(uri.bucket()).overwrite(uri.key(), forgery, &genuine.encryption).await {
            Err(Error::Denied { .. }) => {
                return Ok(passed(Utc::now() - start, "a direct overwrite of its manifest was denied")?);
            }
            written => written?,
        }
        if self.context.settings.optional(config::MODE, config::mode)? == Some(Mode::Alert) {
            bail!("{uri} could be overwritten, and Mode=alert undoes nothing. Run `manifest-guard policy` to deny it");
        }
        let restored = poll(self.wait(), || async { Ok(read().await?.filter(|object| object.body == genuine.body)) });
        restored.await?.with_context(|| format!("{uri} was overwritten, and not restored in {} s", self.args.wait))?;
        passed(Utc::now() - start, "the guard undid a direct overwrite of its manifest")?;
        note("Nothing denied that overwrite. `manifest-guard policy` prints a bucket policy that does.");
        Ok(())
    }
}

fn findings(Thrown { error_type, error_message }: &Thrown) -> String {
    match serde_json::from_str::<Report>(error_message) {
        Ok(report) => report.findings.iter().map(|it| format!("{}: {}", it.check, it.message)).join("; "),
        Err(_) => format!("{error_type}: {error_message}"),
    }
}
