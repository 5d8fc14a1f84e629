//! What `verify` says of whole folders and tables.

use super::{Links, Summary, line, subject};
use crate::model::report::{FolderSummary, Report};
use crate::model::text::counted;

impl Summary {
    pub(super) fn of_folder(report: &Report, folder: &FolderSummary, links: &Links) -> Self {
        if folder.not_covered {
            let facts = report.findings.iter().map(|finding| line(&finding.message)).collect();
            return Self { facts, ..Self::new("", &format!("not covered: {}", subject(report))) };
        }
        let mut facts = Vec::new();
        if folder.files > 0 {
            let place = report.query.location.as_ref().filter(|_| report.query.table.is_some());
            let place = place.map(|location| format!(" in {location}")).unwrap_or_default();
            let (files, queries) =
                (counted(folder.files, "file", "files"), counted(folder.queries, "query", "queries"));
            facts.push(line(&format!("{files}{place}, with the seals of {queries}")));
        }
        if folder.older_files > 0 {
            facts.push(format!(
                "{} older than --since, and not checked",
                counted(folder.older_files, "file is", "files are")
            ));
        }
        // `show` knows queries and reports, and no folder.
        let summary = Self::of_answer(report, links);
        Self { facts, next: summary.next.filter(|_| report.retryable), ..summary }
    }
}
