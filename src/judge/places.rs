//! Where to list a query's files.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Gap;
use crate::config::{DATA_LOCATIONS, Rules, WATCH};
use crate::model::keys;
use crate::model::manifest::Manifest;
use crate::model::query::Query;
use crate::model::uri::S3Uri;

pub(super) const MAX_FOLDERS: usize = 1000;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Places {
    /// The prefixes to list. None is under another.
    pub prefixes: Vec<S3Uri>,
    /// Why some are left out.
    pub gap: Option<Gap>,
}

impl Places {
    /// With `own_files_only`, an exclusive location is not listed whole: a table may since have grown there.
    pub(crate) fn of(query: &Query, manifest: &Manifest, rules: &Rules, own_files_only: bool) -> Self {
        let whole_locations = || query.locations.iter().cloned().collect::<BTreeSet<_>>();
        let wanted = if query.exclusive && !own_files_only { whole_locations() } else { of_entries(query, manifest) };
        if wanted.len() <= MAX_FOLDERS {
            return Self::within_reach(wanted, query, rules);
        }
        if query.exclusive {
            return Self::within_reach(whole_locations(), query, rules);
        }
        let message = format!("the entries are in more than {MAX_FOLDERS} folders of a shared location, the limit");
        Self { prefixes: Vec::new(), gap: Some(Gap { cause: "folder-limit".into(), message }) }
    }

    fn within_reach(wanted: BTreeSet<S3Uri>, query: &Query, rules: &Rules) -> Self {
        let (mut prefixes, mut far): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|prefix| rules.reaches(prefix));
        // Athena writes to the collapsed form of a location that has `//` in it.
        far.retain(|prefix| !(query.exclusive && prefixes.contains(&prefix.collapsed())));
        prefixes.dedup_by(|later, earlier| earlier.holds(later));
        let gap = far.first().map(|prefix| {
            let folder = prefix.as_str().strip_suffix(prefix.file_name()).unwrap_or_default();
            let message =
                format!("{folder} is outside {WATCH} and {DATA_LOCATIONS}, so it was not listed: add it to the latter");
            Gap { cause: format!("s3://{}/", prefix.bucket()), message }
        });
        Self { prefixes, gap }
    }
}

/// Stops once it is past the limit.
fn of_entries(query: &Query, manifest: &Manifest) -> BTreeSet<S3Uri> {
    let own = manifest.sorted().filter(|entry| query.may_have_written(entry));
    own.map(keys::prefix_of_its_query).dedup().unique().take(MAX_FOLDERS + 1).filter_map(S3Uri::parse).collect()
}
