use super::scene::*;
use crate::config::{DATA_LOCATIONS, WORKGROUPS};
use crate::judge::QueryLookup;
use crate::judge::places::{MAX_FOLDERS, Places};
use crate::model::arn::Arn;
use crate::model::check::Check;
use crate::model::manifest::{MAX_LINES, Manifest};
use crate::model::object::{Encryption, Listed};
use crate::model::principal::Identity;
use crate::model::query::EncryptionOption;
use crate::model::query::{QueryState, StatementKind};
use crate::model::report::NotChecked;

const KEY: &str = "arn:aws:kms:us-east-1:111122223333:key/k1";

fn in_place(scene: &Scene) -> String {
    outline(&scene.report())
}

fn kms<'a>(scene: &'a mut Scene, asked: &str, algorithm: &str) -> &'a mut Scene {
    (scene.query().encryption, scene.query().kms_key) = (Some(EncryptionOption::SseKms), Some(asked.into()));
    scene.object().encryption = Encryption { algorithm: Some(algorithm.into()), kms_key: Some(KEY.into()) };
    scene
}

fn named<'a>(scene: &'a mut Scene, write: usize, arn: Option<&str>, looked_up: bool) -> &'a mut Scene {
    let write = &mut scene.record.writes[write];
    let unnamed = if looked_up { Identity::NotInIam } else { Identity::NotLookedUp };
    write.requester_mut().unwrap().identity = arn.and_then(Arn::parse).map_or(unnamed, Identity::Arn);
    scene
}

#[test]
#[rustfmt::skip]
fn origin() {
    check_table(in_place, &[
        (|s| s, "trusted"),
        (|s| s.only_write(STRANGER, END, BOTH), "untrusted: unlisted-writer"),
        (|s| s.only_write("AWS:AROASTRANGER0000002:AROAETL000000000001", END, BOTH), "untrusted: unlisted-writer"),
        (|s| named(s.only_write(PERSON, END, BOTH), 0, Some("arn:aws:iam::111122223333:role/etl2"), true), "trusted"),
        (|s| named(s.only_write(PERSON, END, BOTH), 0, None, false), "untrusted: cannot-verify"),
        (|s| s.only_write(ETL, END + 5_000, BOTH), "trusted"),
        (|s| s.only_write(ETL, END + 5_001, BOTH), "untrusted: late-write"),
        (|s| s.write(ETL, END, &["#_a", "#_b"]), "untrusted: overwritten"),
        (|s| s.write(ETL, END + 1, &["#_a", "#_b"]), "untrusted: overwritten"),
        (|s| s.with(|s| s.query = QueryLookup::Unknown).write(ETL, END, &["x"]), "untrusted: unknown-query"),
        (|s| s.with(|s| s.query = QueryLookup::Failed(denied())), "untrusted: cannot-verify"),
        (|s| s.set(WORKGROUPS, "etl, primary"), "trusted"),
        (|s| s.set(WORKGROUPS, "etl"), "untrusted: unlisted-workgroup"),
        (|s| s.with(|s| s.query().manifest = Some(uri("s3://results/x"))), "untrusted: wrong-location"),
        (|s| s.with(|s| s.query().manifest = None), "untrusted: wrong-location"),
        (|s| s.with(|s| s.query().kind = StatementKind::NoResult), "untrusted: wrong-location"),
        (|s| s.with(|s| s.foreign_owner = Some("b".into())), "untrusted: foreign-owner"),
        (|s| kms(s, KEY, "aws:kms"), "trusted"),
        (|s| kms(s, "k1", "aws:kms:dsse"), "trusted"),
        (|s| kms(s, "arn:aws:kms:us-east-1:111122223333:alias/results", "aws:kms"), "trusted"),
        (|s| kms(s, "k2", "aws:kms"), "untrusted: wrong-encryption"),
        (|s| kms(s, KEY, "AES256"), "untrusted: wrong-encryption"),
        (|s| s.write("AWS:AROAETL000000000001:other", END, BOTH), "untrusted: second-writer"),
        (|s| s.write("AROAETL000000000001:nightly", END, BOTH), "trusted"),
        (|s| s.write(STRANGER, 2_000, &[]).write(ETL, END, BOTH), "trusted"),
        (|s| named(s.write(PERSON, 2_000, &[]).write(ETL, END, BOTH), 0, None, false), "untrusted: cannot-verify"),
    ]);
}

