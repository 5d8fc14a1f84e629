//! What a reader is to do about a report. The CLI makes an exit status of it, and the function an error type.

use crate::judge::ReaderOptions;
use crate::model::error::Error;
use crate::model::report::{Report, Verdict};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    /// Read the files, if there are any.
    Trusted,
    /// Ask again later.
    Pending,
    Unusable,
    /// The reader lacks a right, so nothing is known of the result.
    Denied,
    Untrusted,
}

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub report: Report,
    pub status: Status,
}

impl Reply {
    /// `error` is what kept the report from a verdict on the result itself.
    pub(crate) fn new(report: Report, error: Option<&Error>, options: &ReaderOptions) -> Self {
        let status = match report.verdict {
            Verdict::Trusted => Status::Trusted,
            Verdict::Unusable if report.no_manifest && options.allows_no_manifest => Status::Trusted,
            Verdict::Unusable => Status::Unusable,
            _ if report.retryable => Status::Pending,
            _ if matches!(error, Some(Error::Denied { .. })) => Status::Denied,
            Verdict::Untrusted | Verdict::Forged => Status::Untrusted,
        };
        Self { report, status }
    }
}
