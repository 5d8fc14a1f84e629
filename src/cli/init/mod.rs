//! `manifest-guard init`.

mod difference;
mod find;
mod interview;
mod lists;
mod locations;
mod next_steps;
pub(super) mod prompt;
pub(super) mod roster;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail};

use self::difference::Difference;
use self::interview::Interview;
use self::lists::Lists;
use self::next_steps::NextSteps;
use super::context::Target;
use super::output::note;
use crate::aws;
use crate::aws::sdk::Session;
use crate::bucket::samconfig::SamConfig;
use crate::bucket::warnings;
use crate::config::stack::{self, DataBucket, Destination, Locations, Parameters};
use crate::config::{self, Parser, Settings};
use crate::model::arn::partition_of;
use crate::model::error::Error;
use crate::model::text::printable;

const DEFAULT_STACK: &str = "manifest-guard";

#[derive(clap::Args)]
#[command(after_help = "--stack names the stack to deploy (manifest-guard by default). `none` empties a list.")]
pub(super) struct Args {
    /// The KMS keys that encrypt results
    #[arg(long, value_name = "KEYS")]
    kms_keys: Vec<String>,
    /// Where to send alerts
    #[arg(long, value_name = "ADDRESS")]
    alert_email: Option<String>,
    /// What the guard may do to the buckets
    #[arg(long, ignore_case = true, value_parser = ["alert", "quarantine", "strict"])]
    mode: Option<String>,
    /// How the events of the locations given, or else of all, reach the guard [default: bucket, or a topic that gets them]
    #[arg(long, ignore_case = true, value_parser = ["bucket", "topic", "none"])]
    attach: Option<String>,
    /// The SNS topic that gets those events
    #[arg(long, value_name = "ARN", value_parser = config::topic)]
    event_topic: Option<String>,
    /// Ask nothing: take what was found for each question that no flag answers
    #[arg(long, short)]
    yes: bool,
    /// The file to write or update
    #[arg(long, value_name = "FILE", default_value = "samconfig.toml")]
    config_file: PathBuf,
    /// The environment in that file, for a second stack
    #[arg(long, value_name = "NAME", default_value = "default")]
    config_env: String,
    #[command(flatten)]
    lists: Lists,
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let path = &args.config_file;
    let untouched = || format!("{} was left as it is", path.display());
    let old_text = read_if_there(path).with_context(untouched)?;
    let config = SamConfig::parse(old_text.as_deref().unwrap_or_default(), &args.config_env).with_context(untouched)?;
    let stack = stack_name(&config, target).with_context(untouched)?;
    let kept = |flag: &Option<String>, name| flag.clone().or_else(|| config.setting(name).map(Into::into));
    let target =
        Target { stack: None, profile: kept(&target.profile, "profile"), region: kept(&target.region, "region") };
    let session = target.session().await?;
    let destination = Destination {
        stack,
        partition: partition_of(session.region()).to_owned(),
        region: session.region().to_owned(),
        account: aws::stack::caller(&session).await?.account,
    };