#[test]
#[rustfmt::skip]
fn contents() {
    check_table(in_place, &[
        (|s| s.unseen().write_bytes(ETL, END, format!("\n{}\n\n{}", file("#_a"), file("#_b"))), "trusted"),
        (|s| s.only_write(ETL, END, &["#_a", "#_b", "\r"]), "untrusted: malformed"),
        (|s| s.only_write(ETL, END, &["#_a", "#_b", "#_a"]), "untrusted: duplicate-entry"),
        (|s| s.only_write(ETL, END, &["#_a"]), "untrusted: omitted-file"),
        (|s| s.only_write(ETL, END, &[]), "untrusted: omitted-file"),
        (|s| s.with(|s| s.listing.clear()).only_write(ETL, END, &[]), "trusted"),
        (|s| s.insert().only_write(ETL, END, &[]), "untrusted: omitted-file"),
        (|s| s.insert().with(|s| s.query().state = QueryState::Failed).only_write(ETL, END, &[]), "unusable: failed-query"),
        (|s| s.with(|s| s.query().locations = vec![uri("s3://lake/t2/")]), "untrusted: foreign-entry"),
        (|s| s.put_file("plain", 9_000).only_write(ETL, END, &["#_a", "#_b", "plain"]), "untrusted: foreign-entry"),
        (|s| only(s, "plain"), "untrusted: foreign-entry"),
        (|s| only(s, "plain").with(|s| s.query().has_other_engine = true), "trusted"),
        (|s| only(s, "000000_0_x_#"), "trusted"),
        (|s| only(s, "20270101_075959_00001_abcde_a"), "untrusted: foreign-entry"),
        (|s| only(s, "20270101_080010_00001_abcde_a"), "trusted"),
        (|s| only(s, "20270101_080011_00001_abcde_a"), "untrusted: foreign-entry"),
        (|s| only(s, "20271301_080001_00001_abcde_a"), "untrusted: foreign-entry"),
        (|s| s.with(|s| s.query().encryption = Some(EncryptionOption::CseKms)), "untrusted: cannot-verify"),
        (|s| s.with(|s| s.object().body = None), "untrusted: cannot-verify"),
        (|s| s.unseen().write_bytes(ETL, END, "\n".repeat(MAX_LINES + 1)), "untrusted: cannot-verify"),
        (|s| s.redelivered().write(ETL, END + 1, &[]).with(|s| s.object().body = None), "forged restored: overwritten malformed replaced"),
        (|s| s.redelivered().write(ETL, END + 1, &["#_a", "#_b"]), "untrusted: overwritten replaced"),
        (|s| s.redelivered().write(ETL, END + 1, &["#_a"]), "forged restored: overwritten omitted-file replaced"),
        (|s| s.redelivered().write(ETL, END + 1, &["#_a", "#_b", "#_c"]), "forged restored: overwritten foreign-entry replaced"),
    ]);
}

/// The query wrote this one file.
fn only<'a>(scene: &'a mut Scene, name: &str) -> &'a mut Scene {
    scene.listing.clear();
    scene.put_file(name, 9_000).only_write(ETL, END, &[name])
}

