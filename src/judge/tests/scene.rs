//! A genuine CTAS, for a test to spoil in one way.

use bytes::Bytes;
use chrono::TimeDelta;

use crate::Time;
use crate::config::{self, Mode, Rules, Settings};
use crate::judge::{
    self, Decision, Facts, FileListing, Gap, KeyHistory, Occasion, Places, QueryLookup, Reader, ReaderOptions,
    SealState,
};
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::manifest::Manifest;
use crate::model::object::{Digest, ETag, Encryption, KeyVersions, Listed, Object, Version};
use crate::model::principal::{Identity, PrincipalId, Requester};
use crate::model::query::{EngineId, Query, QueryId, QueryState, StatementKind};
use crate::model::receipt::{FileReceipt, FileReceipts, KeyHash};
use crate::model::record::{Author, Record, Sequencer, Write};
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use crate::model::version_lock::VersionLock;

pub(super) const ID: &str = "c964e7a2-1111-4222-8333-444455556666";
/// The run is from 08:00:00.700 to 08:00:10.500, and times are given in milliseconds after 08:00:00.
pub(super) const END: i64 = 10_500;
pub(super) const LATE: i64 = END + 30_000;
pub(super) const HOUR: i64 = 3_600_000;
pub(super) const ENGINE: &str = "20270101_080000_00001_abcde";
pub(super) const ETL: &str = "AWS:AROAETL000000000001:nightly";
pub(super) const STRANGER: &str = "AWS:AROASTRANGER0000002:nightly";
pub(super) const OTHER_SESSION: &str = "AWS:AROAETL000000000001:other";
pub(super) const PERSON: &str = "AWS:AIDAPERSON000000003";
/// The entries of the genuine manifest.
pub(super) const BOTH: &[&str] = &["#_b", "#_a"];
/// A reader's answer while an event may still come.
pub(super) const WAITS: &str = "untrusted: cannot-verify (retryable)";

pub(super) fn at(millis: i64) -> Time {
    "2027-01-01T08:00:00Z".parse::<Time>().unwrap() + TimeDelta::milliseconds(millis)
}

pub(super) fn uri(text: &str) -> S3Uri {
    S3Uri::parse(text).unwrap()
}

/// A file of the query's own engine id, or of the one that `name` starts with.
pub(super) fn file(name: &str) -> String {
    format!("s3://lake/t/{}", name.replace('#', ENGINE))
}

#[derive(Clone)]
pub(super) struct Scene {
    pub(super) settings: Settings,
    pub(super) mode: Mode,
    pub(super) record: Record,
    pub(super) query: QueryLookup,
    pub(super) object: Result<Option<Object>, Error>,
    pub(super) errors: Vec<Error>,
    pub(super) versions: KeyVersions,
    pub(super) metadata: Option<Vec<Write>>,
    pub(super) metadata_versions: KeyVersions,
    /// Each with its file's URI, its principal and its ETag.
    pub(super) receipts: Vec<(String, &'static str, String)>,
    /// That of both buckets.
    pub(super) policy: Option<String>,
    pub(super) options: ReaderOptions,
    pub(super) has_evidence: bool,
    pub(super) listing: Vec<Listed>,
    pub(super) foreign_owner: Option<String>,
    pub(super) is_touched: bool,
    pub(super) gaps: Vec<String>,
    pub(super) now: i64,
}

impl Scene {
    pub(super) fn genuine() -> Self {
        let manifest = uri(&format!("s3://results/athena/tables/{ID}-manifest.csv"));
        let query = Query {
            id: QueryId::parse(ID).unwrap(),
            kind: StatementKind::Ctas,
            workgroup: "primary".into(),
            state: QueryState::Succeeded,
            submitted: at(700),
            completed: at(END),
            manifest: Some(manifest.clone()),
            select_result: None,
            has_other_engine: false,
            table: None,
            locations: vec![uri("s3://lake/t/")],
            exclusive: true,
            encryption: None,
            kms_key: None,
        };
        let settings = [
            (config::WATCH, "s3://results/athena/"),
            (config::DATA_LOCATIONS, "s3://lake/"),
            (config::WRITERS, "AROAETL000000000001, arn:aws:iam::111122223333:role/etl*"),
        ];
        let mut scene = Self {
            settings: settings.into_iter().collect(),
            mode: Mode::Quarantine,
            record: Record::new(manifest),
            query: QueryLookup::Ended(query),
            object: Ok(None),
            errors: Vec::new(),
            versions: KeyVersions::default(),
            metadata: None,
            metadata_versions: KeyVersions::default(),
            receipts: Vec::new(),
            policy: None,
            options: ReaderOptions::default(),
            has_evidence: true,
            listing: Vec::new(),
            foreign_owner: None,
            is_touched: false,
            gaps: Vec::new(),
            now: 60_000,
        };
        scene.put_file("#_b", 9_000).put_file("#_a", 9_000).write(ETL, END - 50, &["#_b", "#_a"]);
        scene
    }

    pub(super) fn query(&mut self) -> &mut Query {
        let QueryLookup::Ended(query) = &mut self.query else { panic!("the scene has no query") };
        query
    }

