//! The limits on one kind of alert, which all instances share through the vault.

use std::collections::HashSet;
use std::time::Duration;

use chrono::TimeDelta;
use tokio::sync::Mutex;

use super::window::Windowed;
use super::within_vault_timeout;
use crate::Time;
use crate::aws::Clock;
use crate::model::error::Error;
use crate::model::incident::{Claims, Incident};
use crate::vault::Vault;
use crate::vault::alerts::Versioned;

/// After the vault has failed, it is left alone for this long, so that each alert does not wait for it in turn.
const VAULT_PAUSE: TimeDelta = TimeDelta::seconds(30);
const PAUSE_AFTER_LOST_RACE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// The alert may be published. If it `is_last`, the limits leave no room for another of its incident.
    Granted {
        is_last: bool,
    },
    AlreadySent,
    HeldBack,
}

/// The lock is held while the vault is asked, so that an instance never races against itself.
#[derive(Default)]
pub(super) struct Budget(Mutex<Windowed<Known>>);

/// What this instance knows of the current window.
#[derive(Default)]
struct Known {
    /// Its own claims, and those that it has read from the vault. Claims are never withdrawn.
    claims: Claims,
    /// The ids of the reports that it has published.
    sent: HashSet<String>,
    vault_failed: Option<Time>,
}

impl Budget {
    /// A report that finds its own claim is granted again, because its publication may have failed.
    pub(super) async fn claim(&self, vault: &Vault, clock: &Clock, incident: &Incident, report_id: &str) -> Claim {
        let mut windowed = self.0.lock().await;
        let now = clock();
        let (window, known) = windowed.current(now, incident.kind.limits().window);
        if known.sent.contains(report_id) {
            return Claim::AlreadySent;
        }
        if known.vault_failed.is_none_or(|failed| now - failed > VAULT_PAUSE) {
            let claiming = claim_in_vault(vault, window, &mut known.claims, incident, report_id);
            if let Err(error) = within_vault_timeout(claiming).await {
                tracing::warn!("this instance limits alerts by itself for now: {error}");
                known.vault_failed = Some(clock());
            }
        }
        // If the vault has answered, the claim is made or there is no room, and this adds nothing.
        if known.claims.has_room_for(incident) {
            known.claims.add(report_id, incident);
        }
        if known.claims.has(report_id) {
            Claim::Granted { is_last: !known.claims.has_room_for(incident) }
        } else {
            Claim::HeldBack
        }
    }

    pub(super) async fn mark_sent(&self, now: Time, incident: &Incident, report_id: &str) {
        let mut windowed = self.0.lock().await;
        let (_, known) = windowed.current(now, incident.kind.limits().window);
        known.sent.insert(report_id.to_owned());
    }
}

/// Returns when `known` has the report's claim, or shows that there is no room for it.
async fn claim_in_vault(
    vault: &Vault,
    window: Time,
    known: &mut Claims,
    incident: &Incident,
    report_id: &str,
) -> Result<(), Error> {
    let is_undecided = |known: &Claims| !known.has(report_id) && known.has_room_for(incident);
    // Most alerts are the first of their window, so the first attempt takes the key to be free and saves a read.
    let mut expects_free_key = known.is_empty();
    while is_undecided(known) {
        let stored = if expects_free_key { Versioned::default() } else { vault.claims(incident.kind, window).await? };
        expects_free_key = false;
        known.merge(stored.value.clone());
        if !is_undecided(known) {
            break;
        }
        let mut wanted = known.clone();
        wanted.add(report_id, incident);
        if vault.swap_claims(incident.kind, window, &wanted, &stored).await? {
            *known = wanted;
        } else {
            tokio::time::sleep(PAUSE_AFTER_LOST_RACE).await;
        }
    }
    Ok(())
}