#[test]
#[rustfmt::skip]
fn files() {
    const RETRY: &str = "20270101_080009_00002_abcde_x";
    const NEXT: &str = "20270101_080010_00002_abcde_x";
    check_table(in_place, &[
        (|s| s.with(|s| drop(s.listing.pop())), "unusable: missing-file"),
        (|s| s.with(|s| drop(s.listing.remove(0))), "unusable: missing-file"),
        (|s| s.put_file("#_a", -300), "trusted"),
        (|s| s.put_file("#_a", -301), "untrusted: changed-file"),
        (|s| s.put_file("#_a", 11_000), "trusted"),
        (|s| s.put_file("#_a", 11_001), "untrusted: changed-file"),
        (|s| s.only_write(ETL, END + 3_000, BOTH).put_file("#_a", END + 1_000), "trusted"),
        (|s| s.only_write(ETL, END + 3_000, BOTH).put_file("#_a", END + 1_001), "untrusted: changed-file"),
        (|s| s.redelivered().with(|s| s.listing[0].modified = at(50_000)), "trusted"),
        (|s| s.redelivered().put_file("#_a", 9_001), "untrusted: changed-file"),
        (|s| s.put_file("#_c", END + 1_000), "untrusted: omitted-file"),
        (|s| s.put_file("#_c", END + 1_001), "untrusted: stray-file"),
        (|s| s.put_file("notes", -301), "trusted"),
        (|s| s.put_file("notes", -300), "untrusted: stray-file"),
        (|s| s.put_file("notes", END), "untrusted: stray-file"),
        (|s| s.put_file("notes", END + 1), "trusted"),
        (|s| s.put_file(RETRY, END + 1_000), "untrusted: stray-file"),
        (|s| s.put_file(RETRY, END + 1_001), "trusted"),
        (|s| s.put_file(NEXT, END), "trusted"),
        (|s| s.with(|s| s.listing.clear()).only_write(ETL, END, &[]).put_file(NEXT, END), "trusted"),
        (|s| s.with(|s| s.listing.clear()).only_write(ETL, END, &[]).put_file("20260101_000000_00001_abcde", 9_000), "untrusted: stray-file"),
        (|s| s.put_file("#_a.bak", 9_000), "untrusted: omitted-file"),
        (|s| s.put_file("#_a.parquet", END + 2_000), "trusted"),
        (|s| s.put_file("#_a.snappy.parquet", END).with(|s| drop(s.listing.remove(0))), "unusable: missing-file"),
        (|s| s.put_file(&format!("{ID}.csv"), 9_000), "trusted"),
        (|s| s.put_file("_SUCCESS", 9_000).put_file(".#.crc", 9_000).put_file("p=1/", 9_000), "trusted"),
        (|s| s.put_file("p_$folder$", 9_000).put_file("x.metadata", 9_000).put_file("x-manifest.csv", 9_000), "trusted"),
        (|s| s.insert().put_file(RETRY, 9_000).put_file("notes", 9_000).put_file("p=2/#_c", 9_000), "trusted"),
        (|s| s.insert().put_file("#_c", 9_000), "untrusted: omitted-file"),
        (|s| s.insert().put_file("#_c", 20_000), "untrusted: stray-file"),
        (|s| only(s.insert(), "000000_0_#").put_file("notes", 9_000), "trusted"),
        (|s| only(s.insert(), "000000_0_#").put_file("000001_0_#", 9_000), "untrusted: omitted-file"),
        (|s| s.set(DATA_LOCATIONS, "s3://lake/other/"), "untrusted: cannot-verify"),
        (|s| s.insert().set(DATA_LOCATIONS, ""), "untrusted: cannot-verify"),
        (|s| s.with(|s| s.query().state = QueryState::Cancelled).with(|s| s.listing.clear()), "unusable: failed-query"),
    ]);
}

#[test]
fn messages_say_what_is_wrong() {
    let says = |scene: &mut Scene, check, expected: &str| assert_eq!(message(&scene.report(), check), expected);
    let new = Scene::genuine;
    says(new().only_write(ETL, END, &["#_a"]), Check::OmittedFile, "1 of the query's 2 files is not listed");
    says(new().judged().write(ETL, END + 1, &[]), Check::OmittedFile, "2 of the query's 2 files are not listed");
    says(new().write(ETL, END + 240_000, BOTH), Check::LateWrite, "written 4 minutes after the query completed");
    says(new().write(STRANGER, END, BOTH), Check::UnlistedWriter, "AROASTRANGER0000002 is not in GUARD_WRITERS");
    let earlier = r#"AROAETL000000000001 (session "nightly") wrote this key earlier"#;
    says(new().write(STRANGER, END, BOTH), Check::SecondWriter, earlier);
    says(new().put_file("notes", 9_000), Check::StrayFile, "1 file is beside the query's, and not of its writing");
    says(
        new().only_write(ETL, END, &["#_a", "#_b", "x", "y"]),
        Check::ForeignEntry,
        "2 entries are not named as this run's files are",
    );
    says(
        new().with(|s| s.object().body = None),
        Check::CannotVerify,
        "the manifest, of 84 bytes, is past the limit of 64 MiB and 1000000 lines",
    );
    says(
        new().with(|s| s.query().encryption = Some(EncryptionOption::CseKms)),
        Check::CannotVerify,
        "the result is encrypted by the client (CSE_KMS): use SSE_KMS instead",
    );
    let mut own_file = new();
    (own_file.query, own_file.record.uri) = (QueryLookup::Unknown, uri("s3://results/athena/shipping-manifest.csv"));
    says(&mut own_file, Check::UnknownQuery, "the file name is no query id");
    assert!(
        message(&new().with(|s| s.query = QueryLookup::Unknown).report(), Check::UnknownQuery)
            .starts_with("Athena knows no")
    );
}

#[test]
fn of_mixed_engine_ids_the_rarer_is_foreign() {
    let other = "20270101_080000_00000_abcde_x";
    let report = Scene::genuine().put_file(other, 9_000).only_write(ETL, END, &[other, "#_a", "#_b"]).report();
    assert_eq!(report.findings.iter().flat_map(|finding| finding.examples.clone()).collect::<Vec<_>>(), [file(other)]);
}

