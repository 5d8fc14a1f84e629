//! Athena writes each data file and each SELECT result once. So a second ETag at such a key is tampering, whoever
//! wrote it, and shows without asking Athena or IAM.

use super::checks::origin::{describe_writer, of_requester};
use crate::config::{ListMatch, Rules, WRITERS};
use crate::model::check::Check;
use crate::model::finding::Findings;
use crate::model::keys::KeyType;
use crate::model::record::Write;
use crate::model::uri::S3Uri;

pub(crate) struct SecondWrite<'a> {
    pub later: &'a Write,
    /// The first write with another ETag.
    pub earlier: &'a Write,
}

/// What the event of `new` brings to light. `writes` are all that are known at the key, in order, `new` among them.
///
/// A second write is revealed by its own event, and by that of the first write with other bytes, whichever comes last.
pub(crate) fn revealed_by<'a>(new: &'a Write, writes: &'a [Write]) -> Vec<SecondWrite<'a>> {
    let as_a_second_write = |later: &'a Write| {
        let earlier = writes.iter().find(|earlier| earlier.etag != later.etag)?;
        (earlier.sequencer < later.sequencer).then_some(SecondWrite { later, earlier })
    };
    let others = writes.iter().filter_map(as_a_second_write).filter(|it| it.earlier.sequencer == new.sequencer);
    as_a_second_write(new).into_iter().chain(others).collect()
}

impl SecondWrite<'_> {
    /// `changed-file` for a data file, and `overwritten` for a SELECT result or a `.metadata`.
    pub(crate) fn findings(&self, uri: &S3Uri, rules: &Rules) -> Findings {
        let check = if KeyType::of(uri) == KeyType::DataFile { Check::ChangedFile } else { Check::Overwritten };
        let findings = Findings::one(
            check,
            format!("it has other bytes than {} wrote here earlier", describe_writer(self.earlier)),
        );
        match self.later.requester().filter(|writer| rules.list_match(writer, uri) == ListMatch::Unlisted) {
            Some(writer) => findings.and(of_requester(writer, ListMatch::Unlisted, Check::UnlistedWriter, WRITERS)),
            None => findings,
        }
    }
}
