//! The guard's settings.

use crate::config::{self, BadSetting, Mode, Principals, Rules, Settings};
use crate::guard::alerts::Channels;

#[derive(Clone, Debug)]
pub(crate) struct Deployment {
    pub rules: Rules,
    pub mode: Mode,
    /// The writers and the readers, if reads are watched at all.
    pub readers: Option<Principals>,
    /// The unique ids of the stack's own roles.
    pub guard_role: String,
    pub verify_role: Option<String>,
    pub canary_role: Option<String>,
    pub vault: String,
    pub channels: Channels,
}

impl Deployment {
    pub(crate) fn read(settings: &Settings) -> Result<Self, BadSetting> {
        let (readers, writers) = (settings.principals(config::READERS)?, settings.principals(config::WRITERS)?);
        Ok(Self {
            rules: Rules::deployed(settings)?,
            mode: settings.optional(config::MODE, config::mode)?.unwrap_or_default(),
            readers: (!readers.is_empty()).then(|| Principals([readers.0, writers.0].concat())),
            guard_role: settings.required(config::SELF, config::unique_id)?,
            verify_role: settings.optional(config::VERIFIER, config::unique_id)?,
            canary_role: settings.optional(config::CANARY, config::unique_id)?,
            vault: settings.required(config::VAULT, config::bucket)?,
            channels: Channels::read(settings)?,
        })
    }
}
