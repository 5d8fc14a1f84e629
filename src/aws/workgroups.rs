//! Workgroups and their recent queries. These quotas are shared with the user's own jobs, so few calls run at once.

use std::sync::Arc;

use aws_sdk_athena::Client;
use aws_sdk_athena::types::{WorkGroupConfiguration, WorkGroupState, WorkGroupSummary};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::Time;
use crate::aws::ATHENA_BATCH;
use crate::aws::queries::PacedAthena;
use crate::aws::sdk::{Session, classify};
use crate::model::account::Workgroup;
use crate::model::error::Error;
use crate::model::query::{Query, QueryId, QueryStatus};
use crate::model::uri::S3Uri;

const AT_ONCE: usize = 5;

/// The names of the enabled workgroups that run SQL.
pub(crate) async fn workgroup_names(session: &Session) -> Result<Vec<String>, Error> {
    let pages = Client::new(session.config()).list_work_groups().into_paginator().send().try_collect().await;
    let pages = pages.map_err(|error| classify("athena:ListWorkGroups", "the account", error))?;
    let runs_sql = |it: &WorkGroupSummary| {
        let engine = it.engine_version().and_then(|version| version.effective_engine_version());
        it.state() != Some(&WorkGroupState::Disabled) && !engine.is_some_and(|name| name.contains("Spark"))
    };
    let all = pages.into_iter().flat_map(|page| page.work_groups).flatten();
    Ok(all.filter(runs_sql).filter_map(|it| it.name).collect())
}

/// One answer for each name, in order.
pub(crate) async fn workgroups(session: &Session, names: &[String]) -> Vec<Result<Workgroup, Error>> {
    let client = Client::new(session.config());
    let read = async |name: &String| {
        let answer = client.get_work_group().work_group(name).send().await;
        let answer = answer.map_err(|error| classify("athena:GetWorkGroup", format!("workgroup {name}"), error))?;
        let configuration = answer.work_group.and_then(|it| it.configuration);
        Ok(Workgroup { name: name.clone(), ..configuration.as_ref().map(workgroup).unwrap_or_default() })
    };
    stream::iter(names).map(read).buffered(AT_ONCE).collect().await
}

/// For each workgroup, in order: among its newest `limit` queries, those that began after `since` and have ended.
pub(crate) async fn recent_queries(
    session: &Session,
    names: &[String],
    since: Time,
    limit: usize,
) -> Vec<Result<Vec<Query>, Error>> {
    let (client, athena) = (Client::new(session.config()), PacedAthena::new(Arc::new(Client::new(session.config()))));
    stream::iter(names).map(|name| history(&client, &athena, name, since, limit)).buffered(AT_ONCE).collect().await
}

fn workgroup(configuration: &WorkGroupConfiguration) -> Workgroup {
    let results = configuration.result_configuration();
    let encryption = results.and_then(|it| it.encryption_configuration());
    let identity = configuration.identity_center_configuration();
    Workgroup {
        name: String::new(),
        location: results.and_then(|it| it.output_location()).and_then(S3Uri::folder),
        enforced: configuration.enforce_work_group_configuration().unwrap_or_default(),
        managed_results: configuration.managed_query_results_configuration().is_some_and(|it| it.enabled),
        identity_center: identity.and_then(|it| it.enable_identity_center).unwrap_or_default(),
        encryption: encryption.and_then(|it| it.encryption_option().as_str().parse().ok()),
        kms_key: encryption.and_then(|it| it.kms_key.clone()),
    }
}

async fn history(
    client: &Client,
    athena: &PacedAthena,
    workgroup: &str,
    since: Time,
    limit: usize,
) -> Result<Vec<Query>, Error> {
    let pages = client.list_query_executions().work_group(workgroup).into_paginator().page_size(ATHENA_BATCH as i32);
    let pages = stream::unfold(pages.send(), async |mut pages| Some((pages.next().await?, pages)));
    // The next page is listed while this one's queries are described.
    let described = pages.take(limit.div_ceil(ATHENA_BATCH)).map(async |page| {
        let page =
            page.map_err(|error| classify("athena:ListQueryExecutions", format!("workgroup {workgroup}"), error))?;
        let ids: Vec<_> = page.query_execution_ids().iter().filter_map(|id| QueryId::parse(id)).collect();
        athena.describe(&ids).await
    });
    let (mut described, mut executions) = (std::pin::pin!(described.buffered(2)), Vec::new());
    while let Some(batch) = described.try_next().await? {
        executions.extend(batch.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?);
        // Athena lists the newest first.
        if executions.last().is_some_and(|oldest| oldest.submitted < since) {
            break;
        }
    }
    let recent = executions.into_iter().take(limit).filter(|execution| execution.submitted >= since);
    Ok(recent.filter_map(|execution| QueryStatus::from(execution).ended()).collect())
}
