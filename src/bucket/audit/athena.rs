//! The controls on workgroups and their queries.

use chrono::TimeDelta;

use super::{Outcome, key_not_granted};
use crate::Time;
use crate::model::account::Workgroup;
use crate::model::query::EncryptionOption;
use crate::model::query::{Query, StatementKind};
use crate::model::text::counted;
use crate::model::uri::S3Uri;

/// A query that ended this recently may not have reached the guard yet.
const GRACE: TimeDelta = TimeDelta::minutes(2);

pub(crate) fn workgroup(workgroup: &Workgroup, watch: &[S3Uri], granted: Option<&[String]>) -> Outcome {
    let fail = |detail: String, settings: &str| {
        let update = format!("aws athena update-work-group --work-group {}", workgroup.name);
        Outcome::fail(detail, format!("{update} --configuration-updates {settings}"))
    };
    let relocate = "Give it an enforced result location under the watched prefix, or take it out of Workgroups.";
    match &workgroup.location {
        _ if workgroup.managed_results => {
            Outcome::fail("Athena manages its results, so they are in no bucket", relocate)
        }
        None => Outcome::fail("it has no result location", relocate),
        Some(location) if !workgroup.writes_under(watch) => {
            Outcome::fail(format!("{location} is not watched"), relocate)
        }
        Some(_) if !workgroup.enforced => {
            fail("a client can choose another result location".into(), "EnforceWorkGroupConfiguration=true")
        }
        Some(_) if workgroup.encryption == Some(EncryptionOption::CseKms) => {
            Outcome::fail("it uses CSE_KMS, so its manifests cannot be read", "Encrypt its results with SSE_KMS.")
        }
        Some(location) => key_not_granted(workgroup.kms_key.as_deref(), granted)
            .unwrap_or_else(|| Outcome::pass(format!("enforces {location}"))),
    }
}

/// For a workgroup that the stack does not guard. One that only a client gives a result location cannot be judged.
pub(crate) fn left_out(workgroup: &Workgroup, watch: &[S3Uri]) -> Outcome {
    let ignore = format!("If that is meant, pass --ignore-workgroups {}.", workgroup.name);
    match &workgroup.location {
        _ if workgroup.managed_results => Outcome::pass("Athena manages its results, so there is no bucket to guard"),
        None => Outcome::unknown(
            "it has no result location, so its results are guarded only where a client chooses a watched one",
            format!("Give it an enforced result location under a watched prefix. {ignore}"),
        ),
        Some(_) if workgroup.writes_under(watch) => Outcome::fail(
            "its results are watched but it is not in the stack's Workgroups, so verify refuses them",
            format!("Add it to Workgroups. {ignore}"),
        ),
        Some(location) => Outcome::fail(
            format!("its results in {location} are not guarded"),
            format!("Add that location with `manifest-guard init --add-results`, and deploy. {ignore}"),
        ),
    }
}

pub(crate) fn no_workgroup() -> Outcome {
    Outcome::fail(
        "no workgroup has a watched result location",
        "Give one an enforced location under the watched prefix.",
    )
}

/// The manifest or SELECT result that the guard should have seen by `now`, if the query can have written one.
pub(crate) fn due(query: &Query, now: Time) -> Option<&S3Uri> {
    let may_have_written = query.succeeded() && query.kind != StatementKind::NoResult && !query.reused_a_result();
    query.result().filter(|_| may_have_written && query.completed + GRACE <= now)
}

/// `results` says of each whether the guard has seen it.
pub(crate) fn coverage(results: &[(&S3Uri, bool)], watch: &[S3Uri]) -> Outcome {
    let (all, seen) = (results.len(), results.iter().filter(|(_, is_seen)| *is_seen).count());
    if all == 0 {
        return Outcome::unknown(
            "no query has written a result within --since, and after the stack's last update",
            "Run a query and wait two minutes, or widen --since.",
        );
    }
    let share = format!("{seen} of {} ({}%)", counted(all, "query", "queries"), seen * 100 / all);
    let Some((missed, _)) = results.iter().find(|(_, is_seen)| !is_seen) else {
        return Outcome::pass(format!("the guard saw {share} in the guarded workgroups"));
    };
    let fix = if watch.iter().any(|prefix| prefix.holds(missed)) {
        format!("It missed {missed}. Run `manifest-guard selftest`, and look in the dead-letter queue.")
    } else {
        format!("{missed} is not watched. Enforce the workgroup's result location.")
    };
    Outcome::fail(format!("the guard saw only {share}"), fix)
}
