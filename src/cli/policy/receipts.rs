//! Who has written SELECT results and data files lately. A first write of these is not always reported, but it leaves
//! a receipt.

use std::collections::HashMap;

use chrono::{TimeDelta, Utc};
use futures_util::future::try_join_all;
use itertools::Itertools;

use crate::Time;
use crate::aws::range::KeyRange;
use crate::aws::{Depth, Store};
use crate::model::error::Error;
use crate::model::query::{EngineId, QueryId};
use crate::vault::Vault;

/// Query ids are random, so no listing gives only recent receipts, and a busy vault has millions.
const MAX_PAGES_A_RANGE: usize = 30;

/// What the name of a receipt says of its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Written {
    /// A data file, filed under its engine id.
    DataFile,
    /// Filed under a query id: a SELECT result, a `.metadata`, or a file in the folder of a CTAS.
    AnyResult,
}

#[derive(Default)]
pub(super) struct RecentReceipts {
    /// The time of each receipt, by the principal's unique id.
    pub times: HashMap<(String, Written), Vec<Time>>,
    /// Whether there were too many to read them all.
    pub is_sample: bool,
}

/// Engine ids start with their date, so the receipts of data files alone take few requests.
pub(super) async fn read(
    store: &dyn Store,
    vault: &Vault,
    since: Time,
    only_data_files: bool,
) -> Result<RecentReceipts, Error> {
    // A query can start on the day before it writes.
    let [first_day, after_today] =
        [since - TimeDelta::days(1), Utc::now() + TimeDelta::days(1)].map(|day| day.format("%Y%m%d").to_string());
    let hex_digits = (1..16).map(|digit| format!("{digit:x}")).filter(|_| !only_data_files);
    let mut ranges = vec![KeyRange::whole(vault.receipts(), Depth::All)];
    for cut in hex_digits.chain([first_day, after_today]).sorted().rev() {
        let rest = ranges[0].split_off(vault.receipts().join(&cut));
        ranges.insert(1, rest);
    }
    if only_data_files {
        ranges = vec![ranges.swap_remove(1)];
    }
    let mut all = RecentReceipts::default();
    for part in try_join_all(ranges.into_iter().map(|range| read_range(store, vault, range, since))).await? {
        all.is_sample |= part.is_sample;
        for (writer, times) in part.times {
            all.times.entry(writer).or_default().extend(times);
        }
    }
    Ok(all)
}

async fn read_range(store: &dyn Store, vault: &Vault, range: KeyRange, since: Time) -> Result<RecentReceipts, Error> {
    let (mut found, mut rest) = (RecentReceipts::default(), Some(range));
    for _ in 0..MAX_PAGES_A_RANGE {
        let Some(range) = rest.take() else { break };
        let page;
        (page, rest) = range.next_page(store).await?;
        for file in page.files {
            let written = match file.uri.key().split('/').nth(1).unwrap_or_default() {
                group if QueryId::parse(group).is_some() => Written::AnyResult,
                group if EngineId::of(group).is_some() => Written::DataFile,
                _ => continue,
            };
            let receipt = vault.receipt_at(&file.uri)?;
            if receipt.time >= since {
                let unique_id = receipt.requester.principal.unique_id().to_owned();
                found.times.entry((unique_id, written)).or_default().push(receipt.time);
            }
        }
    }
    found.is_sample = rest.is_some();
    Ok(found)
}
