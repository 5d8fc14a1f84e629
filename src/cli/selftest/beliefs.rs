//! What the guard believes about Athena and S3, held against what real queries did. This makes no call.

use std::io::Write;

use itertools::Itertools;
use serde::Serialize;
use strum::Display;

use crate::cli::output;
use crate::model::keys::MANIFEST_SUFFIX;
use crate::model::principal::{PrincipalId, Request};
use crate::model::query::{EngineId, Query};
use crate::model::report::Report;
use crate::model::uri::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub(super) enum Statement {
    #[strum(to_string = "CTAS")]
    Ctas,
    #[strum(to_string = "SELECT")]
    Select,
    #[strum(to_string = "INSERT")]
    Insert,
    #[strum(to_string = "UNLOAD")]
    Unload,
    #[strum(to_string = "empty CTAS")]
    EmptyCtas,
    #[strum(to_string = "empty INSERT")]
    EmptyInsert,
}

impl Statement {
    pub(super) const ALL: [Self; 6] =
        [Self::Ctas, Self::Select, Self::Insert, Self::Unload, Self::EmptyCtas, Self::EmptyInsert];

    fn belief(self) -> (&'static str, &'static str) {
        match self {
            Self::Ctas => ("ctas", "a CTAS is trusted, with each file proven"),
            Self::Select => ("select", "a SELECT's result is trusted"),
            Self::Insert => ("insert", "an INSERT is trusted"),
            Self::Unload => ("unload", "an UNLOAD is trusted"),
            Self::EmptyCtas => ("empty-ctas", "a CTAS of no rows is trusted"),
            Self::EmptyInsert => ("empty-insert", "an INSERT of no rows is known as such"),
        }
    }
}

/// What one query did.
pub(super) struct Observation {
    pub(super) statement: Statement,
    pub(super) query: Query,
    pub(super) output_location: String,
    pub(super) has_manifest: bool,
    /// The lines of its manifest.
    pub(super) files: Vec<String>,
    /// The verify function's answer.
    pub(super) is_accepted: bool,
    pub(super) report: Report,
}

