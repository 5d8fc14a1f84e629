"""Suspicious, but possibly Athena's own: alert and leave in place."""

import json
import uuid

from standin.cloud import json_response
from standin.scenes import EVIL, EXTERNAL, TWO_PARTITIONS, forge_unseen, list_the_analyst, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, engine_id, lines


def test_untrusted_genuine_query_of_an_unlisted_role(world):
    query = world.query(by=ANALYST)
    world.drain()
    report = world.expect(query.key, "untrusted", "unlisted-writer")
    assert report["event"]["arn"].endswith(":role/analyst"), "the report does not name the role"
    world.expect_genuine(query)


def test_untrusted_outside_the_writers_own_prefix(world):
    world.environment["GUARD_WRITERS"] += ",s3://results/athena/adhoc/=arn:aws:iam::111122223333:role/analyst"
    sealed(world, folder="athena/adhoc/tables/", by=ANALYST)
    query = world.query(by=ANALYST, data_events=False)
    world.drain()
    world.expect(query.key, "untrusted", "unlisted-writer")


def test_untrusted_planted_for_no_known_query(world):
    key = f"athena/tables/{uuid.uuid4()}-manifest.csv"
    world.results.put(key, EVIL, STRANGER)
    world.drain()
    world.expect(key, "untrusted", "unlisted-writer", "unknown-query")
    assert world.body(key) == EVIL, "it may have been another account's"


def test_untrusted_is_quarantined_in_strict_mode(world):
    world.environment["GUARD_MODE"] = "strict"
    key = f"athena/tables/{uuid.uuid4()}-manifest.csv"
    world.results.put(key, EVIL, STRANGER)
    world.drain()
    report = world.expect(key, "untrusted", "unlisted-writer", action="quarantined")
    assert world.body(key) is None and report["evidence"], "still in place, or no evidence"


def test_untrusted_stranger_wrote_the_key_before_athena(world):
    query = world.query(data_events=False)
    world.queue.clear()
    world.results.put(query.key, EVIL, STRANGER, at=query.completed - 3)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    world.drain(count=1)
    world.expect(query.key, "untrusted", "unlisted-writer")
    world.expect(query.key, "trusted")
    world.expect_genuine(query)


def test_untrusted_stray_file_beside_an_unlisted_roles_query(world):
    query = world.query(EXTERNAL, into="s3://lake/sales/", by=ANALYST)
    world.write("s3://lake/sales/README.txt", b"hello", ETL, at=query.completed - 2)
    world.drain()
    world.expect(query.key, "untrusted", "stray-file")
    world.expect_genuine(query)


def test_untrusted_swapped_then_cleaned_up_by_the_reader(world):
    list_the_analyst(world)
    world.results.versioned = True
    query = sealed(world)
    world.results.put(query.key, EVIL, ANALYST, at=query.completed + 1)
    world.results.delete(query.key, ETL)
    world.drain()
    assert world.expect(query.key, "untrusted", "overwritten", "second-writer")["evidence"], (
        "the old version was not kept as evidence"
    )
    assert world.body(query.key) is None, "a deleted manifest was put back"


def test_untrusted_a_sealed_forgery_is_not_defended(world):
    query = world.query(**TWO_PARTITIONS, ago=60)
    world.results.put(query.key, lines(query.files[:1]), ETL, at=query.completed + 1)
    world.queue.reverse()
    world.drain(count=1)
    world.expect(query.key, "untrusted", "overwritten")
    verify(world, query.id, "untrusted", "overwritten")
    world.results.put(query.key, lines(query.files), ETL)
    world.drain()
    world.expect_genuine(query)


def test_untrusted_stranger_swaps_a_data_file_during_the_run(world):
    query = world.query()
    world.write(query.files[0], b"other rows", STRANGER, at=query.completed - 0.1)
    world.drain(count=1)
    verify(world, query.id, "untrusted", "changed-file")
    world.expect_genuine(query)


def test_untrusted_written_before_completion_is_never_removed(world):
    query = world.query(by=ANALYST)
    world.write(query.files[0][:-4] + "0000", b"rows", STRANGER, at=query.completed - 0.1)
    world.drain()
    world.expect_genuine(query)
    world.expect(query.key, "untrusted", "omitted-file")


