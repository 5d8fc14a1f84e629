//! What shows who wrote a result and its files.

use itertools::Itertools;
use serde_json::json;

use super::answer::flagged;
use super::scene::*;
use crate::config::{WORKGROUPS, WRITERS};
use crate::judge::QueryLookup;
use crate::judge::second_write::revealed_by;
use crate::model::check::Check;
use crate::model::object::ETag;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::query::StatementKind;
use crate::model::report::{NotChecked, Report};

const DAY: i64 = 24 * HOUR;

fn with_gaps(report: &Report) -> String {
    flagged(report) + if report.not_checked.contains(&NotChecked::FileWriters) { " (unproven)" } else { "" }
}

fn guard(scene: &Scene) -> String {
    scene.reports(&scene.decide(true)).pop().map_or("waits".into(), |report| with_gaps(&report))
}

fn reader(scene: &Scene) -> String {
    with_gaps(&scene.answer(true, false))
}

fn now(scene: &mut Scene, millis: i64) -> &mut Scene {
    scene.with(|scene| scene.now = millis)
}

fn lenient(scene: &mut Scene) -> &mut Scene {
    scene.with(|scene| scene.options.allows_unproven_files = true)
}

fn both_receipts(scene: &mut Scene) -> &mut Scene {
    scene.watched().receipt("#_a", ETL, None).receipt("#_b", ETL, None)
}

fn manifest_version<'a>(scene: &'a mut Scene, etag: Option<&str>, modified: i64) -> &'a mut Scene {
    let etag = etag.map_or_else(|| scene.object().etag.clone(), ETag::new);
    let version = version(scene.record.uri.clone(), &etag, modified, scene.versions.versions.is_empty());
    scene.with(|scene| scene.versions.versions.push(version))
}

/// A stranger wrote over the sealed manifest, and the guard has put it back.
fn restored(scene: &mut Scene, forged_at: i64) -> &mut Scene {
    let sealed = scene.judged().object.clone();
    scene.write(STRANGER, forged_at, &[]).with(|scene| scene.object = sealed)
}

/// They all have the bytes that Athena wrote.
fn metadata_versions(scene: &mut Scene, count: usize) -> &mut Scene {
    let version = version(uri("s3://results/athena/q.metadata"), &ETag::new("columns"), 11_000, true);
    scene.with(|scene| scene.metadata_versions.versions = vec![version; count])
}

#[test]
#[rustfmt::skip]
fn the_guard_on_files() {
    check_table(guard, &[
        (|s| s, "trusted"),
        (|s| s.older_version("#_a", "#_a@9000"), "trusted"),
        (|s| s.older_version("#_a", "other"), "untrusted: changed-file"),
        (|s| s.unversioned(), "trusted (unproven)"),
        (|s| s.older_version("#_a", "#_a@9000").with(|s| s.listing[1].version.as_mut().unwrap().id = "null".into()), "trusted (unproven)"),
        (|s| s.insert().with(|s| s.metadata = None), "trusted (unproven)"),
        (|s| now(s, END + DAY - 1), "trusted"),
        (|s| now(s, END + DAY), "trusted (unproven)"),
        (|s| both_receipts(s).unversioned(), "trusted"),
        // Another engine's files get no receipts, so their versions prove them even in a watched location.
        (|s| s.watched().with(|s| (s.listing, s.query().has_other_engine) = (vec![], true)).put_file("x", 9_000).only_write(ETL, END, &["x"]), "trusted"),
        (|s| s.watched().receipt("#_a", ETL, None), "trusted (unproven)"),
        (|s| both_receipts(s).receipt("#_a", STRANGER, None), "trusted"),
        (|s| both_receipts(s).receipt("#_a", ETL, Some("other")), "untrusted: changed-file"),
        (|s| s.watched().receipt("#_a", STRANGER, None), "waits"),
    ]);
    let mut scene = Scene::genuine();
    let last_try = scene.watched().receipt("#_a", STRANGER, None).decide(false);
    assert_eq!(outline(&scene.reports(&last_try)[0]), "untrusted: changed-file");
}

