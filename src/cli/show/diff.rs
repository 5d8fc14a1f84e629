//! What a forgery added to a manifest and took from it.
//!
//! Sequencer means nothing to a manifest's readers, so lines are compared as counted sets, in linear time.

use std::collections::HashMap;

use anstyle::{AnsiColor, Style};

use crate::model::manifest::MAX_LINES;
use crate::model::text::{clip, counted, printable};

const SHOWN_A_SIDE: usize = 20;
const MAX_LINE_BYTES: usize = 400;
const BINARY_PREVIEW_BYTES: usize = 48;

/// Lines for a terminal. There are few, whatever the input.
pub(super) fn diff(evidence: &[u8], sealed: Option<&[u8]>) -> Vec<String> {
    let size = counted(evidence.len(), "byte", "bytes");
    let Some(text) = str::from_utf8(evidence).ok().filter(|text| !text.contains('\0')) else {
        let start = &evidence[..evidence.len().min(BINARY_PREVIEW_BYTES)];
        return vec![format!("it is no text: {size}, starting with {}", start.escape_ascii())];
    };
    if memchr::memchr_iter(b'\n', evidence).count() > MAX_LINES {
        return vec![format!("it is too long to compare: {size}, over {MAX_LINES} lines")];
    }
    let genuine = String::from_utf8_lossy(sealed.unwrap_or_default());
    let (removed, added) = (surplus(&genuine, text), surplus(text, &genuine));
    let mut shown = side('-', AnsiColor::Red, &removed);
    shown.extend(side('+', AnsiColor::Green, &added));
    shown.push(match sealed {
        None => format!("{}, {size}", counted(added.len(), "line", "lines")),
        Some(sealed) if sealed == evidence => "the bytes are the same".into(),
        Some(_) if shown.is_empty() => "the entries are the same: only their order or blank lines differ".into(),
        Some(_) => {
            let kept = lines(text).count() - added.len();
            format!("{} removed, {} added, {kept} kept", removed.len(), added.len())
        }
    });
    shown
}

/// A CR stays in its line, because it makes that another key.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').filter(|line| !line.is_empty())
}

/// The lines of `text` that are left when each line of `other` has cancelled one.
fn surplus<'a>(text: &'a str, other: &str) -> Vec<&'a str> {
    let mut credit = HashMap::<&str, usize>::new();
    lines(other).for_each(|line| *credit.entry(line).or_default() += 1);
    let mut is_cancelled = |line| credit.get_mut(line).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    lines(text).filter(|line| !is_cancelled(*line)).collect()
}

fn side(sign: char, colour: AnsiColor, lines: &[&str]) -> Vec<String> {
    let style = Style::new().fg_color(Some(colour.into()));
    let first = lines.iter().take(SHOWN_A_SIDE).map(|line| printable(&clip(line, MAX_LINE_BYTES)));
    let rest = (lines.len() > SHOWN_A_SIDE).then(|| format!("… and {} more", lines.len() - SHOWN_A_SIDE));
    first.chain(rest).map(|line| format!("{style}{sign} {line}{style:#}")).collect()
}
