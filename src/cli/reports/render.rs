//! Reports and their counts, as a table, JSON or CSV.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use chrono::{NaiveDate, SecondsFormat, SubsecRound};
use itertools::Itertools;
use serde_json::json;

use crate::Time;
use crate::cli::output::{json_line, table};
use crate::model::report::{Action, Report, Verdict};
use crate::model::text::{clip, printable};
use crate::render::{brief_who, subject};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Table,
    Json,
    Csv,
}

type Column = (&'static str, fn(&Report) -> Option<String>);

const TABLE: [Column; 7] = [
    ("TIME (UTC)", |report| Some(time(report).format("%F %T").to_string())),
    ("REPORT", |report| Some(report.id.clone())),
    ("VERDICT", |report| Some(report.verdict.to_string())),
    ("ACTION", |report| (report.action != Action::None).then(|| report.action.to_string())),
    ("PRINCIPAL", |report| brief_who(&report.event)),
    ("CHECKS", |report| report.checks().next().map(|_| report.checks().join(","))),
    ("OBJECT", |report| Some(clip(&subject(report), 200))),
];

const CSV: [Column; 17] = [
    ("time", |report| Some(time(report).to_rfc3339_opts(SecondsFormat::Millis, true))),
    ("id", |report| Some(report.id.clone())),
    ("verdict", |report| Some(report.verdict.to_string())),
    ("severity", |report| Some(report.severity().to_string())),
    ("action", |report| Some(report.action.to_string())),
    ("checks", |report| Some(report.checks().join(" "))),
    ("event", |report| report.event.name.clone()),
    ("arn", |report| report.event.arn.as_ref().map(ToString::to_string)),
    ("unique_id", |report| Some(report.event.principal.as_ref()?.unique_id().into())),
    ("session", |report| Some(report.event.principal.as_ref()?.session()?.into())),
    ("source_ip", |report| report.event.source_ip.clone()),
    ("object", |report| Some(subject(report))),
    ("query_id", |report| report.query.id.as_ref().map(ToString::to_string)),
    ("workgroup", |report| report.query.workgroup.clone()),
    ("table", |report| report.query.table.clone()),
    ("exposed_seconds", |report| report.exposed_seconds.map(|seconds| seconds.to_string())),
    ("evidence", |report| report.evidence.as_ref().map(ToString::to_string)),
];

/// When the thing that is reported happened.
pub(super) fn time(report: &Report) -> Time {
    report.event.time.unwrap_or(report.time)
}

/// JSON and CSV are written as they come. A table waits for its last row, to know its widths.
pub(super) struct Rows<W> {
    format: Format,
    out: W,
    held: Vec<(Time, [String; TABLE.len()])>,
}

impl<W: Write> Rows<W> {
    pub(super) fn start(format: Format, mut out: W) -> io::Result<Self> {
        if format == Format::Csv {
            csv_line(&mut out, CSV.map(|(name, _)| name))?;
        }
        Ok(Self { format, out, held: Vec::new() })
    }

    pub(super) fn add(&mut self, report: &Report) -> io::Result<()> {
        match self.format {
            Format::Json => json_line(&mut self.out, report)?,
            Format::Csv => csv_line(&mut self.out, CSV.map(|(_, cell)| cell(report).unwrap_or_default()))?,
            Format::Table => self.held.push((time(report), TABLE.map(|(_, cell)| cell(report).unwrap_or("-".into())))),
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        if !self.held.is_empty() {
            self.held.sort_by_key(|(time, _)| Reverse(*time));
            let rows = self.held.into_iter().map(|(_, row)| row);
            writeln!(self.out, "{}", table(&TABLE.map(|(name, _)| name), rows))?;
        }
        Ok(self.out)
    }
}

/// Every cell is quoted, because in some locales a spreadsheet would split a bare one at a `;`.
fn csv_line(out: &mut impl Write, cells: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
    let mut line = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    line.write_record(cells.into_iter().map(|cell| never_a_formula(cell.as_ref())))?;
    out.write_all(&line.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn never_a_formula(cell: &str) -> String {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(cell))
}

pub(super) struct Counts {
    pub(super) since: Time,
    pub(super) until: Option<Time>,
    /// Those that were asked for. Another's count is unknown, not zero.
    pub(super) verdicts: BTreeSet<Verdict>,
    pub(super) days: BTreeMap<NaiveDate, BTreeMap<Verdict, usize>>,
}

impl Counts {
    pub(super) fn add(&mut self, day: NaiveDate, verdict: Verdict) {
        *self.days.entry(day).or_default().entry(verdict).or_default() += 1;
    }

    /// The counts of one day, or of all.
    fn of(&self, day: Option<NaiveDate>) -> BTreeMap<Verdict, usize> {
        let days = || self.days.range(day.unwrap_or(NaiveDate::MIN)..=day.unwrap_or(NaiveDate::MAX));
        self.verdicts.iter().map(|it| (*it, days().filter_map(|(_, counts)| counts.get(it)).sum())).collect()
    }

    pub(super) fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let header = ["day"].into_iter().chain(self.verdicts.iter().map(|verdict| verdict.into_str())).chain(["total"]);
        let row = |day: Option<NaiveDate>| {
            let counts = self.of(day).into_values().collect_vec();
            let cells = counts.iter().copied().chain([counts.iter().sum()]).map(|count| count.to_string());
            [day.map_or("total".into(), |day| day.to_string())].into_iter().chain(cells).collect_vec()
        };
        let mut days = self.days.keys().map(|day| row(Some(*day)));
        match format {
            Format::Json => {
                let days: BTreeMap<_, _> = self.days.keys().map(|day| (day, self.of(Some(*day)))).collect();
                let (since, verdicts) = (self.since.trunc_subsecs(0), self.of(None));
                let total: usize = verdicts.values().sum();
                let until = self.until.map(|until| until.trunc_subsecs(0));
                json_line(
                    out,
                    &json!({ "since": since, "until": until, "total": total, "verdicts": verdicts, "days": days }),
                )
            }
            Format::Csv => csv_line(out, header).and_then(|()| days.try_for_each(|row| csv_line(out, row))),
            Format::Table => {
                let header = header.map(str::to_uppercase).collect_vec();
                let table = table(&header.iter().map(String::as_str).collect_vec(), days.chain([row(None)]));
                writeln!(out, "Reports since {}\n\n{table}", self.since.format("%F %T UTC"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::samples::{forged, hostile, trusted};

    const FORMATS: [Format; 3] = [Format::Table, Format::Csv, Format::Json];

    #[test]
    fn rows() {
        let mut out = Vec::new();
        for format in FORMATS {
            let mut rows = Rows::start(format, &mut out).unwrap();
            [trusted(), forged(), hostile()].iter().for_each(|report| rows.add(report).unwrap());
            writeln!(rows.finish().unwrap()).unwrap();
        }
        insta::assert_snapshot!(String::from_utf8(out).unwrap());
    }

    #[test]
    fn counts() {
        let verdicts = [Verdict::Forged, Verdict::Untrusted, Verdict::Trusted].into();
        let (mut counts, mut out) =
            (Counts { since: trusted().time, until: None, verdicts, days: BTreeMap::new() }, Vec::new());
        for (day, verdict) in
            [(3, Verdict::Trusted), (1, Verdict::Trusted), (1, Verdict::Forged), (1, Verdict::Trusted)]
        {
            counts.add(NaiveDate::from_ymd_opt(2027, 1, day).unwrap(), verdict);
        }
        FORMATS.into_iter().for_each(|format| counts.write(format, &mut out).unwrap());
        insta::assert_snapshot!(String::from_utf8(out).unwrap());
    }

    #[test]
    fn no_cell_starts_a_formula() {
        for cell in ["=1", "+1", "-1", "@a", " =1", "\t=1", "\r=1", "＝1"] {
            assert!(never_a_formula(cell).starts_with('\''), "{cell:?}");
        }
        assert_eq!(never_a_formula("a=b-c"), "a=b-c");
    }
}
