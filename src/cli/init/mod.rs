//! `manifest-guard init`.

mod find;
mod interview;
pub(super) mod prompt;
pub(super) mod roster;

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail};

use self::interview::Interview;
use super::context::Target;
use super::output::{note, table};
use crate::bucket::parameter;
use crate::bucket::samconfig::SamConfig;
use crate::config::{self, Parser};
use crate::model::text::printable;

const DEFAULT_STACK: &str = "manifest-guard";

#[derive(clap::Args)]
#[command(after_help = "--stack names the stack to deploy (manifest-guard by default). `none` empties a list.")]
pub(super) struct Args {
    /// The Athena result location to guard
    #[arg(long, alias = "watch", value_name = "S3_PREFIX")]
    results: Option<String>,
    /// Who runs queries there: names or ARNs of roles and users, unique ids, or '*'
    #[arg(long, value_name = "PRINCIPALS")]
    writers: Vec<String>,
    /// Who else may read manifests; needs a trail of the bucket's data events
    #[arg(long, value_name = "PRINCIPALS")]
    readers: Vec<String>,
    /// The only workgroups that may write there
    #[arg(long, value_name = "NAMES")]
    workgroups: Vec<String>,
    /// The buckets that queries write data to, outside the result location
    #[arg(long, value_name = "BUCKETS")]
    data_buckets: Vec<String>,
    /// The KMS keys that encrypt results
    #[arg(long, value_name = "KEYS")]
    kms_keys: Vec<String>,
    /// Where to send alerts
    #[arg(long, value_name = "ADDRESS")]
    alert_email: Option<String>,
    /// What the guard may do to the bucket
    #[arg(long, ignore_case = true, value_parser = ["alert", "quarantine", "strict"])]
    mode: Option<String>,
    /// How events reach the guard [default: bucket, or topic if one gets them already]
    #[arg(long, ignore_case = true, value_parser = ["bucket", "topic", "none"])]
    attach: Option<String>,
    /// The SNS topic that gets the bucket's events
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
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let path = &args.config_file;
    let untouched = || format!("{} was left as it is", path.display());
    let old = read_if_there(path).with_context(untouched)?;
    let config = SamConfig::parse(old.as_deref().unwrap_or_default(), &args.config_env).with_context(untouched)?;
    let stack = stack_name(&config, target).with_context(untouched)?;
    let kept = |flag: &Option<String>, name| flag.clone().or_else(|| config.setting(name).map(Into::into));
    let target =
        Target { stack: None, profile: kept(&target.profile, "profile"), region: kept(&target.region, "region") };
    let session = target.session().await?;

    let mut parameters = Interview::begin(&args, &config.parameters, &session).await?.parameters(&stack).await?;
    let built_for = read_if_there(&path.with_file_name("dist").join("architecture"))?;
    parameters.extend(built_for.as_ref().map(|name| ("Architecture", name.trim().to_owned())));
    let mut settings = vec![("stack_name", stack.as_str()), ("region", session.region())];
    settings.extend(target.profile.as_deref().map(|profile| ("profile", profile)));
    let new = config.updated(&settings, &parameters).with_context(untouched)?;
    let written = write(path, old.as_deref(), &new).with_context(|| format!("cannot write {}", path.display()))?;

    let mut out = io::stdout();
    let rows = parameters.iter().map(|(name, value)| [*name, value]);
    writeln!(out, "{}\n\n{} Next:", table(&["PARAMETER", "VALUE"], rows), printable(&written))?;
    if built_for.is_none() {
        writeln!(out, "  make dist")?;
    }
    let file = path.display().to_string();
    let choices = [("--config-file", file.as_str(), "samconfig.toml"), ("--config-env", &args.config_env, "default")];
    let deploy =
        choices.into_iter().filter(|(_, value, default)| value != default).map(|(flag, value, _)| (flag, value));
    let place = ["--stack", "--region", "--profile"].into_iter().zip(settings.iter().map(|(_, value)| *value));
    writeln!(out, "  {}", command("sam deploy", deploy)?)?;
    writeln!(out, "  {}", command("manifest-guard selftest", place.clone())?)?;
    writeln!(out, "  {}", command("manifest-guard policy --apply", place)?)?;
    Ok(ExitCode::SUCCESS)
}

fn command<'a>(start: &str, flags: impl Iterator<Item = (&'a str, &'a str)>) -> anyhow::Result<String> {
    Ok(printable(&shlex::try_join(start.split(' ').chain(flags.flat_map(|(flag, value)| [flag, value])))?))
}

fn parsed<T>(text: &str, parser: Parser<T>) -> anyhow::Result<T> {
    parser(text).map_err(|problem| anyhow!("{text:?} {problem}"))
}

/// Deploying this template under another application's stack name would replace that application.
fn stack_name(config: &SamConfig, target: &Target) -> anyhow::Result<String> {
    let (asked, present) = (target.stack.as_deref(), config.setting("stack_name"));
    let is_ours = config.parameters.contains_key("ResultsBucket");
    let meant = asked.or(present.filter(|_| is_ours)).unwrap_or(DEFAULT_STACK);
    if present.is_some_and(|present| present != meant) || !(is_ours || config.parameters.is_empty()) {
        bail!("it configures another stack: pass --config-env NAME to add this one beside it");
    }
    parsed(meant, parameter::stack).context("--stack")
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
