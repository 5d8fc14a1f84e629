//! Questions for the person. They go to standard error, and each answer is a line of standard input.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context as _, bail};

use crate::cli::output::note;
use crate::model::text::printable;

/// Gives `None` at the end of the input.
fn line(question: &str) -> io::Result<Option<String>> {
    write!(io::stderr(), "{} ", printable(question))?;
    let answer = io::stdin().lines().next().transpose()?;
    if answer.is_none() || !io::stdin().is_terminal() {
        note("");
    }
    Ok(answer.map(|answer| answer.trim().to_owned()))
}

pub(in crate::cli) fn confirm(question: &str) -> anyhow::Result<bool> {
    let answer = line(&format!("{question} [y/N]"))?.context("nobody answered, so nothing was changed: pass --yes")?;
    Ok(["y", "yes"].contains(&answer.to_lowercase().as_str()))
}

pub(super) struct Question<'a> {
    pub(super) text: &'a str,
    /// The flag that answers it, and its values.
    pub(super) flag: (&'a str, &'a [String]),
    /// `None` demands an answer.
    pub(super) default: Option<String>,
}

impl Question<'_> {
    /// Takes the flag, or else asks until `read` accepts the answer. With `never_ask`, it takes the default.
    pub(super) async fn answer<T>(
        self,
        never_ask: bool,
        read: impl AsyncFn(&str) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (flag, given) = self.flag;
        let read = async |text: &str| read(if text.eq_ignore_ascii_case("none") { "" } else { text }).await;
        if !given.is_empty() {
            // An unset shell variable must not empty a list.
            if given.concat().trim().is_empty() {
                bail!("{flag} is empty: give a value, or the word none");
            }
            return read(given.join(",").trim()).await.context(flag.to_owned());
        }
        let shown = match self.default.as_deref() {
            None => format!("{}:", self.text),
            Some(default) => format!("{} [{}]:", self.text, if default.is_empty() { "none" } else { default }),
        };
        let mut refused = None;
        while let Some(typed) = if never_ask { None } else { line(&shown)? } {
            match read(self.default.as_deref().filter(|_| typed.is_empty()).unwrap_or(&typed)).await {
                Ok(answer) => return Ok(answer),
                // The next line of a script answers the next question.
                Err(error) if !io::stdin().is_terminal() => return Err(error.context(flag.to_owned())),
                Err(error) => note(format!("{:#}", refused.insert(error))),
            }
        }
        match (self.default, refused) {
            (Some(default), None) => read(&default).await.with_context(|| format!("pass {flag}")),
            _ => bail!("{}: pass {flag}", self.text),
        }
    }
}
