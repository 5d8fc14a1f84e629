//! `manifest-guard selftest`: proves a deployed stack from the outside.

mod beliefs;
mod heartbeat;
mod overwrite;
mod queries;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use chrono::{TimeDelta, Utc};

use super::context::{Context, Flags, Target};
use super::output::note;
use crate::aws::stack::Stack;
use crate::config;
use crate::model::error::Error;
use crate::model::text::printable;
use crate::model::uri::S3Uri;

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Also send an alert, marked as a test, through every channel
    #[arg(long)]
    test_alert: bool,
    /// Also run six small queries, and check what the guard believes about Athena; needs a listed writer's credentials
    #[arg(long)]
    query: bool,
    /// Test only this result location [default: each; for --query, the first]
    #[arg(long, value_name = "S3_PREFIX", value_parser = config::location)]
    results: Option<S3Uri>,
    /// The workgroup for --query [default: the stack's first, or primary]
    #[arg(long, value_name = "NAME", requires = "query")]
    workgroup: Option<String>,
    /// The database in which --query creates and drops its tables
    #[arg(long, value_name = "NAME", default_value = "default", requires = "query")]
    database: String,
    /// Save what --query found to this new file, with no account ids or names, for a bug report
    #[arg(long, value_name = "FILE", requires = "query")]
    save: Option<PathBuf>,
    /// How long to wait for each step. A new notification rule can take five minutes to work
    #[arg(long, value_name = "SECONDS", default_value_t = 420, value_parser = clap::value_parser!(u64).range(1..=3600))]
    wait: u64,
}

struct Selftest<'a> {
    args: &'a Args,
    context: &'a Context,
    stack: &'a Stack,
    /// The result locations to test. There is at least one.
    locations: Vec<S3Uri>,
    /// Tells this run's heartbeats and tables from any other's.
    nonce: String,
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    target.stack.as_ref().context("selftest tests a deployed stack: pass --stack NAME")?;
    if args.query {
        note("--query needs a listed writer's credentials. It creates two tables, and removes them and their files.");
    }
    let context = target.open(&Flags::default()).await?;
    let mut locations = context.settings.list(config::WATCH, config::location)?;
    locations.retain(|location| args.results.as_ref().is_none_or(|asked| asked == location));
    if locations.is_empty() {
        bail!("--results: the stack's locations are {}", context.settings.text(config::WATCH).unwrap_or_default());
    }
    // The file is made first, so that a wrong path costs no query.
    let create = |path| File::create_new(path).with_context(|| format!("--save: cannot create {path:?}"));
    let file = args.save.as_ref().map(create).transpose()?;
    let test = Selftest {
        args: &args,
        stack: context.stack.as_ref().context("the stack was not read")?,
        locations,
        nonce: format!("{}_{}", Utc::now().timestamp_micros(), std::process::id()),
        context: &context,
    };
    let mut beliefs = Vec::new();
    let has_passed = test.steps(&mut beliefs).await;
    if let Some(file) = file {
        beliefs::save(file, &beliefs, test.stack.outputs.get("GuardVersion"))?;
    }
    Ok(if has_passed? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Selftest<'_> {
    async fn steps(&self, beliefs: &mut Vec<beliefs::Belief>) -> anyhow::Result<bool> {
        let mut has_passed = self.heartbeats().await?;
        if has_passed && self.args.test_alert {
            has_passed = print_failure(self.test_alert().await)?.is_some();
        }
        if has_passed && self.args.query {
            has_passed = self.queries(beliefs).await?;
        }
        Ok(has_passed)
    }

    fn output(&self, name: &str) -> anyhow::Result<&str> {
        self.stack.outputs.get(name).map(String::as_str).with_context(|| format!("the stack has no {name} output"))
    }

    fn wait(&self) -> Duration {
        Duration::from_secs(self.args.wait)
    }
}

/// Asks until there is an answer, or gives `None` after `limit`.
async fn poll<T, F>(limit: Duration, ask: impl Fn() -> F) -> Result<Option<T>, Error>
where
    F: Future<Output = Result<Option<T>, Error>>,
{
    let start = Instant::now();
    loop {
        match ask().await? {
            None if start.elapsed() < limit => tokio::time::sleep(POLL).await,
            answer => return Ok(answer),
        }
    }
}

/// Two services' clocks can disagree by more than a step takes, so a time is never shown as negative.
fn print_passed(took: TimeDelta, step: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "ok  {:>6} ms  {}", took.num_milliseconds().max(0), printable(step.as_ref()))
}

/// Gives `None` for a step that failed. A failure of the caller's own calls says nothing of the stack, and stays an error.
fn print_failure<T>(step: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match step {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is::<Error>() || error.is::<io::Error>() => Err(error),
        Err(error) => {
            writeln!(io::stdout(), "FAILED  {}", printable(&format!("{error:#}")))?;
            Ok(None)
        }
    }
}
