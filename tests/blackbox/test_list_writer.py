"""Who wrote the list: rival manifests, statements that write none, and when a manifest may be removed."""

import uuid

import pytest
from steps import IN_THE_LAKE, INSERT, UNPROVEN, checks, exit_status, stored, verdicts

from standin.scenes import EVIL, TWO_PARTITIONS, forge_unseen, list_the_analyst, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, lines

NO_ROWS = {**INSERT, "names": [], "manifest": False, "ago": 60}
NO_MANIFEST = "--allow-no-manifest"


def assert_never_trusted(world, query):
    for flags in ((), UNPROVEN, (NO_MANIFEST,)):
        done = world.cli("verify", query.id, "--wait", "0", "--files", *flags)
        assert done.returncode != 0 and not done.stdout, flags


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("rival", [ETL, ANALYST], ids=["the caller's session", "another role"])
def test_two_manifests_from_listed_writers_are_never_trusted_and_never_removed(world, rival, is_reversed):
    list_the_analyst(world)
    query = world.query(**TWO_PARTITIONS, ago=60)
    world.write(query.uri, shorter := lines(query.files[:1]), rival, at=query.completed - 0.01)
    if is_reversed:
        world.queue.reverse()
    world.drain(count=1)
    assert checks(verify(world, query.id, "untrusted")) & {"overwritten", "second-writer"}
    assert world.reports(query.key, "alerts") and world.body(query.key) == shorter


@pytest.mark.parametrize("is_reversed", [False, True])
def test_athenas_write_over_an_unlisted_principals_is_trusted(world, is_reversed):
    world.results.versioned = True
    query = world.query(ago=60, manifest=False)
    world.write(query.uri, EVIL, STRANGER, at=query.completed - 3)
    world.write(query.uri, lines(query.files), ETL, at=query.completed - 0.05)
    if is_reversed:
        world.queue.reverse()
    world.drain(count=1)
    verify(world, query.id, "trusted")


@pytest.mark.parametrize(("ago", "status"), [(60, 75), (3700, 1)])
def test_a_version_that_is_not_on_record_means_that_an_event_is_still_to_come(world, ago, status):
    world.results.versioned = True
    query = world.query(**TWO_PARTITIONS, ago=ago)
    athenas = world.hold("-manifest.csv")
    world.write(query.uri, lines(query.files[:1]), ETL, at=query.completed + 1)
    world.drain()
    verify(world, query.id, "untrusted", "cannot-verify", status=status, flags=UNPROVEN)
    world.release(athenas)
    verify(world, query.id, "untrusted", "overwritten")


def test_a_forger_cannot_pass_for_the_guards_restore_by_its_metadata(world):
    world.results.versioned = True
    restored, query = sealed(world), sealed(world)
    forge_unseen(world, restored, EVIL, STRANGER)
    marks = world.results.current(restored.key).headers
    assert any(name.startswith("x-amz-meta-") for name in marks)

    world.expect_forged(query.key, forge_unseen(world, query, EVIL, ANALYST, headers=marks), restored=query)


def test_a_restore_within_seconds_of_completion_is_no_event_to_wait_for(world):
    world.results.versioned = True
    query = sealed(world, ago=0.1)
    world.write(query.uri, EVIL, STRANGER)
    world.deliver()
    world.expect_genuine(query)
    assert world.hold(), "the restore's own event is still on its way"
    verify(world, query.id, "trusted")


@pytest.mark.parametrize("name", ["part-0.parquet", "{uuid}"])
def test_an_entry_with_no_engine_id_is_foreign(world, name):
    query = world.query(**IN_THE_LAKE, names=["{engine}_{uuid}", name], ago=60)
    world.drain()
    world.expect(query.key, "untrusted", "foreign-entry")
    world.expect_genuine(query)


def test_another_engines_files_may_have_any_name(world):
    query = sealed(world, **IN_THE_LAKE, names=["data_0.parquet"], engine="DuckDB 1.4")
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_another_engines_files_under_the_watch_can_have_no_receipt_so_nothing_is_waited_for(world):
    query = sealed(world, names=["data_0.parquet"], engine="DuckDB 1.4")
    verify(world, query.id, "untrusted", "cannot-verify", status=1)
    assert verify(world, query.id, "trusted", flags=UNPROVEN)["not_checked"] == ["file-writers"]


