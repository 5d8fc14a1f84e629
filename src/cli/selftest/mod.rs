//! `manifest-guard selftest`: proves a deployed stack from the outside.

mod heartbeat;
mod query;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context as _;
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
    /// Also run a one-row CTAS and try to overwrite its manifest; needs a listed writer's credentials
    #[arg(long)]
    query: bool,
    /// The workgroup for --query [default: the stack's first, or primary]
    #[arg(long, value_name = "NAME", requires = "query")]
    workgroup: Option<String>,
    /// The database in which --query creates and drops its table
    #[arg(long, value_name = "NAME", default_value = "default", requires = "query")]
    database: String,
    /// How long to wait for each step
    #[arg(long, value_name = "SECONDS", default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=3600))]
    wait: u64,
}

struct Selftest<'a> {
    args: &'a Args,
    context: &'a Context,
    stack: &'a Stack,
    watch: S3Uri,
    /// Tells this run's heartbeat and table from any other's.
    nonce: String,
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    target.stack.as_ref().context("selftest tests a deployed stack: pass --stack NAME")?;
    if args.query {
        note("--query needs a listed writer's credentials. It creates and drops a table, and may raise a real alert.");
    }
    let context = target.open(&Flags::default()).await?;
    let test = Selftest {
        args: &args,
        stack: context.stack.as_ref().context("the stack was not read")?,
        watch: context.settings.required(config::WATCH, config::location)?,
        nonce: format!("{}_{}", Utc::now().timestamp_micros(), std::process::id()),
        context: &context,
    };
    let steps = async {
        test.heartbeat().await?;
        if args.query { test.query().await } else { Ok(()) }
    };
    match steps.await {
        Ok(()) => Ok(ExitCode::SUCCESS),
        // The caller's own calls failed, which says nothing about the stack.
        Err(error) if error.is::<Error>() || error.is::<io::Error>() => Err(error),
        Err(error) => {
            writeln!(io::stdout(), "FAILED  {}", printable(&format!("{error:#}")))?;
            Ok(ExitCode::FAILURE)
        }
    }
}

impl Selftest<'_> {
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
fn passed(took: TimeDelta, step: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "ok  {:>6} ms  {}", took.num_milliseconds().max(0), printable(step.as_ref()))
}
