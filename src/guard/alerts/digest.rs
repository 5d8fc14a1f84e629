//! The digest: one message for all that the limits held back, made from the notes in the vault.

use std::cmp::Reverse;
use std::collections::HashMap;

use chrono::TimeDelta;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Notifier;
use crate::Time;
use crate::aws::Publication;
use crate::model::alert::{AlertDigest, HeldIncident};
use crate::model::error::Error;
use crate::render;
use crate::vault::alerts::{DigestState, MAX_NOTES, Note, NoteName, Rank};

/// Longer than an invocation can last. A note of this age is in the vault, and a claim of this age was abandoned.
const SETTLING_TIME: TimeDelta = TimeDelta::minutes(2);
/// Just under the time between two heartbeats of one location, so that several locations do not add digests.
const MIN_GAP: TimeDelta = TimeDelta::minutes(4);
const MIN_GAP_WITHOUT_TAMPERING: TimeDelta = TimeDelta::hours(1);
/// How far the first digest looks back. The state expires after 14 days, and notes that it covered may outlive it.
const MAX_LOOK_BACK: TimeDelta = TimeDelta::days(7);
const MAX_NAMED_TAMPERING: usize = 500;
const MAX_NAMED_OTHER_INCIDENTS: usize = 20;
const READS_AT_ONCE: usize = 32;

impl Notifier {
    /// Sends a digest if one is due. Any number of instances may call this at once.
    pub(crate) async fn send_digest(&self) -> Result<(), Error> {
        let (stored, now) = (self.vault.digest_state().await?, (self.clock)());
        let is_within = |time: Option<Time>, span| time.is_some_and(|time| now - time < span);
        let DigestState { last_note, last_sent, claimed } = stored.value.clone();
        if is_within(claimed, SETTLING_TIME) || is_within(last_sent, MIN_GAP) {
            return Ok(());
        }
        let after = last_note.unwrap_or_else(|| NoteName::start_of(now - MAX_LOOK_BACK));
        let names = self.vault.note_names(&after, now - SETTLING_TIME).await?;
        let Some(last_name) = names.last() else { return Ok(()) };
        // A listing that was cut short can have tampering behind it.
        let may_have_tampering = names.iter().any(|name| name.rank != Rank::Other) || names.len() >= MAX_NOTES;
        if !may_have_tampering && is_within(last_sent, MIN_GAP_WITHOUT_TAMPERING) {
            return Ok(());
        }
        let publication = self.digest_of(&names).await?;

        // The state moves on only after the publication. A crash in between repeats a digest, and never loses one.
        let claim = DigestState { claimed: Some(now), ..stored.value.clone() };
        if !self.vault.swap_digest_state(&claim, &stored).await? {
            return Ok(());
        }
        self.topics.publish(publication).await?;
        let stored = self.vault.digest_state().await?;
        if stored.value == claim {
            let done = DigestState { last_note: Some(last_name.to_string()), last_sent: Some(now), claimed: None };
            self.vault.swap_digest_state(&done, &stored).await?;
        }
        Ok(())
    }

    async fn digest_of(&self, names: &[NoteName]) -> Result<Publication<'_>, Error> {
        // A report that was sent again after an error has several notes.
        let distinct = names.iter().unique_by(|name| (&name.report, name.count)).collect_vec();
        let reads = Vec::from_iter(worth_naming(&distinct).into_iter().map(|name| self.vault.note(name)));
        let notes: Vec<Option<Note>> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let mut notes = notes.into_iter().flatten().collect_vec();
        loop {
            let digest = summarise(&distinct, &notes);
            let publication = render::digest(&self.channels.alert_topic, &self.channels.links, &digest);
            if render::fits_sns(&publication) || notes.is_empty() {
                return Ok(publication);
            }
            notes.truncate(notes.len() * 3 / 4);
        }
    }
}

/// The notes to read, the most important first. Within a rank incidents take turns, so that none crowds out another.
fn worth_naming<'a>(names: &[&'a NoteName]) -> Vec<&'a NoteName> {
    let (other, tampering): (Vec<&NoteName>, Vec<&NoteName>) = names.iter().partition(|name| name.rank == Rank::Other);
    let mut turns: HashMap<(&str, Rank), usize> = HashMap::new();
    let with_turns = tampering.into_iter().map(|name| {
        let turn = turns.entry((&name.incident, name.rank)).or_default();
        *turn += 1;
        (*turn, name)
    });
    // Every incident is named once before any is named twice.
    let tampering = with_turns.sorted_by_key(|(turn, name)| (*turn > 1, name.rank, *turn)).map(|(_, name)| name);

    let counts = counts_by_incident(names);
    let other = other.into_iter().unique_by(|name| &name.incident);
    let other = other.sorted_by_key(|name| Reverse(counts[name.incident.as_str()]));
    tampering.take(MAX_NAMED_TAMPERING).chain(other.take(MAX_NAMED_OTHER_INCIDENTS)).collect()
}

fn counts_by_incident<'a>(names: &[&'a NoteName]) -> HashMap<&'a str, u64> {
    names.iter().map(|name| (name.incident.as_str(), name.count)).into_grouping_map().sum()
}

/// Counts all of `names`, and names the reports of `notes`.
fn summarise(names: &[&NoteName], notes: &[Note]) -> AlertDigest {
    let counts = counts_by_incident(names);
    let mut incidents: Vec<HeldIncident> = Vec::new();
    for Note { incident, report } in notes.iter().cloned() {
        match incidents.iter_mut().find(|held| held.incident.key == incident.key) {
            Some(held) => held.reports.push(report),
            None => {
                let count = counts.get(incident.key.as_str()).copied().unwrap_or(1);
                incidents.push(HeldIncident { incident, count, reports: vec![report] });
            }
        }
    }
    incidents.iter_mut().for_each(|held| held.reports.sort_by_key(|report| !report.sealed));
    let other = names.iter().filter(|name| name.rank == Rank::Other).map(|name| name.count).sum();
    AlertDigest {
        from: names.first().map(|name| name.time).unwrap_or_default(),
        until: names.last().map(|name| name.time).unwrap_or_default(),
        tampering: counts.values().sum::<u64>() - other,
        other,
        more_incidents: counts.len().saturating_sub(incidents.len()),
        incidents,
    }
}
