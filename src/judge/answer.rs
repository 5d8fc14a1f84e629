//! A reader's judgement: can the rows of this manifest or SELECT result be trusted now?
//!
//! The checks look for signs of tampering. Their absence is not enough for `trusted`: the writer of the result and of
//! each file must also be known, and events can be slow.

use chrono::TimeDelta;

use super::checks::{self, origin};
use super::proof::FileProofs;
use super::{Facts, History, forgery, no_result, own_query, proof};
use crate::Time;
use crate::config::{Rules, VAULT, WRITERS};
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::keys;
use crate::model::object::{DataFile, KeyVersions, Listed, Object};
use crate::model::principal::Requester;
use crate::model::query::Query;
use crate::model::record::Write;
use crate::model::report::{NotChecked, Report, Verdict};

/// After this long, an event that has not come is not coming.
const EVENTS_COME_WITHIN: TimeDelta = TimeDelta::hours(1);

const ALLOW_UNPROVEN: &str = "pass --allow-unproven-files (allow_unproven_files in Python and to the function)";

/// What a reader asks for, beside the allow-lists.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReaderOptions {
    /// Whether the reader acts on `no_manifest`, which makes that worth waiting for.
    pub allows_no_manifest: bool,
    pub allows_unproven_files: bool,
    /// The reader, if it says that it started the query.
    pub own_query: Option<Requester>,
    /// Whether the reader needs the seal's objects, so that an answer without them is of no use.
    pub needs_seal: bool,
    /// For a look back: it takes a manifest that the guard never saw, and waits for nothing.
    pub looks_back: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a> {
    pub rules: &'a Rules,
    pub options: &'a ReaderOptions,
    pub has_vault: bool,
    pub now: Time,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub report: Report,
    pub awaits: Awaits,
}

impl Answer {
    /// `report` is the refusal that names the error.
    pub(crate) fn of_error(report: Report, error: &Error) -> Self {
        let awaits = if error.is_transient() { Awaits::Time } else { Awaits::Nothing };
        Self { report: Report { retryable: error.is_transient(), ..report }, awaits }
    }
}

/// What could still change an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaits {
    Nothing,
    /// The guard has yet to change the manifest's record.
    Record,
    /// A receipt, the end of the query, or the end of an outage.
    Time,
}

/// Why a result that has no finding is still not trusted.
pub(super) struct Doubt {
    pub cause: &'static str,
    pub message: String,
    pub awaits: Awaits,
}

impl Reader<'_> {
    /// What to wait for, if the events of something that happened at `time` may still come.
    pub(super) fn while_events_may_come(&self, time: Time, awaits: Awaits) -> Awaits {
        let may_come = self.has_vault && !self.options.looks_back && self.now - time < EVENTS_COME_WITHIN;
        if may_come { awaits } else { Awaits::Nothing }
    }
}

/// `facts` must have no failed read, apart from IAM's.
pub(crate) fn answer(facts: &Facts, reader: Reader) -> Answer {
    let history = facts.history(reader.rules);
    let Some(object) = facts.object() else { return no_result::answer(facts, reader) };

    // If the original's bytes are known to be in place, it does not matter who put them back.
    let has_known_bytes = facts.is_intact() || keys::is_select_result(&facts.record.uri);
    let on_record = history.original_in_place(facts).filter(|_| has_known_bytes).or_else(|| history.author(facts));
    let inferred = Write::inferred_from(object);
    let write = on_record.unwrap_or(&inferred);

    let mut findings = origin::of_write(history, write).and(checks::of_object(facts, history));
    if let Some(own) = &reader.options.own_query {
        let list_match = reader.rules.list_match(own, &facts.record.uri);
        findings = findings.and(origin::of_requester(own, list_match, Check::UnlistedWriter, WRITERS));
        findings = findings.and(own_query::of_caller(write, own));
    }
    let needs_no_event = reader.options.own_query.is_some()
        && !reader.options.needs_seal
        && own_query::is_proven_by_versions(facts, reader);

    let (mut awaits, mut has_unproven_files) = (Awaits::Nothing, false);
    if let Some(query) = facts.query.ended().filter(|_| findings.is_empty() && !needs_no_event) {
        match who_wrote_it(facts, history, write, query, reader) {
            Ok(files_are_proven) => has_unproven_files = !files_are_proven,
            Err(doubt) => (findings, awaits) = (Findings::default().with_gap(doubt.cause, doubt.message), doubt.awaits),
        }
    }
    let mut report = forgery::report_in_place(facts, history, write, findings, reader.now);
    (report.object.etag, report.object.version_id) = (Some(object.etag.clone()), object.version.clone());
    report.retryable = awaits != Awaits::Nothing;
    report.not_checked.retain(|gap| !(needs_no_event && *gap == NotChecked::Writer));
    report.not_checked.extend(has_unproven_files.then_some(NotChecked::FileWriters));
    report.not_checked.sort();
    if report.verdict == Verdict::Trusted {
        report.files = Some(files(facts, object));
    }
    Answer { report, awaits }
}