WRITE_NO_MANIFEST = {
    "Iceberg CTAS": {"sql": "CREATE TABLE t WITH (table_type = 'ICEBERG', location = 's3://lake/t/') AS SELECT 1"},
    "OPTIMIZE": {"sql": "/* nightly */ OPTIMIZE t REWRITE DATA USING BIN_PACK"},
    "DuckDB's Iceberg": {
        "sql": "CREATE TABLE t WITH (type='ICEBERG', location='s3://lake/t/') AS SELECT 1",
        "engine": "DuckDB 1.4",
    },
    "DuckDB's COPY": {"sql": "COPY (SELECT 1) TO 's3://lake/t/x.parquet'", "kind": "UNLOAD", "engine": "DuckDB 1.4"},
}


@pytest.mark.parametrize("statement", WRITE_NO_MANIFEST.values(), ids=list(WRITE_NO_MANIFEST))
def test_a_statement_that_writes_no_manifest_passes_without_one_and_never_with_one(world, statement):
    query = world.query(**statement, into="s3://lake/t/", manifest=False, ago=60)
    assert exit_status(world, query.id) == 3
    assert exit_status(world, query.id, NO_MANIFEST) == 0

    world.write(query.uri, lines(query.files), ETL, at=query.completed - 0.05)
    world.drain()
    assert "trusted" not in verdicts(world)
    assert_never_trusted(world, query)


@pytest.mark.parametrize("rival_writes_metadata", [False, True])
def test_a_manifest_for_an_insert_that_wrote_none_is_not_trusted(world, rival_writes_metadata):
    list_the_analyst(world)
    query = world.query(**INSERT, ago=60, manifest=False)
    if rival_writes_metadata:
        world.results.put(query.metadata_key, b"columns", ANALYST, at=query.completed - 0.04)
    world.write(query.uri, lines(query.files), ANALYST, at=query.completed - 0.03)
    world.drain()
    assert_never_trusted(world, query)
    assert exit_status(world, query.id) == 1


def test_an_insert_waits_for_the_receipt_of_its_metadata(world):
    query = world.query(**INSERT, ago=60)
    slow = world.hold(".metadata")
    world.drain()
    assert exit_status(world, query.id) == 75
    world.release(slow)
    verify(world, query.id, "trusted")
    world.expect_quiet()


@pytest.mark.parametrize("skew", [0.002, 4.9])
def test_clock_skew_and_a_planted_file_do_not_remove_athenas_manifest(world, skew):
    query = world.query(by=ANALYST, ago=60, manifest=False)
    world.write(query.files[0] + ".bak", b"rows", STRANGER, at=query.completed - 0.1)
    world.write(query.uri, lines(query.files), ANALYST, at=query.completed + skew)
    world.drain()
    world.expect(query.key, "untrusted", "omitted-file")
    world.expect_genuine(query)


def test_after_five_seconds_an_omission_is_a_forgery(world):
    query = world.query(ago=60)
    body = forge_unseen(world, query, lines(query.files[1:]), at=query.completed + 5.1)
    world.expect_forged(query.key, body, "late-write", "omitted-file")


@pytest.mark.parametrize("encryption", [None, "SSE_KMS"], ids=["the same ETag", "the same SHA-256"])
def test_a_late_copy_of_athenas_bytes_is_never_forged(world, encryption):
    query = world.query(ago=60, encryption=encryption)
    world.write(query.files[0] + ".bak", b"rows", ETL, at=query.completed - 0.1)
    world.drain()
    world.write(query.uri, lines(query.files), STRANGER, how="Copy", sse="aws:kms" if encryption else "AES256")
    world.drain()
    assert "forged" not in verdicts(world)
    world.expect_genuine(query)


def test_a_manifest_past_the_limits_that_replaced_an_unsealed_one_is_malformed(world):
    query = world.query(ago=60)
    world.write(query.uri, body := b"\n" * 1_000_001, ETL)
    world.drain()
    world.expect_forged(query.key, body, "malformed")


