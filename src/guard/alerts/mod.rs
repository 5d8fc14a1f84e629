//! Sends each report to the verdict topic, and to the alert topic as far as the limits allow.
//!
//! An alert first claims a place in its `budget`. What finds none leaves a note in the vault, and the next `digest`
//! tells of it. Before any of that, `sampling` thins out storms of events that show no sign of tampering.

mod budget;
mod digest;
mod sampling;
mod window;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::join;

use self::budget::{Budget, Claim};
use self::sampling::{Counter, Sampler};
use crate::aws::{Clock, Cloud, Topics};
use crate::config::{self, BadSetting, Settings};
use crate::lock;
use crate::model::alert::HeldReport;
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::incident::{Incident, IncidentKind};
use crate::model::report::{Action, Report, Test};
use crate::render::{self, Links};
use crate::vault::Vault;
use crate::vault::alerts::{Note, NoteName, Rank};

/// How long an alert waits for the vault before it goes out without it.
const VAULT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub(crate) struct Channels {
    pub alert_topic: String,
    pub verdict_topic: String,
    pub links: Links,
}

impl Channels {
    pub(crate) fn read(settings: &Settings) -> Result<Self, BadSetting> {
        Ok(Self {
            alert_topic: settings.required(config::ALERT_TOPIC, config::topic)?,
            verdict_topic: settings.required(config::VERDICT_TOPIC, config::topic)?,
            links: Links::read(settings)?,
        })
    }
}

pub(crate) struct Notifier {
    topics: Arc<dyn Topics>,
    clock: Clock,
    vault: Vault,
    channels: Channels,
    forgeries: Budget,
    tampering: Budget,
    no_tampering: Budget,
    sampler: Mutex<Sampler>,
    counter: Mutex<Counter>,
}

impl Notifier {
    pub(crate) fn new(cloud: &Cloud, vault: Vault, channels: Channels) -> Self {
        Self {
            topics: cloud.topics.clone(),
            clock: cloud.clock.clone(),
            vault,
            channels,
            forgeries: Budget::default(),
            tampering: Budget::default(),
            no_tampering: Budget::default(),
            sampler: Mutex::default(),
            counter: Mutex::default(),
        }
    }

    /// It is safe to call this again after an error or a crash. One topic's outage does not hold back the other.
    pub(crate) async fn send(&self, report: &Report) -> Result<(), Error> {
        if report.test == Some(Test::Alert) {
            return self.publish_alert(report).await;
        }
        let verdict = self.topics.publish(render::verdict(&self.channels.verdict_topic, report));
        let (verdict, alert) = join!(verdict, self.alert_within_limits(report));
        alert.and(verdict)
    }

    /// Whether a report with no sign of tampering, on anything but a manifest's write, is worth sending and filing.
    /// If it is not, it has been logged and counted.
    pub(crate) async fn should_report(&self, report: &Report) -> bool {
        let incident = Incident::of(report);
        if incident.kind.is_tampering() || lock(&self.sampler).admits((self.clock)(), &incident, report) {
            return true;
        }
        tracing::warn!(
            incident = incident.key,
            event = report.event.name,
            principal = report.event.principal.as_ref().map(|who| who.as_str()),
            uri = render::subject(report),
            "counted, not reported"
        );
        // Others of its kind have been reported, and the count is approximate, so a lost note is no error.
        if let Err(error) = self.count_for_digest(report, &incident).await {
            tracing::warn!(incident = incident.key, "the next digest may count too few events: {error}");
        }
        false
    }

    async fn alert_within_limits(&self, report: &Report) -> Result<(), Error> {
        if !report.is_alert() {
            return Ok(());
        }
        let incident = Incident::of(report);
        let budget = match incident.kind {
            IncidentKind::Forgery => &self.forgeries,
            IncidentKind::Tampering => &self.tampering,
            IncidentKind::NoTampering => &self.no_tampering,
        };
        match budget.claim(&self.vault, &self.clock, &incident, &report.id).await {
            Claim::AlreadySent => {}
            Claim::Granted { is_last } => {
                self.publish_alert(&Report { more_held_back: is_last, ..report.clone() }).await?;
                budget.mark_sent((self.clock)(), &incident, &report.id).await;
            }
            // An incident must not go untold, so a note that cannot be written is an error, and the event comes again.
            Claim::HeldBack if incident.kind.is_tampering() => self.put_note(report, &incident, 1).await?,
            Claim::HeldBack => self.count_for_digest(report, &incident).await?,
        }
        Ok(())
    }

    async fn publish_alert(&self, report: &Report) -> Result<(), Error> {
        self.topics.publish(render::alert(&self.channels.alert_topic, &self.channels.links, report)).await
    }

    /// Counts one event, and writes a note now and then.
    async fn count_for_digest(&self, report: &Report, incident: &Incident) -> Result<(), Error> {
        let Some(count) = lock(&self.counter).count((self.clock)(), incident) else { return Ok(()) };
        let noted = within_vault_timeout(self.put_note(report, incident, count)).await;
        if noted.is_err() {
            lock(&self.counter).take_back((self.clock)(), incident, count);
        }
        noted
    }

    async fn put_note(&self, report: &Report, incident: &Incident, count: u64) -> Result<(), Error> {
        let sealed = is_about_a_sealed_result(report);
        let rank = match incident.kind {
            IncidentKind::NoTampering => Rank::Other,
            _ if sealed => Rank::Sealed,
            IncidentKind::Forgery => Rank::Forgery,
            IncidentKind::Tampering => Rank::Tampering,
        };
        let name =
            NoteName { time: (self.clock)(), rank, incident: incident.key.clone(), report: report.id.clone(), count };
        let report = HeldReport { id: report.id.clone(), uri: render::subject(report), sealed };
        self.vault.put_note(&name, &Note { incident: incident.clone(), report }).await
    }
}

fn is_about_a_sealed_result(report: &Report) -> bool {
    report.action == Action::Restored || report.has(Check::Replaced) || report.has(Check::ChangedFile)
}

async fn within_vault_timeout(work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    let timed = tokio::time::timeout(VAULT_TIMEOUT, work).await;
    timed.unwrap_or_else(|_| Err(Error::Transient("the vault did not answer in time".into())))
}