fn files(facts: &Facts, object: &Object) -> Vec<DataFile> {
    match facts.listing.as_ref().zip(facts.manifest.as_ref()) {
        Some((listing, manifest)) => listing.files(manifest).collect(),
        None => vec![DataFile { uri: facts.record.uri.to_string(), etag: object.etag.clone(), size: object.size }],
    }
}

/// Gives whether every file is proven, if the reader can do without what is not.
fn who_wrote_it(facts: &Facts, history: History, write: &Write, query: &Query, reader: Reader) -> Result<bool, Doubt> {
    let is_select_result = keys::is_select_result(&facts.record.uri);
    if write.requester().is_none() && !facts.is_intact() {
        return without_an_event(facts, write, reader).map(|()| is_select_result);
    }
    if !is_select_result && !facts.is_intact() {
        return Err(without_a_seal(facts, write, reader));
    }
    writers_are_proven(facts, proof::of_result(facts, history).as_ref(), query, reader)
}

/// The same for a result whose original is on record. `proofs` are those of its files, if it has any.
pub(super) fn writers_are_proven(
    facts: &Facts,
    proofs: Option<&FileProofs>,
    query: &Query,
    reader: Reader,
) -> Result<bool, Doubt> {
    let history = facts.history(reader.rules);
    every_early_version_is_known(&facts.versions, |version| is_on_record(facts, history, version), query, reader)?;
    let metadata_is_proven = metadata_is_proven(facts, query, reader)?;
    let Some(proofs) = proofs else { return Ok(metadata_is_proven) };

    if proofs.awaiting_receipts.count > 0 {
        let files = format!("no event has said yet who wrote {} of its files", proofs.awaiting_receipts.count);
        without_a_receipt(facts, &files, query, reader)?;
    }
    if proofs.unprovable.count > 0 && !reader.options.allows_unproven_files {
        let (count, example) = (proofs.unprovable.count, proofs.unprovable.examples.first().map_or("", String::as_str));
        let message = format!(
            "nothing shows who wrote {count} of its files, such as {example}: turn on versioning in that bucket and \
             run the query again, or {ALLOW_UNPROVEN}"
        );
        return Err(Doubt { cause: "unproven-files", message, awaits: Awaits::Nothing });
    }
    Ok(metadata_is_proven && proofs.is_complete())
}

/// No event tells of the object in place. Only a reader who has given up knowing writers can take it.
fn without_an_event(facts: &Facts, write: &Write, reader: Reader) -> Result<(), Doubt> {
    let is_select_result = keys::is_select_result(&facts.record.uri);
    let awaits = reader.while_events_may_come(write.time, if is_select_result { Awaits::Time } else { Awaits::Record });
    let takes_anyone = reader.rules.takes_anyone(&facts.record.uri) && reader.options.own_query.is_none()
        || reader.options.looks_back && facts.record.writes.is_empty();
    let message = if let Some(refusal) = refusal_by_the_guard(facts, write) {
        return Err(refusal);
    } else if awaits != Awaits::Nothing && is_select_result {
        "no event has said yet who wrote it".into()
    } else if awaits != Awaits::Nothing {
        "the guard has not sealed it yet".into()
    } else if takes_anyone {
        return Ok(());
    } else if reader.has_vault {
        "the guard has no record of who wrote it".into()
    } else {
        format!("only the guard knows who wrote it: set {VAULT}, or take any writer with --writers '*'")
    };
    Err(Doubt { cause: "no-event", message, awaits })
}

