//! What a new configuration changes, item by item.

use std::fmt;

use itertools::Itertools;

use super::lists::items;
use crate::cli::output::table;
use crate::config::stack::{self, Attach, ResultLocation};
use crate::config::{BadSetting, Settings};

/// These only spell the result locations, which are compared as a whole.
const PARTS_OF_THE_LOCATIONS: [&str; 5] =
    [stack::RESULT_LOCATIONS, stack::RESULTS_BUCKET, stack::RESULTS_PREFIX, stack::ATTACH, stack::EVENT_TOPIC_ARN];

pub(super) struct Difference {
    /// The parameter's name, `+` or `-`, and the item.
    rows: Vec<[String; 3]>,
    pub(super) locations_before: Vec<ResultLocation>,
    pub(super) locations_after: Vec<ResultLocation>,
}

impl Difference {
    pub(super) fn between<'a>(
        before: &Settings,
        after: &Settings,
        names: impl Iterator<Item = &'a String>,
    ) -> Result<Self, BadSetting> {
        let (locations_before, locations_after) = (stack::result_locations(before)?, stack::result_locations(after)?);
        let spelt = |all: &[ResultLocation]| all.iter().map(|location| location.item(&Attach::Bucket)).join(",");
        let mut rows = rows_of(stack::RESULT_LOCATIONS, &spelt(&locations_before), &spelt(&locations_after));
        for name in names.filter(|name| !PARTS_OF_THE_LOCATIONS.contains(&name.as_str())) {
            rows.extend(rows_of(name, before.text(name).unwrap_or_default(), after.text(name).unwrap_or_default()));
        }
        Ok(Self { rows, locations_before, locations_after })
    }

    pub(super) fn changes(&self, parameter: &str) -> bool {
        self.rows.iter().any(|[name, ..]| name == parameter)
    }
}

fn rows_of(name: &str, before: &str, after: &str) -> Vec<[String; 3]> {
    let only_in = |sign: &str, list, other| {
        let missing = items(list).filter(|item| !items(other).contains(item));
        missing.map(|item| [name, sign, item].map(String::from)).collect_vec()
    };
    [only_in("-", before, after), only_in("+", after, before)].concat()
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "{}\n", table(&["PARAMETER", "", "VALUE"], &self.rows))
    }
}
