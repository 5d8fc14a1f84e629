//! The five promises, checked against what really happened. Nothing here calls the guard's own rules.
//!
//! Each exception is a function named `limit_…`, and is one that `docs/testing.md` lists.

use std::collections::BTreeSet;

use crate::config::Mode;
use crate::model::check::Check;
use crate::model::incident::{Incident, is_deletion};
use crate::model::keys;
use crate::model::object::{DataFile, Digest};
use crate::model::principal::PrincipalId;
use crate::model::report::{Action, Report, Verdict};
use crate::model::uri::S3Uri;
use itertools::Itertools;

use super::history::{Act, Forgery, History};
use super::play::Played;
use super::truth::{Truth, body};
use crate::suite::fake::{Account, Change, Mishap, Op};
use crate::suite::world::{ALERTS, Course, GUARD, STRANGER, VERDICTS, VERIFIER, WATCHED, gist, seconds};

pub type Kept = Result<(), String>;

macro_rules! promise {
    ($name:literal, $holds:expr, $($detail:tt)+) => {
        if !$holds {
            return Err(format!("{}: {}", $name, format!($($detail)+)));
        }
    };
}

pub fn check(history: &History, played: &Played) -> Kept {
    let (verdicts, alerts) = (played.world.published(VERDICTS), played.world.published(ALERTS));
    let oracle = Oracle { mode: history.mode, account: &played.world.aws.account(), verdicts, alerts };
    oracle.nothing_is_lost()?;
    for truth in &played.truths {
        oracle.athenas_manifest_stays(truth)?;
        oracle.nothing_is_trusted_by_default(truth)?;
        oracle.no_finding_is_lost(truth)?;
        oracle.people_hear_what_needs_them(truth)?;
    }
    oracle.no_alert_is_lost()
}

/// `calm` is the same history with its events in order, one instance and no mishap.
pub fn check_order(history: &History, played: &Played, calm: &Played) -> Kept {
    // `strict` removes on the first event that is against a manifest, where a later one might have cleared it.
    let is_excused = history.mode == Mode::Strict || limit_denial(&played.world.aws.account());
    for (truth, calm) in played.truths.iter().zip(&calm.truths) {
        let answers = [&truth.last_answer, &calm.last_answer];
        let is_same = answers.iter().map(|answer| answer.verdict == Verdict::Trusted).all_equal();
        promise!("4 any-order", is_same || is_excused, "{:?}", gist(answers));
    }
    Ok(())
}

struct Oracle<'a> {
    mode: Mode,
    account: &'a Account,
    verdicts: Vec<Report>,
    alerts: Vec<Report>,
}

