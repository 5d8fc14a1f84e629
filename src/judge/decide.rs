//! The guard's judgement of one manifest: what to report on each write, what to seal, and what to undo.

use super::checks::{self, origin};
use super::decision::{Decision, Evidence, NewReport, NewSeal, Remedy};
use super::{Facts, History, QueryLookup, SealState, forgery, intent, proof};
use crate::Time;
use crate::config::{ListMatch, Mode, Rules};
use crate::model::check::{Check, Class};
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::query::EngineId;
use crate::model::record::{Change, Intent, SavedReport, Seal, SealObjects, Sequencer, Write};
use crate::model::report::{Action, NotChecked, Report, Verdict};

/// What the guard knows beside the facts.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    pub rules: &'a Rules,
    pub mode: Mode,
    /// The events that are being handled.
    pub in_hand: &'a [Sequencer],
    /// If false, an object that no event explains is judged without its writer.
    pub may_wait_for_an_event: bool,
    /// An intent that this very guard has just carried out.
    pub carried_out: Option<&'a Intent>,
    pub now: Time,
}

pub(crate) fn decide(facts: &Facts, occasion: Occasion) -> Decision {
    let mut judge = Judge { facts, history: facts.history(occasion.rules), occasion, decision: Decision::default() };
    judge.close_the_intent();
    match &facts.query {
        QueryLookup::Running(running) => judge.wait(format!("the query is {}", running.state)),
        QueryLookup::PutOff => judge.wait("asking Athena about an unlisted writer's manifest is put off".into()),
        _ => judge.judge_every_write(),
    }
    judge.decision
}

struct Judge<'a> {
    facts: &'a Facts,
    history: History<'a>,
    occasion: Occasion<'a>,
    decision: Decision,
}

