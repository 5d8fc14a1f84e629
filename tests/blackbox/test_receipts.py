"""Who wrote each file under a watched location. The proof is the caller's receipt for the ETag in place."""

import asyncio
import itertools
import json
import uuid

import pytest
from steps import (
    UNPROVEN,
    as_stored,
    calls,
    checks,
    copy_in_place,
    edit_event,
    exit_status,
    finding,
    name_of,
    on,
    stored,
)

from standin.cloud import outage
from standin.scenes import list_the_analyst, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, engine_id, lines

OTHER_SESSION = ETL + "-2"
ONE_FILE = {"names": ["{engine}_{uuid}"], "ago": 60}


def swap(world, query, by, **details):
    """Replaces the first file while the query still runs, so that its date gives nothing away."""
    return world.write(query.files[0], b"other rows", by, at=query.completed - 0.1, **details)


def test_files_with_receipts_are_proven(world):
    query = sealed(world)
    report = verify(world, query.id, "trusted")
    assert (report["files"], report["not_checked"]) == (as_stored(world, query.files), [])


def test_the_guard_seals_without_proof_and_verify_waits_for_it(world):
    query = world.query(ago=60)
    slow = world.hold(name_of(query.files[1]))
    world.drain()
    assert world.expect(query.key, "trusted")["not_checked"] == ["file-writers"]
    assert "files" not in verify(world, query.id, "untrusted", "cannot-verify", status=75)
    world.release(slow)
    assert verify(world, query.id, "trusted")["not_checked"] == []
    world.expect_quiet()


def test_a_waiting_verify_sees_the_receipt_arrive(world):
    query = world.query(ago=60)
    slow, listings = world.hold(name_of(query.files[1])), itertools.count()
    world.drain()
    world.cloud.before = on(
        "ListObjectsV2 vault/", lambda _: next(listings) == 3 and asyncio.to_thread(world.release, slow)
    )
    assert world.cli("verify", query.id, "--wait", "100").returncode == 0


def test_after_an_hour_a_file_with_no_receipt_is_refused_unless_the_reader_allows_it(world):
    query = sealed(world, ago=3700, data_events=False)
    message = finding(verify(world, query.id, "untrusted", "cannot-verify"), "cannot-verify")["message"]
    assert "--allow-unproven-files" in message
    report = verify(world, query.id, "trusted", flags=UNPROVEN)
    assert (report["files"], report["not_checked"]) == (as_stored(world, query.files), ["file-writers"])
    world.expect_quiet()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize("by", [STRANGER, ANALYST], ids=["unlisted", "listed"])
def test_a_file_swapped_during_the_run_is_never_trusted_whichever_events_are_in(world, by, order):
    list_the_analyst(world)
    query = world.query(**ONE_FILE)
    key = world.locate(query.files[0])[1]
    swapped, events = swap(world, query, by), world.hold()
    for n in order:
        assert exit_status(world, query.id) != 0
        world.release([events[n]])
    verify(world, query.id, "untrusted", "changed-file")
    verify(world, query.id, "untrusted", "changed-file", flags=UNPROVEN)

    alert = world.expect(key, "untrusted", "changed-file")
    assert (alert["event"]["principal"], alert["original"]["principal"]) == (by, ETL)
    assert alert["object"]["etag"] == swapped.etag
    world.expect_genuine(query)


def test_the_callers_own_second_write_is_an_alert_too(world):
    query = sealed(world)
    swap(world, query, ETL)
    world.drain()
    world.expect(world.locate(query.files[0])[1], "untrusted", "changed-file")
    verify(world, query.id, "untrusted", "changed-file")


@pytest.mark.parametrize("by", [STRANGER, ANALYST, OTHER_SESSION])
def test_a_swap_whose_event_replaced_athenas_is_a_changed_file(world, by):
    list_the_analyst(world)
    query = world.query(**ONE_FILE, data_events=False)
    swap(world, query, by)
    world.drain()
    verify(world, query.id, "untrusted", "changed-file", flags=UNPROVEN)


def test_a_swap_whose_event_is_slow_is_a_changed_file(world):
    query = world.query(**ONE_FILE)
    swap(world, query, STRANGER, notify=False)
    world.drain()
    verify(world, query.id, "untrusted", "changed-file", flags=UNPROVEN)


def test_a_file_that_was_swapped_and_swapped_back_is_still_refused(world):
    query = world.query(bodies=[b"rows"], ago=60)
    swap(world, query, ETL)
    world.write(query.files[0], b"rows", ETL, at=query.completed - 0.08)
    world.drain()
    verify(world, query.id, "untrusted", "changed-file")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_a_copy_of_the_same_bytes_leaves_the_file_proven_in_any_order(world, order):
    list_the_analyst(world)
    query = world.query(**ONE_FILE)
    copy_in_place(world, query.files[0], ANALYST, at=query.completed - 0.1)
    events = world.hold()
    for n in order:
        world.queue.append(events[n])
        world.deliver()
    world.drain()
    assert verify(world, query.id, "trusted")["not_checked"] == []
    world.expect_quiet()


def test_a_copy_whose_event_outruns_athenas_by_four_deliveries_costs_the_seal(world):
    list_the_analyst(world)
    query = world.query(**ONE_FILE)
    athenas = world.hold(name_of(query.files[0]))
    copy_in_place(world, query.files[0], ANALYST, at=query.completed - 0.1)
    world.drain()
    world.expect(query.key, "untrusted", "changed-file")
    world.release(athenas)
    verify(world, query.id, "untrusted", "cannot-verify")
    world.expect_genuine(query)


