use itertools::Itertools;

use super::scene::*;
use crate::config::{Mode, WORKGROUPS, WRITERS};
use crate::judge::QueryLookup;
use crate::judge::{Evidence, Remedy, SealState, was_read_after_completion};
use crate::model::check::Check;
use crate::model::object::{DataFile, ETag};
use crate::model::query::QueryState;
use crate::model::report::{Report, Verdict};

/// Every report, in the order of the writes, and then whatever else is decided.
fn all(scene: &Scene, may_wait: bool) -> String {
    let decision = scene.decide(may_wait);
    let needs = |evidence| decision.reports.iter().any(|new| new.evidence == evidence);
    let also = [
        (decision.new_seal.is_some(), "seal"),
        (decision.remedy.is_some() || needs(Evidence::InPlace), "evidence"),
        (needs(Evidence::NoLongerInPlace), "old version"),
        (needs(Evidence::Stored), "link"),
        (decision.waits_for.is_some(), "wait"),
        (decision.error.is_some(), "error"),
    ];
    let also = also.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| format!("+{name}"));
    scene.reports(&decision).iter().map(outline).chain(also).join(" | ")
}

fn mode(scene: &mut Scene, mode: Mode) -> &mut Scene {
    scene.with(|scene| scene.mode = mode)
}

/// As a restore under SSE-KMS leaves it.
fn new_etag(scene: &mut Scene) -> &mut Scene {
    scene.with(|scene| scene.object().etag = ETag::new("other"))
}

/// After the seal, the events of a stranger's earlier write and of the `.metadata` come.
fn written_before<'a>(scene: &'a mut Scene, metadata_writer: &str) -> &'a mut Scene {
    scene.judged().write(STRANGER, 2_000, &["x"]).metadata = Some(vec![write_by(metadata_writer, 1_900, "columns")]);
    scene
}

#[test]
#[rustfmt::skip]
fn remedies() {
    check_table(|scene| all(scene, true), &[
        // For five seconds a write may be Athena's own, and a planted file can give that an omitted-file.
        (|s| s.write(ETL, END + 5_000, &["#_a"]), "untrusted: overwritten omitted-file"),
        (|s| s.write(ETL, END + 5_001, &["#_a"]), "forged quarantined: late-write overwritten omitted-file | +evidence"),
        (|s| s.write(ETL, END + 1, &["#_a", "#_a", "#_b"]), "forged quarantined: overwritten duplicate-entry | +evidence"),
        (|s| s.judged().write(ETL, END + 1, &["#_a"]), "forged restored: overwritten omitted-file replaced | +evidence"),
        (|s| s.only_write(STRANGER, END, &["#_a"]), "untrusted: unlisted-writer omitted-file"),
        (|s| s.only_write(ETL, END + 1, &["#_a"]), "untrusted: omitted-file"),
        (|s| mode(s, Mode::Alert).write(ETL, LATE, &["#_a"]), "forged: late-write overwritten omitted-file | +evidence"),
        (|s| mode(s, Mode::Strict), "trusted | +seal"),
        (|s| mode(s, Mode::Strict).put_file("#_c", 9_000), "untrusted: omitted-file"),
        (|s| mode(s, Mode::Strict).write(STRANGER, LATE, BOTH), "trusted | untrusted: unlisted-writer late-write second-writer | +seal"),
        (|s| mode(s, Mode::Strict).only_write(STRANGER, END, BOTH), "untrusted quarantined: unlisted-writer | +evidence"),
        (|s| mode(s, Mode::Strict).judged().write(ETL, END + 1, &["#_a", "#_b"]), "untrusted: overwritten replaced"),
        (
            |s| mode(s, Mode::Strict).with(|s| (s.query, s.record.uri) = (QueryLookup::Unknown, uri("s3://results/athena/x-manifest.csv"))),
            "untrusted: unknown-query",
        ),
        (
            |s| mode(s, Mode::Strict).write(STRANGER, END, BOTH).with(|s| s.object = Err(denied())),
            "untrusted: unlisted-writer second-writer cannot-verify | +error",
        ),
        // A copy of the original is never forged, whatever else is wrong.
        (|s| s.redelivered().put_file("#_c", 9_000).write(ETL, LATE, BOTH), "untrusted: late-write omitted-file"),
    ]);
}

