//! The tables that a dbt run built, from the two files that it leaves in `target/`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context as _, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::table::TableName;

#[derive(Deserialize)]
struct RunResults {
    results: Vec<NodeResult>,
}

#[derive(Deserialize)]
struct NodeResult {
    unique_id: String,
    status: String,
}

/// `run_results.json` has no name for a seed's table, so the names come from `manifest.json`.
#[derive(Deserialize)]
struct Project {
    nodes: HashMap<String, Node>,
}

#[derive(Deserialize)]
struct Node {
    /// An ephemeral model has none.
    relation_name: Option<String>,
}

pub(super) fn tables_built(run_results: &Path) -> anyhow::Result<Vec<TableName>> {
    let run: RunResults = read(run_results)?;
    let project: Project = read(&run_results.with_file_name("manifest.json"))?;
    let mut tables = Vec::new();
    for NodeResult { unique_id, .. } in run.results.iter().filter(|result| result.status.ends_with("success")) {
        if ["model.", "seed.", "snapshot."].iter().any(|kind| unique_id.starts_with(kind)) {
            let node = project.nodes.get(unique_id);
            let node = node.with_context(|| format!("manifest.json lacks {unique_id}, so it is of another run"))?;
            tables.extend(node.relation_name.as_deref().map(str::parse::<TableName>).transpose()?);
        }
    }
    // Any later command of dbt's, such as `dbt test`, replaces the file.
    if tables.is_empty() {
        bail!("{} names no table that was built: verify right after dbt run or dbt build", run_results.display());
    }
    Ok(tables)
}

fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let parsed = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    parsed.with_context(|| format!("{} is not as dbt writes it: --dbt takes target/run_results.json", path.display()))
}