impl Judge<'_> {
    /// Reports what came of an intent, once that is known.
    fn close_the_intent(&mut self) {
        let Occasion { carried_out, now, .. } = self.occasion;
        if let Some(intent) = carried_out {
            self.report_outcome(intent, intent::report_of_change(self.facts, intent, now), Evidence::Stored);
        }
        let Some(intent) = &self.facts.record.intent else { return };
        if carried_out.is_some_and(|done| done.fingerprint == intent.fingerprint) {
            return;
        }
        let evidence = if self.facts.has_intent_evidence { Evidence::Stored } else { Evidence::NoLongerInPlace };
        match intent::outcome(self.facts, intent, now) {
            Some(report) => self.report_outcome(intent, report, evidence),
            None => self.decision.intent = Some(intent.clone()),
        }
    }

    fn report_outcome(&mut self, intent: &Intent, report: SavedReport, evidence: Evidence) {
        // Another instance may have found the outcome first.
        let is_told = |saved: &SavedReport| saved.id == report.id && saved.time >= intent.report.time;
        if !self.facts.record.all_reports().any(is_told) {
            self.decision.reports.push(NewReport { report, evidence });
        }
    }

    /// For an object that is still in place, and is not to be undone after all.
    fn withdraw_the_intent(&mut self) {
        if self.decision.intent.as_ref().is_some_and(|intent| intent::may_be_under_way(intent, self.occasion.now)) {
            self.decision.waits_for = Some("another instance may be undoing the object in place".into());
        } else {
            self.decision.intent = None;
        }
    }

    /// Until Athena says that the query has ended, only the writer can be judged.
    fn wait(&mut self, why: String) {
        for write in &self.facts.record.writes {
            if self.history.list_match(write) == ListMatch::Unlisted && self.occasion.in_hand.contains(&write.sequencer)
            {
                let report = self.history.report(write, origin::of_writer(self.history, write), self.occasion.now);
                self.add_if_new(write, report, Evidence::NotNeeded);
            }
        }
        self.decision.error = self.facts.record_error.clone();
        self.decision.waits_for = Some(why);
    }

    fn judge_every_write(&mut self) {
        let (facts, history) = (self.facts, self.history);
        self.decision.error = facts.all_errors().next().cloned();
        let of_object = checks::of_object(facts, history);
        let trusted = history.original_in_place(facts).filter(|original| {
            of_object.is_empty() && origin::of_write(history, original).is_empty() && self.decision.error.is_none()
        });
        let in_place = if facts.object.is_err() { facts.record.writes.last() } else { history.author(facts) };
        if let Some(original) = trusted {
            self.trust(original);
        }
        for write in facts.record.writes.iter().filter(|write| Some(*write) != trusted) {
            if Some(write) == in_place {
                self.judge_in_place(write, of_object.clone(), trusted.is_some());
            } else {
                self.judge_superseded(write);
            }
        }
        if let (Some(object), None) = (facts.object(), in_place) {
            self.judge_unexplained(&Write::inferred_from(object), of_object);
        }
    }

    fn trust(&mut self, original: &Write) {
        self.withdraw_the_intent();
        if !self.facts.needs_files_checked(self.occasion.in_hand) {
            return;
        }
        let Some(files) = proof::of_result(self.facts, self.history) else { return };
        if !self.facts.is_intact() {
            self.decision.new_seal = self.new_seal(&files);
        }
        let mut report = self.report_in_place(original, Findings::default());
        if !files.is_complete() || origin::awaits_metadata(self.facts) {
            report.not_checked.insert(0, NotChecked::FileWriters);
        }
        let report = SavedReport::new(&original.sequencer, report);
        self.decision.reports.push(NewReport { report, evidence: Evidence::NotNeeded });
    }

    fn new_seal(&self, files: &proof::FileProofs) -> Option<NewSeal> {
        let (manifest, listing) = (self.facts.manifest.as_ref()?, self.facts.listing.as_ref()?);
        let objects = SealObjects { manifest: manifest.bytes().clone(), files: listing.files_json(manifest) };
        let seal = Seal::new(
            self.facts.object()?,
            self.facts.sha256.clone()?,
            &objects,
            files.plan.clone(),
            self.occasion.in_hand,
        );
        Some(NewSeal { seal, objects, engine: manifest.at_rank(0).and_then(EngineId::of) })
    }

    fn report_in_place(&self, write: &Write, findings: Findings) -> Report {
        forgery::report_in_place(self.facts, self.history, write, findings, self.occasion.now)
    }

    fn judge_in_place(&mut self, write: &Write, of_object: Findings, has_trusted_bytes: bool) {
        let findings = origin::of_write(self.history, write).and(of_object);
        let is_strictly_unwanted = self.occasion.mode == Mode::Strict
            && findings.has_class(Class::Origin)
            && self.history.valid_seal().is_none()
            && !has_trusted_bytes
            // A file that is only named like a manifest may be somebody's own.
            && keys::query_id(&self.facts.record.uri).is_some();
        let report = self.report_in_place(write, findings);

        // A forgery is undone even if IAM or a listing has failed, since they could only add to what is known of it.
        if report.verdict == Verdict::Forged || is_strictly_unwanted && self.obstacle(&report).is_none() {
            return self.undo(write, report);
        }
        if self.obstacle(&report).is_none() {
            self.withdraw_the_intent();
        }
        if report.findings.is_empty() {
            return; // It is a harmless copy. Only the original is ever reported as trusted.
        }
        if self.occasion.may_wait_for_an_event && self.only_lacks_the_callers_receipts(&report) {
            self.decision.waits_for = Some("the events of the query's own writes to its files have not come".into());
            return;
        }
        if self.facts.object.is_err() && report.has(Check::Replaced) && self.occasion.mode != Mode::Alert {
            let report = SavedReport::new(&write.sequencer, report).with_action(Action::Failed, &self.facts.record.uri);
            return self.decision.held_back.push(report);
        }
        self.add_or_hold_back(write, report, Evidence::NotNeeded);
    }

    /// The event of someone's harmless copy of a file can outrun Athena's, and must not keep the result from its seal.
    fn only_lacks_the_callers_receipts(&self, report: &Report) -> bool {
        let [finding] = &report.findings[..] else { return false };
        finding.check == Check::ChangedFile
            && proof::of_result(self.facts, self.history).is_some_and(|proofs| proofs.by_others.count == finding.count)
    }

    fn undo(&mut self, write: &Write, report: Report) {
        if self.occasion.mode == Mode::Alert {
            self.withdraw_the_intent();
            return self.add_if_new(write, report, Evidence::InPlace);
        }
        let (change, remedy) = match (&self.facts.seal, &self.facts.record.seal) {
            (SealState::Replaced(Ok(sealed)), Some(seal)) => {
                (Change::Restore, Remedy::Restore(sealed.bytes().clone(), seal.encryption.clone()))
            }
            _ => (Change::Remove, Remedy::Remove),
        };
        let fingerprint = self.facts.object().map(|object| object.fingerprint());
        let mut report = SavedReport::new(&write.sequencer, report);
        // Under SSE-KMS, a copy of a write's bytes has another ETag, and its removal is a matter of its own.
        if let Some(copy) = self.facts.object().filter(|object| object.etag != write.etag).map(Write::inferred_from) {
            (report.write, report.etag, report.version) = (copy.sequencer, Some(copy.etag), copy.version);
            report = report.with_action(Action::None, &self.facts.record.uri);
        }
        self.decision.intent = Some(Intent { change: Some(change), fingerprint, report });
        self.decision.remedy = Some(remedy);
        // Without the record or its seal, the guard might remove what it should restore.
        let seal_error = if let SealState::Replaced(Err(error)) = &self.facts.seal { Some(error) } else { None };
        if let Some(error) = self.facts.record_error.as_ref().or(seal_error) {
            self.decision.give_up_the_remedy(error.clone(), &self.facts.record);
        }
    }

    /// No write on record made the object in place, so its event is probably still to come.
    fn judge_unexplained(&mut self, write: &Write, of_object: Findings) {
        if self.occasion.may_wait_for_an_event {
            self.decision.waits_for = Some("the event of the object in place has not come".into());
            return;
        }
        // The deletion of a version can lead here, to a manifest from before the guard. Only real findings are news.
        let is_news = |check: Check| check != Check::UnknownQuery && check.class() != Class::Routine;
        let has_news = origin::of_write(self.history, write).and(of_object.clone()).checks().any(is_news);
        if has_news || !self.facts.record.writes.is_empty() {
            self.judge_in_place(
                write,
                of_object.with_gap("no-event", "no event has come that says who wrote it"),
                false,
            );
        }
    }

    fn judge_superseded(&mut self, write: &Write) {
        let record = &self.facts.record;
        let new_reports = self.decision.reports.iter().map(|new| &new.report);
        let intent = self.decision.intent.iter().map(|intent| &intent.report);
        let reports = record.all_reports().chain(new_reports).chain(intent).filter(|it| it.write == write.sequencer);
        let told: Vec<Check> = reports.flat_map(|saved| &saved.findings).map(|finding| finding.check).collect();
        if told.iter().copied().any(origin::is_tampering_by_a_write) {
            return;
        }
        let is_sealed = self.history.valid_seal().is_some();
        // A write that was trusted is not judged again by later settings. A copy's seal does not vouch for its original.
        let is_the_sealed_write = is_sealed
            && self.history.is_original(write)
            && record.reports_on(&write.sequencer).any(|saved| saved.verdict == Verdict::Trusted);
        let mut findings =
            if is_the_sealed_write { Findings::default() } else { origin::of_write(self.history, write) };
        // The deletion of a sealed manifest is no news, unless `trusted` may never have been said of it.
        let is_unreported = if is_sealed {
            is_the_sealed_write && record.may_owe_trusted(self.occasion.in_hand)
        } else {
            record.writes.last() == Some(write) && told.is_empty()
        };
        if self.facts.is_gone() && is_unreported {
            findings = findings.and(checks::of_absence(self.facts));
        }
        if findings.checks().any(|check| !told.contains(&check)) {
            let evidence =
                if findings.has_class(Class::Origin) { Evidence::NoLongerInPlace } else { Evidence::NotNeeded };
            self.add_or_hold_back(write, self.history.report(write, findings, self.occasion.now), evidence);
        }
    }

    /// The error that keeps this report from being the whole truth.
    fn obstacle(&self, report: &Report) -> Option<Error> {
        let needs_iam = origin::awaits_iam(report);
        self.facts.all_errors().next().or(self.facts.iam_error.as_ref().filter(|_| needs_iam)).cloned()
    }

    fn add_or_hold_back(&mut self, write: &Write, report: Report, evidence: Evidence) {
        let Some(error) = self.obstacle(&report) else { return self.add_if_new(write, report, evidence) };
        self.decision.error.get_or_insert(error);
        if self.occasion.in_hand.contains(&write.sequencer) {
            self.decision.held_back.push(SavedReport::new(&write.sequencer, report));
        }
    }

    fn add_if_new(&mut self, write: &Write, report: Report, evidence: Evidence) {
        if self.facts.record.all_reports().all(|saved| saved.id != report.id) {
            self.decision.reports.push(NewReport { report: SavedReport::new(&write.sequencer, report), evidence });
        }
    }
}