    pub(super) fn object(&mut self) -> &mut Object {
        let Ok(Some(object)) = &mut self.object else { panic!("the scene has no object") };
        object
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.settings.set(name, value);
        self
    }

    /// Makes it an INSERT, whose location is unknown and shared.
    pub(super) fn insert(&mut self) -> &mut Self {
        let query = self.query();
        (query.kind, query.locations, query.exclusive) = (StatementKind::Insert, Vec::new(), false);
        self.metadata = Some(vec![write_by(ETL, END - 60, "columns")]);
        self
    }

    pub(super) fn put_file(&mut self, name: &str, modified: i64) -> &mut Self {
        let (uri, etag) = (uri(&file(name)), ETag::new(&format!("{name}@{modified}")));
        self.listing.retain(|other| other.uri != uri);
        self.listing.push(version(uri, &etag, modified, true));
        self.listing.sort_by_key(|file| file.uri.clone());
        self
    }

    pub(super) fn write(&mut self, by: &str, millis: i64, names: &[&str]) -> &mut Self {
        self.write_bytes(by, millis, names.iter().map(|name| file(name) + "\n").collect::<String>())
    }

    pub(super) fn write_bytes(&mut self, by: &str, millis: i64, body: impl Into<Bytes>) -> &mut Self {
        let body = body.into();
        let (write, size) = (write_by(by, millis, &Digest::of(&body).as_str()[..32]), body.len() as u64);
        self.object = Ok(Some(Object {
            etag: write.etag.clone(),
            version: write.version.clone(),
            modified: at((millis + 999) / 1000 * 1000),
            size,
            encryption: Encryption::default(),
            body: Some(body),
            restored_over: None,
        }));
        self.record.add_write(Write { size: Some(size), ..write });
        self
    }

    /// The same, as the only write that the guard has heard of.
    pub(super) fn only_write(&mut self, by: &str, millis: i64, names: &[&str]) -> &mut Self {
        self.unseen().write(by, millis, names)
    }

    /// Puts the query's location under watch, with no receipts yet.
    pub(super) fn watched(&mut self) -> &mut Self {
        self.set(config::WATCH, "s3://results/athena/, s3://lake/")
    }

    /// Adds a receipt for the file's present ETag, or for `other_etag`.
    pub(super) fn receipt(&mut self, name: &str, by: &'static str, other_etag: Option<&str>) -> &mut Self {
        let listed = self.listing.iter().find(|listed| listed.uri.as_str() == file(name)).unwrap();
        self.receipts.push((file(name), by, other_etag.unwrap_or(listed.etag.as_str()).to_owned()));
        self
    }

    pub(super) fn older_version(&mut self, name: &str, etag: &str) -> &mut Self {
        let place = self.listing.iter().rposition(|listed| listed.uri.as_str() == file(name)).unwrap();
        self.listing.insert(place + 1, version(uri(&file(name)), &ETag::new(etag), 8_000, false));
        self
    }

    pub(super) fn unversioned(&mut self) -> &mut Self {
        self.listing.iter_mut().for_each(|listed| listed.version.as_mut().unwrap().id = "null".into());
        self
    }

    pub(super) fn gone(&mut self) -> &mut Self {
        self.object = Ok(None);
        self
    }

    /// As if no event so far had reached the guard.
    pub(super) fn unseen(&mut self) -> &mut Self {
        self.record.writes.clear();
        self
    }

    /// Lets the guard judge, and keeps what it would save. The same events then come again.
    pub(super) fn redelivered(&mut self) -> &mut Self {
        self.record = self.decide(true).apply_to(&self.facts(), &self.rules(), &[]);
        self
    }

    /// The same, but what follows is caused by other events.
    pub(super) fn judged(&mut self) -> &mut Self {
        self.redelivered().record.seal.iter_mut().for_each(|seal| seal.made_for.clear());
        self
    }

    pub(super) fn rules(&self) -> Rules {
        Rules::read(&self.settings).unwrap()
    }

