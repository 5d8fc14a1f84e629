//! Reads the account's workgroups and their recent queries, for the controls on them.

use std::collections::HashSet;

use chrono::Utc;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, join, stream};
use itertools::Itertools;

use super::reads::{Audit, needs_stack};
use crate::aws::{self, Cursor, Depth};
use crate::bucket::audit::{Control, Outcome, Row, athena};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::query::{Query, StatementKind};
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

    /// Queries from before the stack's last update are left out. That may have added their location.
    async fn queries(&self, workgroups: &[String]) -> Result<Vec<Query>, Error> {
        if self.vault.is_none() || self.args.skips(Control::Coverage) {
            return Ok(Vec::new());
        }
        let session = &self.context.session;
        let (deployed, queries) = join!(
            try_join_all(self.context.stack.iter().map(|stack| aws::stack::last_deployed(session, &stack.name))),
            aws::workgroups::recent_queries(session, workgroups, self.args.since, self.args.queries.into())
        );
        let deployed = deployed?.into_iter().flatten().next();
        queries.into_iter().flatten_ok().filter_ok(|query| Some(query.submitted) >= deployed).collect()
    }

    async fn coverage(&self, queries: &[Query], guarded: &HashSet<&str>) -> Result<Outcome, Error> {
        let Some(vault) = &self.vault else { return Ok(needs_stack("the vault")) };
        let (vault, now) = (&Vault::new(self.context.cloud.store.clone(), vault), Utc::now());
        let due = queries.iter().filter_map(|query| Some((query, athena::due(query, now)?)));
        let due = due.filter(|(query, uri)| self.is_watched(uri) || guarded.contains(query.workgroup.as_str()));
        let lookups = due.map(|(query, uri)| async move {
            Ok::<_, Error>(self.guard_saw(vault, query, uri).await?.map(|is_seen| (uri, is_seen)))
        });
        let results: Vec<_> = stream::iter(lookups).buffered(LOOKUPS_AT_ONCE).try_collect().await?;
        Ok(athena::coverage(&results.into_iter().flatten().collect_vec(), &self.watch))
    }

    /// Whether the vault has a record of the manifest, or a receipt for the SELECT result, at `uri`. Gives `None` if
    /// the query may not have written it.
    async fn guard_saw(&self, vault: &Vault, query: &Query, uri: &S3Uri) -> Result<Option<bool>, Error> {
        if !self.is_watched(uri) {
            return Ok((!query.may_write_no_manifest()).then_some(false));
        }
        let store = &self.context.cloud.store;
        let is_seen = if keys::is_manifest(uri) {
            store.exists(&vault.record_uri(uri)).await?
        } else {
            !vault.receipts_of_key(uri).await?.0.is_empty()
        };
        if is_seen || matches!(query.kind, StatementKind::Ctas | StatementKind::Unload) {
            return Ok(Some(is_seen));
        }
        // Only the bucket can tell. A listing does so without the right to read rows.
        let listed = store.list(uri, &Cursor::Start, Depth::All).await?;
        Ok(listed.files.iter().any(|file| file.uri == *uri).then_some(false))
    }

    fn is_watched(&self, uri: &S3Uri) -> bool {
        self.watch.iter().any(|prefix| prefix.holds(uri))
    }
}