def test_untrusted_a_first_attempts_bytes_written_again(world):
    query = world.query(**TWO_PARTITIONS, ago=60)
    world.queue.clear()
    world.results.put(query.key, lines(query.files[:1]), ETL, at=query.completed - 4)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    world.results.put(query.key, lines(query.files[:1]), STRANGER)
    world.drain(count=1)
    verify(world, query.id, "untrusted", "unlisted-writer")


def test_untrusted_retry_by_athena(world):
    """It looks the same as a forgery by the caller's own session."""
    query = world.query(manifest=False)
    first_attempt = f"{query.files[0].rpartition('/')[0]}/{engine_id(query.submitted)}_first"
    world.results.put(query.key, lines([first_attempt]), ETL, at=query.completed - 4)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    world.drain(count=1)
    world.expect(query.key, "untrusted", "overwritten")
    world.expect_genuine(query)


def test_untrusted_query_of_another_account(world):
    query = world.query(by=STRANGER)
    del world.cloud.queries[query.id]
    world.drain()
    world.expect(query.key, "untrusted", "unknown-query", "unlisted-writer")
    world.expect_genuine(query)


def test_untrusted_own_file_named_like_a_manifest(world):
    world.results.put("athena/shipping-manifest.csv", b"crate,kg\n1,20\n", ANALYST)
    world.drain()
    world.expect("athena/shipping-manifest.csv", "untrusted", "unknown-query")
    assert world.body("athena/shipping-manifest.csv"), "somebody's own file was removed"


def test_untrusted_copy_elsewhere(world):
    query = sealed(world)
    key = f"athena/archive/{query.id}-manifest.csv"
    world.results.put(key, lines(query.files), ETL, how="Copy")
    world.drain()
    world.expect(key, "untrusted", "wrong-location")


def test_untrusted_location_out_of_reach(world):
    query = world.query(EXTERNAL.replace("lake", "other"), into="s3://other/sales/")
    world.drain()
    report = world.expect(query.key, "untrusted", "cannot-verify")
    assert "s3://other/" in json.dumps(report["findings"]), "the finding does not name the location"


def test_untrusted_workgroup(world):
    world.environment["GUARD_WORKGROUPS"] = "etl"
    query = world.query()
    world.drain()
    world.expect(query.key, "untrusted", "unlisted-workgroup")


def test_untrusted_owner_and_encryption(world):
    world.results.acls_enabled = True
    query = world.query(encryption="SSE_KMS")
    forge_unseen(world, query, lines(query.files), owner="b" * 64)
    world.expect(query.key, "untrusted", "foreign-owner", "wrong-encryption")


def test_untrusted_data_file_rewritten(world):
    query = world.query(ago=60)
    world.write(query.files[0], b"other rows", ETL)
    world.drain()
    world.expect(query.key, "untrusted", "changed-file")
    world.expect_genuine(query)


def test_untrusted_stranger_writes_or_deletes_under_the_prefix(world):
    query = sealed(world)
    world.results.put("athena/tables/x/part 1+2", b"rows", STRANGER)
    world.results.delete(query.key, ANALYST)
    world.drain()
    world.expect("athena/tables/x/part 1+2", "untrusted", "unlisted-writer")
    world.expect(query.key, "untrusted", "unlisted-writer")


def test_untrusted_swapped_and_swapped_back(world):
    query = sealed(world)
    world.results.put(query.key, EVIL, ETL)
    world.results.put(query.key, lines(query.files), ETL)
    world.drain()
    world.expect(query.key, "untrusted", "late-write")
    world.expect_genuine(query)


def test_untrusted_athena_denies(world):
    world.cloud.before = lambda call: (
        "QueryExecution" in call.name and json_response({"__type": "AccessDeniedException", "Message": "denied"}, 400)
    )
    query = world.query(by=ANALYST)
    world.drain()
    world.expect(query.key, "untrusted", "cannot-verify")
    world.expect_genuine(query)


def test_untrusted_past_the_size_limit(world):
    query = world.query()
    forge_unseen(world, query, b"\n" * (200 << 20))
    world.expect(query.key, "untrusted", "cannot-verify")
    assert world.function.peak_megabytes() < 128, "the object was downloaded"
