//! Finds the manifests under a prefix without listing the data beside them.

use std::collections::{HashSet, VecDeque};

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{Stream, StreamExt, TryStreamExt};
use itertools::Itertools;

use crate::aws::{Cursor, Depth, Page, Store};
use crate::model::error::Error;
use crate::model::keys::is_manifest;
use crate::model::keys::is_no_data_file;
use crate::model::object::Listed;
use crate::model::query::{EngineId, QueryId};
use crate::model::uri::S3Uri;

const AT_ONCE: usize = 16;

/// One request's worth of a folder.
#[derive(Clone)]
struct Step {
    prefix: S3Uri,
    from: Cursor,
    /// The last URI that is this step's, unless it runs to the end.
    until: Option<S3Uri>,
    depth: Depth,
}

impl Step {
    fn start(prefix: S3Uri, depth: Depth) -> Self {
        Self { prefix, from: Cursor::Start, until: None, depth }
    }
}

#[derive(Default)]
struct Walk {
    steps: VecDeque<Step>,
    /// Each `<folder><column>=` that was looked into.
    columns: HashSet<S3Uri>,
}

/// In no order. No prefix may be under another.
pub(crate) fn manifests<'a>(
    store: &'a dyn Store,
    prefixes: &[S3Uri],
) -> impl Stream<Item = Result<Listed, Error>> + use<'a> {
    let steps = prefixes.iter().map(|prefix| Step::start(prefix.clone(), Depth::Folder)).collect();
    let ask = move |step: Step| async move {
        store.list(&step.prefix, &step.from, step.depth).await.map(|page| (step, page))
    };
    let state = (Walk { steps, ..Walk::default() }, FuturesUnordered::new());
    let pages = stream::try_unfold(state, move |(mut walk, mut in_flight)| async move {
        let room = (AT_ONCE - in_flight.len()).min(walk.steps.len());
        in_flight.extend(walk.steps.drain(..room).map(ask));
        let Some((step, page)) = in_flight.next().await.transpose()? else { return Ok(None) };
        let found = if step.depth == Depth::All { walk.probe(step, &page) } else { walk.take(step, page) };
        Ok::<_, Error>(Some((stream::iter(found).map(Ok), (walk, in_flight))))
    });
    pages.try_flatten()
}

impl Walk {
    fn take(&mut self, step: Step, mut page: Page) -> Vec<Listed> {
        let last = page.files.last().map(|file| &file.uri).max(page.folders.last()).cloned();
        let is_own = |uri: &S3Uri| step.until.as_ref().is_none_or(|until| uri <= until);
        for folder in page.folders.drain(..).filter(|folder| is_own(folder) && !is_result_folder(folder)) {
            match partition_column(&folder).filter(|column| *column != step.prefix) {
                Some(column) if self.columns.insert(column.clone()) => {
                    self.steps.push_back(Step::start(column, Depth::All))
                }
                Some(_) => {}
                None => self.steps.push_back(Step::start(folder, Depth::Folder)),
            }
        }
        page.files.retain(|file| is_manifest(&file.uri) && is_own(&file.uri));
        if let Some(next) = page.next.filter(|_| last.as_ref().is_none_or(is_own)) {
            self.go_on(step, next, last);
        }
        page.files
    }

    fn go_on(&mut self, step: Step, next: Cursor, last: Option<S3Uri>) {
        let is_first = step.from == Cursor::Start;
        // A query's data files sort together, so one request passes them all.
        let past_the_data = last.as_ref().and_then(|last| {
            let id = EngineId::of(last.as_str()).filter(|id| last.file_name().starts_with(id.as_str()))?;
            let folder = last.key().strip_suffix(last.file_name())?;
            Some(Cursor::After(format!("{folder}{}{}", id.as_str(), char::MAX)))
        });
        let is_data = past_the_data.is_some();
        let mut rest = Step { from: past_the_data.unwrap_or(next), ..step };
        // Results are named by UUID, so the hex digits split a long folder evenly.
        let cuts = "123456789abcdef".chars().map(|digit| rest.prefix.join(&digit.to_string()));
        let cuts: Vec<_> =
            cuts.filter(|cut| is_first && !is_data && last.as_ref().is_some_and(|last| last < cut)).collect();
        for cut in cuts {
            let later = Step { from: Cursor::After(cut.key().to_owned()), ..rest.clone() };
            self.steps.push_back(Step { until: Some(cut), ..std::mem::replace(&mut rest, later) });
        }
        self.steps.push_back(rest);
    }

    /// `column=value/` folders are nearly always a table's partitions. One page of all that is in them tells.
    fn probe(&mut self, step: Step, page: &Page) -> Vec<Listed> {
        let is_data = |file: &Listed| {
            let below = &file.uri.as_str()[step.prefix.as_str().len()..];
            let is_partitioned = below.split('/').dropping_back(1).skip(1).all(|folder| folder.contains('='));
            let name = file.uri.file_name();
            is_partitioned && !is_manifest(&file.uri) && (EngineId::of(name).is_some() || is_no_data_file(name))
        };
        if !page.files.iter().all(is_data) || page.files.iter().all(|file| is_no_data_file(file.uri.file_name())) {
            self.steps.push_back(Step::start(step.prefix, Depth::Folder));
        }
        Vec::new()
    }
}

/// The last folder's name, and the one before it.
fn names(folder: &S3Uri) -> (&str, &str) {
    let mut names = folder.key().rsplit('/').skip(1);
    (names.next().unwrap_or_default(), names.next().unwrap_or_default())
}

/// Where Athena or awswrangler puts one CTAS's files.
fn is_result_folder(folder: &S3Uri) -> bool {
    let (name, parent) = names(folder);
    let is_temporary = name.strip_prefix("temp_table_").is_some_and(|id| id.len() == 32 && hex::decode(id).is_ok());
    is_temporary || parent == "tables" && QueryId::parse(name).is_some()
}

/// `<parent><column>=`, if the folder is named like a partition.
fn partition_column(folder: &S3Uri) -> Option<S3Uri> {
    let (_, value) = names(folder).0.split_once('=')?;
    S3Uri::parse(folder.as_str().strip_suffix('/')?.strip_suffix(value)?)
}