impl Oracle<'_> {
    fn athenas_manifest_stays(&self, truth: &Truth) -> Kept {
        for change in self.remedies().filter(|change| change.uri == truth.query.manifest()) {
            promise!("1 alert-mode", self.mode != Mode::Alert, "{change:?}");
            let displaced = change.displaced.as_ref().map(|version| version.change);
            let is_athenas = truth.by_athena.iter().any(|write| Some(write.number) == displaced);
            promise!(
                "1 genuine-stays",
                !is_athenas || self.limit_strict(truth) || truth.limit_twin(change),
                "{change:?}"
            );
            let is_original = |body| truth.manifest_writes().any(|write| truth.could_be_athenas(write, body));
            let restored = change.wrote.as_ref().map(|version| Digest::of(&version.body));
            promise!("1 restores-the-original", restored.as_ref().is_none_or(is_original), "{change:?}");
        }
        let is_trusted_by = |change: &Change| {
            let mut earlier = self.account.published.iter().filter(|it| it.after_changes <= change.number);
            earlier.any(|it| it.report.verdict == Verdict::Trusted && it.report.uri() == Some(truth.query.manifest()))
        };
        if truth.by_others.iter().all(|(act, write)| self.must_be_undone(truth, *act, write) && is_trusted_by(write))
            && !truth.by_others.is_empty()
        {
            let in_place = self.account.s3.current(&truth.query.manifest()).map(|version| &version.body);
            let is_back = in_place.is_some_and(|body| *body == truth.query.body());
            promise!("1 sealed-comes-back", is_back && truth.last_answer.verdict == Verdict::Trusted, "{in_place:?}");
        }
        Ok(())
    }

    fn nothing_is_trusted_by_default(&self, truth: &Truth) -> Kept {
        let (query, is_trusted) = (&truth.query, |report: &&Report| report.verdict == Verdict::Trusted);
        let is_tampered = truth.limit_tampering_in_the_run().next().is_some();
        for report in self.reports_on(truth).chain(&truth.answers).chain([&truth.last_answer]).filter(is_trusted) {
            let sha256 = report.object.sha256.as_ref().ok_or("2 trusted-origin: no hash")?;
            let write = truth.manifest_writes().find(|write| truth.could_be_athenas(write, sha256));
            let has_result = !matches!(query.course, Course::Failed | Course::Foreign);
            promise!("2 trusted-origin", write.is_some() && has_result, "{report:?}");
            let is_whole = truth.is_whole(body(write.unwrap())) || is_tampered;
            promise!("2 trusted-list", is_whole || query.is_shared(), "{report:?}");
            let sealed = report.seal.as_ref().and_then(|seal| self.account.s3.current(&seal.files));
            let sealed = sealed.map(|list| serde_json::from_slice::<Vec<DataFile>>(&list.body).unwrap());
            let entries = String::from_utf8_lossy(body(write.unwrap()));
            let is_complete = |files: &Vec<DataFile>| files.iter().map(|file| &file.uri).eq(entries.lines());
            promise!("2 every-file-checked", sealed.iter().chain(&report.files).all(is_complete), "{report:?}");
            let is_genuine = |file: &DataFile| {
                let mut writes = truth.by_athena.iter().filter(|write| write.uri.as_str() == file.uri);
                writes.any(|write| write.wrote.as_ref().is_some_and(|it| it.etag == file.etag))
            };
            let has_genuine_files = report.files.iter().flatten().all(is_genuine);
            promise!("2 trusted-files", has_genuine_files || is_tampered, "{report:?}");
            if std::ptr::eq(report, &truth.last_answer) && !limit_denial(self.account) {
                let in_place = self.account.s3.current(&query.manifest()).map(|it| &it.body);
                let is_right = in_place.is_some_and(|it| truth.is_whole(it)) && has_genuine_files;
                let is_excused = truth.limit_unseen_tampering() || truth.limit_passes_for_a_retry();
                promise!("2 trusted-at-last", is_right || is_excused, "{report:?}");
            }
        }
        for published in self.account.published.iter().filter(|it| is_trusted(&&it.report)) {
            let is_stored =
                |uri: &S3Uri| self.account.s3.changes[..published.after_changes].iter().any(|it| it.uri == *uri);
            let is_sealed =
                published.report.seal.as_ref().is_some_and(|it| is_stored(&it.manifest) && is_stored(&it.files));
            promise!("2 sealed-first", is_sealed, "{:?}", published.report);
        }
        Ok(())
    }

    fn nothing_is_lost(&self) -> Kept {
        let changes = &self.account.s3.changes;
        let is_in = |change: &Change, area: &str| change.uri.bucket() == "vault" && change.uri.key().starts_with(area);
        for change in self.remedies() {
            promise!("3 only-manifests", change.uri.as_str().ends_with("-manifest.csv"), "{change:?}");
            let holds_it = |kept: &Change| change.displaced.as_ref().is_some_and(|lost| lost.body == body(kept));
            let is_kept = changes[..change.number].iter().any(|kept| is_in(kept, "evidence/") && holds_it(kept));
            promise!("3 evidence-first", is_kept, "{change:?}");
        }
        for change in changes {
            let is_final = is_in(change, "") && !is_in(change, "records/") && !is_in(change, "alerts/claims/");
            promise!("3 written-once", !is_final || change.displaced.is_none(), "{change:?}");
            promise!("3 verify-only-reads", change.by != VERIFIER, "{change:?}");
        }
        for (report, place) in self.verdicts.iter().filter_map(|it| Some((it, it.evidence.as_ref()?))) {
            let mut writes = changes.iter().filter_map(|change| change.wrote.as_ref());
            let forged = writes.find(|it| Some(&it.etag) == report.object.etag.as_ref()).map(|it| &it.body);
            let kept = self.account.s3.current(place).map(|it| &it.body);
            promise!("3 evidence-is-there", kept.is_some() && kept == forged, "{report:?}");
        }
        Ok(())
    }

    fn no_finding_is_lost(&self, truth: &Truth) -> Kept {
        let query = &truth.query;
        for change in truth.changes().filter(|change| change.uri.as_str().starts_with(WATCHED)) {
            let is_manifest = change.uri == query.manifest() && change.wrote.is_some();
            let is_known = query.course != Course::Foreign;
            let due = [
                (Check::UnlistedWriter, change.by == STRANGER && (is_manifest || !self.may_be_only_counted(change))),
                (Check::LateWrite, is_manifest && is_known && change.at > query.completed() + seconds(5)),
                (Check::UnknownQuery, is_manifest && !is_known),
            ];
            let about = || self.verdicts.iter().filter(|it| it.event.request_id == Some(change.request_id()));
            for (check, _) in due.into_iter().filter(|(_, is_due)| *is_due) {
                let is_told = |it: &Report| it.has(check) || it.has(Check::CannotVerify) && limit_denial(self.account);
                promise!("4 finding-reported", about().any(is_told), "{check} of {change:?}: {:?}", gist(about()));
            }
        }
        for change in self.remedies().filter(|change| change.uri == query.manifest()) {
            let action = if change.wrote.is_some() { Action::Restored } else { Action::Quarantined };
            let etag = change.displaced.as_ref().map(|version| &version.etag);
            let is_told = self.reports_on(truth).any(|it| it.action == action && it.object.etag.as_ref() == etag);
            promise!("4 action-reported", is_told || limit_denial(self.account), "{change:?}");
        }
        let in_place = self.account.s3.current(&query.manifest()).map(|version| version.change);
        if let Some((act, write)) = truth.by_others.iter().find(|(_, write)| Some(write.number) == in_place) {
            promise!("4 forgery-undone", !self.must_be_undone(truth, *act, write), "{write:?}");
        }
        Ok(())
    }

    /// Of a principal's deletions, or its writes that are no manifest's, only five need be reported.
    fn may_be_only_counted(&self, change: &Change) -> bool {
        let is_alike = |it: &&Report| {
            it.is_alert()
                && it.event.principal == Some(PrincipalId::new(&change.by))
                && is_deletion(it) == change.wrote.is_none()
        };
        self.verdicts.iter().filter(is_alike).unique_by(|it| &it.id).count() >= 5
    }

    /// Tampering needs a note of its own. For anything else, a note or an alert of the same incident will do.
    fn is_left_to_a_digest(&self, report: &Report) -> bool {
        let incident = Incident::of(report);
        if incident.kind.is_tampering() {
            return self.has_note(&report.id);
        }
        self.has_note(&incident.key) || self.alerts.iter().any(|alert| Incident::of(alert).key == incident.key)
    }

    fn has_note(&self, part_of_name: &str) -> bool {
        self.account.s3.under("s3://vault/alerts/notes/", "").any(|(uri, _)| uri.contains(part_of_name))
    }

    fn no_alert_is_lost(&self) -> Kept {
        promise!("4 queue-empties", self.account.queue.dead.is_empty(), "{:?}", self.account.queue.dead);
        let identity =
            |it: &Report| (it.event.request_id.clone(), it.object.key.clone(), it.object.etag.clone(), gist([it]));
        let filed: BTreeSet<_> =
            self.account.s3.under("s3://vault/reports/", "").map(|(uri, _)| &uri[uri.len() - 16..]).collect();
        let is_sent =
            |report: &Report| self.alerts.iter().any(|it| it.id == report.id) || self.is_left_to_a_digest(report);
        // If a report must be sent again, a fuller one on the same write may take its place.
        for report in self.verdicts.iter().filter(|it| it.is_alert() && !it.has(Check::CannotVerify)) {
            let says_it = |it: &&Report| {
                let is_as_full =
                    it.event.request_id == report.event.request_id && suspicions(report).all(|check| it.has(check));
                is_as_full || it.is_alert() && it.object.key == report.object.key && limit_denial(self.account)
            };
            let tellings = || self.verdicts.iter().filter(says_it);
            promise!("4 alert-sent", tellings().any(is_sent), "{report:?}");
            let is_filed = tellings().any(|it| filed.contains(it.id.as_str()));
            // An event that comes again after a crash is sampled afresh, and may then only be counted.
            let is_manifest_write = report.uri().is_some_and(|uri| keys::is_manifest(&uri)) && !is_deletion(report);
            let is_sampled = !is_manifest_write && !Incident::of(report).kind.is_tampering();
            let is_counted = is_sampled && self.has_note(&Incident::of(report).key);
            promise!("4 alert-filed", is_filed || is_counted || limit_denial(self.account), "{report:?}");
        }
        let identities = Vec::from_iter(self.verdicts.iter().map(|it| (&it.id, identity(it))));
        for ((id, one), (other_id, other)) in identities.iter().tuple_combinations() {
            promise!(
                "4 duplicates-share-an-id",
                (id == other_id) == (one == other),
                "{id} {one:?}, {other_id} {other:?}"
            );
        }
        Ok(())
    }

    fn people_hear_what_needs_them(&self, truth: &Truth) -> Kept {
        let query = &truth.query;
        let is_ordinary = |(act, change): &(Act, Change)| {
            matches!(act, Act::CleanUp | Act::DeleteManifest) && change.by != STRANGER && change.at > query.completed()
        };
        if query.caller == STRANGER || query.course == Course::Foreign || !truth.by_others.iter().all(is_ordinary) {
            return Ok(());
        }
        let is_untouched = truth.by_others.is_empty() && !limit_denial(self.account);
        if query.course == Course::RetriedLeavingFiles && !query.is_shared() && query.file_count > 0 {
            let is_told = self.reports_on(truth).any(|report| report.has(Check::StrayFile));
            promise!("5 leftovers-alert", is_told || !is_untouched, "{:?}", gist(self.reports_on(truth)));
            return Ok(());
        }
        let has_trouble = self.account.calls.iter().any(|call| call.mishap.is_some());
        for alert in self.alerts.iter().filter(|alert| truth.is_subject_of(alert)) {
            let is_trouble = suspicions(alert).eq([Check::CannotVerify]);
            promise!("5 no-needless-alert", is_trouble && has_trouble, "{alert:?}");
        }
        let is_trusted = self.reports_on(truth).any(|it| it.verdict == Verdict::Trusted)
            && truth.last_answer.verdict == Verdict::Trusted;
        promise!(
            "5 genuine-is-trusted",
            is_trusted || !is_untouched || query.course == Course::Failed,
            "{:?}",
            truth.last_answer
        );
        Ok(())
    }

    /// Whether anyone could see that both the origin and the contents of this write are wrong.
    fn must_be_undone(&self, Truth { query, .. }: &Truth, act: Act, write: &Change) -> bool {
        matches!(act, Act::Forge(Forgery::Elsewhere | Forgery::Binary) | Act::Storm)
            && write.at > query.completed() + seconds(if write.by == STRANGER { 0 } else { 5 })
            && !(self.mode == Mode::Alert || query.course == Course::Foreign || limit_denial(self.account))
    }

    /// The guard's changes outside the vault.
    fn remedies(&self) -> impl Iterator<Item = &Change> {
        self.account.s3.changes.iter().filter(|change| change.by == GUARD && change.uri.bucket() != "vault")
    }

    fn reports_on<'a>(&'a self, truth: &'a Truth) -> impl Iterator<Item = &'a Report> {
        self.verdicts.iter().filter(|report| report.uri() == Some(truth.query.manifest()))
    }

    /// `strict` removes Athena's own manifest too, if there is something against its origin.
    fn limit_strict(&self, truth: &Truth) -> bool {
        let is_doubtful = truth.query.caller == STRANGER || truth.query.course == Course::Foreign;
        self.mode == Mode::Strict
            && (is_doubtful || truth.by_others.iter().any(|(_, it)| it.uri == truth.query.manifest()))
    }
}

/// A denial is `cannot-verify` at once, and its message does not come again. Those of SNS and SQS excuse nothing.
fn limit_denial(account: &Account) -> bool {
    account
        .calls
        .iter()
        .any(|call| call.mishap == Some(Mishap::Denial) && !matches!(call.op, Op::Publish | Op::RetryLater))
}

/// The report's checks, less the routine ones.
fn suspicions(report: &Report) -> impl Iterator<Item = Check> {
    report.checks().filter(|check| !matches!(check, Check::FailedQuery | Check::MissingFile | Check::MissingManifest))
}
