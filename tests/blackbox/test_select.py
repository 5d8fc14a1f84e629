"""The results of SELECT and DDL: the guard keeps a receipt, and `verify` judges by it."""

import itertools
import uuid

import pytest
from steps import UNPROVEN, as_stored, calls, checks, copy_in_place, exit_status, stored

from standin.scenes import list_the_analyst, verify
from standin.world import ANALYST, ETL, ROWS, STRANGER

FAKE = b'"id"\n"666"\n'
NO_MANIFEST = ("--allow-no-manifest",)
MERGE = {"sql": "MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", "kind": "MERGE", "body": None, "ago": 60}


@pytest.fixture(autouse=True)
def nobody_reads_the_rows(world):
    yield
    reads = [call for call in world.cloud.calls if call.name in ("GetObject", "CopyObject") and call.bucket != "vault"]
    assert not reads and not stored(world, "evidence/")


def selected(world, **details):
    query = world.select(**{"ago": 60, **details})
    world.drain()
    return query


@pytest.mark.parametrize("by", [ETL, STRANGER])
def test_the_guard_keeps_a_receipt_and_asks_and_tells_nobody(world, by):
    world.function.invoke({"Records": []})
    world.cloud.calls.clear()
    selected(world, by=by)
    assert stored(world, "receipts/") and not world.cloud.published
    assert {call.bucket for call in world.cloud.calls} == {"vault"} and len(calls(world, "PutObject")) <= 2


@pytest.mark.parametrize(
    "statement",
    [
        {},
        {"sql": "SHOW TABLES", "kind": "SHOW_TABLES"},
        {"folder": "athena/Q1 + ü/2027/01/01/"},
        {"encryption": "SSE_KMS"},
    ],
    ids=["SELECT", "SHOW", "from the console", "under KMS"],
)
def test_a_result_is_trusted_and_is_the_one_file(world, statement):
    query = selected(world, **statement)
    for target, flags in ((query.id, ()), (query.uri, ()), (query.id, NO_MANIFEST)):
        report = verify(world, target, "trusted", flags=flags)
        assert (report["files"], report["seal"], report["not_checked"]) == (as_stored(world, [query.uri]), None, [])
    assert world.cli("verify", query.id, "--files").stdout == query.uri + "\n"


@pytest.mark.parametrize(("ago", "status"), [(60, 75), (3700, 1)])
def test_a_receipt_is_expected_for_an_hour(world, ago, status):
    query = world.select(ago=ago)
    verify(world, query.id, "untrusted", "cannot-verify", status=status)
    verify(world, query.id, "untrusted", "cannot-verify", status=status, flags=NO_MANIFEST)


def test_an_unlisted_roles_result_is_refused_at_read_time(world):
    report = verify(world, selected(world, by=ANALYST).id, "untrusted", "unlisted-writer")
    assert report["event"]["arn"].endswith("role/analyst")


@pytest.mark.parametrize("order", list(itertools.permutations(range(2))), ids=str)
@pytest.mark.parametrize("by", [STRANGER, ETL])
def test_an_overwrite_is_an_alert_in_any_order_and_is_left_in_place(world, by, order):
    query = world.select(ago=60, metadata=None)
    fake, events = world.write(query.uri, FAKE, by), world.hold()
    for n in order:
        assert exit_status(world, query.id) != 0
        world.release([events[n]])
    alert = world.expect(query.key, "untrusted", "overwritten")
    assert (alert["object"]["etag"], alert["event"]["principal"], alert["original"]["principal"]) == (
        fake.etag,
        by,
        ETL,
    )
    assert alert["event"]["time"] > alert["original"]["time"]
    assert len(world.reports(topic="alerts")) == 1 and world.body(query.key) == FAKE
    for flags in ((), NO_MANIFEST, UNPROVEN):
        verify(world, query.id, "untrusted", "overwritten", flags=flags)


def test_an_overwrite_is_refused_before_its_event_comes(world):
    query = selected(world)
    world.write(query.uri, FAKE, ETL, at=query.completed + 1)
    assert exit_status(world, query.id, *UNPROVEN) == 1


def test_an_overwrite_of_the_column_types_is_an_alert(world):
    query = selected(world)
    world.write(query.uri + ".metadata", b"other columns", STRANGER)
    world.drain()
    assert world.reports(query.key + ".metadata", "alerts")


def test_a_copy_of_the_same_bytes_changes_nothing(world):
    query = selected(world)
    copy_in_place(world, query.uri, STRANGER)
    world.drain()
    verify(world, query.id, "trusted")
    world.expect_quiet()


