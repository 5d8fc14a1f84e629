//! What an account's workgroups and recent queries suggest for a stack's parameters.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::model::account::{Key, Workgroup, result_keys};
use crate::model::object::Encryption;
use crate::model::query::{Query, StatementKind};
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, Default)]
pub(crate) struct Discovery {
    pub workgroups: Vec<Workgroup>,
    pub queries: Vec<Query>,
}

/// A result location that is in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Candidate {
    pub location: S3Uri,
    pub workgroups: Vec<String>,
    pub manifests: usize,
}

/// What a query's manifest shows that Athena's description of it does not.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    /// How the query named its key, and the ARN that S3 gave for it.
    pub key: Option<(String, String)>,
    pub file: Option<S3Uri>,
}

impl Discovery {
    /// The outermost result locations, the busiest first.
    pub(crate) fn candidates(&self) -> Vec<Candidate> {
        let configured = self.workgroups.iter().filter_map(|it| Some((it.location.clone()?, &it.name)));
        let used = self.writing().map(|(query, manifest)| (result_location(manifest), &query.workgroup));
        let all = configured.chain(used).sorted().dedup().collect_vec();
        let outermost =
            all.iter().map(|(location, _)| location).coalesce(|a, b| if a.holds(b) { Ok(a) } else { Err((a, b)) });
        let candidate = |location: &S3Uri| Candidate {
            location: location.clone(),
            workgroups: all
                .iter()
                .filter(|(it, _)| location.holds(it))
                .map(|(_, name)| (*name).clone())
                .unique()
                .collect(),
            manifests: self.under(std::slice::from_ref(location)).count(),
        };
        outermost.map(candidate).sorted_by_key(|it| Reverse(it.manifests)).collect()
    }

    fn writing(&self) -> impl Iterator<Item = (&Query, &S3Uri)> {
        let writing = self.queries.iter().filter(|query| {
            query.succeeded() && !matches!(query.kind, StatementKind::Select | StatementKind::NoResult)
        });
        writing.filter_map(|query| Some((query, query.manifest.as_ref()?)))
    }

    fn under<'a>(&'a self, results: &'a [S3Uri]) -> impl Iterator<Item = (&'a Query, &'a S3Uri)> {
        self.writing().filter(|(_, manifest)| is_under(manifest, results))
    }

    /// One query for each table whose location the SQL does not give, and for each key that is named by an alias.
    pub(crate) fn worth_sampling<'a>(&'a self, results: &'a [S3Uri]) -> impl Iterator<Item = (&'a Query, &'a S3Uri)> {
        let has_alias = |query: &Query| matches!(query.kms_key.as_deref().map(Key::of), Some(Key::Alias(_)));
        let aliased = self.under(results).filter(move |(query, _)| has_alias(query)).unique_by(|(it, _)| &it.kms_key);
        let unplaced =
            self.under(results).filter(|(query, _)| query.locations.is_empty()).unique_by(|(it, _)| &it.table);
        aliased.chain(unplaced)
    }

    /// The buckets that the queries of `results` wrote to outside all that is `watched`. A result bucket can be one.
    pub(crate) fn data_buckets(&self, results: &[S3Uri], watched: &[S3Uri], samples: &[Sample]) -> Vec<String> {
        let named = self.under(results).flat_map(|(query, _)| &query.locations);
        let outside = named.chain(samples.iter().flat_map(|it| &it.file)).filter(|place| !is_under(place, watched));
        outside.map(|place| place.bucket().to_owned()).sorted().dedup().collect()
    }

    /// The customer keys of results, as their settings name them unless a sample has the ARN.
    pub(crate) fn keys(&self, results: &[S3Uri], defaults: &[Encryption], samples: &[Sample]) -> Vec<String> {
        let used = self.under(results).filter_map(|(query, _)| query.kms_key.as_deref());
        let of_buckets = defaults.iter().flat_map(|default| result_keys(Some(default), &[], &[]));
        let named = of_buckets.chain(result_keys(None, &self.workgroups, results));
        let resolved = |name: &str| {
            let sampled = samples.iter().flat_map(|it| &it.key).find(|(alias, _)| Key::of(alias) == Key::of(name));
            sampled.map_or(name, |(_, arn)| arn).to_owned()
        };
        named.chain(used.filter(|key| Key::of(key) != Key::Managed)).map(resolved).unique().collect()
    }
}

fn is_under(uri: &S3Uri, prefixes: &[S3Uri]) -> bool {
    prefixes.iter().any(|prefix| prefix.holds(uri))
}

/// The manifest's folder, without the `tables/` of a CTAS and the console's `<query name>/yyyy/mm/dd/`.
fn result_location(manifest: &S3Uri) -> S3Uri {
    let parts = manifest.key().split('/').collect_vec();
    let folders = &parts[..parts.len() - 1];
    let is_date = |parts: [&&str; 3]| chrono::NaiveDate::parse_from_str(&parts.iter().join("-"), "%Y-%m-%d").is_ok();
    let folders = match folders.strip_suffix(&["tables"]).unwrap_or(folders) {
        [rest @ .., _, year, month, day] if is_date([year, month, day]) => rest,
        folders => folders,
    };
    S3Uri::new(manifest.bucket(), &folders.iter().flat_map(|folder| [folder, "/"]).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_shows_its_result_location() {
        for (key, prefix) in [
            ("q-manifest.csv", ""),
            ("tables/q-manifest.csv", ""),
            ("a/b/q-manifest.csv", "a/b/"),
            ("a/Unsaved/2027/01/31/tables/q-manifest.csv", "a/"),
            ("a/b/c/d/tables/q-manifest.csv", "a/b/c/d/"),
        ] {
            assert_eq!(result_location(&S3Uri::new("b", key)), S3Uri::new("b", prefix));
        }
    }
}