impl Observation {
    /// S3's event for the manifest or the SELECT result.
    fn event(&self) -> &Request {
        self.report.original.as_ref().unwrap_or(&self.report.event)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
enum Outcome {
    #[strum(to_string = "held")]
    Held,
    #[strum(to_string = "NOT HELD")]
    NotHeld,
    #[strum(to_string = "not checked")]
    NotChecked,
}

#[derive(Serialize)]
pub(super) struct Belief {
    id: &'static str,
    belief: &'static str,
    outcome: Outcome,
    /// This is saved, so it is made only of fixed words, numbers and the shapes of names.
    observed: String,
    /// For the terminal alone, since it can name things.
    #[serde(skip)]
    details: Vec<String>,
}

impl Belief {
    /// It holds if it does in each case, and is not checked if there is none. A case says what was observed.
    fn of((id, belief): (&'static str, &'static str), cases: impl IntoIterator<Item = (bool, String)>) -> Self {
        let (good, bad): (Vec<_>, Vec<_>) = cases.into_iter().partition(|(holds, _)| *holds);
        let (outcome, shown) = match (good.is_empty(), bad.is_empty()) {
            (_, false) => (Outcome::NotHeld, bad),
            (false, true) => (Outcome::Held, good),
            (true, true) => (Outcome::NotChecked, Vec::new()),
        };
        let observed = shown.into_iter().map(|(_, observed)| observed).unique().join(", ");
        Self { id, belief, outcome, observed, details: Vec::new() }
    }

    pub(super) fn is_false(&self) -> bool {
        self.outcome == Outcome::NotHeld
    }
}

pub(super) fn judge(all: &[Observation], caller: &PrincipalId, is_overwrite_denied: bool) -> Vec<Belief> {
    let mut beliefs = vec![principal(all, caller), manifest_key(all), file_names(all), timing(all)];
    beliefs.extend(Statement::ALL.map(|statement| verdict(statement, all)));
    // The same caller's write went through Athena and not directly. A bucket with no lock shows nothing either way.
    let case = is_overwrite_denied.then(|| (true, "only the direct write was denied".to_owned()));
    beliefs.push(Belief::of(("called-via", "aws:CalledVia tells Athena's writes apart"), case));
    beliefs
}

fn principal(all: &[Observation], caller: &PrincipalId) -> Belief {
    let named = all.iter().filter_map(|seen| seen.event().principal.as_ref());
    let case = |named: &PrincipalId| {
        let kind = named.kind().map_or_else(|| shape(named.as_str()), |kind| format!("{kind:?}").to_lowercase());
        match (named.unique_id() == caller.unique_id(), named.session() == caller.session()) {
            (true, true) => (true, format!("the caller's {kind}")),
            (true, false) => (false, format!("the caller's {kind}, in another session")),
            (false, _) => (false, format!("another {kind}")),
        }
    };
    Belief::of(("principal", "S3's events name the query's caller"), named.map(case))
}

fn manifest_key(all: &[Observation]) -> Belief {
    let writing =
        all.iter().filter(|it| [Statement::Ctas, Statement::Insert, Statement::Unload].contains(&it.statement));
    let case = |seen: &Observation| {
        let expected = format!("{}{MANIFEST_SUFFIX}", seen.output_location);
        match seen.query.manifest.as_ref().filter(|_| seen.has_manifest) {
            Some(uri) if uri.as_str() == expected => (true, seen.statement.to_string()),
            Some(uri) => (false, format!("{} at {}", seen.statement, shape(uri.file_name()))),
            None => (false, format!("{} wrote none", seen.statement)),
        }
    };
    Belief::of(("manifest-key", "a manifest is beside its OutputLocation"), writing.map(case))
}

fn file_names(all: &[Observation]) -> Belief {
    let files = all.iter().flat_map(|seen| seen.files.iter().map(move |file| (seen, file)));
    let case = |(seen, file): (&Observation, &String)| match EngineId::of(file) {
        Some(engine) if seen.query.ran(engine) => (true, seen.statement.to_string()),
        Some(engine) => (
            false,
            format!("an id from {} s after submission", (engine.started() - seen.query.submitted).num_seconds()),
        ),
        None => (false, shape(file_name(file))),
    };
    Belief::of(("file-names", "file names hold an engine id of the run"), files.map(case))
}

fn timing(all: &[Observation]) -> Belief {
    let times = all.iter().filter_map(|seen| Some((seen.event().time?, &seen.query)));
    let latest = times.max_by_key(|(time, query)| *time - query.completed);
    let case = latest.map(|(time, query)| {
        let milliseconds = (time - query.completed).num_milliseconds();
        (time <= query.last_moment(), format!("at most {milliseconds:+} ms from completion"))
    });
    Belief::of(("timing", "a result is written by 5 s after completion"), case)
}

fn verdict(statement: Statement, all: &[Observation]) -> Belief {
    let Some(seen) = all.iter().find(|seen| seen.statement == statement) else {
        return Belief::of(statement.belief(), None);
    };
    let findings = &seen.report.findings;
    let observed = match (seen.is_accepted, statement) {
        (false, _) => format!("{}: {}", seen.report.verdict, findings.iter().map(|it| it.check).join(" ")),
        (true, Statement::Select) => "trusted".to_owned(),
        (true, _) if seen.has_manifest => format!("files in its manifest: {}", seen.files.len()),
        (true, _) => "no manifest".to_owned(),
    };
    let details = findings.iter().filter(|_| !seen.is_accepted).map(|it| format!("{statement}: {}", it.message));
    Belief { details: details.collect(), ..Belief::of(statement.belief(), [(seen.is_accepted, observed)]) }
}

/// A name with each digit as `9` and each letter as `a`.
fn shape(name: &str) -> String {
    let shape = |character: char| match character {
        '0'..='9' => '9',
        '_' | '-' | '.' | ':' => character,
        _ => 'a',
    };
    name.chars().map(shape).collect()
}

pub(super) fn table(beliefs: &[Belief]) -> String {
    let rows = beliefs.iter().map(|it| [it.outcome.to_string(), it.id.into(), it.belief.into(), it.observed.clone()]);
    let details = beliefs.iter().flat_map(|belief| &belief.details).map(|text| crate::model::text::printable(text));
    [output::table(&["", "BELIEF", "", "OBSERVED"], rows)].into_iter().chain(details).join("\n")
}

pub(super) fn save(mut file: impl Write, beliefs: &[Belief], stack_version: Option<&String>) -> anyhow::Result<()> {
    let all = serde_json::json!({"cli_version": env!("CARGO_PKG_VERSION"), "stack_version": stack_version, "beliefs": beliefs});
    Ok(writeln!(file, "{all:#}")?)
}
