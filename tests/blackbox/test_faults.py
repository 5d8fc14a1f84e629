"""Faults lose nothing."""

import json

from standin import s3
from standin.cloud import outage
from standin.scenes import EVIL, forge_unseen, sealed
from standin.world import ANALYST, ETL, STRANGER, lines


def test_fault_a_poison_message_fails_alone(world):
    world.send("not an event")
    query = world.query()
    world.drain()
    world.expect(query.key, "trusted")
    assert [m["body"] for m in world.dead_letters] == ["not an event"], (
        "only the poison message belongs in the dead-letter queue"
    )


def test_fault_athena_is_down(world):
    world.cloud.before = lambda call: "QueryExecution" in call.name and outage(call)
    query = world.query()
    world.drain()
    world.expect(query.key, "untrusted", "cannot-verify")
    assert len(world.dead_letters) == 1, "the manifest's event, and only that, must be kept for a redrive"
    world.expect_genuine(query)


def test_fault_two_writes_give_one_event(world):
    query = world.query(ago=60)
    world.results.put(query.key, lines(query.files[1:]), ETL, notify=False)
    world.drain()
    world.expect_forged(query.key, lines(query.files[1:]), "cannot-verify", "late-write", "omitted-file")
    assert not world.dead_letters, "a message ended in the dead-letter queue"


def test_fault_no_removal_without_evidence(world):
    query = world.query(ago=60)
    world.cloud.before = lambda call: (
        call.bucket == "vault" and call.name in ("PutObject", "CopyObject") and s3.error(403, "AccessDenied")
    )
    forge_unseen(world, query, EVIL, STRANGER)
    world.expect(query.key, "forged", action="failed")
    assert world.body(query.key) == EVIL, "removed with no evidence kept"


def test_fault_the_key_changes_during_quarantine(world):
    query = world.query(ago=60)

    def put_the_original_back(call):
        if call.name == "DeleteObject" and world.body(query.key) == EVIL:
            world.results.put(query.key, lines(query.files), ETL)

    world.cloud.before = put_the_original_back
    forge_unseen(world, query, EVIL, STRANGER)
    world.expect_genuine(query)
    assert any("unlisted-writer" in json.dumps(r) for r in world.reports(query.key, "alerts")), (
        "the stranger's write went unreported"
    )


def test_fault_the_reply_to_a_restore_is_lost(world):
    query, lost = sealed(world), []

    def lose_one(call):
        if call.key == query.key and call.name in ("PutObject", "CopyObject") and not lost:
            lost.append(call)
            return s3.error(500, "InternalError")

    world.cloud.after = lose_one
    world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)
    assert all(report["action"] != "failed" for report in world.reports()), (
        "a restore that worked was reported as failed"
    )


def test_fault_the_verdict_topic_is_down(world):
    query = world.query(ago=60)
    world.cloud.before = lambda call: (
        call.name.startswith("Publish") and b"%3Averdicts" in call.request.body and outage(call)
    )
    forge_unseen(world, query, EVIL, STRANGER)
    assert any(report["verdict"] == "forged" for report in world.reports(topic="alerts")), "the alert was held back"
    assert world.dead_letters, "the event was dropped with its report unsent"


def test_fault_a_storm_is_sampled_and_hides_no_forgery(world):
    query = sealed(world)
    for n in range(500):
        world.results.put(f"athena/junk/{n}", b"x", f"{STRANGER}-{n}")
    world.results.put(query.key, EVIL, ANALYST)
    world.drain()
    assert len(world.reports()) <= 2 + 2 * 5, "five writes are reported, and five more if the window turns"
    assert len(world.reports(topic="alerts")) <= 20, f"{len(world.reports(topic='alerts'))} alerts went to people"
    assert any(report.get("more_held_back") for report in world.reports(topic="alerts")), (
        "nothing says that alerts were held back"
    )
    world.expect_forged(query.key, EVIL, restored=query)
