//! What may be Athena's bytes is never `forged`. In each scene a planted file gives them an `omitted-file`.

use super::scene::*;
use crate::model::object::{Digest, ETag};
use crate::model::report::Verdict;

fn is_forged(scene: &Scene) -> String {
    let reports = scene.reports(&scene.clone().put_file("#_c", 9_000).decide(true));
    if reports.iter().any(|report| report.verdict == Verdict::Forged) { "forged" } else { "stays" }.into()
}

/// A late write by a stranger, whose ETag says nothing of its bytes.
fn under_kms<'a>(scene: &'a mut Scene, names: &[&str]) -> &'a mut Scene {
    let object = scene.write(STRANGER, LATE, names).object();
    (object.etag, object.encryption.algorithm) = (ETag::new("kms"), Some("aws:kms".into()));
    scene.with(|scene| scene.record.writes.last_mut().unwrap().etag = ETag::new("kms"))
}

/// The guard has seen the bytes of the only write so far.
fn seen(scene: &mut Scene) -> &mut Scene {
    let sha256 = scene.object().body.as_ref().map(Digest::of);
    scene.with(|scene| scene.record.writes[0].sha256 = sha256)
}

/// A storm has pushed Athena's write out of the record, and left a forger's as the original.
fn forgotten(scene: &mut Scene) -> &mut Scene {
    let athenas = scene.record.writes.remove(0);
    scene.write(ETL, END, &["x"]).with(|scene| scene.record.other_etags.push(athenas.etag))
}

#[test]
#[rustfmt::skip]
fn a_copy_of_an_early_write() {
    // These are as long as Athena's manifest.
    const OTHERS: &[&str] = &["#_a", "#_b"];
    check_table(is_forged, &[
        (|s| s.write(STRANGER, LATE, BOTH), "stays"),
        (|s| s.write(STRANGER, LATE, OTHERS), "forged"),
        (|s| under_kms(seen(s), BOTH), "stays"),
        (|s| under_kms(seen(s), OTHERS), "forged"),
        (|s| under_kms(s, OTHERS), "stays"),
        (|s| under_kms(s, &["#_a"]), "forged"),
        (|s| forgotten(s).write(STRANGER, LATE, BOTH), "stays"),
        (|s| forgotten(s).write(STRANGER, LATE, OTHERS), "forged"),
        (|s| under_kms(forgotten(s), &["#_a"]), "stays"),
    ]);
}

/// A belief about Athena's manifests may be wrong, so the original's own bytes stay however they look.
#[test]
#[rustfmt::skip]
fn an_original_that_athena_should_never_write() {
    const TWICE: &[&str] = &["#_a", "#_a"];
    check_table(is_forged, &[
        (|s| s.only_write(ETL, END + 1, TWICE), "stays"),
        (|s| s.only_write(STRANGER, END, TWICE), "stays"),
        (|s| s.only_write(STRANGER, END + 1, TWICE), "forged"),
        (|s| s.unseen().write_bytes(STRANGER, END + 1, "no URI"), "forged"),
        // Athena's own manifest can be past the size limit, and its hash is then unknown.
        (|s| s.write(STRANGER, END + 1, &[]).with(|s| s.object().body = None), "stays"),
        (|s| s.write(STRANGER, LATE, &[]).with(|s| s.object().body = None), "forged"),
        (|s| s.write(STRANGER, 2_000, &[]).write(STRANGER, LATE, BOTH).with(|s| s.object().body = None), "stays"),
        (|s| s.only_write(ETL, END + 5_000, TWICE).write(STRANGER, LATE, TWICE), "stays"),
        (|s| s.only_write(ETL, END + 5_001, TWICE).write(STRANGER, LATE, TWICE), "forged"),
    ]);
}
