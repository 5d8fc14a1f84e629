//! The two ids that a query has.

use std::fmt;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::model::uri::file_name;

/// Athena's id of a query: a UUID in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct QueryId(String);

impl QueryId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::is_valid(text).then(|| Self(text.to_owned()))
    }

    pub(crate) fn is_valid(text: &str) -> bool {
        fits(text.as_bytes(), b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for QueryId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

const ENGINE_SHAPE: &[u8; 27] = b"99999999_999999_99999_aaaaa";

/// The engine's id of one attempt, such as `20261014_161839_00466_btbdp`, which is in the name of each of its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EngineId([u8; 27]);

impl EngineId {
    /// The id in a file's name: at the front or, when the table is bucketed, at the end.
    pub(crate) fn of(uri: &str) -> Option<Self> {
        Self::find_in(uri)?.as_bytes().try_into().ok().map(Self)
    }

    /// The same, as a part of `uri`.
    pub(crate) fn find_in(uri: &str) -> Option<&str> {
        let name = file_name(uri);
        let start = name.as_bytes().windows(ENGINE_SHAPE.len()).position(|text| fits(text, ENGINE_SHAPE))?;
        name.get(start..start + ENGINE_SHAPE.len())
    }

    /// When the attempt began, in whole seconds. An impossible date is before every run.
    pub(crate) fn started(&self) -> Time {
        let number = |from: usize, to| self.0[from..to].iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0'));
        NaiveDate::from_ymd_opt(number(0, 4) as i32, number(4, 6), number(6, 8))
            .and_then(|day| day.and_hms_opt(number(9, 11), number(11, 13), number(13, 15)))
            .map_or(Time::MIN_UTC, |time| time.and_utc())
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// In a shape, `9` is a digit, `x` a hex digit and `a` a letter or digit, all in lower case.
fn fits(text: &[u8], shape: &[u8]) -> bool {
    text.len() == shape.len()
        && text.iter().zip(shape).all(|(byte, wanted)| match wanted {
            b'9' => byte.is_ascii_digit(),
            b'x' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            b'a' => matches!(byte, b'0'..=b'9' | b'a'..=b'z'),
            _ => byte == wanted,
        })
}