def test_two_instances_that_each_take_one_write_still_raise_the_alert(world):
    query = world.query(**ONE_FILE, manifest=False)
    swap(world, query, ETL)
    both_are_putting, puts = asyncio.Event(), itertools.count(1)

    def meet(_):
        if next(puts) == 2:
            both_are_putting.set()
        return both_are_putting.wait()

    world.cloud.before = on("PutObject vault/receipts/", meet)
    world.drain(count=1, instances=[world.instance(), world.instance()])
    world.expect(world.locate(query.files[0])[1], "untrusted", "changed-file")
    assert len({alert["id"] for alert in world.reports(topic="alerts")}) == 1


@pytest.mark.parametrize("place", ["s3://results/athena/elsewhere/", "s3://second/athena/tables/{id}/"])
def test_a_receipt_for_the_same_name_in_another_place_is_no_proof_and_no_conflict(world, place):
    world.watch("s3://second/athena/")
    proven, unproven = world.query(bodies=[b"rows"], ago=60), world.query(bodies=[b"rows"], ago=60, data_events=False)
    world.write(place.format(id=proven.id) + name_of(proven.files[0]), b"other rows", ETL)
    world.write(place.format(id=unproven.id) + name_of(unproven.files[0]), b"rows", ETL)
    world.drain()
    verify(world, proven.id, "trusted")
    verify(world, unproven.id, "untrusted", "cannot-verify", status=75)
    world.expect_quiet()


def test_long_and_awkward_keys_and_session_names_have_receipts(world):
    folders = ["p=" + "ü" * 420, "p=a+b %2F&<\t>", "p=../."]
    caller = ETL.replace("nightly", "+=,.@_-" * 9)
    query = sealed(world, names=[f"{folder}/{{engine}}_{{uuid}}" for folder in folders], by=caller)
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_a_bucketed_tables_files_have_receipts(world):
    query = sealed(world, names=[f"{n:06}_0_{{uuid}}_{{engine}}" for n in range(3)])
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_receipts_are_read_over_several_pages(world):
    query = sealed(world, names=["{engine}_{uuid}"] * 25)
    world.cloud.s3.page_size = 10
    assert verify(world, query.id, "trusted")["not_checked"] == []


def test_a_receipt_costs_one_put_and_one_read_and_needs_neither_athena_nor_iam(world):
    sealed(world)
    world.cloud.calls.clear()
    world.query(**ONE_FILE, manifest=False)
    world.drain()
    assert sorted((call.name, call.bucket) for call in world.cloud.calls) == [
        ("ListObjectsV2", "vault"),
        ("PutObject", "vault"),
    ]


def test_a_receipt_is_kept_while_iam_is_down(world):
    world.cloud.before = on(("ListRoles", "ListUsers"), outage)
    world.query(**ONE_FILE, manifest=False)
    world.deliver()
    assert len(stored(world, "receipts/")) == 1


def test_an_event_that_comes_twice_gives_one_receipt_and_no_alert(world):
    world.query(**ONE_FILE, manifest=False)
    world.send(world.queue[0]["body"])
    world.drain(count=1)
    [key] = stored(world, "receipts/")
    assert len(world.vault.versions[key]) == 1 and not world.reports()


def test_names_that_athena_does_not_give_have_no_receipt(world):
    for name in ("tables/seed.csv", f"uploads/{uuid.uuid4().hex}.snappy.parquet", f"{uuid.uuid4()}.json"):
        for body in (b"first", b"second"):
            world.results.put(f"athena/{name}", body, ETL)
    world.drain()
    assert not world.vault.keys() and not world.reports()


def test_a_flood_of_receipts_is_not_read_to_its_end_and_hides_no_swap(world):
    query = world.query(**ONE_FILE)
    swap(world, query, ETL)
    athenas = world.queue.pop(0)
    edit_event(athenas, lambda event: event["s3"]["object"].update(sequencer="F" * 18))  # so that it is listed last
    world.drain()
    [passing_for_athenas] = stored(world, "receipts/")
    world.release([athenas])
    # Copies of a real receipt, whose keys sort right after it.
    for n in range(10_000):
        world.vault.put(f"{passing_for_athenas}{n}", b"", ETL)
    world.cloud.calls.clear()
    assert exit_status(world, query.id, *UNPROVEN) != 0
    assert len(calls(world, "ListObjectsV2")) <= 6


def test_an_entry_with_another_runs_engine_id_is_foreign(world):
    query = world.query(**ONE_FILE)
    world.queue.clear()
    planted = query.files[0].replace(name_of(query.files[0]), f"{engine_id(query.submitted - 600)}_{uuid.uuid4()}")
    world.write(planted, b"rows", ETL, at=query.completed - 1)
    world.write(query.uri, lines([*query.files, planted]), ETL, at=query.completed - 0.05)
    world.drain()
    assert "foreign-entry" in checks(verify(world, query.id, "untrusted", flags=UNPROVEN))


def test_scan_does_not_wait_for_receipts(world):
    sealed(world, data_events=False)
    done = world.cli("scan", "--json")
    assert done.returncode == 0, done.stdout
    assert json.loads(done.stdout.splitlines()[0])["not_checked"] == ["file-writers"]