@pytest.mark.parametrize(("delay", "verdict"), [(4.9, "trusted"), (5.1, "untrusted")])
def test_a_result_is_late_after_five_seconds(world, delay, verdict):
    query = world.select(ago=60, body=None)
    world.write(query.uri, ROWS, ETL, at=query.completed + delay)
    world.drain()
    assert checks(verify(world, query.id, verdict)) == ({"late-write"} if delay > 5 else set())


def test_athenas_version_gives_a_listed_forger_away_before_its_event_comes(world):
    list_the_analyst(world)
    world.results.versioned = True
    query = world.select(ago=60)
    world.hold()
    world.write(query.uri, FAKE, ANALYST, at=query.completed + 1)
    world.drain()
    verify(world, query.id, "untrusted", "overwritten")


def test_a_file_of_the_same_name_elsewhere_is_no_proof_and_no_conflict(world):
    query, unseen = selected(world), world.select(ago=60)
    world.queue.clear()
    world.results.put(f"athena/copies/{query.id}.csv", FAKE, STRANGER)
    world.results.put(f"athena/copies/{unseen.id}.csv", ROWS, ETL, at=unseen.completed)
    world.drain()
    verify(world, query.id, "trusted")
    assert exit_status(world, unseen.id) == 75
    verify(world, f"s3://results/athena/copies/{unseen.id}.csv", "untrusted", "wrong-location")
    world.expect_quiet()


def test_a_result_for_no_known_query_is_refused(world):
    world.write(uri := f"s3://results/athena/{uuid.uuid4()}.csv", FAKE, ETL)
    world.drain()
    verify(world, uri, "untrusted", "unknown-query")


def test_a_result_that_is_gone_is_unusable(world):
    query = selected(world)
    world.remove(query.uri, ETL)
    world.drain()
    assert exit_status(world, query.id) == exit_status(world, query.id, *NO_MANIFEST) == 3
    world.expect_quiet()


def test_a_result_planted_for_a_failed_query_is_not_trusted(world):
    query = world.select(state="FAILED", ago=60)
    world.write(query.uri, FAKE, ETL, at=query.completed - 0.05)
    world.drain()
    verify(world, query.id, "unusable", "failed-query", flags=NO_MANIFEST)


@pytest.mark.parametrize("kind", ["MERGE", "SELECT"], ids=["as Athena names it", "the SQL is believed"])
def test_a_statement_that_writes_no_result_passes_without_one_and_never_with_one(world, kind):
    query = selected(world, **MERGE | {"kind": kind})
    assert (exit_status(world, query.id), exit_status(world, query.id, *NO_MANIFEST)) == (3, 0)
    world.write(query.uri, FAKE, ETL, at=query.completed - 0.05)
    world.drain()
    for flags in ((), NO_MANIFEST):
        done = world.cli("verify", query.id, "--files", "--wait", "0", *flags)
        assert (done.returncode, done.stdout) == (1, "")


def test_the_workgroup_is_checked(world):
    verify(
        world, selected(world, workgroup="adhoc").id, "untrusted", "unlisted-workgroup", flags=("--workgroups", "etl")
    )


def test_a_reused_result_is_judged_by_the_query_that_wrote_it(world):
    earlier, unlisted = selected(world, ago=3 * 86_400), selected(world, ago=600, by=ANALYST)
    query = world.reuse(earlier)
    assert verify(world, query.id, "trusted")["files"] == as_stored(world, [earlier.uri])
    verify(world, world.reuse(unlisted).id, "untrusted", "unlisted-writer")


def test_a_write_in_time_for_the_reusing_query_is_late_for_the_earlier_one(world):
    earlier = world.select(ago=600)
    world.queue.clear()
    query = world.reuse(earlier)
    world.write(earlier.uri, FAKE, ETL, at=query.completed - 0.1)
    world.drain()
    verify(world, query.id, "untrusted", "late-write")


def test_a_reader_with_no_deployment_gives_up_knowing_the_writer_and_still_sees_a_late_write(world):
    query, anyone = world.select(ago=60), ("--writers", "*")
    for name in [name for name in world.environment if name.startswith("GUARD_")]:
        del world.environment[name]
    verify(world, query.id, "untrusted", "cannot-verify")
    assert "writer" in verify(world, query.id, "trusted", flags=anyone)["not_checked"]
    world.write(query.uri, FAKE, STRANGER)
    verify(world, query.id, "untrusted", "late-write", flags=anyone)
