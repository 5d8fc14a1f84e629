//! All that the oracle excuses. Each is a limit in `docs/guarantees.md`, and `docs/testing.md` lists them.

use tokio::time::Instant;

use super::history::{Act, Claim, History, Mode};
use super::oracle::Oracle;
use super::truth::{Answer, Truth, body, etag};
use crate::model::object::DataFile;
use crate::model::record::{self, Intent, Record};
use crate::model::report::Action;
use crate::model::uri::S3Uri;
use crate::suite::fake::{Change, Published, Version};
use crate::suite::world::{Course, STRANGER, WATCHED, seconds, uri};

impl Oracle<'_> {
    /// Whoever can take the caller's role and session name passes for it, until Athena's own events for the key arrive.
    /// So does an earlier attempt of Athena's own, if the version of its last has been deleted.
    pub fn limit_passes_for_the_caller(&self, truth: &Truth, answer: &Answer, key: &S3Uri) -> bool {
        let Some(athenas) = truth.athenas_write_of(key) else { return false };
        let is_by_the_caller =
            |change: &Change| change.uri == *key && change.by == truth.query.caller && change.wrote.is_some();
        let is_impersonated = truth.tampering().any(|change| is_by_the_caller(change) && truth.is_early(change));
        let is_an_earlier_attempt =
            !truth.ran_once() && *key == truth.query.manifest() && self.is_deleted_for_good(athenas, answer);
        key.as_str().starts_with(WATCHED)
            && (is_impersonated || is_an_earlier_attempt)
            && !self.has_arrived(athenas, answer.began)
    }

    /// So does another listed role for a manifest or a SELECT result, unless the reader says who the caller is, or
    /// the bucket still holds Athena's version. The `.metadata` counts too, if Athena writes no manifest or its caller is
    /// unlisted.
    pub fn limit_another_listed_role(&self, truth: &Truth, answer: &Answer) -> bool {
        let query = &truth.query;
        let is_by_another = |write: &Change| write.by != STRANGER && write.by != query.caller && truth.is_early(write);
        let has_doubtful_result = !query.writes_a_result() || query.caller == STRANGER && !query.is_select();
        let metadata = truth.athenas_write_of(&query.metadata()).filter(|_| has_doubtful_result);
        let is_unknown = |write| !self.has_arrived(write, answer.began) && !self.is_still_held(write, answer);
        answer.claim == Claim::Nothing
            && truth.manifest_writes().any(is_by_another)
            && truth.athenas_result().into_iter().chain(metadata).any(is_unknown)
    }

    /// Whoever passes for the writer of the list also passes for the writer of the files that it lists. That does not
    /// cover one of Athena's files whose event has arrived, or whose versions can be listed.
    pub fn limit_file_of_an_excused_list(&self, truth: &Truth, answer: &Answer, file: &DataFile) -> bool {
        let key = uri(&file.uri);
        let is_watched = file.uri.starts_with(WATCHED);
        let is_by_a_listed_role =
            |write: &Change| write.uri == key && etag(write) == Some(&file.etag) && write.by != STRANGER;
        let has_receipt = truth.tampering().any(is_by_a_listed_role);
        match truth.athenas_write_of(&key) {
            Some(athenas) => is_watched && has_receipt && !self.has_arrived(athenas, answer.began),
            None => has_receipt || !is_watched,
        }
    }

    /// An INSERT of no rows writes no manifest, so no event of Athena's can show that one of the caller's is forged.
    pub fn limit_caller_supplies_a_manifest(&self, truth: &Truth) -> bool {
        let mut writes = truth.manifest_writes();
        !truth.query.writes_a_result() && writes.any(|write| write.by == truth.query.caller && truth.is_early(write))
    }

    /// Outside the watched locations, someone may replace a file and delete Athena's version before the seal.
    pub fn limit_version_deleted_before_the_seal(&self, truth: &Truth, file: &S3Uri) -> bool {
        let seals = format!("s3://vault/seals/{}/", truth.query.id());
        let sealed = self.account.s3.changes.iter().rfind(|change| change.uri.as_str().starts_with(&seals));
        let is_athenas = |version: &Version| truth.by_athena.iter().any(|write| write.number == version.change);
        !file.as_str().starts_with(WATCHED)
            && truth.tampering().any(|change| {
                let deleted_athenas = change.wrote.is_none() && change.displaced.as_ref().is_some_and(is_athenas);
                change.uri == *file && deleted_athenas && sealed.is_some_and(|seal| change.number < seal.number)
            })
    }

    /// An INSERT whose manifest left no version behind looks like one of no rows, until one of its events arrives.
    pub fn limit_deleted_insert(&self, truth: &Truth, answer: &Answer) -> bool {
        let mut changes = truth.changes().filter(|change| change.uri == truth.query.manifest());
        let is_held = truth.athenas_result().is_some_and(|write| self.is_still_held(write, answer));
        !is_held && changes.all(|change| !self.has_arrived(change, answer.began))
    }

    /// `strict` removes Athena's own manifest too, if there is something against its origin.
    pub fn limit_strict(&self, truth: &Truth) -> bool {
        let is_doubtful = truth.query.caller == STRANGER || truth.query.course == Course::Foreign || !truth.ran_once();
        self.mode == Mode::Strict && (is_doubtful || truth.tampering().any(|it| it.uri == truth.query.manifest()))
    }

    /// A change is conditional on an ETag, which cannot tell Athena's version from a copy that was just deleted.
    pub fn limit_twin(&self, truth: &Truth, remedy: &Change) -> bool {
        let etag = |version: &Option<Version>| version.as_ref().map(|it| it.etag.clone());
        truth
            .by_others
            .iter()
            .any(|(act, it)| *act == Act::DeleteVersion && etag(&it.displaced) == etag(&remedy.displaced))
    }

    /// Until Athena's event arrives, nothing shows that a later write has the same bytes.
    pub fn limit_copy_comes_first(&self, truth: &Truth, remedy: &Change) -> bool {
        // The guard may have read the record a whole invocation before it acted.
        let judged = self.aws.instant(remedy.at - self.account.s3.clock_ahead - seconds(60));
        // Only the event of its `.metadata` tells an unlisted caller from someone who got there before Athena.
        let metadata = truth.athenas_write_of(&truth.query.metadata()).filter(|_| truth.query.caller == STRANGER);
        truth.athenas_result().into_iter().chain(metadata).any(|write| !self.has_arrived(write, judged))
    }

    /// An empty key after an intent to remove counts as the guard's doing, even if another deletion came first.
    pub fn limit_deleted_meanwhile(&self, published: &Published) -> bool {
        let (report, changes) = (&published.report, &self.account.s3.changes[..published.after_changes]);
        let manifest = report.uri().expect("an action is on a key");
        let intends_it =
            |intent: Intent| intent.change == Some(record::Change::Remove) && intent.report.etag == report.object.etag;
        let is_deletion = |change: &Change| change.uri == manifest && change.wrote.is_none();
        let forged = changes.iter().position(|change| etag(change) == report.object.etag.as_ref());
        report.action == Action::Quarantined
            && self.intents(&manifest).into_iter().filter_map(|(_, intent)| intent).any(intends_it)
            && forged.is_some_and(|forged| changes[forged..].iter().any(is_deletion))
    }

    /// If the guard fails before it has saved an outcome, it may be left with no sign of its action, and report `none`.
    pub fn limit_outcome_unknown(&self, remedy: &Change) -> bool {
        let has_trouble = self.account.calls.iter().any(|call| call.mishap.is_some());
        let displaced = remedy.displaced.as_ref().expect("a change is conditional");
        // A write between the judgement and the action must have had the judged ETag, or there would be no action.
        let is_later_or_alike = |other: &Change| {
            other.number > remedy.number || other.number < displaced.change && etag(other) == Some(&displaced.etag)
        };
        let has_changed = self.account.s3.changes.iter().filter(|it| it.uri == remedy.uri).any(is_later_or_alike);

        let intents = self.intents(&remedy.uri);
        let at_the_time = intents.iter().rposition(|(saved, _)| *saved < remedy.number).unwrap_or(0);
        let has_failed =
            |intent: &Intent| intent.change.is_none() && intent.report.etag.as_ref() == Some(&displaced.etag);
        let another_attempt_failed =
            intents[at_the_time..].iter().filter_map(|(_, intent)| intent.as_ref()).any(has_failed);
        has_trouble && (has_changed || another_attempt_failed)
    }

    /// The intent in each version of a manifest's record, with the number of the change that saved it.
    fn intents(&self, manifest: &S3Uri) -> Vec<(usize, Option<Intent>)> {
        let saves = self.account.s3.changes.iter().filter(|it| it.uri.as_str().starts_with("s3://vault/records/"));
        let records = saves.map(|save| (save.number, Record::decode(body(save)).unwrap()));
        records.filter(|(_, record)| record.uri == *manifest).map(|(saved, record)| (saved, record.intent)).collect()
    }

    fn has_arrived(&self, change: &Change, by: Instant) -> bool {
        let event = change.event();
        self.account.queue.done.iter().any(|(body, when)| *when <= by && *body == event)
    }

    fn is_still_held(&self, write: &Change, answer: &Answer) -> bool {
        write.version.is_some() && !self.is_deleted_for_good(write, answer)
    }

    fn is_deleted_for_good(&self, write: &Change, answer: &Answer) -> bool {
        let deletes_it = |later: &Change| {
            let is_a_version_deletion = later.name == "ObjectRemoved:Delete";
            is_a_version_deletion && later.displaced.as_ref().is_some_and(|version| version.change == write.number)
        };
        self.account.s3.changes[..answer.changes_by_its_end].iter().any(deletes_it)
    }
}

/// The guard acts on what it knows at the time. `strict` removes on the first finding, and a copy whose event comes
/// long before Athena's is taken for a swap or a forgery.
pub fn limit_order(history: &History, truth: &Truth) -> bool {
    let is_a_copy = |change: &Change| {
        let has_its_bytes = |write: &Change| write.uri == change.uri && etag(write) == etag(change);
        change.wrote.is_some() && truth.by_athena.iter().any(has_its_bytes)
    };
    history.mode == Mode::Strict || truth.tampering().any(is_a_copy)
}
