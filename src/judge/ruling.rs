//! The guard's judgement: what to report on each write, what to seal, and what to undo.

use bytes::Bytes;

use super::checks::{self, origin};
use super::{Facts, History, Sealed};
use crate::Time;
use crate::config::{Mode, Rules};
use crate::model::check::{Check, Class};
use crate::model::error::Fact;
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::object::Encryption;
use crate::model::record::{Seal, SealParts, Sequencer, Write};
use crate::model::report::{Action, Report, Severity, Verdict};

#[derive(Debug, Default)]
pub(crate) struct Ruling {
    /// Each with the write that it is about.
    pub reports: Vec<(Sequencer, Report)>,
    /// The superseded writes whose old version is evidence.
    pub suspect_versions: Vec<(Sequencer, String)>,
    pub seal: Option<(Seal, SealParts)>,
    pub remedy: Option<Remedy>,
    /// No write on record made the object in place, so its event is probably still to come.
    pub awaits_event: bool,
}

/// The object in place is to be kept as evidence, and then changed.
#[derive(Debug)]
pub(crate) struct Remedy {
    pub write: Sequencer,
    /// Absent in `alert` mode.
    pub change: Option<Change>,
}

#[derive(Debug)]
pub(crate) enum Change {
    Quarantine,
    Restore(Bytes, Encryption),
}

/// With `may_wait` false, an object that no event explains is judged without its writer.
pub(crate) fn rule(facts: &Facts, rules: &Rules, mode: Mode, may_wait: bool, now: Time) -> Ruling {
    let mut court = Court { facts, history: facts.history(rules), mode, now, ruling: Ruling::default() };
    let of_object = checks::of_object(facts);
    let trusted = court.trusted_original(&of_object);
    let in_place = match &facts.object {
        Fact::OutOfReach(_) => facts.record.writes.last(),
        _ => court.history.author(facts),
    };
    for write in &facts.record.writes {
        if Some(write) == trusted {
            court.trust(write);
        } else if Some(write) == in_place {
            court.judge_in_place(write, of_object.clone());
        } else {
            court.judge_superseded(write);
        }
    }
    match facts.object.known() {
        Some(_) if in_place.is_some() => {}
        Some(_) if may_wait => court.ruling.awaits_event = true,
        Some(object) => court.judge_unexplained(&Write::inferred(object), of_object),
        None => {}
    }
    court.ruling
}

struct Court<'a> {
    facts: &'a Facts,
    history: History<'a>,
    mode: Mode,
    now: Time,
    ruling: Ruling,
}

impl<'a> Court<'a> {
    fn trusted_original(&self, of_object: &Findings) -> Option<&'a Write> {
        let original = self.history.original_in_place(self.facts)?;
        (of_object.is_empty() && origin::of_write(self.history, original).is_empty()).then_some(original)
    }

    fn trust(&mut self, original: &Write) {
        if self.facts.sealed.is_none() {
            let Some(seal) = self.new_seal(original) else { return };
            self.ruling.seal = Some(seal);
        }
        self.report_in_place(original, Findings::default(), Action::None);
    }

    fn new_seal(&self, original: &Write) -> Option<(Seal, SealParts)> {
        let Facts { manifest: Some(manifest), survey: Some(survey), sha256: Some(sha256), .. } = self.facts else {
            return None;
        };
        let parts = SealParts { manifest: manifest.bytes().clone(), files: survey.files_json(manifest) };
        Some((Seal::new(original.etag.clone()?, self.facts.object.known()?, sha256.clone(), &parts), parts))
    }

    fn judge_in_place(&mut self, write: &Write, of_object: Findings) {
        let findings = origin::of_write(self.history, write).and(of_object);
        if findings.is_empty() {
            return; // A harmless copy. Only the original is ever reported as trusted.
        }
        let mut action = Action::None;
        if self.is_to_be_removed(write, &findings) {
            let change = (self.mode != Mode::Alert).then(|| self.change());
            action = match change {
                Some(Change::Restore(..)) => Action::Restored,
                Some(Change::Quarantine) => Action::Quarantined,
                None => Action::None,
            };
            self.ruling.remedy = Some(Remedy { write: write.sequencer.clone(), change });
        }
        self.report_in_place(write, findings, action);
    }

    fn is_to_be_removed(&self, write: &Write, findings: &Findings) -> bool {
        let is_forged = self.history.draft(Some(write), findings.clone()).verdict() == Verdict::Forged;
        let is_strictly_unwanted =
            self.mode == Mode::Strict && self.history.valid_seal().is_none() && findings.has_class(Class::Origin);
        // A file that is only named like a manifest may be somebody's own.
        let is_removable = keys::query_id(&self.facts.record.uri).is_some() && self.facts.object.known().is_some();
        is_removable && (is_forged || is_strictly_unwanted)
    }

    fn change(&self) -> Change {
        let sealed = match &self.facts.sealed {
            Some(Sealed::Replaced(sealed)) => Some(sealed.bytes()),
            Some(Sealed::Same { .. }) => self.facts.body(),
            None => None,
        };
        match sealed.zip(self.facts.record.seal.as_ref()) {
            Some((bytes, seal)) => Change::Restore(bytes.clone(), seal.encryption.clone()),
            None => Change::Quarantine,
        }
    }

    fn judge_unexplained(&mut self, write: &Write, of_object: Findings) {
        // Deleting an old version led here, to a manifest from before the guard. Only real findings are news.
        let predates_the_guard = self.facts.record.writes.is_empty();
        let is_news = |check: Check| !matches!(check, Check::UnknownQuery) && check.class() != Class::Routine;
        if predates_the_guard && !origin::of_write(self.history, write).and(of_object.clone()).checks().any(is_news) {
            return;
        }
        self.judge_in_place(write, of_object.with(Check::CannotVerify, "no event has come that says who wrote it"));
    }

    fn judge_superseded(&mut self, write: &Write) {
        // An alert that could only say `cannot-verify` has told people nothing of the write.
        if self.facts.record.reports_on(write).any(|report| report.severity() > Severity::Warning) {
            return;
        }
        let mut findings = origin::of_write(self.history, write);
        let is_gone = matches!(self.facts.object, Fact::Absent) && self.facts.record.writes.last() == Some(write);
        if is_gone && self.history.valid_seal().is_none() {
            findings = findings.and(checks::of_absence(self.facts.query.known()));
        }
        if findings.is_empty() {
            return;
        }
        if let Some(version) = write.version.clone().filter(|_| findings.has_class(Class::Origin)) {
            self.ruling.suspect_versions.push((write.sequencer.clone(), version));
        }
        let report = self.history.report(write, findings, Action::None, self.now);
        self.ruling.reports.push((write.sequencer.clone(), report));
    }

    fn report_in_place(&mut self, write: &Write, findings: Findings, action: Action) {
        let mut report = self.history.report(write, findings, action, self.now);
        report.object.sha256 = self.facts.sha256.clone();
        report.not_checked = checks::not_checked(&self.facts.query, !write.is_inferred());
        let exposed = (self.now - write.time()).num_milliseconds().max(0) as f64 / 1000.0;
        report.exposed_seconds = (action != Action::None).then_some(exposed);
        self.ruling.reports.push((write.sequencer.clone(), report));
    }
}
