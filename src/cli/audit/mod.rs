//! `manifest-guard audit`.

mod athena;
mod reads;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use chrono::Utc;
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use strum::VariantArray;

use super::context::{Flags, Target};
use super::output::{json_line, since};
use crate::Time;
use crate::bucket::audit::{Control, Row, Status};
use crate::config;
use crate::model::error::Error;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 1 if a control fails, else 2 if a call was refused, else 75 if AWS did not \
                        answer, else 0.")]
pub(super) struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Leave out these controls
    #[arg(long, value_name = "CONTROLS", value_delimiter = ',',
          value_parser = PossibleValuesParser::new(Control::VARIANTS.iter().map(|control| control.into_str())))]
    skip: Vec<String>,
    /// A role that `policy --allow-direct` exempts on purpose
    #[arg(long, value_name = "ROLE")]
    allow_direct: Vec<String>,
    /// Workgroups that this stack leaves out on purpose
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = |name: &str| config::workgroup(name.trim()))]
    ignore_workgroups: Vec<String>,
    /// The key of the tag that classifies a bucket [default: any with "classification" or "sensitivity" in it]
    #[arg(long, value_name = "KEY")]
    classification_tag: Option<String>,
    /// How far back to look for queries
    #[arg(long, value_name = "SPAN", default_value = "7d", value_parser = since)]
    since: Time,
    /// The most queries to look at in each workgroup
    #[arg(long, value_name = "COUNT", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    queries: u16,
    #[command(flatten)]
    settings: Flags,
}

impl Args {
    fn skips(&self, control: Control) -> bool {
        self.skip.iter().any(|skipped| skipped == control.into_str())
    }
}

/// The object that `--json` prints.
#[derive(Serialize)]
struct AuditReport<'a> {
    time: Time,
    account: &'a str,
    region: &'a str,
    stack: Option<&'a str>,
    /// The deployed release, which an older stack does not say.
    version: Option<&'a str>,
    cli_version: &'static str,
    mode: Option<&'a str>,
    summary: Counts,
    skipped: &'a [String],
    controls: &'a [Row],
}

#[derive(Serialize)]
struct Counts {
    pass: usize,
    fail: usize,
    unknown: usize,
}

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let context = target.open(&args.settings).await?;
    let mut rows = reads::audit(&args, &context).await?;
    rows.retain(|row| !args.skips(row.control));
    rows.sort_by_key(|row| row.control);
    let count = |status| rows.iter().filter(|row| row.outcome.status == status).count();
    let stack = context.stack.as_ref();
    let report = AuditReport {
        time: Utc::now(),
        account: &context.owner,
        region: context.session.region(),
        stack: stack.map(|stack| stack.name.as_str()),
        version: stack.and_then(|stack| stack.outputs.get("GuardVersion")).map(String::as_str),
        cli_version: env!("CARGO_PKG_VERSION"),
        mode: context.settings.text(config::MODE),
        summary: Counts { pass: count(Status::Pass), fail: count(Status::Fail), unknown: count(Status::Unknown) },
        skipped: &args.skip,
        controls: &rows,
    };
    if args.json {
        json_line(&mut io::stdout(), &report)?;
    } else {
        io::stdout().write_all(text::render(&report).as_bytes())?;
    }
    let errors: Vec<&Error> = rows.iter().filter_map(|row| row.error.as_ref()).collect();
    Ok(if report.summary.fail > 0 {
        ExitCode::FAILURE
    } else if errors.is_empty() {
        ExitCode::SUCCESS
    } else if errors.iter().all(|error| error.is_transient()) {
        ExitCode::from(super::NO_ANSWER)
    } else {
        ExitCode::from(super::ERROR)
    })
}
