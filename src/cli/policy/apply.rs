//! `policy --apply`: show what would change and for whom, ask, save the old policies, put the new ones, and try them.
//! If any step fails, every bucket gets its old policy back.

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context as _, bail};
use chrono::Utc;
use futures_util::future::join_all;
use futures_util::try_join;
use itertools::Itertools;
use similar::TextDiff;

use super::plan::Plan;
use super::trial::Trial;
use super::{Args, stopped};
use crate::aws;
use crate::bucket::document::Document;
use crate::bucket::lock::{LocationType, Lock, Scope};
use crate::cli::context::Context;
use crate::cli::init::prompt;
use crate::cli::init::roster::Roster;
use crate::cli::output::note;
use crate::model::account::Workgroup;
use crate::model::error::Error;
use crate::model::text::printable;

pub(super) async fn run(
    args: &Args,
    context: &Context,
    roster: &Roster<'_>,
    plans: Vec<Plan>,
) -> anyhow::Result<ExitCode> {
    let (unchanged, plans): (Vec<_>, Vec<_>) = plans.into_iter().partition(|it| it.new.means_the_same_as(&it.old));
    for plan in unchanged {
        writeln!(io::stdout(), "The policy of {} needs no change.", plan.bucket.name())?;
    }
    if plans.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    plans.iter().try_for_each(show_difference)?;
    let locks = plans.iter().flat_map(locks_on_writes).collect_vec();
    let mut workgroups = Vec::new();
    if !locks.is_empty() {
        ((), workgroups) =
            try_join!(stopped::print(args, context, roster, &locks), safe_workgroups(args, context, &locks))?;
    }
    let names = plans.iter().map(|plan| plan.bucket.name()).join(", ");
    let buckets = format!("the {} {names}", if plans.len() == 1 { "bucket" } else { "buckets" });
    if !args.apply.yes && !prompt::confirm(&format!("Apply this to {buckets}?"))? {
        note("Nothing was changed.");
        return Ok(ExitCode::FAILURE);
    }

    let trials = plans.iter().map(|plan| Trial::before(args, context, roster, locks_on_writes(plan), &workgroups));
    let trials = join_all(trials).await.into_iter().flatten_ok().collect::<anyhow::Result<Vec<_>>>()?;
    // S3 has no conditional put of a policy, and the question may have stood for long.
    for plan in &plans {
        if !Document::read(&plan.bucket).await?.means_the_same_as(&plan.old) {
            let name = plan.bucket.name();
            bail!("the policy of {name} has changed since it was read, so nothing was applied: run this again");
        }
    }
    plans.iter().try_for_each(|plan| save_old(plan, args, context))?;
    for (index, plan) in plans.iter().enumerate() {
        if let Err(error) = plan.bucket.set_policy(text_of(&plan.new, Document::compact)).await {
            // A put whose answer was lost may have taken effect.
            put_back(&plans[..=index]).await.with_context(|| error.to_string())?;
            return Err(error).context("nothing was applied");
        }
    }
    // From here on, a closed pipe must not keep a broken lock from being taken back.
    let _ = writeln!(io::stdout(), "Applied to {buckets}.");
    if !trials.is_empty() {
        tokio::time::sleep(Duration::from_secs(args.apply.query_delay.into())).await;
    }
    let failures = join_all(trials.iter().map(Trial::after)).await.into_iter().filter_map(Result::err).collect_vec();
    if failures.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    failures.iter().for_each(note);
    put_back(&plans).await?;
    note(format!("The old policy is back on {buckets}."));
    Ok(ExitCode::FAILURE)
}

fn locks_on_writes(plan: &Plan) -> Vec<&Lock> {
    plan.locks.iter().filter(|lock| lock.options.scope != Scope::None).collect()
}

