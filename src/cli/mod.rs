//! The command line: one module a command.

mod audit;
mod context;
mod init;
mod output;
mod policy;
mod reports;
mod scan;
mod selftest;
mod show;
mod verify;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::context::Target;
use crate::model::error::Error;
use crate::model::text::printable;

/// The exit status of a usage or configuration error, and of anything else that keeps a command from its answer.
const ERROR: u8 = 2;
/// The exit status that says to try again: `EX_TEMPFAIL`.
const NO_ANSWER: u8 = 75;

/// Catches forged Athena data manifests, and says whether one can be trusted.
#[derive(Parser)]
#[command(name = "manifest-guard", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Say whether a query's result, a folder or a table can be trusted, and list its files
    Verify(verify::Args),
    /// Verify the manifests and SELECT results that are already in a bucket; needs no deployment
    Scan(scan::Args),
    /// Find the account's Athena settings and write samconfig.toml
    Init(init::Args),
    /// Print or apply the bucket policy that locks the publish path
    Policy(policy::Args),
    /// Check each control, and say how to fix those that fail
    Audit(audit::Args),
    /// Prove the deployed path from the bucket to the topics
    Selftest(selftest::Args),
    /// List what the guard has reported
    Reports(reports::Args),
    /// Show one report or query: its writes, the forgery's diff, and the next step
    Show(show::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // A usage error repeats the argument, which may be a stranger's text.
        Err(error) if error.use_stderr() => {
            error.render().to_string().split_terminator('\n').for_each(output::note);
            return ExitCode::from(ERROR);
        }
        Err(help) => help.exit(),
    };
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let status = runtime.block_on(run(cli));
        // Reads that turned out not to be needed are not waited for.
        runtime.shutdown_background();
        status
    };
    run().unwrap_or_else(|error| {
        // A reader such as `head` that has seen enough needs no message. The status is still not success.
        if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            let lines: Vec<_> = format!("error: {error:#}").split('\n').map(printable).collect();
            let _ = writeln!(std::io::stderr(), "{}", lines.join("\n  "));
        }
        let is_transient = error.downcast_ref().is_some_and(Error::is_transient);
        ExitCode::from(if is_transient { NO_ANSWER } else { ERROR })
    })
}

async fn run(Cli { command, target }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Verify(args) => Box::pin(verify::run(args, &target)).await,
        Command::Scan(args) => Box::pin(scan::run(args, &target)).await,
        Command::Init(args) => Box::pin(init::run(args, &target)).await,
        Command::Policy(args) => Box::pin(policy::run(args, &target)).await,
        Command::Audit(args) => Box::pin(audit::run(args, &target)).await,
        Command::Selftest(args) => Box::pin(selftest::run(args, &target)).await,
        Command::Reports(args) => Box::pin(reports::run(args, &target)).await,
        Command::Show(args) => Box::pin(show::run(args, &target)).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "manifest-guard", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
