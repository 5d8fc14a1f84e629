//! `manifest-guard audit`.

mod reads;

use std::io::{self, Write};
use std::process::ExitCode;
use strum::VariantArray;

use chrono::Utc;
use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use serde_json::json;

use super::context::{Flags, Target};
use super::output::{json_line, since, table};
use crate::Time;
use crate::bucket::audit::{Control, Row, Status};
use crate::model::text::printable;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 1 if a control fails, else 2 if AWS would not answer for one, else 0.")]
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

pub(super) async fn run(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let context = target.open(&args.settings).await?;
    let mut rows = reads::audit(&args, &context).await?;
    rows.retain(|row| !args.skip.iter().any(|skipped| skipped == row.control.into_str()));
    rows.sort_by_key(|row| row.control);
    let count = |status| rows.iter().filter(|row| row.outcome.status == status).count();
    let [pass, fail, unknown] = [Status::Pass, Status::Fail, Status::Unknown].map(count);
    let mut out = io::stdout();
    if args.json {
        let summary = json!({"pass": pass, "fail": fail, "unknown": unknown});
        json_line(&mut out, &json!({"time": Utc::now(), "summary": summary, "skipped": args.skip, "controls": rows}))?;
    } else {
        print(&mut out, &rows)?;
        writeln!(out, "\n{pass} pass, {fail} fail, {unknown} unknown")?;
    }
    Ok(match fail {
        0 if rows.iter().any(|row| row.unread) => ExitCode::from(super::ERROR),
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

fn print(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let cells = rows.iter().map(|Row { control, subject, outcome, supports, .. }| {
        let status = if outcome.status == Status::Fail { "FAIL" } else { outcome.status.into_str() };
        [status.into(), control.to_string(), subject.clone(), supports.join(", "), outcome.detail.clone()]
    });
    writeln!(out, "{}", table(&["STATUS", "CONTROL", "SUBJECT", "SUPPORTS", "DETAIL"], cells))?;
    let fixes =
        rows.iter().filter_map(|row| Some((row.outcome.fix.as_deref()?, row.control))).chunk_by(|(fix, _)| *fix);
    for (fix, controls) in &fixes {
        writeln!(out, "\n{}:\n  {}", controls.map(|(_, control)| control).dedup().join(", "), printable(fix))?;
    }
    Ok(())
}
