"""A versioned bucket, where deleting a version can expose an older one."""

import json

import pytest
from steps import calls, denial, edit_event, evidence, on

from standin import s3
from standin.scenes import EVIL, forge_unseen, sealed, verify
from standin.world import ETL, STRANGER, lines


@pytest.fixture(autouse=True)
def versioned(world):
    world.results.versioned = True


def test_deleting_the_restored_version_exposes_the_forgery_to_a_second_look(world):
    query = sealed(world)
    forge_unseen(world, query, EVIL, STRANGER)
    world.results.delete(query.key, ETL, world.results.current(query.key).id)
    world.drain()
    world.expect_genuine(query)
    assert all("versionId" not in call.request.query for call in calls(world, "DeleteObject"))


def test_deleting_the_quarantines_marker_exposes_the_forgery_to_a_second_look(world):
    query = world.query(ago=60)
    forge_unseen(world, query, EVIL, STRANGER)
    world.results.delete(query.key, ETL, world.results.versions[query.key][-1].id)
    world.drain()
    assert world.body(query.key) is None


def test_deleting_athenas_version_exposes_what_a_stranger_wrote_first(world):
    query = world.query(ago=60, data_events=False)
    world.queue.clear()
    world.results.put(query.key, EVIL, STRANGER, at=query.completed - 3)
    genuine = world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.05)
    world.drain()
    world.results.delete(query.key, ETL, genuine.id)
    world.drain()
    assert world.cli("verify", query.id, "--wait", "0").returncode == 1
    assert any("replaced" in json.dumps(alert["findings"]) for alert in world.reports(topic="alerts"))


def test_deleting_an_old_version_under_a_seal_is_quiet(world):
    query = world.query(ago=60)
    old = world.results.current(query.key)
    world.results.put(query.key, lines(query.files), ETL, at=query.completed - 0.01)
    world.drain()
    world.results.delete(query.key, ETL, old.id)
    world.drain()
    world.expect_trusted(query)


def test_a_superseded_version_that_is_gone_is_reported_without_evidence(world):
    query = sealed(world)
    world.results.delete(query.key, ETL, world.results.put(query.key, EVIL, STRANGER).id)
    world.drain()
    assert world.expect(query.key, "untrusted", "unlisted-writer")["evidence"] is None
    verify(world, query.id, "trusted")


def test_a_copy_that_fails_inside_a_200_is_no_evidence(world):
    query = sealed(world)
    world.results.put(query.key, EVIL, STRANGER)
    world.results.delete(query.key, ETL)
    world.cloud.before = on("CopyObject", lambda call: s3.error(200, "InternalError"), times=4)
    world.drain()
    assert evidence(world, world.expect(query.key, "untrusted", "unlisted-writer", "late-write")) == EVIL


def test_cleaning_up_a_manifest_from_before_the_guard_is_quiet(world):
    query = world.query(ago=60)
    world.queue.clear()
    world.results.delete(query.key, ETL, world.results.current(query.key).id)
    world.drain()
    world.expect_quiet()


def test_with_versioning_suspended_a_later_write_is_not_taken_for_evidence(world):
    world.results.versioned = False
    query = sealed(world)
    forged = world.results.put(query.key, EVIL, STRANGER)
    world.results.put(query.key, lines(query.files), ETL)
    for message in world.queue:
        edit_event(message, lambda event: event["s3"]["object"].update(versionId="null"))
    world.drain()
    [report] = [alert for alert in world.reports(topic="alerts") if alert["object"]["etag"] == forged.etag]
    assert report["evidence"] is None


def test_an_old_version_that_cannot_be_copied_does_not_stop_a_restore(world):
    query = sealed(world)
    world.results.put(query.key, EVIL * 2, STRANGER)
    world.results.put(query.key, EVIL, STRANGER)
    world.cloud.before = on("CopyObject", denial)
    world.drain()
    world.expect_forged(query.key, EVIL, restored=query)