def test_after_a_quarantine_verify_still_speaks_of_tampering(world):
    query = world.query(ago=60)
    world.expect_forged(query.key, forge_unseen(world, query, EVIL))
    assert exit_status(world, query.id) == exit_status(world, query.id, NO_MANIFEST) == 1


def test_an_insert_of_no_rows_passes_once_its_metadata_has_a_receipt(world):
    query = world.query(**NO_ROWS)
    assert exit_status(world, query.id, NO_MANIFEST) == 75
    world.drain()
    assert (exit_status(world, query.id, NO_MANIFEST), exit_status(world, query.id)) == (0, 3)


@pytest.mark.parametrize("trace", ["the write's event", "the deletion's event", "a version", "a delete marker"])
def test_any_trace_of_a_deleted_manifest_shows_that_the_insert_had_rows(world, trace):
    world.results.versioned = not trace.endswith("event")
    query = world.query(**INSERT, ago=60)
    athenas = world.results.current(query.key)
    world.remove(query.uri, ETL)
    if trace == "a delete marker":
        world.results.delete(query.key, ETL, athenas.id)
    written, deleted, *_ = world.hold("-manifest.csv")
    world.release({"the write's event": [written], "the deletion's event": [deleted]}.get(trace, []))
    assert exit_status(world, query.id, NO_MANIFEST) != 0


def test_the_origin_checks_apply_to_an_insert_of_no_rows(world):
    unlisted, elsewhere = world.query(**NO_ROWS, by=ANALYST), world.query(**NO_ROWS, workgroup="adhoc")
    world.drain()
    verify(world, unlisted.id, "untrusted", "unlisted-writer", flags=(NO_MANIFEST,))
    verify(world, elsewhere.id, "untrusted", "unlisted-workgroup", flags=(NO_MANIFEST, "--workgroups", "primary"))


def test_a_seal_restores_after_its_writer_has_left_the_list_and_verify_goes_by_todays(world):
    query = sealed(world)
    world.function.stop()
    world.environment["GUARD_WRITERS"] = "arn:aws:iam::111122223333:role/analyst"
    world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)
    verify(world, query.id, "untrusted", "unlisted-writer")


def test_a_forgery_is_undone_while_a_stranger_has_used_up_the_calls_to_iam(world):
    query = sealed(world)
    for n in range(40):
        world.results.put(f"athena/junk/{n}", b"x", f"AWS:AROASTRANGER{n:09}:x")
        world.deliver(1)
        world.queue.clear()
    world.write(query.uri, EVIL, "AWS:AROAONEMORE0000000001:x")
    world.deliver()
    world.expect_genuine(query)
    assert world.reports(query.key)[-1]["action"] == "restored" and EVIL in stored(world, "evidence/").values()


def test_a_pipeline_that_renames_its_files_before_the_seal_is_quiet(world):
    query = world.query(ago=60)
    for uri in query.files:
        world.write(uri + ".parquet", b"rows", ETL, how="Copy", at=query.completed + 2)
        world.remove(uri, ETL)
    world.drain()
    world.expect(query.key, "unusable", "missing-file")
    world.expect_quiet()


def test_a_selects_result_in_an_unloads_folder_is_no_stray_file(world):
    into = "s3://results/athena/out/"
    query = world.query(f"UNLOAD (SELECT 1) TO '{into}'", kind="UNLOAD", into=into, folder="athena/out/", ago=60)
    world.select(folder="athena/out/", ago=62)
    world.drain()
    world.expect_trusted(query)
    assert [file["uri"] for file in verify(world, query.id, "trusted")["files"]] == query.files


def test_a_sealed_manifest_that_was_moved_to_a_new_kms_key_is_trusted(world):
    query = sealed(world, encryption="SSE_KMS")
    # UpdateObjectEncryption keeps the ETag and the date.
    world.results.current(query.key).kms_key = f"arn:aws:kms:us-east-1:111122223333:key/{uuid.uuid4()}"
    verify(world, query.id, "trusted")
