//! Finds the manifests and SELECT results under a prefix, and lists little of the data beside them.

use std::collections::{HashSet, VecDeque};

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{Stream, StreamExt, TryStreamExt};

use crate::aws::range::KeyRange;
use crate::aws::{Cursor, Depth, Page, Store};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::object::Listed;
use crate::model::query::EngineId;
use crate::model::uri::S3Uri;

const AT_ONCE: usize = 16;

#[derive(Default)]
struct Walk {
    ranges: VecDeque<KeyRange>,
    /// Each `<folder><column>=` whose listing has been started.
    columns: HashSet<S3Uri>,
}

/// In no order. No prefix may be under another.
pub(crate) fn results<'a>(
    store: &'a dyn Store,
    prefixes: &[S3Uri],
) -> impl Stream<Item = Result<Listed, Error>> + use<'a> {
    let ranges = prefixes.iter().map(|prefix| KeyRange::whole(prefix.clone(), Depth::Folder)).collect();
    let read = move |range: KeyRange| async move {
        let (is_first, column) =
            (range.from == Cursor::Start, (range.depth == Depth::All).then(|| range.prefix.clone()));
        let (mut page, rest) = range.next_page(store).await?;
        let last = page.last().cloned();
        // A file that is itself named `<column>=…` is in the listing of its folder too.
        if let Some(column) = column {
            page.files.retain(|file| file.uri.as_str()[column.as_str().len()..].contains('/'));
        }
        Ok::<_, Error>((page, rest, last, is_first))
    };
    let state = (Walk { ranges, ..Walk::default() }, FuturesUnordered::new());
    let pages = stream::try_unfold(state, move |(mut walk, mut in_flight)| async move {
        let room = (AT_ONCE - in_flight.len()).min(walk.ranges.len());
        in_flight.extend(walk.ranges.drain(..room).map(read));
        let Some((mut page, rest, last, is_first)) = in_flight.next().await.transpose()? else { return Ok(None) };
        walk.enter_folders(&page);
        if let Some(rest) = rest {
            walk.go_on(rest, last.as_ref(), is_first);
        }
        page.files.retain(|file| keys::is_manifest(&file.uri) || keys::is_select_result(&file.uri));
        Ok::<_, Error>(Some((stream::iter(page.files).map(Ok), (walk, in_flight))))
    });
    pages.try_flatten()
}

impl Walk {
    fn enter_folders(&mut self, page: &Page) {
        for folder in page.folders.iter().filter(|folder| !holds_one_ctas(folder)) {
            match partition_column(folder) {
                // A table can have thousands of partitions, and one listing of all their keys takes fewer requests.
                Some(column) if self.columns.insert(column.clone()) => {
                    self.ranges.push_back(KeyRange::whole(column, Depth::All));
                }
                Some(_) => {}
                None => self.ranges.push_back(KeyRange::whole(folder.clone(), Depth::Folder)),
            }
        }
    }

    fn go_on(&mut self, mut rest: KeyRange, last: Option<&S3Uri>, is_first: bool) {
        if let Some(after) = last.and_then(end_of_its_querys_files) {
            rest.from = Cursor::After(after);
        } else if let Some(last) = last.filter(|_| is_first && rest.depth == Depth::Folder) {
            // Results are named by UUID, so the hex digits split a long folder evenly.
            let cuts: Vec<_> = "123456789abcdef".chars().map(|digit| rest.prefix.join(&digit.to_string())).collect();
            for cut in cuts.into_iter().filter(|cut| last < cut) {
                let later = rest.split_off(cut);
                self.ranges.push_back(std::mem::replace(&mut rest, later));
            }
        }
        self.ranges.push_back(rest);
    }
}

/// A query's data files in one folder sort together, so one request passes them all.
fn end_of_its_querys_files(file: &S3Uri) -> Option<String> {
    let id = EngineId::of(file.as_str()).filter(|id| file.file_name().starts_with(id.as_str()))?;
    let folder = file.key().strip_suffix(file.file_name())?;
    Some(format!("{folder}{}{}", id.as_str(), char::MAX))
}

fn name(folder: &S3Uri) -> &str {
    folder.key().rsplit('/').nth(1).unwrap_or_default()
}

/// Whether Athena or awswrangler made this folder for the files of one CTAS.
fn holds_one_ctas(folder: &S3Uri) -> bool {
    let temporary_id = name(folder).strip_prefix("temp_table_");
    keys::is_table_folder(folder) || temporary_id.is_some_and(|id| id.len() == 32 && hex::decode(id).is_ok())
}

/// `<parent><column>=`, if the folder is named like a partition.
fn partition_column(folder: &S3Uri) -> Option<S3Uri> {
    let (_, value) = name(folder).split_once('=')?;
    S3Uri::parse(folder.as_str().strip_suffix('/')?.strip_suffix(value)?)
}
