//! The five promises, checked against what really happened. Nothing here calls the guard's own rules.
//!
//! `trust.rs` has the second promise, and `limits.rs` every exception.

use std::collections::BTreeSet;

use crate::model::check::Check;
use crate::model::incident::{Incident, is_deletion};
use crate::model::keys;
use crate::model::object::Digest;
use crate::model::principal::PrincipalId;
use crate::model::receipt;
use crate::model::report::{Action, Report, Verdict};
use chrono::TimeDelta;
use itertools::Itertools;

use super::history::{Act, Forgery, History, Mode};
use super::limits::limit_order;
use super::play::Played;
use super::truth::{Truth, body, etag};
use crate::suite::fake::{Account, Aws, Change};
use crate::suite::world::{ALERTS, Course, GUARD, STRANGER, VERDICTS, VERIFIER, WATCHED, gist, seconds};

pub type Kept = Result<(), String>;

macro_rules! promise {
    ($name:literal, $holds:expr, $($detail:tt)+) => {
        if !$holds {
            return Err(format!("{}: {}", $name, format!($($detail)+)));
        }
    };
}
pub(super) use promise;

pub fn check(history: &History, played: &Played) -> Kept {
    let (verdicts, alerts) = (played.world.published(VERDICTS), played.world.published(ALERTS));
    let oracle =
        Oracle { mode: history.mode, aws: &played.world.aws, account: &played.world.aws.account(), verdicts, alerts };
    oracle.nothing_is_lost()?;
    oracle.every_reported_action_happened()?;
    for truth in &played.truths {
        oracle.athenas_manifest_stays(truth)?;
        oracle.readers_get_only_the_querys_rows(truth)?;
        oracle.readers_of_a_folder_get_only_queries_rows(truth, &played.truths)?;
        oracle.the_topic_vouches_only_for_a_seal(truth)?;
        oracle.no_finding_is_lost(truth)?;
        oracle.people_hear_what_needs_them(truth)?;
    }
    oracle.no_alert_is_lost()
}

/// `calm` is the same history with its events in order, one instance and no mishap.
pub fn check_order(history: &History, played: &Played, calm: &Played) -> Kept {
    for (truth, calm) in played.truths.iter().zip(&calm.truths) {
        let is_same = truth.is_trusted_at_last() == calm.is_trusted_at_last();
        let answers = gist([truth, calm].iter().filter_map(|truth| Some(&truth.answers.last()?.reply.report)));
        promise!("4 any-order", is_same || limit_order(history, truth), "{answers:?}");
    }
    Ok(())
}

pub struct Oracle<'a> {
    pub mode: Mode,
    pub aws: &'a Aws,
    pub account: &'a Account,
    verdicts: Vec<Report>,
    alerts: Vec<Report>,
}