#[test]
#[rustfmt::skip]
fn seals() {
    check_table(|scene| all(scene, true), &[
        (|s| s, "trusted | +seal"),
        (|s| s.judged(), ""),
        (|s| s.redelivered(), "trusted"),
        (|s| new_etag(s.redelivered()), "trusted"),
        (|s| s.with(|s| s.gaps.push("the vault refused".into())), "untrusted: cannot-verify"),
        (|s| s.write(ETL, END + 1, BOTH), "trusted | +seal"),
        (|s| s.write(ETL, LATE, BOTH), "trusted | untrusted: late-write | +seal"),
        // The second write may be Athena's, so the first is not trusted for being back in place.
        (|s| s.write(ETL, END + 1, &[]).write(ETL, END + 2, BOTH), "untrusted: overwritten | untrusted: overwritten | +old version"),
        // A role that has left the list still has its results restored.
        (|s| s.judged().set(WRITERS, "AROAOTHER00000000000").write(ETL, LATE, &[]), "forged restored: unlisted-writer late-write overwritten omitted-file replaced | +evidence"),
        // Later news voids a seal, and then there is nothing to restore.
        (|s| s.judged().write("AWS:AROAETL000000000001:b", 2_000, &[]).write(ETL, LATE, &["#_a"]), "untrusted: overwritten second-writer | forged quarantined: late-write overwritten omitted-file second-writer | +evidence | +old version"),
        (|s| s.judged().write(ETL, END, &["#_a", "#_b"]), "untrusted: overwritten"),
        // An unlisted principal that wrote first is the caller if it also wrote the .metadata.
        (|s| written_before(s, ETL).write(ETL, LATE, &[]), "untrusted: unlisted-writer | forged restored: late-write overwritten omitted-file replaced | +evidence | +old version"),
        (|s| written_before(s, STRANGER).write(ETL, LATE, &[]), "untrusted: unlisted-writer | forged quarantined: late-write overwritten omitted-file | +evidence | +old version"),
    ]);
}