/// Tries every bucket, whatever becomes of the others.
async fn put_back(plans: &[Plan]) -> anyhow::Result<()> {
    let put_back_one = async |plan: &Plan| {
        let present = Document::read(&plan.bucket).await?;
        if present.means_the_same_as(&plan.old) {
            return Ok(());
        }
        if !present.means_the_same_as(&plan.new) {
            return Err(Error::Permanent("somebody else has changed it since".into()));
        }
        plan.bucket.set_policy(plan.old_text.clone()).await
    };
    let outcomes = plans.iter().zip(join_all(plans.iter().map(put_back_one)).await);
    let mut failures =
        outcomes.filter_map(|(plan, outcome)| Some(format!("{} ({})", plan.bucket.name(), outcome.err()?)));
    match failures.join(", ") {
        failures if failures.is_empty() => Ok(()),
        failures => bail!("the old policy could NOT be put back on {failures}: go back by hand, as printed above"),
    }
}

fn show_difference(plan: &Plan) -> io::Result<()> {
    let [old, new] = [&plan.old, &plan.new].map(|policy| text_of(policy, Document::pretty).unwrap_or_default());
    let [old_name, new_name] = ["present", "new"].map(|age| format!("{age} policy of {}", plan.bucket.name()));
    let difference = TextDiff::from_lines(&old, &new).unified_diff().header(&old_name, &new_name).to_string();
    let mut out = anstream::stdout();
    for line in difference.lines() {
        let style = match line.chars().next() {
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        writeln!(out, "{style}{}{style:#}", printable(line))?;
    }
    Ok(())
}

fn save_old(plan: &Plan, args: &Args, context: &Context) -> anyhow::Result<()> {
    let name = plan.bucket.name();
    let Some(text) = &plan.old_text else {
        return Ok(writeln!(
            io::stdout(),
            "The bucket {name} had no policy to save. To go back, use --remove --apply."
        )?);
    };
    let dated = || format!("{name}-policy-{}.json", Utc::now().format("%Y%m%dT%H%M%S%.3fZ")).into();
    let path = args.apply.backup.clone().unwrap_or_else(dated);
    let saved =
        File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()));
    saved.with_context(|| format!("nothing was applied, as the old policy cannot be saved in {}", path.display()))?;
    let (file, region) = (format!("file://{}", path.display()), context.session.region());
    let undo = shlex::try_join([
        "aws",
        "s3api",
        "put-bucket-policy",
        "--region",
        region,
        "--bucket",
        name,
        "--policy",
        &file,
    ])?;
    Ok(writeln!(io::stdout(), "Saved the old policy. To go back: {}", printable(&undo))?)
}

/// S3 takes no policy without statements.
fn text_of(policy: &Document, form: fn(&Document) -> String) -> Option<String> {
    (!policy.statements().is_empty()).then(|| form(policy))
}

/// The account's workgroups. It is an error if the locks would break one that uses IAM Identity Center.
async fn safe_workgroups(args: &Args, context: &Context, locks: &[&Lock]) -> anyhow::Result<Vec<Workgroup>> {
    let session = &context.session;
    let answers = match aws::workgroups::workgroup_names(session).await {
        Ok(names) => aws::workgroups::workgroups(session, &names).await,
        Err(error) => vec![Err(error)],
    };
    let (workgroups, errors): (Vec<_>, Vec<_>) = answers.into_iter().partition_result();
    if args.apply.skip_workgroups {
        return Ok(workgroups);
    }
    if let Some(error) = errors.into_iter().next() {
        return Err(error).context(
            "cannot tell whether the lock would break a workgroup that uses IAM Identity Center \
             (--skip-workgroups goes on without knowing)",
        );
    }
    // Any workgroup can insert into a table in a data location.
    let is_hit = |workgroup: &Workgroup, lock: &Lock| {
        lock.kind == LocationType::Data
            || workgroup.location.as_ref().is_some_and(|own| lock.location.holds(own) || own.holds(&lock.location))
    };
    let broken = workgroups.iter().filter(|it| it.identity_center && locks.iter().any(|lock| is_hit(it, lock)));
    let broken = broken.map(|workgroup| &workgroup.name).join(", ");
    if !broken.is_empty() {
        bail!(
            "nothing was applied: the lock would stop the queries of the workgroup {broken}. It uses IAM Identity \
             Center, so S3 cannot tell that its writes are Athena's.\n\
             Give it a result location elsewhere, or pass --allow-direct with the role that it writes as (that of its \
             S3 Access Grants location) and --skip-workgroups."
        );
    }
    Ok(workgroups)
}
