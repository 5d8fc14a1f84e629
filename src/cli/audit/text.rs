//! The audit for a terminal of 120 columns: a heading for each control, a line for each subject, and then the fixes.

use itertools::Itertools;

use super::{AuditReport, Counts};
use crate::bucket::audit::Status;
use crate::model::text::printable;

const WIDTH: usize = 120;
const FIX_LABEL: &str = "  fix      ";
/// What ends a line of a command that goes on in the next.
const CONTINUED: &str = " \\";

pub(super) fn render(report: &AuditReport) -> String {
    let stack = report.stack.map_or("No stack".into(), |name| format!("Stack {name}"));
    let (version, mode) = (report.version.unwrap_or("not known"), report.mode.unwrap_or("not known"));
    let (account, region) = (report.account, report.region);
    let mut lines = wrap("", &format!("{stack} in account {account}, {region}: version {version}, mode {mode}"));
    lines.push(String::new());
    for rows in report.controls.chunk_by(|a, b| a.control == b.control) {
        lines.push(format!("{} ({})", rows[0].control, rows[0].supports.join(", ")));
        for row in rows {
            let status = match row.outcome.status {
                Status::Pass => "  pass     ",
                Status::Unknown => "  unknown  ",
                Status::Fail => "  FAIL     ",
            };
            lines.extend(wrap(status, &format!("{}: {}", row.subject, row.outcome.detail)));
        }
        for fix in rows.iter().filter_map(|row| row.outcome.fix.as_deref()).unique() {
            let is_command = fix.starts_with("aws ") || fix.starts_with("manifest-guard ");
            lines.extend(if is_command { wrap_command(fix) } else { wrap(FIX_LABEL, fix) });
        }
    }
    let Counts { pass, fail, unknown } = report.summary;
    format!("{}\n\n{pass} pass, {fail} fail, {unknown} unknown\n", lines.join("\n"))
}

/// A word that is longer than a line is cut.
fn wrap(label: &str, text: &str) -> Vec<String> {
    let (text, room) = (printable(text), WIDTH - label.len());
    let pieces =
        text.split(' ').flat_map(|word| word.chars().collect_vec().chunks(room).map(String::from_iter).collect_vec());
    labelled(label, fill(pieces, room))
}

/// The lines can be pasted into a shell, so no word is cut.
fn wrap_command(command: &str) -> Vec<String> {
    let command = printable(command);
    let mut lines = fill(command.split(' ').map(String::from), WIDTH - FIX_LABEL.len() - CONTINUED.len());
    lines.iter_mut().rev().skip(1).for_each(|line| line.push_str(CONTINUED));
    labelled(FIX_LABEL, lines)
}

fn fill(words: impl Iterator<Item = String>, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= room => line.extend([" ", &word]),
            _ => lines.push(word),
        }
    }
    lines
}

fn labelled(label: &str, lines: Vec<String>) -> Vec<String> {
    let indent = " ".repeat(label.len());
    lines
        .iter()
        .enumerate()
        .map(|(index, line)| format!("{}{line}", if index == 0 { label } else { &indent }))
        .collect()
}
