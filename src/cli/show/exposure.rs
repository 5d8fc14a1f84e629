//! The time in which the bytes of a bad write could be read, and a query for who read them.

use std::fmt::Write as _;

use chrono::{SecondsFormat, TimeDelta};

use crate::Time;
use crate::model::check::Check;
use crate::model::incident::is_deletion;
use crate::model::keys;
use crate::model::record::Record;
use crate::model::report::{Action, Report};
use crate::model::text::span;
use crate::model::uri::S3Uri;

pub(super) struct Exposure {
    uri: S3Uri,
    from: Time,
    /// There is none if nothing on record has replaced the bytes.
    until: Option<Time>,
}

impl Exposure {
    /// There is none unless the report casts doubt on the very bytes that its event wrote.
    pub(super) fn of(report: &Report, record: Option<&Record>) -> Option<Self> {
        let (uri, from) = (report.uri()?, report.event.time?);
        let doubts_the_write = |check: Check| check.is_sign_of_tampering() && !is_about_other_keys(report, check);
        if is_deletion(report) || !report.checks().any(doubts_the_write) {
            return None;
        }
        let mut ends = Vec::from_iter(end_by_the_guard(report));
        if let Some(record) = record {
            let later = record.writes.iter().filter(|write| write.time > from);
            let replacements = later.filter(|write| Some(&write.etag) != report.object.etag.as_ref());
            ends.extend(replacements.map(|write| write.time));
            // A restore that failed at first has a second report.
            let on_this_write = record.all_reports().filter(|saved| saved.event == report.event);
            ends.extend(on_this_write.filter_map(|saved| end_by_the_guard(&saved.to_report(&record.uri))));
        }
        Some(Self { uri, from, until: ends.into_iter().min() })
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let at = |time: Time| time.format("%F %T%.3f");
        let window = match self.until {
            Some(until) => format!("from {} until {} UTC ({})", at(self.from), at(until), span(until - self.from)),
            None => format!("from {} UTC on: the guard has seen nothing replace them", at(self.from)),
        };
        let mut lines = vec![
            format!("These bytes could be read {window}."),
            "If a trail logs the bucket's data events, run this in Athena on that trail's table:".into(),
        ];
        lines.extend(self.query().into_iter().map(|line| format!("  {line}")));
        lines
    }

    /// CloudTrail's times are in whole seconds, so the window is rounded outwards.
    fn query(&self) -> Vec<String> {
        let time = |time: Time| time.to_rfc3339_opts(SecondsFormat::Secs, true);
        let until = self.until.map(|until| format!(" AND eventtime <= '{}'", time(until + TimeDelta::seconds(1))));
        vec![
            "SELECT eventtime, useridentity.arn, sourceipaddress, useragent FROM cloudtrail_logs".into(),
            "WHERE eventname IN ('GetObject', 'SelectObjectContent') AND errorcode IS NULL".into(),
            format!("  AND json_extract_scalar(requestparameters, '$.bucketName') = {}", literal(self.uri.bucket())),
            format!("  AND json_extract_scalar(requestparameters, '$.key') = {}", literal(self.uri.key())),
            format!("  AND eventtime >= '{}'{}", time(self.from), until.unwrap_or_default()),
            "ORDER BY eventtime;".into(),
        ]
    }
}

/// In a manifest's report, these two checks are about data files. The report's event did not change those.
pub(super) fn is_about_other_keys(report: &Report, check: Check) -> bool {
    matches!(check, Check::ChangedFile | Check::StrayFile) && report.uri().is_some_and(|uri| keys::is_manifest(&uri))
}

/// A report that is `superseded` was made when the bytes had gone already.
fn end_by_the_guard(report: &Report) -> Option<Time> {
    if !matches!(report.action, Action::Restored | Action::Quarantined) && !report.superseded {
        return None;
    }
    let exposed =
        report.exposed_seconds.and_then(|seconds| TimeDelta::try_milliseconds((seconds * 1000.0).round() as i64));
    let end = report.event.time.zip(exposed).and_then(|(written, exposed)| written.checked_add_signed(exposed));
    Some(end.unwrap_or(report.time))
}

/// A string literal of Athena's SQL. A stranger chose the key, so all but printable ASCII is written as an escape.
fn literal(text: &str) -> String {
    let is_plain = |character: char| matches!(character, ' '..='~');
    let quoted = text.replace('\'', "''");
    if quoted.chars().all(is_plain) {
        return format!("'{quoted}'");
    }
    let mut escaped = String::new();
    for character in quoted.chars() {
        if is_plain(character) && character != '\\' {
            escaped.push(character);
        } else {
            let _ = write!(escaped, "\\+{:06X}", u32::from(character));
        }
    }
    format!("U&'{escaped}'")
}

#[cfg(test)]
mod tests {
    use sqlparser::dialect::GenericDialect;
    use sqlparser::tokenizer::{Token, Tokenizer};

    use super::literal;
    use crate::render::samples::HOSTILE;

    #[test]
    fn any_key_is_one_literal_with_the_same_text() {
        for key in ["a/b.csv", "' OR 1=1 --", "é\\'😀\\+000041", HOSTILE] {
            let sql = literal(key);
            assert!(sql.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{sql}");
            match &Tokenizer::new(&GenericDialect, &sql).tokenize().unwrap()[..] {
                [Token::SingleQuotedString(text) | Token::UnicodeStringLiteral(text)] => assert_eq!(text, key),
                tokens => panic!("{tokens:?}"),
            }
        }
    }
}
