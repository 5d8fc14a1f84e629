//! What is sealed, restored, quarantined or left alone.

use crate::config::{MODE, WRITERS};
use crate::model::manifest::MAX_BYTES;
use crate::model::object::DataFile;

use crate::suite::fake::{Change, Mishap, Op};
use crate::suite::world::*;

const OVER_A_SEAL: &str = "unlisted-writer late-write overwritten foreign-entry omitted-file replaced second-writer";

#[tokio::test(start_paused = true)]
async fn a_genuine_manifest_is_sealed_and_its_sql_goes_nowhere() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;

    let seal = world.published(VERDICTS).remove(0).seal.unwrap();
    assert_eq!(world.read(&seal.manifest).unwrap(), query.body());
    let files: Vec<DataFile> = serde_json::from_slice(&world.read(&seal.files).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(files.iter().map(|file| uri(&file.uri))), query.files());
    assert_eq!(world.verify(&query, seconds(0)).await.files, Some(files));
    assert_eq!(world.published(ALERTS), []);
    for key in world.keys("s3://vault/") {
        assert!(!String::from_utf8_lossy(&world.read(&key).unwrap()).contains("a secret"), "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgery_is_kept_and_the_seal_restored_under_its_own_key() {
    let world = World::new();
    world.aws.account().s3.kms_key = Some(KMS_KEY.into());
    let query = world.sealed(Statement::Ctas, 3).await;
    let forgery = world.put(STRANGER, &query.manifest(), FORGERY);
    world.aws.account().s3.kms_key = None;

    world.send(forgery.event());
    world.drain().await;

    let alerts = world.published(ALERTS);
    assert_eq!(gist(&alerts), [format!("forged restored {OVER_A_SEAL}")]);
    assert_eq!(world.read(alerts[0].evidence.as_ref().unwrap()).unwrap(), FORGERY);
    let restored = world.aws.account().s3.current(&query.manifest()).cloned().unwrap();
    assert_eq!((restored.body, restored.encryption.kms_key), (query.body().into(), Some(KMS_KEY.into())));
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn alert_mode_keeps_evidence_and_leaves_the_bucket_alone() {
    let world = World::new().with(MODE, "alert");
    let query = world.sealed(Statement::Ctas, 3).await;
    let reports = world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)]).await.reports;

    assert_eq!(gist(&reports), [format!("forged {OVER_A_SEAL}")]);
    assert_eq!(world.read(reports[0].evidence.as_ref().unwrap()).unwrap(), FORGERY);
    assert_eq!(world.read(&query.manifest()).unwrap(), FORGERY);
}

