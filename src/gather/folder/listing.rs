//! Lists folders whose keys are not known beforehand, in concurrent ranges.
//!
//! A full page shows what the keys look like. If they all start with `dt=2027-01-0`, the rest of the range is cut after
//! each character of that start, and one key is asked for in each part. A part that holds a key is cut again, at every
//! digit or letter that can stand in that place. The parts always tile the folder, so a poor guess only costs a request.

use std::collections::VecDeque;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Progress;
use crate::aws::range::KeyRange;
use crate::aws::{Cursor, Depth, Page};
use crate::gather::Sources;
use crate::judge::FoundFile;
use crate::judge::folder::Folders;
use crate::model::error::Error;
use crate::model::uri::{MAX_KEY_BYTES, S3Uri};

const MAX_IN_FLIGHT: usize = 64;
/// With so many ranges to read, more would not be faster.
const ENOUGH_RANGES: usize = 24;
const MAX_CUTS: usize = 48;

struct Range {
    keys: KeyRange,
    /// For a part that has yet to be looked into: the place in the URI at which its keys differ from those before it.
    differs_at: Option<usize>,
}

/// The files that a reader of the folders would take, in no order. Hidden ones count towards `max_files`.
pub(crate) async fn list(
    sources: &Sources,
    folders: &Folders,
    max_files: usize,
    progress: &dyn Fn(Progress),
) -> Result<Vec<(S3Uri, FoundFile)>, Error> {
    let whole = |prefix| Range { keys: KeyRange::whole(prefix, Depth::All), differs_at: None };
    let mut ranges: VecDeque<Range> = folders.prefixes().into_iter().map(whole).collect();
    let (mut in_flight, mut files, mut rows) = (FuturesUnordered::new(), Vec::new(), 0);
    loop {
        while in_flight.len() < MAX_IN_FLIGHT
            && let Some(range) = ranges.pop_front()
        {
            let page = sources.lister.page(range.keys.clone());
            in_flight.push(async move { (range, page.result().await) });
        }
        let Some((range, page)) = in_flight.next().await else { return Ok(files) };
        let mut page = page?;
        let may_split = ranges.len() + in_flight.len() < ENOUGH_RANGES;
        ranges.extend(range.advance(&mut page, may_split));
        rows += page.files.len();
        if rows > max_files {
            let message =
                format!("it holds more than {max_files} files, the limit: verify its subfolders one at a time");
            return Err(Error::Permanent(message));
        }
        progress(Progress::FilesListed(page.files.len()));
        let shown = page.files.into_iter().filter(|file| folders.shows(file));
        files.extend(shown.map(|file| (file.uri.clone(), FoundFile::new(file))));
    }
}

impl Range {
    /// Drops what the page has beyond this range, and gives the parts of what is left of the range.
    fn advance(self, page: &mut Page, may_split: bool) -> Vec<Self> {
        let was_one_key = matches!(self.keys.from, Cursor::Few(..));
        let Some(keys) = self.keys.advance(page) else { return Vec::new() };
        let mut rest = Self { keys, differs_at: None };
        let (Some(first), Some(last)) = (page.files.first(), page.files.last()) else { return vec![rest] };
        let cuts = match self.differs_at {
            Some(place) => cuts_at(last.uri.as_str(), place),
            None if may_split && !was_one_key => cuts_before_the_difference(&first.uri, &last.uri, &rest.keys.prefix),
            None => Vec::new(),
        };
        let (mut parts, mut reached) = (Vec::new(), last.uri.clone());
        for (cut, differs_at) in cuts {
            if cut <= reached || rest.keys.until.as_ref().is_some_and(|until| cut >= *until) {
                continue;
            }
            let from = Cursor::Few(cut.key().to_owned(), 1);
            let later = Self { keys: KeyRange { from, ..rest.keys.split_off(cut.clone()) }, differs_at };
            parts.push(std::mem::replace(&mut rest, later));
            reached = cut;
        }
        parts.push(rest);
        parts
    }
}

/// Each cut comes with the `differs_at` of the part that follows it.
type Cuts = Vec<(S3Uri, Option<usize>)>;

/// All the keys of a page have a start in common. Cuts after each digit or letter of that start, from its end.
fn cuts_before_the_difference(first: &S3Uri, last: &S3Uri, prefix: &S3Uri) -> Cuts {
    let (first, last) = (first.as_str(), last.as_str());
    let in_common = first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count();
    let places = (prefix.as_str().len()..in_common).filter(|place| last.as_bytes()[*place].is_ascii_alphanumeric());
    places.rev().take(MAX_CUTS).filter_map(|place| Some((end_of(&last[..=place])?, Some(place)))).collect()
}

/// Cuts after this key's character at `place`, and after each later one of its kind.
fn cuts_at(uri: &str, place: usize) -> Cuts {
    let (Some(start), Some(&found)) = (uri.get(..place), uri.as_bytes().get(place)) else { return Vec::new() };
    let alphabet = match found {
        b'0'..=b'9' => "0123456789abcdef",
        b'a'..=b'z' => "abcdefghijklmnopqrstuvwxyz",
        b'A'..=b'Z' => "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
        _ => "",
    };
    let later = alphabet.chars().filter(|character| *character >= char::from(found));
    later.filter_map(|character| Some((end_of(&format!("{start}{character}"))?, None))).collect()
}

/// A URI that sorts after the keys that start like this.
fn end_of(start: &str) -> Option<S3Uri> {
    S3Uri::parse(&format!("{start}{}", char::MAX)).filter(|end| end.key().len() < MAX_KEY_BYTES)
}
