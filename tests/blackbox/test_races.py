"""Several instances at once, lost replies, and storms. The Rust handler tests crash the guard at every call."""

import asyncio
import itertools
import json
import random

import pytest
from steps import LARGE, edit_event, evidence, finding, heal, on, stored, verdicts, with_its_files_proven

from standin import s3
from standin.cloud import outage
from standin.scenes import EVIL, forge_unseen, sealed, verify
from standin.world import ETL, STRANGER, lines

EVIDENCE = ("PutObject vault/evidence/", "CopyObject vault/evidence/")


def overtake(world, where):
    """Holds the first such call while a second instance handles the next message."""
    other = world.instance()
    world.cloud.before = hook = on(where, lambda call: asyncio.to_thread(world.deliver, 1, other), times=1)
    world.deliver(1)
    assert hook.hits
    world.drain()


def assert_sealed(world, query):
    links = world.expect(query.key, "trusted")["seal"]
    seals = stored(world, "seals/")
    assert seals[links["manifest_key"]] == lines(query.files)
    assert [file["uri"] for file in json.loads(seals[links["files_key"]])] == query.files


@pytest.mark.parametrize("where", ["PutObject vault/records/", "PutObject vault/seals/", "Publish"])
def test_two_instances_seal_one_manifest(world, where):
    query = world.query(ago=60, data_events=False)
    world.send(world.queue[0]["body"])
    overtake(world, where)
    world.expect_trusted(query)
    assert_sealed(world, query)
    assert len({report["id"] for report in world.reports()}) == 1


@pytest.mark.parametrize("where", ["PutObject vault/records/", EVIDENCE, "PutObject results/"])
def test_two_instances_undo_one_forgery(world, where):
    query = sealed(world, encryption="SSE_KMS")
    world.results.put(query.key, EVIL, STRANGER)
    world.send(world.queue[0]["body"])
    overtake(world, where)
    world.expect_forged(query.key, EVIL, restored=query)
    assert len({alert["id"] for alert in world.reports(topic="alerts")}) == 1 and not world.dead_letters
    verify(world, query.id, "trusted")


def test_two_instances_lose_no_write(world):
    query = sealed(world)
    writes = {world.results.put(query.key, EVIL * n, STRANGER).etag for n in (1, 2)}
    overtake(world, "PutObject vault/records/")
    assert {alert["object"]["etag"] for alert in world.reports(topic="alerts")} == writes
    world.expect_genuine(query)


def test_a_forgery_that_lands_while_sealing_is_undone(world):
    query = world.query(ago=60, data_events=False)
    world.cloud.after = on("GetObject results/", lambda call: world.results.put(query.key, EVIL, ETL) and None, times=1)
    world.drain()
    world.expect_forged(query.key, EVIL, restored=query)


@pytest.mark.parametrize("damage", ["gone", "altered"])
def test_a_damaged_seal_is_never_restored(world, damage):
    query = sealed(world, **LARGE)
    for key in stored(world, "seals/"):
        world.vault.delete(key, ETL) if damage == "gone" else world.vault.put(key, EVIL * 2, ETL)
    forge_unseen(world, query, EVIL)
    assert world.body(query.key) in (None, lines(query.files)) and "forged" in verdicts(world)
    assert "seal" in finding(world.reports(topic="alerts")[-1], "cannot-verify")["message"]


def test_a_corrupt_record_is_reported_and_left_alone(world):
    query = sealed(world)
    [key] = stored(world, "records/")
    world.vault.put(key, b"{", ETL)
    forge_unseen(world, query, lines(query.files))
    world.expect(query.key, "untrusted", "cannot-verify")
    verify(world, query.id, "untrusted", "cannot-verify")
    assert stored(world, "records/") == {key: b"{"}


@pytest.mark.parametrize("where", ["PutObject vault/records/", EVIDENCE, "DeleteObject"])
def test_a_lost_reply_is_found_to_be_ones_own(world, where):
    query = world.query(ago=60)
    world.cloud.after = on(where, lambda call: s3.error(500, "InternalError"), times=1)
    world.expect_forged(query.key, forge_unseen(world, query, EVIL))
    assert len({report["id"] for report in world.reports()}) == 1


@pytest.mark.parametrize("where", ["PutObject vault/records/", EVIDENCE, "PutObject results/"])
def test_a_conflict_is_tried_again(world, where):
    query = sealed(world)
    world.cloud.before = on(where, lambda call: s3.error(409, "ConditionalRequestConflict"), times=2)
    world.expect_forged(query.key, forge_unseen(world, query, EVIL), restored=query)