#[tokio::test(start_paused = true)]
async fn only_strict_mode_removes_athenas_manifest_for_a_wrong_allow_list() {
    for (mode, action, stays) in [("alert", "", true), ("quarantine", "", true), ("strict", " quarantined", false)] {
        let world = World::new().with(MODE, mode).with(WRITERS, &role("colleague"));
        let (query, write) = world.ctas().await;
        assert_eq!(gist(&world.handle([&write]).await.reports), [format!("untrusted{action} unlisted-writer")]);
        assert_eq!(world.read(&query.manifest()).is_some(), stays, "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_only_named_like_a_manifest_stays_even_in_strict_mode() {
    let (world, key) = (World::new().with(MODE, "strict"), uri("s3://results/athena/shipping-manifest.csv"));
    let reports = world.handle([&world.put(STRANGER, &key, "crate,weight\n")]).await.reports;
    assert_eq!(gist(&reports), ["untrusted unlisted-writer unknown-query"]);
    assert!(world.read(&key).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_forgery_past_the_size_limit_is_copied_to_the_vault_and_undone() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    let forgery = world.put(STRANGER, &query.manifest(), vec![b'x'; MAX_BYTES as usize + 1]);
    let reports = world.handle([&forgery]).await.reports;

    assert_eq!(
        gist(&reports),
        ["forged restored unlisted-writer late-write overwritten malformed replaced second-writer"]
    );
    assert_eq!(world.read(reports[0].evidence.as_ref().unwrap()).unwrap().len() as u64, MAX_BYTES + 1);
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
}

#[tokio::test(start_paused = true)]
async fn another_accounts_object_is_found_by_its_owner() {
    let world = World::new().with(WRITERS, "*");
    world.aws.account().s3.has_acls = true;
    let (_, write) = world.run(Query { caller: "A3NL1KOZZKEXAMPLE", ..Query::new(&world, Statement::Ctas, 1) }).await;
    assert_eq!(gist(&world.handle([&write]).await.reports), ["untrusted foreign-owner"]);
}

#[tokio::test(start_paused = true)]
async fn a_superseded_forgery_is_kept_from_its_version_unless_that_id_is_null() {
    for (version, evidence) in [(None, Some(FORGERY.into())), (Some("null"), None)] {
        let world = World::new();
        world.aws.account().s3.is_versioned = true;
        let query = world.sealed(Statement::Ctas, 3).await;
        world.aws.account().s3.version_id = version;
        let forgery = world.put(STRANGER, &query.manifest(), FORGERY);
        world.put(STRANGER, &query.manifest(), query.body());

        let reports = world.handle([&forgery]).await.reports;
        assert_eq!(gist(&reports), ["untrusted unlisted-writer late-write overwritten second-writer"]);
        assert_eq!(reports[0].evidence.as_ref().map(|place| world.read(place).unwrap()), evidence);
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_sent_after_a_crash_claims_no_restore_and_only_evidence_that_is_there() {
    for (is_versioned, evidence) in [(true, Some(FORGERY.into())), (false, None)] {
        let world = World::new();
        world.aws.account().s3.is_versioned = is_versioned;
        let query = world.sealed(Statement::Ctas, 3).await;
        world.aws.fail(Mishap::Crash, |call| call.is(Op::Put, "evidence/"));
        world.send(world.put(STRANGER, &query.manifest(), FORGERY).event());
        assert!(world.poll().await.is_none());
        world.aws.recover();
        world.delete(PIPELINE, &query.manifest());

        let reports = world.poll().await.unwrap().reports;
        assert_eq!(gist(&reports), [format!("forged {OVER_A_SEAL}")]);
        assert_eq!(reports[0].evidence.as_ref().map(|place| world.read(place).unwrap()), evidence);
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_event_repeats_trusted_only_while_it_holds() {
    let world = World::new();
    let (query, write) = world.ctas().await;
    let first = world.handle([&write]).await.reports;
    assert_eq!(world.handle([&write]).await.reports[0].id, first[0].id);

    world.handle([&world.put(STRANGER, &query.file(0), "forged rows")]).await;
    assert_eq!(gist(&world.handle([&write]).await.reports), ["untrusted changed-file"]);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_version_has_the_one_below_it_judged() {
    let world = World::new();
    world.aws.account().s3.is_versioned = true;
    let query = world.sealed(Statement::Ctas, 3).await;
    world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)]).await;
    let deletion = world.aws.account().s3.remove_version((PIPELINE, world.aws.now()), &query.manifest()).unwrap();
    assert_eq!(world.read(&query.manifest()).unwrap(), FORGERY);

    assert_eq!(gist(&world.handle([&deletion]).await.reports), [format!("forged restored {OVER_A_SEAL}")]);
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
}

#[tokio::test(start_paused = true)]
async fn athenas_version_is_not_taken_for_a_strangers_deleted_copy() {
    let world = World::new();
    world.aws.account().s3.is_versioned = true;
    let query = Query::new(&world, Statement::Ctas, 1);
    world.put(STRANGER, &query.file(1), "forged rows");
    let (query, write) = world.run(query).await;
    let copy = world.put(STRANGER, &query.manifest(), query.body());
    world.aws.account().s3.remove_version((STRANGER, world.aws.now()), &query.manifest());

    let reports = world.handle([&write, &copy]).await.reports;
    assert_eq!(gist(&reports), ["untrusted omitted-file", "untrusted unlisted-writer second-writer"]);
    assert_eq!(world.read(&query.manifest()).unwrap(), query.body());
}

#[tokio::test(start_paused = true)]
async fn a_seal_is_void_once_another_write_of_the_run_comes_to_light() {
    let world = World::new();
    let query = Query::new(&world, Statement::Ctas, 0);
    query.submit(&world);
    let first = world.put(PIPELINE, &query.manifest(), "\n");
    world.aws.sleep_until(query.completed() + seconds(1)).await;
    world.handle([&first]).await;
    let retry = Change { at: query.completed(), ..world.put(PIPELINE, &query.manifest(), "") };

    let reports = world.handle([&first, &retry]).await.reports;
    assert_eq!(gist(&reports), ["untrusted overwritten"]);
    assert_eq!(reports[0].event.request_id, Some(retry.request_id()));
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["untrusted overwritten"]);
}

#[tokio::test(start_paused = true)]
async fn a_restore_is_reported_even_if_the_forger_is_back_at_once() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    let first = world.put(STRANGER, &query.manifest(), FORGERY);
    let forge_again = async {
        until(|| world.read(&query.manifest()).unwrap() != FORGERY).await;
        world.put(STRANGER, &query.manifest(), "s3://elsewhere/again\n")
    };
    let (handled, second) = tokio::join!(world.handle([&first]), forge_again);
    assert_eq!(gist(&handled.reports), [format!("forged restored {OVER_A_SEAL}")]);
    assert_eq!(gist(&world.handle([&second]).await.reports), [format!("forged restored {OVER_A_SEAL}")]);
}

#[tokio::test(start_paused = true)]
async fn an_early_restore_under_kms_is_no_version_whose_event_is_missing() {
    let world = World::new();
    world.aws.account().s3.is_versioned = true;
    world.aws.account().s3.kms_key = Some(KMS_KEY.into());
    let (query, write) = world.ctas().await;
    world.handle([&write]).await;
    for _ in 0..2 {
        world.handle([&world.put(STRANGER, &query.manifest(), FORGERY)]).await;
    }
    assert_eq!(gist([&world.verify(&query, seconds(0)).await]), ["trusted"]);
}

#[tokio::test(start_paused = true)]
async fn a_restore_is_told_by_its_mark_after_a_crash() {
    let world = World::new();
    let query = world.sealed(Statement::Ctas, 3).await;
    world.aws.fail(Mishap::CrashAfter, |call| call.is(Op::Put, "//results/"));
    world.send(world.put(STRANGER, &query.manifest(), FORGERY).event());
    world.drain().await;
    assert_eq!(gist(&world.published(ALERTS)), [format!("forged restored {OVER_A_SEAL}")]);
}