#[test]
#[rustfmt::skip]
fn a_reader_on_files() {
    check_table(reader, &[
        (|s| now(s.judged(), 30 * DAY), "trusted"),
        (|s| s.unversioned().judged(), "untrusted: cannot-verify"),
        (|s| lenient(s.unversioned().judged()), "trusted (unproven)"),
        (|s| both_receipts(s).judged(), "trusted"),
        (|s| s.watched().judged(), "untrusted: cannot-verify (retryable)"),
        // A receipt that is on its way may tell of a swap.
        (|s| lenient(s.watched().judged()), "untrusted: cannot-verify (retryable)"),
        (|s| now(s.watched().judged(), END + HOUR), "untrusted: cannot-verify"),
        (|s| lenient(now(s.watched().judged(), END + HOUR)), "trusted (unproven)"),
        (|s| both_receipts(s.watched().judged()), "trusted"),
        (|s| s.watched().judged().receipt("#_a", OTHER_SESSION, None), "untrusted: changed-file"),
        (|s| lenient(both_receipts(s).judged()).receipt("#_b", ETL, Some("other")), "untrusted: changed-file"),
        // A location that is watched only since the seal has no receipts, and needs none.
        (|s| s.judged().watched(), "trusted"),
        (|s| s.watched().judged().with(|s| s.record.seal.as_mut().unwrap().proof = None), "untrusted: cannot-verify"),
        (|s| lenient(now(s.insert().judged(), END + HOUR)).with(|s| s.metadata = None), "trusted (unproven)"),
        (|s| s.judged().with(|s| s.record.seal.as_mut().unwrap().proof = None), "untrusted: cannot-verify"),
        (|s| lenient(s.judged()).with(|s| s.record.seal.as_mut().unwrap().proof = None), "trusted (unproven)"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_reader_on_the_manifests_writer() {
    check_table(reader, &[
        (|s| manifest_version(s.judged(), None, END - 50), "trusted"),
        // The write on record may be a copy, by someone who swapped the files.
        (|s| manifest_version(s.judged(), None, END - 51), "untrusted: cannot-verify (retryable)"),
        (|s| manifest_version(s.judged(), Some("unheard-of"), 11_000), "untrusted: cannot-verify (retryable)"),
        (|s| manifest_version(s.judged(), Some("unheard-of"), 50_000), "trusted"),
        (|s| manifest_version(s.judged(), None, END - 51).with(|s| s.versions.versions[0].version.as_mut().unwrap().id = "null".into()), "trusted"),
        // LastModified is rounded up.
        (|s| manifest_version(s.judged(), Some("unheard-of"), END + 6_000), "untrusted: cannot-verify (retryable)"),
        (|s| manifest_version(s.judged(), Some("unheard-of"), END + 6_001), "trusted"),
        // After an early restore, the versions go by their ETags.
        (|s| manifest_version(restored(s, END + 6_000), None, END + 5_999), "trusted"),
        (|s| manifest_version(restored(s, END + 1), Some("unheard-of"), 11_000), "untrusted: cannot-verify (retryable)"),
        (|s| manifest_version(restored(s, END + 1).with(|s| s.object().etag = ETag::new("kms")), None, 12_000), "trusted"),
        (|s| metadata_versions(s.insert().judged(), 1), "trusted"),
        (|s| metadata_versions(s.insert().judged(), 2), "untrusted: cannot-verify (retryable)"),
        (|s| s.insert().judged(), "trusted"),
        (|s| s.insert().judged().with(|s| s.metadata = None), "untrusted: cannot-verify (retryable)"),
        (|s| s.insert().judged().with(|s| s.metadata = Some(vec![write_by(OTHER_SESSION, 9_000, "columns")])), "untrusted: second-writer"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_leaves_the_caller_in_doubt() {
    check_table(|scene| scene.facts().history(&scene.rules()).is_contested().to_string(), &[
        (|s| s, "false"),
        (|s| s.write(ETL, END + 1, BOTH), "false"),
        (|s| s.write(ETL, END + 1, &[]), "true"),
        (|s| s.write(STRANGER, END + 6_000, BOTH), "true"),
        (|s| s.write(STRANGER, END + 6_001, &[]), "false"),
        (|s| s.write(ETL, 2_000, BOTH), "true"),
        (|s| s.with(|s| s.record.other_etags.push(ETag::new("forgotten"))), "true"),
    ]);
}

#[test]
fn an_insert_with_a_write_on_record_or_with_no_vault_is_not_one_of_no_rows() {
    let mut scene = Scene::genuine();
    scene.insert().gone().options.allows_no_manifest = true;
    assert_eq!(reader(&scene), "unusable: missing-manifest");
    scene.unseen().metadata = None;
    assert_eq!(flagged(&scene.answer(false, false)), "unusable: missing-manifest");
}

#[test]
#[rustfmt::skip]
fn an_insert_of_no_rows_needs_evidence() {
    check_table(|scene| reader(scene.clone().with(|s| s.options.allows_no_manifest = true).unseen().gone()), &[
        (|s| s.insert(), "unusable: missing-manifest (none written)"),
        (|s| s.insert().with(|s| s.metadata = None), "untrusted: cannot-verify missing-manifest (retryable)"),
        (|s| s.insert().with(|s| s.versions.has_delete_marker = true), "unusable: missing-manifest"),
        (|s| manifest_version(s.insert(), Some("deleted"), 11_000), "unusable: missing-manifest"),
        (|s| s.insert().with(|s| s.options.own_query = Some(Requester::new(PrincipalId::new(OTHER_SESSION)))), "untrusted: unlisted-writer missing-manifest"),
        (|s| s.insert().set(WORKGROUPS, "other").with(|s| s.metadata = None), "untrusted: unlisted-workgroup missing-manifest"),
        (|s| s.insert().with(|s| s.metadata.as_mut().unwrap().push(write_by(OTHER_SESSION, END, "columns"))), "untrusted: second-writer missing-manifest"),
        (|s| s.insert().with(|s| s.metadata = Some(vec![write_by(STRANGER, 9_000, "columns")])), "untrusted: unlisted-writer missing-manifest"),
        (|s| s, "unusable: missing-manifest"),
    ]);
}

fn select() -> Scene {
    let (mut scene, result) = (Scene::genuine(), uri(&format!("s3://results/athena/{ID}.csv")));
    let QueryLookup::Ended(query) = &mut scene.query else { unreachable!() };
    (query.kind, query.manifest, query.select_result) = (StatementKind::Select, None, Some(result.clone()));
    scene.record.uri = result;
    scene.unseen().write_bytes(ETL, END - 50, "rows").object().body = None;
    scene
}

#[test]
#[rustfmt::skip]
fn a_select_result() {
    let rows: &[Row] = &[
        (|s| s, "trusted"),
        (|s| s.unseen(), "untrusted: cannot-verify (retryable)"),
        (|s| s.unseen().write_bytes(STRANGER, END - 50, "rows"), "untrusted: unlisted-writer"),
        (|s| s.write_bytes(STRANGER, 50_000, "rows"), "trusted"),
        (|s| s.write_bytes(ETL, 50_000, "other rows"), "untrusted: late-write overwritten"),
        (|s| s.write_bytes(ETL, 40_000, "other rows").write_bytes(ETL, 50_000, "rows"), "untrusted: overwritten"),
        (|s| manifest_version(manifest_version(s, None, 11_000), Some("other"), 10_000), "untrusted: overwritten"),
        (|s| s.with(|s| s.metadata = Some(vec![write_by(ETL, 1, "a"), write_by(ETL, 2, "b")])), "untrusted: overwritten"),
    ];
    for (number, (spoil, expected)) in (1..).zip(rows) {
        let mut scene = select();
        spoil(&mut scene).object().body = None;
        assert_eq!(reader(&scene), *expected, "row {number}");
    }
}

/// No event has come, and the reader says that it started the query.
fn own_query(scene: &mut Scene) -> &mut Scene {
    let actions = ["s3:DeleteObjectVersion", "s3:PutBucketVersioning"];
    let resources = ["results", "results/*", "lake", "lake/*"].map(|it| format!("arn:aws:s3:::{it}"));
    let lock = json!({"Effect": "Deny", "Principal": "*", "Action": actions, "Resource": resources});
    scene.policy = Some(json!({"Statement": [lock]}).to_string());
    scene.options.own_query = Some(Requester::new(PrincipalId::new(ETL)));
    manifest_version(scene.unseen(), None, 11_000)
}

#[test]
#[rustfmt::skip]
fn a_readers_own_query_needs_no_event_if_no_version_can_have_gone() {
    check_table(reader, &[
        (own_query, "trusted"),
        (|s| own_query(s).with(|s| s.options.own_query = None), WAITS),
        (|s| own_query(s).with(|s| s.options.own_query = Some(Requester::new(PrincipalId::new(STRANGER)))).set(WRITERS, "AROAETL000000000001"), "untrusted: unlisted-writer"),
        // A reader that names the caller has not given up knowing writers, whatever the list says.
        (|s| now(own_query(s), END + HOUR).set(WRITERS, "*"), "untrusted: cannot-verify"),
        (|s| own_query(s).with(|s| s.policy = None), WAITS),
        (|s| own_query(s).with(|s| s.policy = s.policy.as_ref().map(|it| it.replace("lake/*", "lake/other/*"))), WAITS),
        (|s| own_query(s).with(|s| s.options.needs_seal = true), WAITS),
        (|s| own_query(s).unversioned(), WAITS),
        (|s| own_query(s).older_version("#_a", "#_a@9000"), WAITS),
        (|s| manifest_version(own_query(s), Some("other"), 10_000), WAITS),
        // An INSERT may write no manifest, so the only version may be a forger's.
        (|s| own_query(s).insert(), WAITS),
        // So may a CTAS whose SQL was not understood, or that another engine ran: it may be an Iceberg one.
        (|s| own_query(s).with(|s| s.query().exclusive = false), WAITS),
        (|s| own_query(s).with(|s| s.query().has_other_engine = true), WAITS),
        (|s| own_query(s).with(|s| s.versions.versions[0].version.as_mut().unwrap().id = "null".into()), WAITS),
        (|s| own_query(s).with(|s| s.versions.versions[0].etag = ETag::new("other")), WAITS),
        (|s| own_query(s).with(|s| s.policy = s.policy.as_ref().map(|it| it.replace("results/*", "results/other/*"))), WAITS),
        (|s| now(own_query(s), END + HOUR), "untrusted: cannot-verify"),
        (|s| own_query(s).put_file("#_c", 9_000), "untrusted: omitted-file"),
        (|s| own_query(s).write(OTHER_SESSION, END - 50, &["#_b", "#_a"]), "untrusted: unlisted-writer"),
    ]);
}

#[test]
fn an_answer_that_needs_no_event_leaves_nothing_unchecked() {
    for mut scene in [Scene::genuine(), select()] {
        let report = own_query(&mut scene).answer(true, false);
        assert_eq!((outline(&report), report.not_checked), ("trusted".into(), vec![]));
    }
}

#[test]
fn a_reader_is_told_what_it_waits_for() {
    let why = |scene: &mut Scene| message(&scene.answer(true, false), Check::CannotVerify).to_owned();
    assert_eq!(why(select().unseen()), "no event has said yet who wrote it");
    assert_eq!(why(Scene::genuine().unseen()), "the guard has not sealed it yet");
    assert_eq!(why(&mut Scene::genuine()), "the guard has not sealed it yet");
    assert_eq!(why(now(&mut Scene::genuine(), 2 * HOUR)), "the vault has no seal of it");
}

#[test]
fn every_second_write_is_revealed_in_whatever_order_the_events_come() {
    let writes = [(1, "a"), (2, "b"), (3, "a"), (4, "c")].map(|(time, etag)| write_by(ETL, time, etag));
    for order in writes.iter().permutations(writes.len()) {
        let (mut known, mut revealed) = (Vec::new(), Vec::new());
        for new in order {
            known.push(new.clone());
            known.sort_by_key(|write| write.sequencer.clone());
            revealed.extend(revealed_by(new, &known).iter().map(|second| second.later.time));
        }
        assert_eq!(revealed.into_iter().sorted().dedup().collect_vec(), [2, 3, 4].map(at));
    }
}

#[test]
fn a_late_first_event_reveals_every_write_of_a_storm() {
    let writes = Vec::from_iter((0..=50).map(|time| write_by(ETL, time, if time == 0 { "rows" } else { "forged" })));
    assert_eq!(revealed_by(&writes[0], &writes).len(), 50);
}
