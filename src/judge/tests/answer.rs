use super::scene::*;
use crate::config::WRITERS;
use crate::judge::checks::origin::only_awaits_iam;
use crate::judge::{self, Reader};
use crate::model::check::Check;
use crate::model::principal::Identity;
use crate::model::query::QueryState;
use crate::model::query::StatementKind;
use crate::model::report::Report;

pub(super) fn flagged(report: &Report) -> String {
    let flags = [(report.retryable, " (retryable)"), (report.no_manifest, " (none written)")];
    flags.iter().filter(|(is_set, _)| *is_set).fold(outline(report), |text, (_, flag)| text + flag)
}

/// The object's `LastModified` is 11 s, so a write that is inferred from it is dated 10 s.
fn aged(scene: &mut Scene, millis: i64) -> &mut Scene {
    scene.with(|scene| scene.now = 10_000 + millis)
}

fn gone(scene: &mut Scene, kind: StatementKind) -> &mut Scene {
    scene.with(|scene| (scene.object, scene.query().kind) = (Ok(None), kind))
}

#[test]
#[rustfmt::skip]
fn with_a_vault() {
    check_table(|scene| flagged(&scene.answer(true, false)), &[
        (|s| s.judged(), "trusted"),
        (|s| s.judged().write(STRANGER, 50_000, &["#_b", "#_a"]), "trusted"),
        (|s| s.judged().write(ETL, 50_000, &["#_a"]), "forged: late-write overwritten omitted-file replaced"),
        (|s| s.judged().set(WRITERS, "AROAOTHER00000000000"), "untrusted: unlisted-writer"),
        (|s| s.judged().with(|s| drop(s.listing.pop())), "unusable: missing-file"),
        (|s| s.judged().with(|s| s.is_touched = true), "untrusted: changed-file"),
        (|s| s, "untrusted: cannot-verify (retryable)"),
        (|s| aged(s, 2 * HOUR).set(WRITERS, "*"), "untrusted: cannot-verify"),
        (|s| aged(s.unseen(), HOUR - 1).set(WRITERS, "*"), "untrusted: cannot-verify (retryable)"),
        (|s| aged(s.unseen(), HOUR).set(WRITERS, "*"), "trusted"),
        (|s| aged(s.unseen(), HOUR), "untrusted: cannot-verify"),
        // Deleting the file that gave a manifest away does not make it trusted.
        (|s| s.put_file("#_c", 9_000).judged().with(|s| drop(s.listing.pop())), "untrusted: cannot-verify"),
        (|s| s.write(STRANGER, 2_000, &[]).judged().write(ETL, END, &["#_a", "#_b"]), "untrusted: overwritten"),
        (|s| gone(s.unseen(), StatementKind::Ctas), "unusable: missing-manifest"),
        (|s| gone(s, StatementKind::Insert), "unusable: missing-manifest"),
        (|s| gone(s.unseen(), StatementKind::Insert), "unusable: missing-manifest"),
        (|s| gone(s.unseen(), StatementKind::NoResult), "unusable: missing-manifest (none written)"),
        // After a quarantine, and between its intent and its report.
        (|s| s.write(ETL, 50_000, &[]).judged().gone().judged(), "untrusted: late-write overwritten omitted-file missing-manifest"),
        (|s| s.write(ETL, 50_000, &[]).judged().gone(), "untrusted: late-write overwritten omitted-file missing-manifest"),
        (|s| gone(s.unseen(), StatementKind::NoResult).with(|s| s.query().state = QueryState::Failed), "unusable: failed-query missing-manifest"),
    ]);
}

#[test]
#[rustfmt::skip]
fn with_no_vault() {
    check_table(|scene| flagged(&scene.answer(false, false)), &[
        (|s| s.unseen(), "untrusted: cannot-verify"),
        (|s| s.unseen().set(WRITERS, ""), "untrusted: cannot-verify"),
        (|s| s.unseen().set(WRITERS, "*"), "trusted"),
        (|s| s.unseen().set(WRITERS, "s3://results/other/=*"), "untrusted: cannot-verify"),
        (|s| gone(s.unseen(), StatementKind::Insert), "unusable: missing-manifest"),
        (|s| gone(s.unseen(), StatementKind::NoResult), "unusable: missing-manifest (none written)"),
    ]);
    let advice = |has_vault| message(&aged(Scene::genuine().unseen(), HOUR).answer(has_vault, false), Check::CannotVerify).to_owned();
    assert!(advice(false).contains("--writers '*'"));
    assert_eq!(advice(true), "the guard has no record of who wrote it");
}

#[test]
#[rustfmt::skip]
fn looking_back() {
    check_table(|scene| flagged(&scene.answer(true, true)), &[
        (|s| s.unseen(), "trusted"),
        (|s| s.write(ETL, END, &["#_a", "#_b"]).with(|s| drop(s.record.writes.pop())), "untrusted: overwritten"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_query_that_names_no_key() {
    let answer = |scene: &Scene| {
        let reader = Reader { rules: &scene.rules(), options: &scene.options, has_vault: true, now: at(scene.now) };
        flagged(&judge::answer_without_a_key(scene.query.ended().unwrap(), reader).report)
    };
    check_table(answer, &[
        (|s| gone(s, StatementKind::Select), "unusable: missing-manifest (none written)"),
        (|s| gone(s, StatementKind::Unknown), "untrusted: cannot-verify missing-manifest"),
        (|s| gone(s, StatementKind::Unknown).with(|s| s.query().state = QueryState::Failed), "unusable: failed-query missing-manifest"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_outage_of_iam_is_waited_out_only_if_nothing_else_is_against_the_result() {
    fn unnamed(scene: &mut Scene) -> &mut Scene {
        scene.only_write(PERSON, END, BOTH);
        scene.with(|scene| scene.record.writes[0].requester_mut().unwrap().identity = Identity::NotLookedUp)
    }
    check_table(|scene| only_awaits_iam(&scene.answer(true, false)).to_string(), &[
        (|s| s, "false"),
        (unnamed, "true"),
        (|s| unnamed(s).with(|s| drop(s.listing.pop())), "true"),
        (|s| unnamed(s).put_file("#_c", 9_000), "false"),
    ]);
}
