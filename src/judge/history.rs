//! What the writes on record mean: which can be Athena's, and which made the object in place.

use itertools::Itertools;

use super::checks::origin;
use super::{Facts, QueryLookup};
use crate::Time;
use crate::config::{ListMatch, Rules};
use crate::model::check::Check;
use crate::model::finding::Findings;
use crate::model::query::Query;
use crate::model::record::{Record, Seal, Sequencer, Write};
use crate::model::report::Report;

#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub record: &'a Record,
    pub query: &'a QueryLookup,
    pub rules: &'a Rules,
    /// The writes of the query's `.metadata`, if they were read.
    pub metadata: &'a [Write],
}

impl<'a> History<'a> {
    /// The one write that can be Athena's: the last before the query completed, or else the first.
    pub(crate) fn original(self) -> Option<&'a Write> {
        let writes = &self.record.writes;
        let last_of_the_run = |query: &Query| writes.iter().rfind(|write| write.time <= query.completed);
        self.query.ended().and_then(last_of_the_run).or(writes.first())
    }

    pub(crate) fn is_original(self, write: &Write) -> bool {
        self.original().is_some_and(|original| original.sequencer == write.sequencer)
    }

    pub(crate) fn before(self, write: &Write) -> &'a [Write] {
        let writes = &self.record.writes;
        &writes[..writes.partition_point(|earlier| earlier.sequencer < write.sequencer)]
    }

    /// Whether the key held other bytes before this write.
    pub(crate) fn replaced_other_bytes(self, write: &Write) -> bool {
        self.before(write).iter().any(|earlier| earlier.etag != write.etag)
    }

    /// A write with no event has no writer to look up, and counts as unknown.
    pub(crate) fn list_match(self, write: &Write) -> ListMatch {
        write.requester().map_or(ListMatch::Unknown, |requester| self.rules.list_match(requester, &self.record.uri))
    }

    /// The later writes of other bytes that would be Athena's if S3's clock were ahead of Athena's.
    pub(crate) fn rivals(self, original: &'a Write) -> impl Iterator<Item = &'a Write> {
        let last_moment = self.query.ended().map(Query::last_moment);
        self.record.writes.iter().filter(move |write| {
            write.sequencer > original.sequencer
                && write.etag != original.etag
                && Some(write.time) <= last_moment
                && self.list_match(write) != ListMatch::Unlisted
        })
    }

    /// Whether the original's key has other early writes, so that the record alone cannot show who the caller is.
    pub(crate) fn is_contested(self) -> bool {
        let (Some(original), Some(query)) = (self.original(), self.query.ended()) else { return false };
        let is_early_and_other = |write: &Write| {
            let is_other = write.etag != original.etag || write.session() != original.session();
            is_other && query.is_early(write.time)
        };
        self.has_writes_before_the_original()
            || self.record.writes.iter().any(is_early_and_other)
            || !self.record.other_etags.is_empty()
    }

    pub(crate) fn has_writes_before_the_original(self) -> bool {
        self.original() != self.record.writes.first()
    }

    /// A write of the `.metadata` by another session than the original's.
    pub(crate) fn other_writer_of_metadata(self, original: &Write) -> Option<&'a Write> {
        self.metadata.iter().find(|write| write.session() != original.session())
    }

    /// The original, if the record's seal was made of it.
    fn sealed_write(self) -> Option<&'a Write> {
        let seal = self.record.seal.as_ref()?;
        self.original().filter(|original| original.etag == seal.etag)
    }

    /// A later event can show that a seal was made of a forgery. It is then void, and counts as none.
    ///
    /// A change of the settings does not void it: a retired role's results are still restored.
    pub(crate) fn valid_seal(self) -> Option<&'a Seal> {
        let sealed = self.sealed_write()?;
        let findings = origin::of_write(self, sealed);
        let is_forged =
            [Check::LateWrite, Check::Overwritten, Check::SecondWriter].iter().any(|&check| findings.has(check));
        // The caller may be an unlisted principal, whose manifest a listed one wrote over.
        let may_be_forged = self.has_writes_before_the_original() && self.other_writer_of_metadata(sealed).is_some();
        if is_forged || may_be_forged { None } else { self.record.seal.as_ref() }
    }

    /// The write that made the object in place. The guard's own restores are not on record: they count as the original.
    pub(crate) fn author(self, facts: &Facts) -> Option<&'a Write> {
        let (object, original) = (facts.object()?, self.original()?);
        let since_original = &self.record.writes[self.before(original).len()..];
        let with_its_etag = || since_original.iter().filter(|write| write.etag == object.etag);
        let sealed_write = self.sealed_write().filter(|_| facts.has_sealed_bytes());
        // Deleting a version can expose an earlier write of the same bytes, so the version id comes first.
        let with_its_version = with_its_etag().rfind(|write| write.version == object.version);
        with_its_version.or_else(|| with_its_etag().next_back()).or(sealed_write)
    }

    /// The original, if the object in place holds what it wrote, whoever put that there last.
    pub(crate) fn original_in_place(self, facts: &Facts) -> Option<&'a Write> {
        let object = facts.object()?;
        let by_etag = self.original().filter(|original| original.etag == object.etag);
        by_etag.or_else(|| self.sealed_write().filter(|_| facts.has_sealed_bytes()))
    }

    /// Whether receipts can say anything of the files: they are compared with the writer of the list in place.
    pub(crate) fn wants_receipts(self, facts: &Facts) -> bool {
        self.original_in_place(facts).is_some() || self.author(facts).is_none()
    }

    /// The writes that later verdicts depend on, and that the record must therefore keep.
    pub(crate) fn writes_to_keep(self) -> Vec<Sequencer> {
        let all = || self.record.writes.iter();
        let listed = || all().filter(|write| self.list_match(write) != ListMatch::Unlisted);
        // Two different ones of each kind are enough: whatever a later write is, it differs from one of them.
        let mut kept = all().unique_by(|write| &write.etag).take(2).collect_vec();
        kept.extend(listed().unique_by(|write| &write.etag).take(2));
        kept.extend(listed().unique_by(|write| write.session()).take(2));
        if let Some(original) = self.original() {
            kept.push(original);
            kept.extend(self.rivals(original).take(2));
        }
        kept.into_iter().map(|write| write.sequencer.clone()).collect()
    }

    /// A report on one of the key's writes. It is never `forged`: only the object in place can be.
    pub(crate) fn report(self, write: &Write, findings: Findings, now: Time) -> Report {
        let mut report = Report::new(Some(&self.record.uri), self.query.ended(), findings, now).on_write(write);
        report.object.sha256 = write.sha256.clone();
        if !self.is_original(write) {
            report.original = self.original().map(Write::request);
        }
        if let QueryLookup::Running(running) = self.query {
            (report.query.workgroup, report.query.state) = (Some(running.workgroup.clone()), Some(running.state));
        }
        report
    }
}
