//! The stack's watch on its own protection.
//!
//! Each run reads every location's bucket policy, versioning and notification rule, and compares them with what the
//! last run saved. What it reads becomes the new baseline, so each loss is told once, and a second loss is told again.

mod losses;
mod state;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use futures_util::join;
use itertools::Itertools;

use self::losses::Reading;
use self::state::{State, StateFile};
use super::events::{self, EventRoute};
use super::lock::{LocationType, Lock, StackRoles};
use crate::aws::Cloud;
use crate::aws::bucket::Bucket;
use crate::aws::sdk::Session;
use crate::bucket::document::Document;
use crate::config::{self, BadSetting, Entry, Settings};
use crate::model::alert::{AlertType, Notice};
use crate::model::error::Error;
use crate::model::object::Digest;
use crate::model::report::Severity;
use crate::model::text::counted;
use crate::render::{self, Links};

const RUNBOOK: &str = "controls.md#the-stack-watches-its-protection";

pub(crate) struct Watch {
    session: Session,
    cloud: Cloud,
    owner: String,
    /// One for each location. Only its writers and roles count: its options are whatever the policy was seen to do.
    locks: Vec<Lock>,
    queue: String,
    alert_topic: String,
    links: Links,
    file: StateFile,
}

impl Watch {
    pub(crate) fn new(session: Session, settings: &Settings) -> Result<Self, BadSetting> {
        let owner = settings.required(config::OWNER, config::account)?;
        let watch = settings.list(config::WATCH, config::location)?;
        if watch.is_empty() {
            return Err(config::unset(config::WATCH));
        }
        let writers = settings.principals(config::WRITERS)?;
        let role = |name| settings.required(name, Entry::parse).map(|entry| Some(entry.pattern));
        let roles = StackRoles { guard: role(config::GUARD_ROLE)?, canary: role(config::CANARY_ROLE)?, verify: None };
        let (data, _in_other_accounts) = super::data_locations(settings, &owner)?;
        let locations = (watch.into_iter().map(|location| (location, LocationType::Results)))
            .chain(data.into_iter().map(|location| (location, LocationType::Data)));
        let lock =
            |(location, kind)| Lock { roles: roles.clone(), ..Lock::new(session.region(), location, kind, &writers) };
        let cloud = session.cloud(&owner);
        Ok(Self {
            locks: locations.map(lock).collect(),
            queue: settings.required(config::QUEUE_ARN, |arn| Ok(arn.to_owned()))?,
            alert_topic: settings.required(config::ALERT_TOPIC, config::topic)?,
            links: Links::read(settings)?,
            file: StateFile::new(cloud.store.clone(), &settings.required(config::VAULT, config::bucket)?),
            session,
            cloud,
            owner,
        })
    }

    /// One run. It fails, for the function's alarm, if something could not be read and people were not told so.
    pub(crate) async fn check(&self) -> Result<(), Error> {
        // The state is read first, so that it is never newer than the readings that are compared with it.
        let saved = self.file.load().await?;
        let readings = join_all(self.locks.iter().map(|lock| self.read(lock))).await;
        let (mut locations, mut unsent, mut errors) = (BTreeMap::new(), saved.state.unsent.clone(), Vec::new());
        for (lock, reading) in self.locks.iter().zip(readings) {
            let before = saved.state.locations.get(&lock.location).cloned().unwrap_or_default();
            let change = losses::compare(lock, &self.owner, before, reading);
            locations.insert(lock.location.clone(), change.now);
            unsent.extend(change.losses);
            errors.extend(change.untold_errors);
        }
        let state =
            State { day: (self.cloud.clock)().date_naive(), locations, unsent: unsent.into_iter().unique().collect() };
        // The losses are saved before they are sent, so that a failure in between neither drops nor repeats them.
        // If another run saved first, it sends them.
        if self.file.save(&state, &saved).await? && !state.unsent.is_empty() {
            self.send_unsent().await?;
        }
        errors.into_iter().next().map_or(Ok(()), Err)
    }

    async fn read(&self, lock: &Lock) -> Reading {
        let bucket = Bucket::new(&self.session, lock.location.bucket(), &self.owner);
        let sends_events = async {
            if lock.kind == LocationType::Data {
                return Ok(false);
            }
            let route = events::route(&self.session, &bucket, &lock.location, &self.queue).await?;
            Ok(!matches!(route, EventRoute::Missing))
        };
        let (policy, is_versioned, sends_events) = join!(Document::read(&bucket), bucket.is_versioned(), sends_events);
        Reading { policy, is_versioned, sends_events }
    }

    /// All the losses of a run go in one alert: one `terraform apply` can cause several.
    async fn send_unsent(&self) -> Result<(), Error> {
        let saved = self.file.load().await?;
        let summary = match &saved.state.unsent[..] {
            [] => return Ok(()),
            [loss] => format!("protection was weakened: {loss}"),
            [first, rest @ ..] => {
                format!("protection was weakened: {first}, and {}", counted(rest.len(), "more loss", "more losses"))
            }
        };
        let notice = Notice {
            kind: AlertType::Protection,
            incident: format!("protection-{}", &Digest::of(saved.state.unsent.join("\n")).as_str()[..16]),
            severity: Severity::High,
            summary,
            details: saved.state.unsent.clone(),
            runbook: Some(RUNBOOK.into()),
            next: self.links.command(&["audit"]),
        };
        self.cloud.topics.publish(render::notice(&self.alert_topic, &self.links, notice)).await?;
        self.file.save(&State { unsent: Vec::new(), ..saved.state.clone() }, &saved).await.map(drop)
    }
}
