//! What the commands share in talking to a terminal.

use std::io::{self, Write};

use chrono::{NaiveDate, TimeDelta, Utc};
use comfy_table::Table;

use crate::Time;
use crate::model::text::{printable, printable_json};

/// A borderless table. Every cell is made printable, since most hold a stranger's text.
pub(super) fn table<R>(header: &[&str], rows: impl IntoIterator<Item = R>) -> String
where
    R: IntoIterator<Item: AsRef<str>>,
{
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header.to_vec());
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(cell.as_ref())).collect::<Vec<_>>());
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// One line of JSON. JSON itself leaves some control characters as they are, so those are escaped too.
pub(super) fn json_line(out: &mut impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(out, "{}", printable_json(&crate::to_json(value)))
}

/// A note for the person, which stays out of a pipe.
pub(super) fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", printable(text.as_ref()));
}

/// The start of a period: a span back from now (`7d`, `36h`), a day in UTC (`2027-01-01`) or an RFC 3339 time.
pub(super) fn since(text: &str) -> Result<Time, String> {
    let text = text.trim();
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let day = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
    ago()
        .or_else(day)
        .or_else(|| text.parse().ok())
        .ok_or_else(|| "give a span such as 7d or 36h, or a date such as 2027-01-31".into())
}
