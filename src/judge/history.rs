//! What the writes on record mean: which can be Athena's, and which made the object in place.

use itertools::Itertools;

use super::{Facts, checks};
use crate::Time;
use crate::config::{ListMatch, Rules};
use crate::model::check::{Check, Class};
use crate::model::error::Fact;
use crate::model::finding::Findings;
use crate::model::query::Query;
use crate::model::record::{Record, Seal, Sequencer, Write};
use crate::model::report::{Action, Draft, Report};

#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub record: &'a Record,
    pub query: &'a Fact<Query>,
    pub rules: &'a Rules,
}

impl<'a> History<'a> {
    /// The one write that can be Athena's: the last before the query completed, or else the first.
    pub(crate) fn original(self) -> Option<&'a Write> {
        let writes = &self.record.writes;
        let during_the_run = |query: &Query| writes.iter().rfind(|write| write.time() <= query.completed);
        self.query.known().and_then(during_the_run).or(writes.first())
    }

    pub(crate) fn before(self, write: &Write) -> &'a [Write] {
        &self.record.writes[..self.record.writes.partition_point(|earlier| earlier.sequencer < write.sequencer)]
    }

    pub(crate) fn list_match(self, write: &Write) -> ListMatch {
        self.rules.list_match(write, &self.record.uri)
    }

    /// The original, if the record's seal was made of it.
    fn sealed_write(self) -> Option<&'a Write> {
        let seal = self.record.seal.as_ref()?;
        self.original().filter(|original| original.has(&seal.etag))
    }

    /// A later event can show that a seal was made of a forgery. It is then void, and counts as none.
    pub(crate) fn valid_seal(self) -> Option<&'a Seal> {
        let findings = checks::origin::of_write(self, self.sealed_write()?);
        self.record.seal.as_ref().filter(|_| !findings.has_class(Class::Origin) && !findings.has(Check::SecondWriter))
    }

    /// The write that made the object in place. The guard's own restores are not on record: they count as the original.
    pub(crate) fn author(self, facts: &Facts) -> Option<&'a Write> {
        let (object, original) = (facts.object.known()?, self.original()?);
        let since_original = &self.record.writes[self.before(original).len()..];
        let with_etag = || since_original.iter().filter(|write| write.has(&object.etag));
        // Deleting a version can expose an earlier write of the same bytes.
        let by_etag = with_etag().rfind(|write| write.version == object.version).or_else(|| with_etag().next_back());
        by_etag.or_else(|| self.sealed_write().filter(|_| facts.has_sealed_bytes()))
    }

    /// The original, if the object in place holds what it wrote, whoever put that there last.
    pub(crate) fn original_in_place(self, facts: &Facts) -> Option<&'a Write> {
        let object = facts.object.known()?;
        let by_etag = self.original().filter(|original| original.has(&object.etag));
        by_etag.or_else(|| self.sealed_write().filter(|_| facts.has_sealed_bytes()))
    }

    /// The writes that later verdicts depend on, and that the record must therefore keep.
    pub(crate) fn witnesses(self) -> Vec<Sequencer> {
        let writes = || self.record.writes.iter();
        // Two different ones are enough: whatever a later write is, it differs from one of them.
        let first_etags = writes().unique_by(|write| &write.etag).take(2);
        let listed = writes().filter(|write| self.list_match(write) != ListMatch::Unlisted);
        let first_writers = listed.unique_by(|write| write.session()).take(2);
        first_etags.chain(first_writers).chain(self.original()).map(|write| write.sequencer.clone()).collect()
    }

    pub(crate) fn draft(self, write: Option<&'a Write>, findings: Findings) -> Draft<'a> {
        Draft { query: self.query.known(), ..Draft::on(&self.record.uri, write, findings) }
    }

    pub(crate) fn report(self, write: &Write, findings: Findings, action: Action, now: Time) -> Report {
        let original = self.original().filter(|original| original.sequencer != write.sequencer);
        let report = Draft { action, ..self.draft(Some(write), findings) }.report(now);
        Report { original: original.map(|original| original.request.clone()), ..report }
    }
}
