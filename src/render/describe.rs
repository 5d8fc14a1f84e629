//! Puts a report into words.

use chrono::TimeDelta;
use itertools::Itertools;

use super::{Detail, Links, Summary, line};
use crate::model::arn::Arn;
use crate::model::check::{Check, Class};
use crate::model::incident::{Incident, is_deletion};
use crate::model::principal::{PrincipalId, Request};
use crate::model::query::QueryState;
use crate::model::report::{Action, NotChecked, QuerySummary, Report, Test, Verdict};
use crate::model::text::{clip, counted, span};

const MAX_EXAMPLES: usize = 3;

impl Summary {
    /// Of a report that the guard made and stored.
    pub(crate) fn of_alert(report: &Report, links: &Links) -> Self {
        if let Some(test) = report.test {
            return Self::of_test(report, test, links);
        }
        Self { next: links.command(&["show", &report.id]), ..Self::of(report, links) }
    }

    /// Of an answer of `verify`.
    pub(crate) fn of_answer(report: &Report, links: &Links) -> Self {
        let has_history = report.is_alert() && (links.stack.is_some() || links.vault.is_some());
        let next = if report.retryable {
            Some("verify it again later, or with a longer --wait".into())
        } else if report.no_manifest {
            Some("nothing: there are no files to verify, and with --allow-no-manifest the exit status is 0".into())
        } else if has_history {
            links.command(&["show", &report.query.id.as_ref().map_or_else(|| subject(report), ToString::to_string)])
        } else {
            None
        };
        let mut summary = Self { next, ..Self::of(report, links) };
        if let (Verdict::Trusted, Some(table), None) = (report.verdict, &report.query.table, &report.folder) {
            let scope =
                format!("scope: this vouches for the query's files, not for table {table}; verify --table checks that");
            summary.notes.push(line(&scope));
        }
        summary
    }

    fn of(report: &Report, links: &Links) -> Self {
        let outcome = outcome(report).map(|outcome| format!(" ({outcome})")).unwrap_or_default();
        let cause = leading_check(report).map(|check| format!(": {check}")).unwrap_or_default();
        let title = links.title(&format!("{}{outcome}{cause}", report.verdict));
        let facts = [deed(report), original(report), query(&report.query), action(report), files(report)];
        let notes = report.not_checked.iter().map(|gap| format!("not checked: {}", not_checked(*gap)));
        let notes = notes
            .chain(report.evidence.iter().map(|evidence| format!("evidence: {evidence}")))
            .chain(cure_for_a_wrong_list(report, links))
            .chain(report.more_held_back.then(|| held_back(report)));
        let findings = report.findings.iter().map(|finding| {
            let examples = &finding.examples[..finding.examples.len().min(MAX_EXAMPLES)];
            Detail::new(&format!("{}: {}", finding.check, finding.message), finding.count, examples)
        });
        let needs_runbook = !report.retryable && !report.no_manifest;
        Self {
            facts: facts.iter().flatten().map(|fact| line(fact)).collect(),
            findings: findings.collect(),
            notes: notes.map(|note| line(&note)).collect(),
            runbook: leading_check(report).filter(|_| needs_runbook).map(|check| links.page(&check.runbook())),
            ..Self::new(&title, &format!("{}: {}{outcome}", report.verdict, subject(report)))
        }
    }

    fn of_test(report: &Report, test: Test, links: &Links) -> Self {
        let meaning = match test {
            Test::Alert => "someone ran `manifest-guard selftest --test-alert`, and alerts do reach you here",
            Test::Selftest => {
                "`manifest-guard selftest --query` overwrote the manifest of its own table, and the guard noticed"
            }
            Test::Heartbeat => "the canary's write reached the guard",
        };
        let title = links.title(&format!("TEST {test}, nothing is wrong"));
        Self {
            facts: [Some(meaning.into()), deed(report)].iter().flatten().map(|fact| line(fact)).collect(),
            ..Self::new(&title, &format!("test: {} (nothing is wrong)", subject(report)))
        }
    }
}

/// The object that a report is about or, if there is none, the query or the table.
pub(crate) fn subject(report: &Report) -> String {
    let query = || report.query.id.as_ref().map(ToString::to_string);
    report.uri().map(|uri| uri.to_string()).or_else(query).or_else(|| report.query.table.clone()).unwrap_or_default()
}

/// All that a pager shows: the verdict, the outcome, the checks, the principal and the object.
pub(crate) fn one_line(report: &Report) -> String {
    if let Some(test) = report.test {
        return format!("TEST {test}, nothing is wrong");
    }
    let outcome = outcome(report).map(|outcome| format!(" ({outcome})")).unwrap_or_default();
    let by = brief_who(&report.event).map(|who| format!(" by {who}")).unwrap_or_default();
    line(&format!("{}{outcome}: {}{by} on {}", report.verdict, report.checks().join(", "), subject(report)))
}

/// It is left out beside a sign of tampering, where the list is the least of the reader's worries.
fn cure_for_a_wrong_list(report: &Report, links: &Links) -> Option<String> {
    if links.stack.is_none() || Incident::of(report).kind.is_tampering() {
        return None;
    }
    let event = &report.event;
    let principal = event.arn.as_ref().map(Arn::as_str).or(event.principal.as_ref().map(PrincipalId::unique_id));
    let (parameter, flag, value) = report.checks().find_map(|check| match check {
        Check::UnlistedWriter => Some(("Writers", "--add-writers", principal?)),
        Check::UnlistedReader => Some(("Readers", "--add-readers", principal?)),
        Check::UnlistedWorkgroup => Some(("Workgroups", "--add-workgroups", report.query.workgroup.as_deref()?)),
        _ => None,
    })?;
    // `init` edits the samconfig.toml in the current folder, so it takes no `--stack`.
    let command = Links::default().command(&["init", flag, value])?;
    Some(format!("if it belongs there, add it to the stack's parameter {parameter}: {command} && sam deploy"))
}