fn without_a_seal(facts: &Facts, write: &Write, reader: Reader) -> Doubt {
    refusal_by_the_guard(facts, write).unwrap_or_else(|| {
        let awaits = reader.while_events_may_come(write.time, Awaits::Record);
        let message =
            if awaits == Awaits::Nothing { "the vault has no seal of it" } else { "the guard has not sealed it yet" };
        Doubt { cause: "no-seal", message: message.into(), awaits }
    })
}

/// Deleting the file that gave a manifest away does not make it trusted.
fn refusal_by_the_guard(facts: &Facts, write: &Write) -> Option<Doubt> {
    let mut refusals = facts.record.all_reports().filter(|saved| saved.verdict != Verdict::Trusted);
    let refusal = refusals.rfind(|saved| saved.etag.as_ref() == Some(&write.etag))?;
    let message = format!("the guard did not seal it: its report {} says {}", refusal.id, refusal.verdict);
    Some(Doubt { cause: "no-seal", message, awaits: Awaits::Nothing })
}

/// An early version that no event has told of may be Athena's, and the write on record a forger's.
fn every_early_version_is_known(
    key: &KeyVersions,
    is_known: impl Fn(&Listed) -> bool,
    query: &Query,
    reader: Reader,
) -> Result<(), Doubt> {
    let mut early = key.versions.iter().filter(|version| query.is_early(version.modified));
    let Some(unknown) = early.find(|version| !is_known(version)) else { return Ok(()) };
    let message = format!("the bucket holds an early version of {} whose event has not come", unknown.uri);
    Err(Doubt { cause: "no-event", message, awaits: reader.while_events_may_come(query.completed, Awaits::Time) })
}

/// It goes by the version id, since a forger can write the same bytes as Athena, and swap only the files.
fn is_on_record(facts: &Facts, history: History, version: &Listed) -> bool {
    if history.is_contested() {
        // The record has no version id of a restore or a forgotten write. Here the `.metadata` shows the caller.
        let is_in_place = facts.object().is_some_and(|object| object.etag == version.etag);
        return is_in_place || facts.record.accounts_for(&version.etag);
    }
    facts.record.writes.iter().any(|write| write.may_have_made(version))
}

/// Gives false if it has no receipt, and the reader allows that.
fn metadata_is_proven(facts: &Facts, query: &Query, reader: Reader) -> Result<bool, Doubt> {
    if origin::awaits_metadata(facts) {
        return without_a_receipt(facts, "no event has said yet who wrote its .metadata", query, reader)
            .map(|()| false);
    }
    match facts.metadata.as_ref().filter(|_| origin::needs_metadata(facts.history(reader.rules))) {
        Some(metadata) => {
            let has_receipt = |version: &Listed| metadata.has_a_receipt_for_each_version(&version.etag);
            every_early_version_is_known(&metadata.versions, has_receipt, query, reader).map(|()| true)
        }
        None => Ok(true),
    }
}

/// A receipt is waited for even by a reader who allows unproven files, since it may tell of a swap.
fn without_a_receipt(facts: &Facts, what_is_missing: &str, query: &Query, reader: Reader) -> Result<(), Doubt> {
    let was_sealed_before_receipts = facts.record.seal.as_ref().is_some_and(|seal| seal.proof.is_none());
    let awaits = reader.while_events_may_come(query.completed, Awaits::Time);
    if awaits != Awaits::Nothing && !was_sealed_before_receipts {
        return Err(Doubt { cause: "no-event", message: what_is_missing.into(), awaits });
    }
    if reader.options.allows_unproven_files {
        return Ok(());
    }
    let why = if was_sealed_before_receipts { "it was sealed before the guard kept receipts" } else { what_is_missing };
    let message = format!("{why}: run the query again, or {ALLOW_UNPROVEN}");
    Err(Doubt { cause: "unproven-files", message, awaits: Awaits::Nothing })
}