#[test]
fn over_a_seal_each_foreign_entry_is_counted_once() {
    let forgery = [file("#_a"), file("#_b"), file("plain"), "s3://other/x".into()].join("\n");
    let report = Scene::genuine().judged().write_bytes(ETL, END + 1, forgery).report();
    let causes = "1 entry is outside s3://lake/t/; 1 entry is not in the sealed manifest";
    assert_eq!(message(&report, Check::ForeignEntry), causes);
}

#[test]
fn a_listing_that_stops_early_calls_nothing_missing() {
    let mut scene = Scene::genuine();
    let model = scene.listing[0].clone();
    scene.listing.extend((0..10_000).map(|n| Listed { uri: uri(&file(&format!("#_x{n}"))), ..model.clone() }));
    let report = scene.only_write(ETL, END, &["#_a", "#_b", "#_gone"]).report();
    assert_eq!(outline(&report), "untrusted: omitted-file");
    assert_eq!(message(&report, Check::OmittedFile), "at least 10000 of the query's files are not listed");
}

#[test]
fn a_listing_allows_for_one_renamed_copy_of_each_entry_before_it_stops() {
    for (copies, is_enough) in [(10_001, false), (10_002, true)] {
        let mut scene = Scene::genuine();
        let model = scene.listing[0].clone();
        scene.listing.extend((0..copies).map(|n| Listed { uri: uri(&file(&format!("#_a.{n}"))), ..model.clone() }));
        assert_eq!(scene.facts().listing.unwrap().has_seen_enough(), is_enough);
    }
}

#[test]
fn a_listing_counts_a_files_versions() {
    let facts = Scene::genuine().older_version("#_a", "other").facts();
    let found = facts.listing.as_ref().unwrap().found(facts.manifest.as_ref().unwrap());
    assert_eq!(Vec::from_iter(found.map(|(_, file)| file.versions)), [1, 2]);
}

/// A listed writer wrote other bytes within five seconds of completion, and the original's are back in place.
#[test]
#[rustfmt::skip]
fn a_rival_of_the_original() {
    fn back<'a>(scene: &'a mut Scene, rival: &str) -> &'a mut Scene {
        let original = scene.object.clone();
        scene.write(rival, END + 1, &[]).redelivered().with(|scene| scene.object = original)
    }
    check_table(|scene| outline(&scene.answer(true, false)), &[
        (|s| back(s, ETL), "untrusted: overwritten"),
        (|s| named(back(s, PERSON), 1, None, false), "untrusted: cannot-verify"),
        // The guard saw it replace the seal, so it came after Athena's.
        (|s| back(s.judged(), ETL), "trusted"),
        (|s| back(s.judged(), ETL).with(|s| s.record.intent.as_mut().unwrap().report.findings.retain(|it| it.check == Check::Replaced)), "trusted"),
    ]);
}

#[test]
fn what_cannot_be_checked_is_named() {
    assert_eq!(Scene::genuine().report().not_checked, []);
    assert_eq!(Scene::genuine().insert().report().not_checked, [NotChecked::Completeness]);
    assert_eq!(Scene::genuine().with(|s| s.query = QueryLookup::Unknown).report().not_checked, [NotChecked::Contents]);
    assert_eq!(Scene::genuine().unseen().answer(false, false).not_checked, [NotChecked::Writer]);
}

#[test]
fn places() {
    let places = |scene: &mut Scene, names: &[String]| {
        let manifest = Manifest::parse(names.iter().map(|name| file(name) + "\n").collect::<String>().into()).unwrap();
        let rules = scene.rules();
        let Places { prefixes, gap } = Places::of(scene.query(), &manifest, &rules, false);
        (prefixes.iter().map(|prefix| prefix.key().replace(ENGINE, "#")).collect::<Vec<_>>(), gap.is_some())
    };
    let names = ["a/#_1", "a/#_2", "b/0_#", "b/c/#_1"].map(String::from);
    assert_eq!(places(Scene::genuine().insert(), &names), (vec!["t/a/#".into(), "t/b/".into()], false));

    let folders = |count| (0..count).map(|n| format!("p={n}/#")).collect::<Vec<_>>();
    assert_eq!(places(Scene::genuine().insert(), &folders(MAX_FOLDERS)).0.len(), MAX_FOLDERS);
    assert_eq!(places(Scene::genuine().insert(), &folders(MAX_FOLDERS + 1)), (vec![], true));

    // Only the collapsed spelling of a location has to be in reach.
    let mut doubled = Scene::genuine();
    doubled.set(DATA_LOCATIONS, "s3://lake/t/").query().locations.push(uri("s3://lake//t/"));
    assert_eq!(places(&mut doubled, &[]), (vec!["t/".into()], false));
    doubled.query().locations.push(uri("s3://other/t/"));
    assert_eq!(places(&mut doubled, &[]), (vec!["t/".into()], true));
}
