//! A genuine CTAS, for a test to spoil in one way.

use bytes::Bytes;
use chrono::TimeDelta;

use crate::Time;
use crate::config::{self, Mode, Rules, Settings};
use crate::judge::{self, Facts, Places, Reader, Ruling, Sealed, Survey};
use crate::model::check::Check;
use crate::model::error::Fact;
use crate::model::manifest::Manifest;
use crate::model::object::{Digest, ETag, Encryption, Listed, Object};
use crate::model::principal::{PrincipalId, Request};
use crate::model::query::QueryState;
use crate::model::query::{EngineId, Query, QueryId, StatementKind};
use crate::model::record::{Record, Saved, Sequencer, Write};
use crate::model::report::Report;
use crate::model::uri::S3Uri;

pub(super) const ID: &str = "c964e7a2-1111-4222-8333-444455556666";
/// The run is from 08:00:00.700 to 08:00:10.500, and times are given in milliseconds after 08:00:00.
pub(super) const END: i64 = 10_500;
pub(super) const ENGINE: &str = "20270101_080000_00001_abcde";
pub(super) const ETL: &str = "AWS:AROAETL000000000001:nightly";
pub(super) const STRANGER: &str = "AWS:AROASTRANGER0000002:nightly";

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
    pub(super) query: Fact<Query>,
    pub(super) object: Fact<Object>,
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
            query: Fact::Known(query),
            object: Fact::Absent,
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
        let Fact::Known(query) = &mut self.query else { panic!("the scene has no query") };
        query
    }

    pub(super) fn object(&mut self) -> &mut Object {
        let Fact::Known(object) = &mut self.object else { panic!("the scene has no object") };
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
        self
    }

    pub(super) fn put_file(&mut self, name: &str, modified: i64) -> &mut Self {
        let (uri, etag) = (uri(&file(name)), ETag::new(&format!("{name}@{modified}")));
        self.listing.retain(|other| other.uri != uri);
        self.listing.push(Listed { uri, etag, size: 16, modified: at(modified) });
        self.listing.sort_by_key(|file| file.uri.clone());
        self
    }

    pub(super) fn write(&mut self, by: &str, millis: i64, names: &[&str]) -> &mut Self {
        self.write_bytes(by, millis, names.iter().map(|name| file(name) + "\n").collect::<String>())
    }

    pub(super) fn write_bytes(&mut self, by: &str, millis: i64, body: impl Into<Bytes>) -> &mut Self {
        let body = body.into();
        let (etag, version) = (ETag::new(&Digest::of(&body).as_str()[..32]), Some(format!("v{millis}")));
        let request = Request { time: Some(at(millis)), principal: Some(PrincipalId::new(by)), ..Request::default() };
        let sequencer = Sequencer::parse(&format!("{millis:x}")).unwrap();
        self.record.add_write(Write {
            sequencer,
            request,
            looked_up: true,
            etag: Some(etag.clone()),
            version: version.clone(),
        });
        let (modified, size) = (at((millis + 999) / 1000 * 1000), body.len() as u64);
        self.object =
            Fact::Known(Object { etag, version, modified, size, encryption: Encryption::default(), body: Some(body) });
        self
    }

    /// As if no event so far had reached the guard.
    pub(super) fn unseen(&mut self) -> &mut Self {
        self.record.writes.clear();
        self
    }

    /// Lets the guard judge, and keeps what it would save.
    pub(super) fn judged(&mut self) -> &mut Self {
        let ruling = self.rule(true);
        self.record.seal = ruling.seal.map(|(seal, _)| seal).or(self.record.seal.take());
        for (write, report) in ruling.reports {
            self.record.add_report(Saved { write, causes: Vec::new(), report });
        }
        self
    }

    pub(super) fn rules(&self) -> Rules {
        Rules::read(&self.settings).unwrap()
    }

    /// What `gather` would read.
    pub(super) fn facts(&self) -> Facts {
        let (rules, mut facts) =
            (self.rules(), Facts::new(self.record.clone(), self.query.clone(), self.object.clone()));
        (facts.foreign_owner, facts.gaps) = (self.foreign_owner.clone(), self.gaps.clone());
        facts.touched = EngineId::of(ENGINE).filter(|_| self.is_touched);
        let Some(query) = self.query.known().filter(|query| !query.is_client_encrypted()) else { return facts };
        facts.manifest = facts.body().cloned().and_then(Manifest::parse);
        let seal = facts
            .history(&rules)
            .valid_seal()
            .and_then(|seal| seal.inline_parts())
            .filter(|_| self.object.known().is_some());
        match seal {
            Some(seal) if facts.has_sealed_bytes() => {
                facts.sealed = Some(Sealed::Same { files: serde_json::from_slice(&seal.files).unwrap() });
            }
            Some(seal) => {
                facts.sealed = Some(Sealed::Replaced(Box::new(Manifest::parse(seal.manifest).unwrap())));
                return facts;
            }
            None => {}
        }
        if let Some(manifest) = facts.manifest.as_ref().filter(|_| query.succeeded()) {
            let (places, mut survey) = (Places::of(query, manifest, &rules), Survey::new(query, manifest));
            for prefix in &places.prefixes {
                survey.add(
                    self.listing.iter().filter(|file| prefix.holds(&file.uri)).cloned().collect(),
                    query,
                    manifest,
                );
            }
            survey.has_gap = places.gap.is_some();
            facts.gaps.extend(places.gap);
            let sealed_list = facts.record.seal.as_ref().map(|seal| &seal.files_sha256);
            if facts.sealed.is_some() && sealed_list == Some(&Digest::of(survey.files_json(manifest))) {
                facts.sealed = Some(Sealed::Same { files: None });
            }
            facts.survey = Some(survey);
        }
        facts
    }

    pub(super) fn rule(&self, may_wait: bool) -> Ruling {
        judge::rule(&self.facts(), &self.rules(), self.mode, may_wait, at(self.now))
    }

    /// The guard's report on the last write that it reports on.
    pub(super) fn report(&self) -> Report {
        self.rule(true).reports.pop().expect("a report").1
    }

    pub(super) fn answer(&self, has_vault: bool, forgives_no_record: bool) -> Report {
        judge::answer(&self.facts(), Reader { rules: &self.rules(), has_vault, forgives_no_record, now: at(self.now) })
    }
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