#[test]
#[rustfmt::skip]
fn superseded_writes() {
    check_table(|scene| all(scene, true), &[
        (|s| s.gone(), "unusable: missing-manifest"),
        (|s| s.judged().gone(), ""),
        (|s| s.gone().with(|s| s.query().state = QueryState::Failed), "unusable: failed-query missing-manifest"),
        (|s| s.write(ETL, LATE, &[]).gone(), "untrusted: late-write overwritten missing-manifest | +old version"),
        (|s| s.redelivered().gone(), "unusable: missing-manifest"),
        (|s| s.redelivered().write(ETL, END + 1, BOTH).gone(), "unusable: missing-manifest"),
        (|s| s.with(|s| s.gaps.push("denied".into())).judged().gone(), ""),
        (|s| s.write(STRANGER, 2_000, &[]).write(ETL, END, BOTH), "untrusted: unlisted-writer | trusted | +seal | +old version"),
        // A write that is known to be tampering is not reported again for what comes to light later. Any other is.
        (|s| s.write(ETL, LATE, &[]).gone().judged().set(WORKGROUPS, "other"), "untrusted: unlisted-workgroup | +old version"),
        (|s| s.write(OTHER_SESSION, END + 1, BOTH).judged().gone().set(WORKGROUPS, "other"), ""),
        (|s| s.put_file("#_c", 9_000).judged().gone().set(WORKGROUPS, "other"), "untrusted: unlisted-workgroup | +old version"),
        (|s| s.only_write(STRANGER, END, BOTH).judged().gone().set(WORKGROUPS, "other"), "untrusted: unlisted-writer unlisted-workgroup | +old version"),
        // The bytes of an attempt before the original do not make the object that attempt's.
        (|s| s.write(ETL, 2_000, &["#_a"]), "untrusted: overwritten | +old version | +wait"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_object_that_no_event_explains() {
    fn merged(scene: &mut Scene, millis: i64) -> &mut Scene {
        scene.write(ETL, millis, &["#_a"]).with(|scene| drop(scene.record.writes.pop()))
    }
    assert_eq!(all(merged(&mut Scene::genuine(), LATE), true), "+wait");
    check_table(|scene| all(scene, false), &[
        (|s| merged(s, LATE), "forged quarantined: late-write overwritten omitted-file cannot-verify | +evidence"),
        // Its LastModified is after completion, but that is rounded up.
        (|s| merged(s, END), "untrusted: overwritten omitted-file cannot-verify"),
        (|s| s.unseen(), ""),
        (|s| s.unseen().with(|s| s.query = QueryLookup::Unknown), ""),
        (|s| s.unseen().with(|s| s.listing.clear()), ""),
        (|s| s.unseen().put_file("#_c", 9_000), "untrusted: omitted-file cannot-verify"),
        (|s| new_etag(s).with(|s| s.query = QueryLookup::Unknown), "untrusted: unknown-query | untrusted: unknown-query cannot-verify | +old version"),
        (new_etag, "untrusted: overwritten cannot-verify"),
    ]);
}

#[test]
fn athenas_own_version_is_not_blamed_on_a_deleted_copy() {
    let mut scene = Scene::genuine();
    let athenas = scene.object.clone();
    scene.put_file("#_c", 9_000).write(STRANGER, LATE, BOTH).object = athenas;
    let blamed = |scene: &Scene| scene.reports(&scene.decide(true)).into_iter().find(|it| it.has(Check::OmittedFile));
    assert_eq!(blamed(&scene).unwrap().event.time, Some(at(END - 50)));
    scene.object().version = Some("unknown".into());
    assert_eq!(blamed(&scene).unwrap().event.time, Some(at(LATE)));
    assert!(scene.decide(true).remedy.is_none());
}

#[test]
fn a_restore_has_the_sealed_bytes_and_encryption() {
    let mut scene = Scene::genuine();
    scene.object().encryption.algorithm = Some("AES256".into());
    let genuine = scene.object().clone();
    let decision = scene.judged().write(STRANGER, 47_500, &[]).decide(true);
    let Some(Remedy::Restore(bytes, encryption)) = &decision.remedy else { panic!() };
    assert_eq!((Some(bytes), encryption), (genuine.body.as_ref(), &genuine.encryption));
    let report = scene.report();
    assert_eq!(report.exposed_seconds, Some(12.5));
    assert_eq!(report.original.as_ref().and_then(|request| request.time), Some(at(END - 50)));
    assert_eq!((Scene::genuine().report().original, Scene::genuine().report().exposed_seconds), (None, None));
}

#[test]
fn a_seal_lists_the_files_in_the_manifests_order() {
    let parts = Scene::genuine().decide(true).new_seal.unwrap().objects;
    let sealed = |name: &str| DataFile { uri: file(name), etag: ETag::new(&format!("{name}@9000")), size: 16 };
    assert_eq!(serde_json::from_slice::<Vec<DataFile>>(&parts.files).unwrap(), [sealed("#_b"), sealed("#_a")]);
}

#[test]
fn the_writes_to_keep_are_the_first_that_differ_and_the_original() {
    let mut scene = Scene::genuine();
    scene.write(STRANGER, 1_000, &[]).write(STRANGER, 2_000, &[]).write(STRANGER, 3_000, &["x"]).write(
        STRANGER,
        4_000,
        &["y"],
    );
    scene.write("AWS:AROAETL000000000001:a", 5_000, &[]).write("AWS:AROAETL000000000001:b", 6_000, &[]).write(
        ETL,
        LATE,
        &[],
    );
    let kept = scene.facts().history(&scene.rules()).writes_to_keep();
    let times = scene.record.writes.iter().filter(|write| kept.contains(&write.sequencer)).map(|write| write.time);
    assert_eq!(times.collect::<Vec<_>>(), [1_000, 3_000, 5_000, 6_000, END - 50].map(at));
}

/// The guard saved an intent and crashed. What it finds when the event comes again must tell what happened.
#[test]
#[rustfmt::skip]
fn the_outcome_of_an_intent() {
    const FINDINGS: &str = "late-write overwritten omitted-file";
    fn to_remove(scene: &mut Scene) -> &mut Scene {
        scene.write(ETL, LATE, &[]).judged()
    }
    /// Leaves the sealed bytes in place, as a restore by the guard or as someone else's write.
    fn to_restore(scene: &mut Scene, is_by_the_guard: bool) -> &mut Scene {
        let sealed = scene.judged().object.clone();
        let forgery = scene.write(ETL, LATE, &[]).judged().object().fingerprint();
        scene.object = sealed;
        scene.with(|scene| scene.object().restored_over = is_by_the_guard.then_some(forgery))
    }
    fn of_format_1(scene: &mut Scene) -> &mut Scene {
        scene.with(|scene| scene.record.intent.as_mut().unwrap().fingerprint = None)
    }
    check_table(|scene| all(scene, true).replace(FINDINGS, "…"), &[
        (to_remove, "forged quarantined: … | +evidence"),
        (|s| to_remove(s).gone(), "forged quarantined: … | +link"),
        (|s| to_remove(s).gone().with(|s| s.has_evidence = false), "forged: … | +old version"),
        (|s| to_remove(s).gone().with(|s| s.record.intent.as_mut().unwrap().change = None), "forged: … | +link"),
        (|s| to_restore(s, true), "forged restored: … replaced | +link"),
        (|s| to_restore(s, false), "forged: … replaced | +link"),
        (|s| to_restore(s, true).gone(), "forged: … replaced | +link"),
        // An intent that was made from a report of format 1 has no fingerprint, and its restore no mark.
        (|s| of_format_1(to_remove(s)), "forged quarantined: … | +evidence"),
        (|s| of_format_1(to_restore(s, false)), "forged restored: … replaced | +link"),
        (|s| of_format_1(to_restore(s, false)).write(ETL, LATE + 1, &["#_a"]).with(|s| drop(s.record.writes.pop())), "forged: … replaced | +link | +wait"),
    ]);
}

#[test]
fn an_intent_is_withdrawn_only_when_no_instance_can_still_act_on_it() {
    for (age, has_failed, stays) in [(59_999, false, true), (60_000, false, false), (0, true, false)] {
        let mut scene = Scene::genuine();
        scene.write(ETL, LATE, &[]).judged().mode = Mode::Alert;
        scene.now += age;
        scene.record.intent.as_mut().unwrap().change.take_if(|_| has_failed);
        let decision = scene.decide(true);
        assert_eq!((decision.intent.is_some(), decision.waits_for.is_some()), (stays, stays), "{age} {has_failed}");
    }
}

#[test]
fn an_old_intent_is_withdrawn_once_later_events_clear_the_object() {
    // The first is a copy of a genuine manifest, and the second of one that omits a planted file.
    for files in [BOTH, &["#_a"]] {
        let mut scene = Scene::genuine();
        mode(&mut scene, Mode::Strict).only_write(STRANGER, LATE, files).judged().mode = Mode::Quarantine;
        assert!(scene.record.intent.is_some());
        let copy = scene.object.clone();
        (scene.write(ETL, END, files).object, scene.now) = (copy, HOUR);
        assert_eq!(scene.decide(true).intent, None, "{files:?}");
    }
}

#[test]
fn a_forgery_stays_while_its_seal_cannot_be_read() {
    let mut scene = Scene::genuine();
    let mut facts = scene.judged().write(ETL, LATE, &["x"]).facts();
    facts.seal = SealState::Replaced(Err(denied()));
    let decision = scene.decide_on(&facts, true);
    assert_eq!((decision.remedy.is_some(), decision.error), (false, Some(denied())));
}

#[test]
fn a_record_that_cannot_be_read_is_an_error_even_while_the_query_runs() {
    let mut scene = Scene::genuine();
    let mut facts = scene.with(|scene| scene.query = QueryLookup::PutOff).facts();
    facts.record_error = Some(denied());
    assert_eq!(scene.decide_on(&facts, true).error, Some(denied()));
}

#[test]
fn the_guard_waits_for_the_callers_receipts_if_only_others_have_come() {
    let mut scene = Scene::genuine();
    assert_eq!(all(scene.watched().receipt("#_a", STRANGER, None), true), "+wait");
}

#[test]
fn a_storm_cannot_push_out_the_original_its_rivals_or_a_listed_writers_other_bytes() {
    let mut scene = Scene::genuine();
    scene.write(STRANGER, 1_000, &["1"]).write(STRANGER, 2_000, &["2"]);
    for (time, name) in [(3_000, "3"), (4_000, "4"), (5_000, "5"), (END + 1, "6"), (END + 2, "7"), (END + 3, "8")] {
        scene.write(ETL, time, &[name]);
    }
    let kept = scene.facts().history(&scene.rules()).writes_to_keep();
    let times = scene.record.writes.iter().filter(|write| kept.contains(&write.sequencer)).map(|write| write.time);
    assert_eq!(times.collect_vec(), [1_000, 2_000, 3_000, 4_000, END - 50, END + 1, END + 2].map(at));
}

#[test]
#[rustfmt::skip]
fn an_object_that_the_guard_may_not_read() {
    fn unreadable(scene: &mut Scene) -> &mut Scene {
        scene.with(|scene| scene.object = Err(denied()))
    }
    check_table(|scene| all(scene, true), &[
        (|s| unreadable(s.judged().write(ETL, LATE, &[])), "untrusted failed: late-write overwritten replaced cannot-verify | +error"),
        (|s| unreadable(mode(s, Mode::Alert).judged().write(ETL, LATE, &[])), "untrusted: late-write overwritten replaced cannot-verify | +error"),
        (|s| unreadable(s.judged().write(ETL, LATE, BOTH)), "untrusted: late-write cannot-verify | +error"),
        // That write has been dealt with, so the object in place may be a restore.
        (|s| unreadable(s.judged().write(ETL, LATE, &[]).gone().judged()), "untrusted: late-write overwritten cannot-verify | +error"),
    ]);
}

#[test]
#[rustfmt::skip]
fn until_athena_is_asked_only_an_unlisted_writer_is_reported() {
    check_table(|scene| all(scene.clone().with(|s| s.query = QueryLookup::PutOff), true), &[
        (|s| s, "+wait"),
        (|s| s.write(STRANGER, END, &[]), "untrusted: unlisted-writer | +wait"),
    ]);
}

#[test]
fn the_etag_of_an_early_restore_is_noted_and_no_other() {
    for (modified, body, is_noted) in [(END + 6_000, None, true), (END + 6_001, None, false), (END, Some(""), false)] {
        let mut scene = Scene::genuine();
        let object = new_etag(scene.judged()).object();
        (object.modified, object.body) = (at(modified), body.map(Into::into).or(object.body.take()));
        assert_eq!(scene.judged().record.accounts_for(&ETag::new("other")), is_noted, "{modified} {body:?}");
    }
}

#[test]
fn a_read_counts_only_if_it_began_well_after_completion() {
    let query = Scene::genuine().query().clone();
    let reads = [(END + 249, false), (END + 250, false), (END + 250, true)];
    let counts = reads.map(|(began, was_running)| was_read_after_completion(&query, at(began), was_running));
    assert_eq!(counts, [false, true, false]);
}

#[test]
fn receipts_are_read_only_for_the_originals_list() {
    let wants_receipts = |scene: &mut Scene| {
        let facts = scene.facts();
        facts.history(&scene.rules()).wants_receipts(&facts)
    };
    assert!(wants_receipts(&mut Scene::genuine()));
    assert!(!wants_receipts(Scene::genuine().write(STRANGER, LATE, &[])));
}

#[test]
fn a_write_with_no_event_is_dated_as_early_as_its_object_allows() {
    assert_eq!(Scene::genuine().unseen().answer(false, false).event.time, Some(at(10_000)));
}

/// Reports with one id are taken for duplicates, and the later one is not sent.
#[test]
fn a_forgerys_report_has_an_id_of_its_own() {
    let mut scene = Scene::genuine();
    let forged = mode(&mut scene, Mode::Alert).write(ETL, LATE, &[]).report();
    let mut untrusted = Report { verdict: Verdict::Untrusted, ..forged.clone() };
    untrusted.identify(Some(&scene.record.writes[1].sequencer));
    assert_eq!(forged.verdict, Verdict::Forged);
    assert_ne!(forged.id, untrusted.id);
}

#[test]
fn only_a_lack_of_receipts_is_waited_out() {
    let mut scene = Scene::genuine();
    scene.watched().receipt("#_a", STRANGER, None).put_file("#_c", 9_000);
    assert_eq!(all(&scene, true), "untrusted: omitted-file changed-file");
}