def test_a_deletion_during_a_restore_is_not_undone(world):
    query = sealed(world)
    world.cloud.before = on("PutObject results/", lambda call: world.results.delete(query.key, ETL), times=1)
    forge_unseen(world, query, EVIL)
    assert world.body(query.key) is None and world.reports(query.key, "alerts")


def test_a_second_forgery_during_a_restore_is_kept_too(world):
    query = sealed(world)
    again = on("PutObject results/", lambda call: world.results.put(query.key, EVIL * 2, ETL) and None, times=1)
    world.cloud.before = again
    forge_unseen(world, query, EVIL)
    world.expect_genuine(query)
    assert set(stored(world, "evidence/").values()) == {EVIL, EVIL * 2}


@pytest.mark.parametrize("order", ["forward", "backward", "shuffled"])
def test_a_storm_on_one_key_is_reported_in_full_and_keeps_the_record_small(world, order):
    query = sealed(world)
    writes = {world.results.put(query.key, b"s3://other/%d\n" % n, STRANGER).etag for n in range(150)}
    if order != "forward":
        world.queue.reverse() if order == "backward" else random.Random(1).shuffle(world.queue)
    while world.queue:
        world.deliver()
    assert writes <= {report["object"]["etag"] for report in world.reports()}
    assert len(*stored(world, "records/").values()) < 128 << 10 and not world.dead_letters
    world.expect_genuine(query)
    verify(world, query.id, "trusted")


def test_a_storm_before_completion_does_not_push_out_the_original(world):
    query = with_its_files_proven(world)
    for n in range(40):
        world.results.put(query.key, b"s3://other/%d\n" % n, STRANGER, at=query.completed - 2)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    for n in range(40):
        world.results.put(query.key, lines(query.files), f"{STRANGER}-{n}")
    world.queue.reverse()
    world.drain()
    verify(world, query.id, "trusted")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize(("first", "verdict"), [(STRANGER, "trusted"), (ETL + "-2", "untrusted")])
def test_the_order_of_events_does_not_change_the_answer(world, first, verdict, order):
    query = with_its_files_proven(world)
    world.results.put(query.key, EVIL, first, at=query.completed - 3)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    world.results.put(query.key, lines(query.files), STRANGER)
    world.queue[:] = [world.queue[n] for n in order]
    world.drain(count=1)
    verify(world, query.id, verdict)
    world.expect_genuine(query)


def test_sequencers_of_different_lengths_are_compared_as_numbers(world):
    query = world.query(ago=60, data_events=False)
    world.queue.clear()
    world.results.put(query.key, lines(query.files[:1]), STRANGER, at=query.completed - 0.05)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    edit_event(world.queue[0], lambda event: event["s3"]["object"].update(sequencer="FF"))
    edit_event(world.queue[1], lambda event: event["s3"]["object"].update(sequencer="0100"))
    world.drain()
    world.expect(query.key, "trusted")
    world.expect_genuine(query)


def test_trusted_never_names_a_seal_that_was_not_written(world):
    query = world.query(ago=60, **LARGE)
    world.cloud.before = on("PutObject vault/seals/", outage)
    world.deliver()
    heal(world)
    world.results.delete(query.key, ETL)
    world.drain()
    assert stored(world, "seals/") or "trusted" not in verdicts(world)


@pytest.mark.parametrize("versioned", [False, True])
def test_a_report_never_names_evidence_that_was_not_written(world, versioned):
    world.results.versioned = versioned
    query = sealed(world)
    world.results.put(query.key, EVIL, STRANGER)
    world.cloud.before = on(EVIDENCE, outage)
    world.deliver()
    heal(world)
    world.results.delete(query.key, ETL)
    world.drain()
    [alert] = world.reports(topic="alerts")
    assert (alert["evidence"] is None and not versioned) or evidence(world, alert) == EVIL


def test_a_duplicate_event_does_not_bring_back_a_withdrawn_trusted(world):
    query = world.query(ago=60, data_events=False)
    event = world.queue[0]["body"]
    world.drain()
    world.write(query.files[0], b"other rows", STRANGER, at=query.completed - 0.3)
    world.drain()
    world.send(event)
    world.drain()
    assert [report["verdict"] for report in world.reports(query.key)] == ["trusted", "untrusted"]


def test_the_same_forgery_twice_is_two_alerts(world):
    query = sealed(world)
    for _ in range(2):
        world.expect_forged(query.key, forge_unseen(world, query, EVIL), restored=query)
    assert len({alert["id"] for alert in world.reports(topic="alerts")}) == 2
