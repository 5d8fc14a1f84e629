//! A report as a person reads it: who did what to which result, what the guard did, and what to do next.
//!
//! Email, Slack and the terminal all show one [`Summary`].

pub(crate) mod asff;
mod describe;
mod digest;
mod folder;
mod message;
mod publication;
#[cfg(test)]
pub(crate) mod samples;
pub(crate) mod slack;
#[cfg(test)]
mod tests;

use std::fmt;

pub(crate) use self::describe::{brief_who, one_line, subject};
pub(crate) use self::publication::notice;
pub(crate) use self::publication::{alert, digest, fits_sns, verdict};
use crate::aws::Email;
use crate::config::{self, BadSetting, Settings};
use crate::model::report::Report;
use crate::model::text::{clip, printable};

// With these limits the largest report, with its email, fits SNS.
const MAX_LINE_BYTES: usize = 1600;
const MAX_EXAMPLE_BYTES: usize = 320;
/// SNS takes a subject of under 100 ASCII characters.
const MAX_TITLE_BYTES: usize = 99;

/// What a summary needs to say where to go next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    pub stack: Option<String>,
    pub region: Option<String>,
    pub vault: Option<String>,
    pub docs_url: Option<String>,
}

impl Links {
    pub(crate) fn read(settings: &Settings) -> Result<Self, BadSetting> {
        Ok(Self {
            stack: settings.text(config::STACK).map(str::to_owned),
            // Lambda sets both. Elsewhere the variable may not be the region in use.
            region: settings.text("AWS_LAMBDA_FUNCTION_NAME").and(settings.text("AWS_REGION")).map(str::to_owned),
            vault: settings.optional(config::VAULT, config::bucket)?,
            docs_url: settings.optional(config::DOCS_URL, base_url)?,
        })
    }

    /// A command that can be pasted into a shell, unless a word of it cannot be shown as it is.
    pub(crate) fn command(&self, arguments: &[&str]) -> Option<String> {
        let mut words = [&["manifest-guard"], arguments].concat();
        let vault = self.vault.as_ref().filter(|_| self.stack.is_none());
        for (flag, value) in [("--stack", self.stack.as_ref()), ("--vault", vault), ("--region", self.region.as_ref())]
        {
            words.extend(value.into_iter().flat_map(|value| [flag, value]));
        }
        shlex::try_join(words).ok().filter(|command| inert(command, MAX_LINE_BYTES) == *command)
    }

    /// A link to a path under `docs/`.
    fn page(&self, path: &str) -> String {
        format!("{}/{path}", self.docs_url.as_deref().unwrap_or("docs"))
    }

    /// A subject line. The stack comes last, so that a long name cuts off only itself.
    fn title(&self, what: &str) -> String {
        format!("manifest-guard: {what}{}", self.stack.as_ref().map(|stack| format!(" [{stack}]")).unwrap_or_default())
    }
}

fn base_url(text: &str) -> Result<String, String> {
    match text.split_once("://") {
        Some(("https" | "http", _)) if !text.contains(char::is_whitespace) => Ok(text.trim_end_matches('/').to_owned()),
        _ => Err("is not the URL of a folder, such as https://example.com/manifest-guard/docs".into()),
    }
}

/// All of its text is safe to show: printable, on one line, and bounded.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// A subject line. It holds nothing that a stranger chose.
    title: String,
    headline: String,
    facts: Vec<String>,
    findings: Vec<Detail>,
    /// What closes the summary: the evidence, and what was not checked or sent.
    notes: Vec<String>,
    runbook: Option<String>,
    next: Option<String>,
}

#[derive(Clone, Debug)]
struct Detail {
    text: String,
    examples: Vec<String>,
}

impl Summary {
    fn new(title: &str, headline: &str) -> Self {
        let ascii = title.chars().map(|it| if it.is_ascii_graphic() { it } else { ' ' });
        Self { title: ascii.take(MAX_TITLE_BYTES).collect(), headline: line(headline), ..Self::default() }
    }

    pub(crate) fn email(&self) -> Email {
        Email { text: self.to_string(), subject: self.title.clone() }
    }

    /// For a caller that has its own next step.
    pub(crate) fn without_next(self) -> Self {
        Self { next: None, ..self }
    }
}

impl Detail {
    /// `count` is the number of things, of which `examples` are the first.
    fn new(text: &str, count: usize, examples: &[String]) -> Self {
        let mut shown: Vec<_> = examples.iter().map(|it| inert(it, MAX_EXAMPLE_BYTES)).collect();
        if (1..count).contains(&shown.len()) {
            shown.push(format!("and {} more", count - shown.len()));
        }
        Self { text: line(text), examples: shown }
    }
}

fn line(text: &str) -> String {
    inert(text, MAX_LINE_BYTES)
}

/// A stranger's text, made printable and short. A web address is broken up, or a mail client would make it a link.
fn inert(text: &str, limit: usize) -> String {
    let mut shown = String::new();
    for part in printable(text).split_inclusive("://") {
        let is_web = |before: &&str| ["http", "https", "ftp"].iter().any(|it| before.to_lowercase().ends_with(it));
        match part.strip_suffix("://").filter(is_web) {
            Some(before) => shown.extend([before, "[:]//"]),
            None => shown.push_str(part),
        }
    }
    clip(&shown, limit)
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.headline)?;
        self.facts.iter().try_for_each(|fact| writeln!(out, "  {fact}"))?;
        for Detail { text, examples } in &self.findings {
            writeln!(out, "  {text}")?;
            examples.iter().try_for_each(|example| writeln!(out, "    {example}"))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "  {note}"))?;
        self.runbook.iter().try_for_each(|runbook| writeln!(out, "  runbook: {runbook}"))?;
        self.next.iter().try_for_each(|next| writeln!(out, "  next: {next}"))
    }
}

/// A report of the guard's, for the terminal. It ends in a line feed.
#[cfg(test)]
pub(crate) fn text(report: &Report, links: &Links) -> String {
    Summary::of_alert(report, links).to_string()
}

/// The same for an answer of `verify`, which is not stored, so that `show` cannot find it by its id.
pub(crate) fn answer(report: &Report, links: &Links) -> String {
    match &report.folder {
        Some(folder) => Summary::of_folder(report, folder, links).to_string(),
        None => Summary::of_answer(report, links).to_string(),
    }
}
