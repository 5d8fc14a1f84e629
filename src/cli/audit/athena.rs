//! Reads the account's workgroups and their recent queries, for the controls on them.

use std::collections::HashSet;

use chrono::Utc;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, join, stream};
use itertools::Itertools;

use super::reads::{Audit, needs_stack};
use crate::aws;
use crate::bucket::audit::{Control, Outcome, Row, athena};
use crate::model::error::Error;
use crate::model::query::Query;
use crate::model::uri::S3Uri;
use crate::vault::Vault;

const LOOKUPS_AT_ONCE: usize = 64;

impl Audit<'_> {
    /// The stack guards the workgroups that it lists or, with no list, those whose location is watched.
    pub(super) async fn athena(&self) -> Vec<Row> {
        let (session, listed) = (&self.context.session, &self.listed_workgroups);
        let mut rows = Vec::new();
        let in_account = match aws::workgroups::workgroup_names(session).await {
            Ok(names) => names,
            Err(error) if listed.is_empty() => {
                let controls = [Control::Workgroups, Control::LeftOut, Control::Coverage];
                return controls.map(|control| control.on("Athena", Err(error.clone()))).into();
            }
            Err(error) => {
                rows.push(Control::LeftOut.on("Athena", Err(error)));
                Vec::new()
            }
        };
        let others = in_account.into_iter().filter(|name| !self.args.ignore_workgroups.contains(name));
        let names = listed.iter().cloned().chain(others).unique().collect_vec();
        // With no list, a client of any workgroup may choose a watched location.
        let with_history = if listed.is_empty() { &names } else { listed };
        let (workgroups, queries) = join!(aws::workgroups::workgroups(session, &names), self.queries(with_history));

        let mut guarded = HashSet::new();
        for (name, workgroup) in names.iter().zip(workgroups) {
            let may_be_watched = workgroup.as_ref().map_or(true, |workgroup| workgroup.writes_under(&self.watch));
            if listed.contains(name) || (listed.is_empty() && may_be_watched) {
                guarded.insert(name.as_str());
                let outcome = workgroup.map(|it| athena::workgroup(&it, &self.watch, self.granted_keys.as_deref()));
                rows.push(Control::Workgroups.on(name, outcome));
            } else {
                rows.push(Control::LeftOut.on(name, workgroup.map(|it| athena::left_out(&it, &self.watch))));
            }
        }
        if guarded.is_empty() {
            rows.push(Control::Workgroups.on("Athena", Ok(athena::no_workgroup())));
        }
        if !rows.iter().any(|row| row.control == Control::LeftOut) {
            let but = if self.args.ignore_workgroups.is_empty() { "" } else { ", but for --ignore-workgroups" };
            rows.push(Control::LeftOut.on("Athena", Ok(Outcome::pass(format!("no workgroup is left out{but}")))));
        }
        let coverage = async { self.coverage(&queries?, &guarded).await };
        rows.push(Control::Coverage.on("recent queries", coverage.await));
        rows
    }

    /// Queries from before the stack are left out, as the guard cannot have seen them.
    async fn queries(&self, workgroups: &[String]) -> Result<Vec<Query>, Error> {
        if self.vault.is_none() || self.args.skips(Control::Coverage) {
            return Ok(Vec::new());
        }
        let session = &self.context.session;
        let (created, queries) = join!(
            try_join_all(self.context.stack.iter().map(|stack| aws::stack::stack_created(session, &stack.name))),
            aws::workgroups::recent_queries(session, workgroups, self.args.since, self.args.queries.into())
        );
        let created = created?.into_iter().flatten().next();
        queries.into_iter().flatten_ok().filter_ok(|query| Some(query.submitted) >= created).collect()
    }

    async fn coverage(&self, queries: &[Query], guarded: &HashSet<&str>) -> Result<Outcome, Error> {
        let Some(vault) = &self.vault else { return Ok(needs_stack("the vault")) };
        let (store, now) = (&self.context.cloud.store, Utc::now());
        let vault = &Vault::new(store.clone(), vault);
        let is_watched = |uri: &S3Uri| self.watch.iter().any(|prefix| prefix.holds(uri));
        let due = queries.iter().filter_map(|query| Some((query, athena::due(query, now)?)));
        let due = due.filter(|(query, uri)| is_watched(uri) || guarded.contains(query.workgroup.as_str()));
        let looked_up = due.map(|(query, uri)| async move {
            let has_record = is_watched(uri) && store.exists(&vault.record_uri(uri)).await?;
            let counts =
                has_record || athena::always_writes_manifest(query) || (is_watched(uri) && store.exists(uri).await?);
            Ok::<_, Error>(counts.then_some((uri, has_record)))
        });
        let manifests: Vec<_> = stream::iter(looked_up).buffered(LOOKUPS_AT_ONCE).try_collect().await?;
        Ok(athena::coverage(&manifests.into_iter().flatten().collect_vec(), &self.watch))
    }
}
