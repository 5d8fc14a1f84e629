//! A reader's judgement of the folder `s3://lake/t/`.

use super::answer::flagged;
use super::scene::*;
use crate::config::WRITERS;
use crate::judge::folder::{self, FolderListing, Folders, SealedFiles};
use crate::judge::{FoundFile, Reader};
use crate::model::object::{ETag, Listed};
use crate::model::report::{FolderSummary, NotChecked, Report};

fn listing(scene: &Scene, since: Option<i64>, began: i64) -> FolderListing {
    let files = scene.listing.iter().map(|file| (file.uri.clone(), FoundFile::new(file.clone())));
    FolderListing::new(files.collect(), since.map(at), at(began))
}

fn answer(scene: &Scene, listing: FolderListing) -> Report {
    let reader = Reader { rules: &scene.rules(), options: &scene.options, has_vault: true, now: at(scene.now) };
    let judge = |engine| SealedFiles::judge(&scene.facts(), engine, &listing, reader);
    let seals = listing.engine_ids().into_iter().filter_map(judge).collect();
    folder::answer(listing, seals, reader).report
}

fn listed_now(scene: &Scene) -> Report {
    answer(scene, listing(scene, None, scene.now))
}

fn last_file_gone(scene: &mut Scene) -> &mut Scene {
    scene.with(|scene| drop(scene.listing.pop()))
}

/// The query wrote one file to each of two partitions.
fn partitioned(scene: &mut Scene) -> &mut Scene {
    scene.listing.clear();
    scene.put_file("p=1/#_a", 9_000).put_file("p=2/#_b", 9_000).only_write(ETL, END, &["p=1/#_a", "p=2/#_b"])
}

#[test]
#[rustfmt::skip]
fn sealed_files() {
    check_table(|scene| flagged(&listed_now(scene)), &[
        (|s| s.judged(), "trusted"),
        (|s| s.judged().put_file("#_a", 9_001), "untrusted: changed-file"),
        (|s| s.judged().with(|s| s.listing[0].modified = at(END + 1_000)), "trusted"),
        (|s| s.judged().with(|s| s.listing[0].modified = at(END + 1_001)), "untrusted: stray-file"),
        (|s| s.watched().judged().receipt("#_a", ETL, Some("other")), "untrusted: changed-file"),
        (|s| s.watched().judged().receipt("#_a", STRANGER, None), "untrusted: changed-file"),
        (|s| last_file_gone(s.judged()), "unusable: missing-file"),
        (|s| s.with(|s| s.listing.clear()), "unusable: missing-file"),
        (|s| s.unversioned().judged(), "untrusted: cannot-verify"),
        (|s| last_file_gone(partitioned(s).judged()), "trusted"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_file_in_no_seal_is_waited_for_only_while_its_seal_may_come() {
    check_table(|scene| flagged(&listed_now(scene)), &[
        (|s| s, WAITS),
        (|s| s.with(|s| s.now = HOUR), "untrusted: stray-file"),
        (|s| s.judged().put_file("#_c", 9_000), "untrusted: stray-file"),
        (|s| s.judged().with(|s| s.listing.clear()).put_file("p=1/#_c", 9_000), "untrusted: stray-file"),
        // The reader's clock shows 08:01:00, and may be five minutes behind.
        (|s| s.judged().put_file("20270101_080600_00002_abcde_a", 9_000), WAITS),
        (|s| s.judged().put_file("20270101_080601_00002_abcde_a", 9_000), "untrusted: stray-file"),
    ]);
}

#[test]
fn a_file_is_not_missed_by_a_listing_that_began_before_its_query_ended() {
    let listed_at = |scene: &Scene, began| flagged(&answer(scene, listing(scene, None, began)));
    let mut scene = Scene::genuine();
    assert_eq!(listed_at(scene.judged(), END - 1), "trusted");
    assert_eq!(listed_at(last_file_gone(&mut scene), END - 1), "untrusted: cannot-verify (retryable)");
    assert_eq!(listed_at(&scene, END), "unusable: missing-file");
}

#[test]
fn a_finding_on_a_query_names_its_manifest() {
    let mut scene = Scene::genuine();
    let report = listed_now(scene.judged().set(WRITERS, "AROAOTHER00000000000"));
    assert_eq!(outline(&report), "untrusted: unlisted-writer");
    assert_eq!(report.findings[0].examples, [scene.record.uri.to_string()]);
}

#[test]
fn the_answer_says_what_was_taken_without_proof() {
    let summary = |report: Report| {
        let FolderSummary { files, queries, older_files, .. } = report.folder.unwrap();
        ([files, queries, older_files], report.not_checked.contains(&NotChecked::FileWriters))
    };
    let mut scene = Scene::genuine();
    assert_eq!(listed_now(scene.judged()).not_checked, [NotChecked::Completeness]);
    assert_eq!(summary(answer(&scene, listing(&scene, Some(9_000), scene.now))), ([2, 1, 0], false));
    assert_eq!(summary(answer(&scene, listing(&scene, Some(9_001), scene.now))), ([2, 0, 2], true));

    let mut scene = Scene::genuine();
    scene.unversioned().judged().options.allows_unproven_files = true;
    assert_eq!(summary(listed_now(&scene)), ([2, 1, 0], true));

    let not_covered = folder::not_covered("it is a view", at(0)).report;
    assert_eq!(outline(&not_covered), "unusable: cannot-verify");
    assert!(not_covered.folder.unwrap().not_covered);
}

#[test]
fn only_a_file_that_is_there_and_is_new_enough_needs_a_receipt() {
    let listing = listing(Scene::genuine().put_file("#_a", 8_000), Some(9_000), 60_000);
    assert_eq!(["#_a", "#_b", "#_c"].map(|name| listing.must_prove(&file(name))), [false, true, false]);
}

#[test]
fn a_reader_is_shown_what_athena_would_read() {
    let folders = Folders::new([uri(&file("")), uri(&file("_own/"))]);
    assert_eq!(folders.prefixes(), [uri(&file(""))]);
    let rows = [
        ("a", 0, true),
        ("p=1/a", 16, true),
        ("_SUCCESS", 16, false),
        ("_temporary/a", 16, false),
        ("_own/a", 16, true),
        ("p_$folder$", 0, false),
        ("p_$folder$", 16, true),
    ];
    for (name, size, is_shown) in rows {
        let file = Listed { size, ..version(uri(&file(name)), &ETag::new("rows"), 9_000, true) };
        assert_eq!(folders.shows(&file), is_shown, "{name} of {size} bytes");
    }
}
