//! Reading a manifest: UTF-8 lines, each a literal `s3://bucket/key`.

use std::collections::HashMap;

use bytes::Bytes;
use bytestring::ByteString;
use itertools::Itertools;

use crate::model::finding::Tally;
use crate::model::query::EngineId;
use crate::model::uri::{self, S3Uri};

pub(crate) const MAX_BYTES: u64 = 64 << 20;
pub(crate) const MAX_LINES: usize = 1_000_000;

/// Where a line is in the text.
#[derive(Clone, Copy, Debug)]
struct Span(u32, u32);

impl Span {
    fn of(self, text: &str) -> &str {
        &text[self.0 as usize..self.1 as usize]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Manifest {
    bytes: Bytes,
    text: ByteString,
    /// The distinct entries, in S3's listing order. An entry's place here is its rank.
    sorted: Vec<Span>,
    /// Their ranks, in the manifest's order.
    listed: Vec<u32>,
    /// How many entries have each engine id, or none.
    engines: HashMap<Option<EngineId>, usize>,
    pub malformed: Tally,
    /// The first malformed line's number and cause.
    pub first_fault: Option<String>,
    pub duplicates: Tally,
}

impl Manifest {
    /// Gives `None` past the limits.
    pub(crate) fn parse(bytes: Bytes) -> Option<Self> {
        let lines = line_number(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
        if bytes.len() as u64 > MAX_BYTES || lines > MAX_LINES {
            return None;
        }
        let mut manifest = Self { bytes: bytes.clone(), ..Self::default() };
        match ByteString::try_from(bytes.clone()) {
            Ok(text) => manifest.read(text),
            Err(error) => {
                let line = line_number(&bytes[..error.valid_up_to()]);
                manifest.malformed.count = 1;
                manifest.first_fault = Some(format!("line {line} is not UTF-8"));
            }
        }
        Some(manifest)
    }

    fn read(&mut self, text: ByteString) {
        let (mut entries, mut start) = (Vec::new(), 0);
        for (number, line) in (1..).zip(text.split('\n')) {
            let end = start + line.len() as u32;
            if let Some(cause) = why_malformed(line, number) {
                self.first_fault.get_or_insert_with(|| format!("line {number} {cause}"));
                self.malformed.add(line);
            } else if !line.is_empty() {
                entries.push(Span(start, end));
            }
            start = end + 1;
        }
        let runs = entries.iter().map(|entry| EngineId::of(entry.of(&text))).dedup_with_count();
        self.engines = runs.map(|(count, id)| (id, count)).into_grouping_map().sum();
        for (count, entry) in in_order(entries, &text).dedup_by_with_count(|a, b| a.of(&text) == b.of(&text)) {
            if count > 1 {
                self.duplicates.add(entry.of(&text));
            }
            self.sorted.push(entry);
        }
        self.listed = (0..self.sorted.len() as u32).collect();
        self.listed.sort_unstable_by_key(|&rank| self.sorted[rank as usize].0);
        self.text = text;
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// How many distinct entries there are.
    pub(crate) fn count(&self) -> usize {
        self.sorted.len()
    }

    /// The distinct entries, each with its rank, in the manifest's order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &str)> {
        self.listed.iter().map(|&rank| (rank as usize, self.sorted[rank as usize].of(&self.text)))
    }

    /// The same, by rank. This jumps about in the text, so it is several times slower.
    pub(crate) fn sorted(&self) -> impl Iterator<Item = &str> {
        self.sorted.iter().map(|entry| entry.of(&self.text))
    }

    pub(crate) fn at_rank(&self, rank: usize) -> Option<&str> {
        self.sorted.get(rank).map(|entry| entry.of(&self.text))
    }

    /// Each engine id that the entries have, or the lack of one, with its count.
    pub(crate) fn engines(&self) -> impl Iterator<Item = (Option<EngineId>, usize)> {
        self.engines.iter().map(|(id, count)| (*id, *count))
    }

    /// How many distinct entries sort before `uri`.
    pub(crate) fn rank(&self, uri: &str) -> usize {
        self.sorted.partition_point(|entry| entry.of(&self.text) < uri)
    }

    /// The rank of `uri`, if it is an entry.
    pub(crate) fn rank_of(&self, uri: &str) -> Option<usize> {
        Some(self.rank(uri)).filter(|&rank| self.at_rank(rank) == Some(uri))
    }

    pub(crate) fn lists(&self, uri: &str) -> bool {
        self.rank_of(uri).is_some()
    }

    pub(crate) fn lists_any_under(&self, prefix: &S3Uri) -> bool {
        self.at_rank(self.rank(prefix.as_str())).is_some_and(|entry| prefix.holds(entry))
    }
}

/// Entries start alike and lie far apart in memory, so the eight bytes after their common start are compared first.
fn in_order(entries: Vec<Span>, text: &str) -> impl Iterator<Item = Span> {
    let bytes = |Span(start, end)| &text.as_bytes()[start as usize..end as usize];
    let common = entries.iter().copied().map(bytes).reduce(|mut common, entry| {
        while !entry.starts_with(common) {
            common = &common[..common.len() - 1];
        }
        common
    });
    let rest = |entry| &bytes(entry)[common.map_or(0, <[u8]>::len)..];
    let head = |entry| u64::from_be_bytes(std::array::from_fn(|at| rest(entry).get(at).copied().unwrap_or(0)));
    let mut keyed = Vec::from_iter(entries.into_iter().map(|entry| (head(entry), entry)));
    keyed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| rest(a.1).cmp(rest(b.1))));
    keyed.into_iter().map(|(_, entry)| entry)
}

/// The number of the line on which `start` ends.
fn line_number(start: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', start).count() + 1
}

fn why_malformed(line: &str, number: usize) -> Option<&'static str> {
    Some(match uri::split(line) {
        _ if line.is_empty() => return None,
        _ if line.contains('\r') => "has a carriage return (CR)",
        Some((_, "")) => "names a bucket and no key",
        Some(_) => return None,
        None if line.starts_with('\u{feff}') => "starts with a byte order mark (BOM)",
        None if line.starts_with("s3://") => "has no valid bucket and key",
        None if line.trim_start_matches([' ', '\t', '"', '\'']).starts_with("s3://") => "is quoted or indented",
        None if line.contains("://") => "has another scheme than s3://",
        None if number == 1 => "is a header or other text",
        None => "is other text",
    })
}
