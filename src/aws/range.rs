//! A range of the keys under a prefix. S3 lists a thousand keys a request, so a long listing is split into ranges that
//! are read at the same time. Splitting a range gives two that tile it, so no key is missed or given twice.

use super::{Cursor, Depth, Page, Store};
use crate::model::error::Error;
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyRange {
    pub prefix: S3Uri,
    pub depth: Depth,
    pub from: Cursor,
    /// The last URI in the range, unless it runs to the end of the prefix.
    pub until: Option<S3Uri>,
}

impl KeyRange {
    pub(crate) fn whole(prefix: S3Uri, depth: Depth) -> Self {
        Self { prefix, depth, from: Cursor::Start, until: None }
    }

    /// Ends this range at `cut`, and gives the range that follows it.
    pub(crate) fn split_off(&mut self, cut: S3Uri) -> Self {
        let from = Cursor::After(cut.key().to_owned());
        Self { prefix: self.prefix.clone(), depth: self.depth, from, until: self.until.replace(cut) }
    }

    /// Reads the range's next page. Also gives what is left of the range.
    pub(crate) async fn next_page(self, store: &dyn Store) -> Result<(Page, Option<Self>), Error> {
        let mut page = store.list(&self.prefix, &self.from, self.depth).await?;
        let rest = self.advance(&mut page);
        Ok((page, rest))
    }

    /// Drops what the page has beyond this range, and gives what is left of the range.
    pub(crate) fn advance(self, page: &mut Page) -> Option<Self> {
        let next = page.next.take();
        if let Some(until) = &self.until {
            // The versions of one key can go on in the next page.
            let is_covered =
                page.last().is_some_and(|last| last > until || last == until && self.depth != Depth::Versions);
            page.files.retain(|file| file.uri <= *until);
            page.folders.retain(|folder| folder <= until);
            page.delete_markers.retain(|marker| marker <= until);
            if is_covered {
                return None;
            }
        }
        Some(Self { from: next?, ..self })
    }
}
