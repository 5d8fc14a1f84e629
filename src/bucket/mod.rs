//! The bucket policy, the audit, the stack's watch on its own protection, and a first configuration.

#[cfg(feature = "cli")]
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

use crate::config::{self, BadSetting, DataLocation, Settings};
use crate::model::uri::S3Uri;

/// The data locations that lie outside the watched ones: those in the account `owner`, and those in other accounts.
pub(crate) fn data_locations(settings: &Settings, owner: &str) -> Result<(Vec<S3Uri>, Vec<S3Uri>), BadSetting> {
    let watch = settings.list(config::WATCH, config::location)?;
    let (mut own, mut foreign) = (Vec::new(), Vec::new());
    for DataLocation { prefix, owner: account } in settings.list(config::DATA_LOCATIONS, DataLocation::parse)? {
        if account.is_some_and(|account| account != owner) {
            foreign.push(prefix);
        } else if !watch.iter().any(|watched| watched.holds(&prefix)) {
            own.push(prefix);
        }
    }
    Ok((own, foreign))
}