fn held_back(report: &Report) -> String {
    let window = span(Incident::of(report).kind.limits().window);
    format!("held back: for up to {window}, more like this are left to a digest")
}

fn outcome(report: &Report) -> Option<&'static str> {
    match report.action {
        Action::Restored | Action::Quarantined => Some(report.action.into_str()),
        _ if report.superseded => Some("no longer in place"),
        Action::Failed if report.has(Check::Replaced) => Some("NOT undone: replaced, still in place"),
        Action::Failed => Some("NOT undone: still in place"),
        Action::None if report.verdict == Verdict::Forged => Some("still in place"),
        Action::None if report.retryable => Some("no answer yet"),
        Action::None if report.no_manifest => Some("no manifest"),
        Action::None => None,
    }
}

/// The check whose runbook to read first: why the guard could not act, or else what is wrong with the list.
fn leading_check(report: &Report) -> Option<Check> {
    report.checks().min_by_key(|&check| match check.class() {
        _ if check == Check::CannotVerify && report.action == Action::Failed => 0,
        Class::Contents => 1,
        Class::Origin => 2,
        Class::Other => 3,
        Class::Routine => 4,
    })
}

/// The ARN if IAM gave one, or else the unique id. The session is quoted, because the caller chooses it.
pub(crate) fn who(request: &Request) -> Option<String> {
    named(request, Arn::as_str)
}

fn named(request: &Request, name: fn(&Arn) -> &str) -> Option<String> {
    let (id, session) = request.principal.as_ref()?.parts();
    let session = session.map(|name| format!(" (session {name:?})")).unwrap_or_default();
    Some(format!("{}{session}", request.arn.as_ref().map_or(id, name)))
}

/// The same for a table, where an ARN is cut down to `role/name`.
pub(crate) fn brief_who(request: &Request) -> Option<String> {
    named(request, Arn::resource).map(|who| clip(&who, 120))
}

fn at(request: &Request) -> String {
    request.time.map(|time| format!(" at {}", time.format("%F %T UTC"))).unwrap_or_default()
}

fn deed(report: &Report) -> Option<String> {
    let event = &report.event;
    let verb = match event.name.as_deref().unwrap_or_default() {
        _ if report.has(Check::DeniedWrite) => "change tried",
        _ if is_deletion(report) => "deleted",
        "GetObject" | "SelectObjectContent" => "read",
        _ => "written",
    };
    let by = who(event).or_else(|| event.time.map(|_| "an unknown principal".into()))?;
    let from = event.source_ip.as_ref().map(|address| format!(" from {address}")).unwrap_or_default();
    // A `late-write` finding says this itself.
    let delay = event.time.zip(report.query.completed).map(|(written, completed)| written - completed);
    let delay = delay.filter(|delay| *delay > TimeDelta::zero() && report.is_alert() && !report.has(Check::LateWrite));
    let delay = delay.map(|delay| format!(", {} after the query completed", span(delay))).unwrap_or_default();
    Some(format!("{verb} by {by}{from}{}{delay}", at(event)))
}

fn original(report: &Report) -> Option<String> {
    let original = report.original.as_ref()?;
    Some(format!("original: written by {}{}", who(original)?, at(original)))
}

fn query(query: &QuerySummary) -> Option<String> {
    let parts = [
        query.state.filter(|state| *state != QueryState::Succeeded).map(|state| state.to_string()),
        query.table.as_ref().map(|table| format!("table {table}")),
        query.location.as_ref().map(|location| format!("data in {location}")),
        query.workgroup.as_ref().map(|workgroup| format!("workgroup {workgroup}")),
    ];
    let known = parts.iter().flatten().join(", ");
    (!known.is_empty()).then(|| format!("query: {known}"))
}

fn action(report: &Report) -> Option<String> {
    let done = match report.action {
        Action::Restored => "the genuine manifest is back",
        Action::Quarantined => "the manifest is removed, and there was no seal to restore",
        _ if report.superseded => "none, because someone else had replaced or deleted it already",
        Action::Failed => "the guard could not remove it, so pipelines may still read it",
        Action::None if report.verdict == Verdict::Forged => "none, so pipelines can still read it",
        Action::None => return None,
    };
    let what = if report.verdict == Verdict::Forged { "the forgery" } else { "it" };
    let exposed = report.exposed_seconds.map(|seconds| format!("; {what} was in place for {seconds:.1} seconds"));
    Some(format!("action: {done}{}", exposed.unwrap_or_default()))
}

fn files(report: &Report) -> Option<String> {
    let files = report.files.as_ref()?;
    let bytes = files.iter().map(|file| file.size).sum::<u64>() as usize;
    Some(format!("lists {}, {} in all", counted(files.len(), "file", "files"), counted(bytes, "byte", "bytes")))
}

fn not_checked(gap: NotChecked) -> &'static str {
    match gap {
        NotChecked::Writer => "writer (only the guard's record says who wrote a manifest)",
        NotChecked::FileWriters => "file-writers (for some files, no receipt or version shows who wrote them)",
        NotChecked::Contents => "contents (there is no query to compare them with)",
        NotChecked::Completeness => "completeness (in a shared location, a whole partition left out cannot be seen)",
    }
}
