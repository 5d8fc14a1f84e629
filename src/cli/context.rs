//! The flags that every command takes, and the account and settings that they lead to.

use anyhow::{Context as _, bail};

use crate::aws;
use crate::aws::Cloud;
use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::aws::stack::Stack;
use crate::config::{self, BucketOwners, Rules, Settings};
use crate::gather::Sources;
use crate::vault::Vault;

const MEMORY_BUDGET: u64 = 1 << 30;

/// Each setting, and the stack output that holds it.
const OUTPUTS: [(&str, &str); 11] = [
    (config::WATCH, "GuardWatch"),
    (config::DATA_LOCATIONS, "GuardDataLocations"),
    (config::WRITERS, "GuardWriters"),
    (config::READERS, "GuardReaders"),
    (config::WORKGROUPS, "GuardWorkgroups"),
    (config::OWNER, "GuardOwner"),
    (config::VAULT, "GuardVault"),
    (config::MODE, "GuardMode"),
    (config::ALERT_TOPIC, "GuardAlertTopic"),
    (config::VERDICT_TOPIC, "GuardVerdictTopic"),
    (config::DOCS_URL, "GuardDocsUrl"),
];

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Target {
    /// Take the settings from this deployed stack, and not from the GUARD_ variables
    #[arg(long, global = true, value_name = "NAME", help_heading = "AWS")]
    pub(super) stack: Option<String>,
    /// The AWS profile, which may be an SSO one
    #[arg(long, global = true, value_name = "NAME", help_heading = "AWS")]
    pub(super) profile: Option<String>,
    /// The AWS region
    #[arg(long, global = true, help_heading = "AWS")]
    pub(super) region: Option<String>,
}

/// Settings as flags. A flag wins over the stack and the variables. A list is comma-separated, or its flag repeated.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Settings")]
pub(super) struct Flags {
    /// The Athena result locations [GUARD_WATCH]
    #[arg(long, value_name = "S3_PREFIXES")]
    pub(super) watch: Vec<String>,
    /// Other prefixes that queries write to [GUARD_DATA_LOCATIONS]
    #[arg(long, value_name = "S3_PREFIXES")]
    pub(super) data_locations: Vec<String>,
    /// Who may write results: role or user ARNs, unique ids, or '*' [GUARD_WRITERS]
    #[arg(long, value_name = "PRINCIPALS")]
    pub(super) writers: Vec<String>,
    /// The allowed workgroups [GUARD_WORKGROUPS]
    #[arg(long, value_name = "NAMES")]
    pub(super) workgroups: Vec<String>,
    #[command(flatten)]
    pub(super) vault: VaultFlags,
}

/// The settings of a command that reads only the vault.
#[derive(Clone, Debug, Default, clap::Args)]
pub(super) struct VaultFlags {
    /// The vault bucket [GUARD_VAULT]
    #[arg(long, value_name = "BUCKET", help_heading = "Settings")]
    pub(super) vault: Option<String>,
    /// The account that owns the buckets; by default, the caller's [GUARD_OWNER]
    #[arg(long, value_name = "ACCOUNT", help_heading = "Settings")]
    pub(super) owner: Option<String>,
}

impl From<VaultFlags> for Flags {
    fn from(vault: VaultFlags) -> Self {
        Self { vault, ..Self::default() }
    }
}

impl Flags {
    pub(super) fn apply(&self, settings: &mut Settings) -> anyhow::Result<()> {
        let given = [
            (config::WATCH, &self.watch[..]),
            (config::DATA_LOCATIONS, &self.data_locations),
            (config::WRITERS, &self.writers),
            (config::WORKGROUPS, &self.workgroups),
            (config::VAULT, self.vault.vault.as_slice()),
            (config::OWNER, self.vault.owner.as_slice()),
        ];
        for (name, values) in given.into_iter().filter(|(_, values)| !values.is_empty()) {
            // An unset shell variable must not lift a restriction.
            if values.concat().replace(',', "").trim().is_empty() {
                bail!("--{} is empty", name.trim_start_matches("GUARD_").to_lowercase().replace('_', "-"));
            }
            settings.set(name, &values.join(","));
        }
        Ok(())
    }
}

pub(super) struct Context {
    pub(super) session: Session,
    pub(super) settings: Settings,
    pub(super) stack: Option<Stack>,
    /// The account that owns the buckets.
    pub(super) owner: String,
    pub(super) cloud: Cloud,
}

impl Target {
    pub(super) async fn session(&self) -> anyhow::Result<Session> {
        Ok(Session::of_user(self.profile.as_deref(), self.region.as_deref()).await?)
    }

    pub(super) async fn open(&self, flags: &Flags) -> anyhow::Result<Context> {
        let session = self.session().await?;
        let stack = match &self.stack {
            Some(name) => Some(aws::stack::stack(&session, name).await?),
            None => None,
        };
        let mut settings = stack.as_ref().map_or_else(|| Ok(Settings::from_env()), settings_of)?;
        flags.apply(&mut settings)?;
        let owner = match settings.optional(config::OWNER, config::account)? {
            Some(owner) => owner,
            None => aws::stack::caller(&session).await?.account,
        };
        Ok(Context {
            cloud: session.cloud_across(BucketOwners::read(&settings, &owner)?),
            session,
            settings,
            stack,
            owner,
        })
    }
}

fn settings_of(stack: &Stack) -> anyhow::Result<Settings> {
    if !stack.outputs.contains_key("GuardWatch") {
        bail!("stack {} has no GuardWatch output: it is not manifest-guard, or is not deployed yet", stack.name);
    }
    let outputs = OUTPUTS.iter().filter_map(|(name, output)| Some((*name, stack.outputs.get(*output)?)));
    Ok(outputs.chain([(config::STACK, &stack.name)]).collect())
}

impl Context {
    pub(super) fn bucket(&self, name: &str) -> Bucket {
        Bucket::new(&self.session, name, &self.owner)
    }

    pub(super) fn vault(&self) -> anyhow::Result<Vault> {
        let bucket = self.settings.optional(config::VAULT, config::bucket)?;
        let bucket = bucket.context("this command reads the vault: pass --stack or --vault, or set GUARD_VAULT")?;
        Ok(Vault::new(self.cloud.store.clone(), &bucket))
    }

    pub(super) fn rules(&self) -> anyhow::Result<Rules> {
        let rules = Rules::read(&self.settings)?;
        if self.settings.text(config::VAULT).is_some() && !rules.has_writers() {
            bail!("{}: it must be set with a vault; pass --stack or --writers", config::WRITERS);
        }
        Ok(rules)
    }

    pub(super) fn sources(&self) -> anyhow::Result<Sources> {
        let vault = self.settings.optional(config::VAULT, config::bucket)?;
        Ok(Sources::new(self.cloud.clone(), vault.as_deref(), MEMORY_BUDGET))
    }
}
