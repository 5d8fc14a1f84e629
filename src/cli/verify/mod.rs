//! `manifest-guard verify`.

mod dbt;
mod targets;

use std::cell::Cell;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use futures_util::{StreamExt, stream};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use self::targets::Group;
use super::context::{self, Flags};
use super::output::{json_line, note, since};
use crate::Time;
use crate::aws;
use crate::aws::glue::Glue;
use crate::gather::folder::Progress;
use crate::judge::ReaderOptions;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::report::Report;
use crate::model::text::printable;
use crate::render::{self, Links};
use crate::verify::{DEFAULT_WAIT, FolderOptions, FolderVerifier, Reply, Status, Verifier};

const MAX_WAIT: Duration = Duration::from_secs(7 * 86_400);
/// It is ample for a folder at the limits.
const TIME_FOR_A_FOLDER: Duration = Duration::from_secs(30 * 60);

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 trusted, 1 untrusted or forged, 2 usage error or missing right, 3 unusable, \
    75 no answer yet. With many ids it is the first of 1, 2, 3 and 75 that any has.")]
pub(super) struct Args {
    /// Query ids, or s3:// URIs of manifests, SELECT results or folders/; - reads them from standard input, one a line
    #[arg(required_unless_present_any = ["table", "dbt"], value_name = "QUERY")]
    targets: Vec<String>,
    /// Verify every file of this Hive table; repeat it for more, or give - for standard input
    #[arg(long, value_name = "DATABASE.TABLE")]
    table: Vec<String>,
    /// Verify the tables in dbt's target/run_results.json; those that are empty or not covered are only listed
    #[arg(long, value_name = "FILE", conflicts_with_all = ["targets", "table", "files"])]
    dbt: Option<PathBuf>,
    /// In a folder or table, take files from before this time as they are: a date, or a span such as 90d
    #[arg(long, value_name = "TIME", value_parser = since)]
    since: Option<Time>,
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

impl Args {
    fn check_against(&self, has_folders: bool) -> anyhow::Result<()> {
        if has_folders && self.own_query {
            bail!("--own-query is for a query: to demand one writer of a folder or table, pass --writers");
        }
        if !has_folders && self.since.is_some() {
            bail!("--since is for a folder or a table, and none is given");
        }
        if self.since.is_some_and(|since| since > chrono::Utc::now()) {
            bail!("--since is in the future, so no file would be checked");
        }
        Ok(())
    }
}

/// It is drawn only if standard error is a terminal.
fn progress_bar() -> anyhow::Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{spinner} {msg} files listed {bar:30} {human_pos} of {human_len} queries")?;
    let bar = ProgressBar::new(0).with_style(style).with_message("0").with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    Ok(bar)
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
    let groups = targets::groups(&args.targets, &args.table, args.dbt.as_deref())?;
    let has_folders = groups.iter().any(|group| matches!(group, Group::Folders(_)));
    args.check_against(has_folders)?;
    let context = target.open(&args.settings).await?;
    if has_folders {
        context.vault()?;
    }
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

    let (glue, bar) = (Glue::new(&context.session), if has_folders { progress_bar()? } else { ProgressBar::hidden() });
    let files_listed = Cell::new(0);
    let progress = |progress: Progress| match progress {
        Progress::FilesListed(count) => {
            files_listed.set(files_listed.get() + count);
            bar.set_message(HumanCount(files_listed.get() as u64).to_string());
        }
        Progress::QueriesFound(count) => bar.inc_length(count as u64),
        Progress::QueryRead => bar.inc(1),
    };
    let folder_options = FolderOptions {
        catalog: Some(&glue),
        since: args.since,
        allows_nothing_to_verify: args.dbt.is_some(),
        grace: TIME_FOR_A_FOLDER,
        progress: &progress,
        ..FolderOptions::default()
    };
    let verifier = Verifier::new(&sources, &rules, options, args.wait.unwrap_or(DEFAULT_WAIT));
    let folder_verifier = FolderVerifier::new(&verifier, folder_options);
    let mut replies = pin!(stream::iter(&groups).flat_map(|group| match group {
        Group::Results(targets) => verifier.verify_all(targets).left_stream(),
        Group::Folders(targets) => folder_verifier.verify_all(targets).right_stream(),
    }));

    let (mut out, mut worst, mut files) = (BufWriter::new(io::stdout()), Status::Trusted, Vec::new());
    while let Some(Reply { report, status }) = replies.next().await {
        worst = worst.max(status);
        bar.suspend(|| {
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
            out.flush()
        })?;
    }
    bar.finish_and_clear();
    if worst == Status::Trusted {
        print_files(&mut out, &files)?;
    }
    Ok(ExitCode::from(exit_code(worst)))
}

/// It must not read as a verdict, since nothing is known of the result.
fn note_the_missing_right(report: &Report) {
    note(format!("error: these credentials lack a right that verify needs for {}", render::subject(report)));
    report.findings.iter().for_each(|finding| note(format!("  {}", finding.message)));
    note(
        "  It needs athena:GetQueryExecution and BatchGetQueryExecution; s3:GetObject on manifests and the vault; \
         s3:ListBucket, ListBucketVersions and GetBucketOwnershipControls; iam:ListRoles and ListUsers; and for a \
         table glue:GetTable and GetPartitions.",
    );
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
