//! Prevention and its proof: the bucket policy, the audit, the stack's watch on its protection, and a first configuration.

pub(crate) mod audit;
#[cfg(feature = "cli")]
pub(crate) mod discovery;
pub(crate) mod document;
pub(crate) mod evaluate;
pub(crate) mod events;
pub(crate) mod lock;
pub(crate) mod probes;
#[cfg(feature = "cli")]
pub(crate) mod samconfig;
#[cfg(feature = "cli")]
pub(crate) mod warnings;
pub(crate) mod watch;

use crate::config::{self, BadSetting, Settings};
use crate::model::uri::S3Uri;

/// The data locations that lie outside the watched ones: those in the account `owner`, and those in other accounts.
pub(crate) fn data_locations(settings: &Settings, owner: &str) -> Result<(Vec<S3Uri>, Vec<S3Uri>), BadSetting> {
    let watch = settings.list(config::WATCH, config::location)?;
    let all = settings.list(config::DATA_LOCATIONS, |text| match text.split_once("/=") {
        Some((prefix, account)) => Ok((config::location(prefix)?, Some(config::account(account)?))),
        None => Ok((config::location(text)?, None)),
    })?;
    let (mut own, mut foreign) = (Vec::new(), Vec::new());
    for (prefix, account) in all {
        if account.is_some_and(|account| account != owner) {
            foreign.push(prefix);
        } else if !watch.iter().any(|watched| watched.holds(&prefix)) {
            own.push(prefix);
        }
    }
    Ok((own, foreign))
}

pub(crate) use crate::model::arn::partition_of as partition;