    /// What `gather` would read.
    pub(super) fn facts(&self) -> Facts {
        let (rules, mut facts) = (self.rules(), Facts::new(self.record.clone(), self.object.clone()));
        facts.set_query(self.query.clone());
        (facts.foreign_owner, facts.errors) = (self.foreign_owner.clone(), self.errors.clone());
        facts.gaps = self.gaps.iter().map(|message| Gap { cause: "test".into(), message: message.clone() }).collect();
        facts.iam_error = Some(denied());
        facts.touched = EngineId::of(ENGINE).filter(|_| self.is_touched);
        (facts.versions, facts.has_intent_evidence) = (self.versions.clone(), self.has_evidence);
        facts.metadata =
            self.metadata.clone().map(|writes| KeyHistory { writes, versions: self.metadata_versions.clone() });
        facts.version_locks = self
            .policy
            .iter()
            .flat_map(|policy| ["results", "lake"].map(|bucket| (bucket.into(), VersionLock::of_policy(policy))))
            .collect();
        let receipt = |(name, by, etag): &(String, &str, String)| FileReceipt {
            key: KeyHash::of(name),
            etag: ETag::new(etag),
            principal: PrincipalId::new(by),
        };
        facts.receipts = FileReceipts::new(self.receipts.iter().map(receipt).collect());
        facts.manifest = facts.object().and_then(|object| object.body.clone()).and_then(Manifest::parse);
        let seal = facts.history(&rules).valid_seal().filter(|_| facts.object().is_some());
        match seal.and_then(|seal| seal.inline_objects()) {
            Some(seal) if facts.has_sealed_bytes() => {
                (facts.seal, facts.sealed_files) = (SealState::Intact, serde_json::from_slice(&seal.files).unwrap());
            }
            Some(seal) => facts.seal = SealState::Replaced(Ok(Box::new(Manifest::parse(seal.manifest).unwrap()))),
            None => {}
        }
        if let Some((manifest, query)) = facts.files_to_check() {
            let (places, mut listing) = (Places::of(query, manifest, &rules, false), FileListing::new(query, manifest));
            for prefix in &places.prefixes {
                listing.add(
                    self.listing.iter().filter(|file| prefix.holds(&file.uri)).cloned().collect(),
                    query,
                    manifest,
                );
            }
            listing.has_gap = places.gap.is_some();
            facts.gaps.extend(places.gap);
            (facts.listing, facts.listed_at) = (Some(listing), Some(at(self.now)));
        }
        facts
    }

    /// With the events of all writes in hand.
    pub(super) fn decide(&self, may_wait_for_an_event: bool) -> Decision {
        self.decide_on(&self.facts(), may_wait_for_an_event)
    }

    pub(super) fn decide_on(&self, facts: &Facts, may_wait_for_an_event: bool) -> Decision {
        let occasion = Occasion {
            rules: &self.rules(),
            mode: self.mode,
            in_hand: &Vec::from_iter(self.record.writes.iter().map(|write| write.sequencer.clone())),
            may_wait_for_an_event,
            carried_out: None,
            now: at(self.now),
        };
        judge::decide(facts, occasion)
    }

    /// What the guard would report, in the order of the writes, if its remedy worked.
    pub(super) fn reports(&self, decision: &Decision) -> Vec<Report> {
        let mut saved =
            Vec::from_iter(decision.reports.iter().map(|new| &new.report).chain(&decision.held_back).cloned());
        let intent = decision.intent.iter().filter(|_| decision.remedy.is_some());
        saved.extend(intent.map(|intent| judge::report_of_change(&self.facts(), intent, at(self.now))));
        saved.sort_by_key(|saved| saved.write.clone());
        saved.iter().map(|saved| saved.to_report(&self.record.uri)).collect()
    }

    /// The guard's report on the last write that it reports on.
    pub(super) fn report(&self) -> Report {
        self.reports(&self.decide(true)).pop().expect("a report")
    }

    pub(super) fn answer(&self, has_vault: bool, looks_back: bool) -> Report {
        let options = &ReaderOptions { looks_back, ..self.options.clone() };
        judge::answer(&self.facts(), Reader { rules: &self.rules(), options, has_vault, now: at(self.now) }).report
    }
}

pub(super) fn denied() -> Error {
    Error::Denied { permission: "s3:GetObject".into(), resource: "it".into(), code: "AccessDenied".into() }
}

/// IAM has been asked about the writer, and does not know it.
pub(super) fn write_by(by: &str, millis: i64, etag: &str) -> Write {
    Write {
        sequencer: Sequencer::parse(&format!("{millis:x}")).unwrap(),
        time: at(millis),
        author: Author::Event(Requester { identity: Identity::NotInIam, ..Requester::new(PrincipalId::new(by)) }),
        etag: ETag::new(etag),
        version: Some(format!("v{millis}")),
        size: None,
        sha256: None,
    }
}

pub(super) fn version(uri: S3Uri, etag: &ETag, modified: i64, is_latest: bool) -> Listed {
    let version = Some(Version { id: format!("v{modified}"), is_latest });
    Listed { uri, etag: etag.clone(), size: 16, modified: at(modified), version }
}

/// `forged restored: late-write omitted-file`.
pub(super) fn outline(report: &Report) -> String {
    let checks: String = report.checks().map(|check| format!(" {check}")).collect();
    format!("{} {}:{checks}", report.verdict, report.action).replace(" none", "").trim_end_matches(':').to_owned()
}

pub(super) fn message(report: &Report, check: Check) -> &str {
    &report.findings.iter().find(|finding| finding.check == check).expect("the finding").message
}

/// A table's row: what is spoilt, and the outline that it must give.
pub(super) type Row = (fn(&mut Scene) -> &mut Scene, &'static str);

#[track_caller]
pub(super) fn check_table(outcome: impl Fn(&Scene) -> String, rows: &[Row]) {
    for (number, (spoil, expected)) in (1..).zip(rows) {
        assert_eq!(outcome(spoil(&mut Scene::genuine())), *expected, "row {number}");
    }
}

impl Scene {
    /// For a change in the middle of a chain.
    pub(super) fn with(&mut self, change: impl FnOnce(&mut Self)) -> &mut Self {
        change(self);
        self
    }
}