    let mut values = config.parameters.clone();
    if values.is_empty() {
        values = deployed_parameters(&session, &destination.stack).await?;
    }
    if args.lists.is_a_change() && !is_ours(&values) {
        bail!("neither {} nor a stack {} has anything to change", path.display(), destination.stack);
    }
    let before = Settings::from_iter(&values);
    let answers = Interview::begin(&args, &before, &session, &destination).await.answers().await?;
    values.extend(answers.parameters.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
    let built_for = read_if_there(&path.with_file_name("dist").join("architecture"))?;
    values.extend(built_for.as_ref().map(|name| (stack::ARCHITECTURE.to_owned(), name.trim().to_owned())));
    let after = Settings::from_iter(&values);
    let checked = Parameters::read(&after, &destination).map_err(|bad| anyhow!("the parameter {bad}"));
    warn_of_buckets(&session, &checked.with_context(untouched)?.locations, &destination.account).await;

    let difference = Difference::between(&before, &after, values.keys())?;
    write!(io::stdout(), "{difference}")?;
    lists::confirm(&answers.unasked_drops, args.yes || args.lists.is_a_change()).with_context(untouched)?;

    let mut settings = vec![("stack_name", destination.stack.as_str()), ("region", session.region())];
    settings.extend(target.profile.as_deref().map(|profile| ("profile", profile)));
    let parameters: Vec<_> = values.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
    let new_text = config.updated(&settings, &parameters).with_context(untouched)?;
    let written = write(path, old_text.as_deref(), &new_text);
    let written = written.with_context(|| format!("cannot write {}", path.display()))?;

    let next = NextSteps {
        args: &args,
        destination: &destination,
        profile: target.profile.as_deref(),
        needs_build: built_for.is_none() && path.with_file_name("Cargo.toml").exists(),
        difference: &difference,
        rules_to_add: &answers.rules_to_add,
    };
    writeln!(io::stdout(), "{} Next:", printable(&written))?;
    for step in next.lines()? {
        writeln!(io::stdout(), "  {}", printable(&step))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Where there is no file, a deployed stack's parameters are the starting point, so that none is lost by accident.
async fn deployed_parameters(session: &Session, name: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let mut parameters = match aws::stack::stack(session, name).await {
        Ok(stack) if is_ours(&stack.parameters) => stack.parameters,
        // CloudFormation answers with a validation error when there is no such stack.
        Ok(_) | Err(Error::Permanent(_)) => return Ok(BTreeMap::new()),
        Err(error @ Error::Denied { .. }) => {
            note(format!("warning: the parameters of a deployed stack may be missed: {error}"));
            return Ok(BTreeMap::new());
        }
        Err(error) => return Err(error.into()),
    };
    note(format!("Starting from the parameters of the deployed stack {name}."));
    parameters.retain(|_, value| !value.is_empty());
    Ok(parameters)
}

async fn warn_of_buckets(session: &Session, locations: &Locations, account: &str) {
    let watched: Vec<_> = locations.results.iter().map(|location| location.prefix.clone()).collect();
    let is_own = |bucket: &&DataBucket| bucket.owner.as_deref().is_none_or(|owner| owner == account);
    let (own, foreign): (Vec<_>, Vec<_>) = locations.data_buckets.iter().partition(is_own);
    let own: Vec<_> = own.into_iter().map(DataBucket::root).collect();
    for warning in warnings::before_deploying(session, account, &watched, &own).await {
        note(format!("warning: {warning}"));
    }
    for DataBucket { name, .. } in foreign {
        note(format!(
            "The bucket {name} is another account's. It needs versioning, and its policy must allow s3:ListBucket and \
             s3:ListBucketVersions to the stack's GuardRoleArn and VerifyRoleArn."
        ));
    }
}

fn is_ours(parameters: &BTreeMap<String, String>) -> bool {
    [stack::RESULT_LOCATIONS, stack::RESULTS_BUCKET].into_iter().any(|name| parameters.contains_key(name))
}

fn parsed<T>(text: &str, parser: Parser<T>) -> anyhow::Result<T> {
    parser(text).map_err(|problem| anyhow!("{text:?} {problem}"))
}

/// Deploying this template under another application's stack name would replace that application.
fn stack_name(config: &SamConfig, target: &Target) -> anyhow::Result<String> {
    let (asked, present) = (target.stack.as_deref(), config.setting("stack_name"));
    let is_ours = is_ours(&config.parameters);
    let meant = asked.or(present.filter(|_| is_ours)).unwrap_or(DEFAULT_STACK);
    if present.is_some_and(|present| present != meant) || !(is_ours || config.parameters.is_empty()) {
        bail!("it configures another stack: pass --config-env NAME to add this one beside it");
    }
    parsed(meant, stack::stack_name).context("--stack")
}

fn read_if_there(path: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some),
    }
}

/// Copies the old file to a free name first, and says what it did.
fn write(path: &Path, old: Option<&str>, new: &str) -> anyhow::Result<String> {
    if read_if_there(path)?.as_deref() != old {
        bail!("it changed while the questions were open: run this again");
    }
    let kept = match old {
        Some(old) if old == new => return Ok(format!("{} needs no change.", path.display())),
        Some(_) => {
            let names = (1..).map(|number| path.with_added_extension(format!("{number}.bak")));
            let backup = names.into_iter().find(|name| !name.exists()).context("no name is free for a copy")?;
            fs::copy(path, &backup)?;
            format!(", and kept the old one as {}", backup.display())
        }
        None => String::new(),
    };
    fs::write(path, new)?;
    if old.is_none() && ["yaml", "yml"].iter().any(|other| path.with_extension(other).exists()) {
        note(format!("warning: sam now reads {} and not the YAML file beside it.", path.display()));
    }
    Ok(format!("Wrote {}{kept}.", path.display()))
}
