//! `manifest-guard verify`.

use std::io::{self, BufWriter, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, bail};
use futures_util::StreamExt;

use super::context::{self, Flags};
use super::output::{json_line, note};
use crate::aws;
use crate::judge::ReaderOptions;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::report::Report;
use crate::model::text::printable;
use crate::render::{self, Links};
use crate::verify::{DEFAULT_WAIT, Reply, Status, Target, Verifier};

const MAX_WAIT: Duration = Duration::from_secs(7 * 86_400);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 trusted, 1 untrusted or forged, 2 usage error or missing right, 3 unusable, \
    75 no answer yet. With many ids it is the first of 1, 2, 3 and 75 that any has.")]
pub(super) struct Args {
    /// Query ids or s3:// URIs of manifests or SELECT results; - reads them from standard input, one a line
    #[arg(required = true, value_name = "QUERY")]
    targets: Vec<String>,
    /// Print each report as one line of JSON
    #[arg(long, conflicts_with = "files")]
    json: bool,
    /// Print only the data files' URIs, and nothing unless all is trusted
    #[arg(long)]
    files: bool,
    /// How long to wait, in all, for the queries to end and for their seals [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = wait, allow_negative_numbers = true)]
    wait: Option<Duration>,
    /// Exit with 0 for a statement that leaves no result in the bucket: an Iceberg write, an INSERT of no rows
    #[arg(long)]
    allow_no_manifest: bool,
    /// Trust files whose writer nothing can show, such as those in an unversioned data bucket
    #[arg(long)]
    allow_unproven_files: bool,
    /// Say that these credentials started the query: its result must be theirs, and may need no wait
    #[arg(long)]
    own_query: bool,
    #[command(flatten)]
    settings: Flags,
}

fn wait(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let wait = seconds.or_else(|| humantime::parse_duration(text.trim()).ok());
    wait.filter(|wait| *wait <= MAX_WAIT).ok_or_else(|| "give seconds, or a span such as 5m, of at most 7 days".into())
}

fn exit_code(status: Status) -> u8 {
    match status {
        Status::Trusted => 0,
        Status::Untrusted => 1,
        Status::Denied => super::ERROR,
        Status::Unusable => 3,
        Status::Pending => super::NO_ANSWER,
    }
}

pub(super) async fn run(args: Args, target: &context::Target) -> anyhow::Result<ExitCode> {
    let targets = targets(&args.targets)?;
    let context = target.open(&args.settings).await?;
    let (rules, sources, links) = (context.rules()?, context.sources()?, Links::read(&context.settings)?);
    let mut options = ReaderOptions {
        allows_no_manifest: args.allow_no_manifest,
        allows_unproven_files: args.allow_unproven_files,
        ..ReaderOptions::default()
    };
    if args.own_query {
        let caller = aws::stack::caller(&context.session).await?;
        options.own_query = Some(Requester::new(PrincipalId::new(&caller.user_id)));
    }

    let verifier = Verifier::new(&sources, &rules, options, args.wait.unwrap_or(DEFAULT_WAIT));
    let mut replies = pin!(verifier.verify_all(&targets));
    let (mut out, mut worst, mut files) = (BufWriter::new(io::stdout()), Status::Trusted, Vec::new());
    while let Some(Reply { report, status }) = replies.next().await {
        worst = worst.max(status);
        if args.json {
            json_line(&mut out, &report)?;
        } else if status == Status::Denied {
            note_the_missing_right(&report);
        } else if !args.files {
            out.write_all(render::answer(&report, &links).as_bytes())?;
        } else if status == Status::Trusted {
            files.extend(report.files.into_iter().flatten().map(|file| file.uri));
        } else {
            render::answer(&report, &links).lines().for_each(note);
        }
        out.flush()?;
    }
    if worst == Status::Trusted {
        print_files(&mut out, &files)?;
    }
    Ok(ExitCode::from(exit_code(worst)))
}

/// It must not read as a verdict, since nothing is known of the result.
fn note_the_missing_right(report: &Report) {
    note(format!("error: these credentials lack a right that verify needs for {}", render::subject(report)));
    report.findings.iter().for_each(|finding| note(format!("  {}", finding.message)));
    note("  The stack's ReaderPolicyArn has all that a reader needs. Nothing is known to be wrong with the result.");
}

fn print_files(out: &mut impl Write, uris: &[String]) -> anyhow::Result<()> {
    // A program needs each key as it is. A terminal must not be sent one that could drive it.
    let is_for_a_person = io::IsTerminal::is_terminal(&io::stdout());
    for uri in uris {
        if is_for_a_person {
            writeln!(out, "{}", printable(uri))?;
        } else {
            writeln!(out, "{uri}")?;
        }
    }
    Ok(out.flush()?)
}

fn targets(arguments: &[String]) -> anyhow::Result<Vec<Target>> {
    let mut targets = Vec::new();
    for argument in arguments {
        if argument != "-" {
            targets.push(argument.parse()?);
            continue;
        }
        let input = io::read_to_string(io::stdin()).context("standard input is not UTF-8 text")?;
        // The AWS CLI's `--output text` puts tabs between ids.
        for (number, line) in (1..).zip(input.trim_start_matches('\u{feff}').lines()) {
            for item in line.split(['\t', '\r']).filter(|item| !item.trim().is_empty()) {
                targets.push(item.parse().with_context(|| format!("line {number} of standard input"))?);
            }
        }
    }
    // Success with nothing verified would let a pipeline go on after the step that lists the ids has failed.
    if targets.is_empty() {
        bail!("standard input names no query");
    }
    Ok(targets)
}