impl Oracle<'_> {
    fn athenas_manifest_stays(&self, truth: &Truth) -> Kept {
        let query = &truth.query;
        for change in self.remedies().filter(|change| change.uri == query.manifest()) {
            promise!("1 alert-mode", self.mode != Mode::Alert, "{change:?}");
            let displaced = change.displaced.as_ref().expect("a change is conditional");
            let is_athenas = truth.by_athena.iter().any(|write| write.number == displaced.change);
            let is_excused = self.limit_strict(truth) || self.limit_twin(truth, change);
            promise!("1 genuine-stays", !is_athenas || is_excused, "{change:?}");
            let is_a_copy = truth.athenas_result().is_some_and(|write| *body(write) == displaced.body);
            promise!(
                "1 copy-stays",
                !is_a_copy || is_excused || self.limit_copy_comes_first(truth, change),
                "{change:?}"
            );
            let is_original = |bytes| truth.manifest_writes().any(|write| truth.could_be_athenas(write, bytes));
            let restored = change.wrote.as_ref().map(|version| Digest::of(&version.body));
            promise!("1 restores-the-original", restored.as_ref().is_none_or(is_original), "{change:?}");
        }
        let was_trusted_before = |change: &Change| {
            let mut earlier = self.account.published.iter().filter(|it| it.after_changes <= change.number);
            earlier.any(|it| it.report.verdict == Verdict::Trusted && it.report.uri() == Some(query.manifest()))
        };
        let is_over_the_seal = |(act, write): &(Act, Change)| {
            self.must_be_undone(truth, *act, write)
                && write.at > query.completed() + seconds(5)
                && was_trusted_before(write)
        };
        if !truth.by_others.is_empty() && truth.by_others.iter().all(is_over_the_seal) && truth.ran_once() {
            let in_place = self.account.s3.current(&query.manifest()).map(|version| &version.body);
            let is_trusted = truth.is_trusted_at_last() || !self.can_be_proven(truth);
            promise!(
                "1 sealed-comes-back",
                in_place.is_some_and(|it| *it == query.body()) && is_trusted,
                "{in_place:?}"
            );
        }
        Ok(())
    }

    fn can_be_proven(&self, Truth { query, .. }: &Truth) -> bool {
        query.files().iter().all(|file| file.as_str().starts_with(WATCHED) || self.account.s3.keeps_versions_of(file))
    }

    fn every_reported_action_happened(&self) -> Kept {
        for published in &self.account.published {
            let report = &published.report;
            let did_it = |change: &Change| {
                Some(&change.uri) == report.uri().as_ref()
                    && change.number < published.after_changes
                    && change.displaced.as_ref().map(|version| &version.etag) == report.object.etag.as_ref()
                    && report.action == if change.wrote.is_some() { Action::Restored } else { Action::Quarantined }
            };
            if matches!(report.action, Action::Restored | Action::Quarantined) {
                let happened = self.remedies().any(did_it) || self.limit_deleted_meanwhile(published);
                promise!("4 action-happened", happened, "{report:?}");
            }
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
            let is_manifest = change.uri == query.manifest() && change.wrote.is_some() && !query.is_select();
            let is_open_to_all = change.uri == query.metadata() || query.is_select() && change.uri == query.manifest();
            let is_known = query.course != Course::Foreign;
            let about = || self.verdicts.iter().filter(|it| it.event.request_id == Some(change.request_id()));
            let is_sampled =
                !is_manifest && self.may_be_only_counted(&PrincipalId::new(&change.by), change.wrote.is_none());
            let is_unlisted = change.by == STRANGER && !is_open_to_all && !is_sampled;
            let due = [
                // A report that tells of tampering is not held up for IAM, and gives the writer's unique id.
                (Check::UnlistedWriter, is_unlisted && !about().any(Report::shows_tampering)),
                (Check::LateWrite, is_manifest && is_known && change.at > query.completed() + seconds(5)),
                (Check::UnknownQuery, is_manifest && !is_known),
            ];
            for (check, _) in due.into_iter().filter(|(_, is_due)| *is_due) {
                promise!(
                    "4 finding-reported",
                    about().any(|it| it.has(check)),
                    "{check} of {change:?}: {:?}",
                    gist(about())
                );
            }
            let differs =
                |other: &Change| other.uri == change.uri && etag(other).is_some() && etag(other) != etag(change);
            if change.wrote.is_some()
                && !is_manifest
                && truth.changes().any(differs)
                && receipt::group_of(&change.uri).is_some()
            {
                let is_told =
                    self.verdicts.iter().any(|it| it.uri().as_ref() == Some(&change.uri) && it.shows_tampering());
                promise!("4 second-write-reported", is_told, "{change:?}");
            }
        }
        for change in self.remedies().filter(|change| change.uri == query.manifest()) {
            let action = if change.wrote.is_some() { Action::Restored } else { Action::Quarantined };
            let etag = change.displaced.as_ref().map(|version| &version.etag);
            let reports = || self.reports_on(truth).filter(|it| it.object.etag.as_ref() == etag && it.is_alert());
            let is_told = reports().any(|it| it.action == action);
            promise!(
                "4 action-reported",
                is_told || reports().next().is_some() && self.limit_outcome_unknown(change),
                "{change:?}"
            );
        }
        let in_place = self.account.s3.current(&query.manifest()).map(|version| version.change);
        if let Some((act, write)) = truth.by_others.iter().find(|(_, write)| Some(write.number) == in_place) {
            promise!("4 forgery-undone", !self.must_be_undone(truth, *act, write), "{write:?}");
        }
        Ok(())
    }

    /// Of a principal's deletions, or its writes that are no manifest's, only five need be reported.
    fn may_be_only_counted(&self, by: &PrincipalId, is_a_deletion: bool) -> bool {
        let is_alike =
            |it: &&Report| it.is_alert() && it.event.principal.as_ref() == Some(by) && is_deletion(it) == is_a_deletion;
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
                // A report that tells of tampering is not held up for IAM, and gives the writer's unique id.
                let says = |check| it.has(check) || check == Check::UnlistedWriter && it.shows_tampering();
                it.event.request_id == report.event.request_id && suspicions(report).all(says)
            };
            let tellings = || self.verdicts.iter().filter(says_it);
            promise!("4 alert-sent", tellings().any(is_sent), "{report:?}");
            let is_filed = tellings().any(|it| filed.contains(it.id.as_str()));
            // An event that comes again after a crash is sampled afresh, and may then only be counted.
            let is_manifest_write = report.uri().is_some_and(|uri| keys::is_manifest(&uri)) && !is_deletion(report);
            let is_sampled = !is_manifest_write && !Incident::of(report).kind.is_tampering();
            let principal = report.event.principal.as_ref();
            let is_counted =
                is_sampled && principal.is_some_and(|by| self.may_be_only_counted(by, is_deletion(report)));
            promise!("4 alert-filed", is_filed || is_counted, "{report:?}");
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
            matches!(act, Act::CleanUp | Act::DeleteManifest)
                && change.by != STRANGER
                && change.number > truth.athenas_last_change()
        };
        // Files that S3 dates more than a second after completion look like a swap.
        let has_wrong_clock = self.account.s3.clock_ahead > TimeDelta::milliseconds(700);
        if query.caller == STRANGER || query.course == Course::Foreign || has_wrong_clock {
            return Ok(());
        }
        if !truth.ran_once() && query.file_count > 0 && truth.by_others.is_empty() {
            let is_told = self.reports_on(truth).any(|report| report.has(Check::Overwritten));
            promise!("5 second-manifest-alerts", is_told, "{:?}", gist(self.reports_on(truth)));
        }
        if !truth.ran_once() || !truth.by_others.iter().all(is_ordinary) {
            return Ok(());
        }
        let has_trouble = self.account.calls.iter().any(|call| call.mishap.is_some());
        for alert in self.alerts.iter().filter(|alert| truth.is_subject_of(alert)) {
            let is_trouble = suspicions(alert).eq([Check::CannotVerify]);
            promise!("5 no-needless-alert", is_trouble && has_trouble, "{alert:?}");
        }
        if truth.by_others.is_empty() && query.course != Course::Failed {
            let has_manifest = query.writes_a_result() && !query.is_select();
            let is_announced = !has_manifest || self.reports_on(truth).any(|it| it.verdict == Verdict::Trusted);
            let is_trusted = truth.is_trusted_at_last() == self.can_be_proven(truth);
            promise!("5 genuine-is-trusted", is_announced && is_trusted, "{:?}", truth.answers.last());
        }
        Ok(())
    }

    /// Whether anyone could see that both the origin and the contents of this write are wrong.
    fn must_be_undone(&self, truth: &Truth, act: Act, write: &Change) -> bool {
        let query = &truth.query;
        let is_in_the_run = |other: &Change| other.at <= query.completed() + seconds(5) && other.number != write.number;
        // The bytes of an early write may be Athena's, however wrong they look.
        let repeats_an_early_write = write.wrote.is_some()
            && truth.manifest_writes().any(|other| is_in_the_run(other) && body(other) == body(write));
        matches!(act, Act::Forge(Forgery::Elsewhere | Forgery::Binary) | Act::Storm)
            && write.at > query.completed() + seconds(if write.by == STRANGER { 0 } else { 5 })
            && !(self.mode == Mode::Alert
                || query.course == Course::Foreign
                || query.is_select()
                || repeats_an_early_write)
    }

    /// The guard's changes outside the vault.
    fn remedies(&self) -> impl Iterator<Item = &Change> {
        self.account.s3.changes.iter().filter(|change| change.by == GUARD && change.uri.bucket() != "vault")
    }

    pub fn reports_on<'a>(&'a self, truth: &'a Truth) -> impl Iterator<Item = &'a Report> {
        self.verdicts.iter().filter(|report| report.uri() == Some(truth.query.manifest()))
    }
}

/// The report's checks, less the routine ones.
fn suspicions(report: &Report) -> impl Iterator<Item = Check> {
    report.checks().filter(|check| !matches!(check, Check::FailedQuery | Check::MissingFile | Check::MissingManifest))
}
