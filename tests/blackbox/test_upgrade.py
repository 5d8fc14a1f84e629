"""An upgrade from the previous release with events in flight, and a rollback. `make previous` builds that release."""

import json
from pathlib import Path

import pytest
from steps import IN_THE_LAKE, INSERT, LARGE, UNPROVEN, as_stored, evidence, finding, heal, on, redrive, stored

from standin.cloud import outage
from standin.scenes import EVIL, forge_unseen, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, lines

PREVIOUS = Path(__file__).parents[2] / ".tools/previous/manifest-guard-lambda"


@pytest.fixture(autouse=True)
def the_previous_releases_alerts_are_not_held_to_todays_schema(world):
    yield
    sent = world.cloud.published
    sent[:] = [message for message in sent if message["topic"] != "alerts" or "type" in json.loads(message["message"])]


def deploy(world, command):
    world.function.stop()
    world.function = world.instance(command)


def deploy_the_previous_release(world):
    assert PREVIOUS.is_file(), "run `make previous`"
    deploy(world, [str(PREVIOUS)])


def upgrade(world):
    deploy(world, world.handler)


def formats(world):
    return {json.loads(record)["format"] for record in stored(world, "records/").values()}


def die_at(world, moment, where):
    """Has the guard take one batch, and kills it just before or just after S3 or SNS has served that call."""

    def kill(call):
        world.function.kill()
        return outage(call)

    hook = on(where, kill)
    setattr(world.cloud, moment, hook)
    world.deliver()
    heal(world)
    assert hook.hits and world.queue, "the guard did not get that far"


def assert_each_report_is_true(world):
    changes = [(call.name, call.key) for call in world.cloud.calls if call.bucket == "results"]
    filed = [json.loads(body) for body in stored(world, "reports/").values()]
    for report in world.reports() + world.reports(topic="alerts") + filed:
        key = report["object"]["key"]
        if report["action"] == "restored":
            assert world.results.current(key).principal.endswith(":manifest-guard") and world.body(key) != EVIL, report
        if report["action"] == "quarantined":
            assert ("DeleteObject", key) in changes and world.body(key) is None, report
        if report["evidence"]:
            assert evidence(world, report) == EVIL, report
        if report["seal"]:
            assert all(world.vault.current(report["seal"][part]) for part in ("manifest_key", "files_key")), report


@pytest.mark.parametrize(
    "statement",
    [{}, {"encryption": "SSE_KMS"}, IN_THE_LAKE, INSERT, LARGE],
    ids=["CTAS", "KMS", "lake", "INSERT", "large"],
)
def test_a_format_1_seal_verifies_as_unproven_and_restores(world, statement):
    deploy_the_previous_release(world)
    query = sealed(world, **statement)
    assert formats(world) == {1}
    upgrade(world)

    for _ in ("as the previous release left it", "after this one has written the record"):
        refusal = verify(world, query.id, "untrusted", "cannot-verify")
        assert "--allow-unproven-files" in finding(refusal, "cannot-verify")["message"]
        report = verify(world, query.id, "trusted", flags=UNPROVEN)
        assert report["files"] == as_stored(world, query.files) and "file-writers" in report["not_checked"]
        world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)
    assert formats(world) == {2}


def test_a_mark_of_the_previous_release_still_counts_against_the_files(world):
    deploy_the_previous_release(world)
    before_the_seal = world.query(ago=60)
    slow = world.hold("-manifest.csv")
    after_the_seal = world.query(ago=60)
    for query in (before_the_seal, after_the_seal):
        world.write(query.files[0], b"other rows", STRANGER, at=query.completed - 0.1)
    swaps = world.hold(STRANGER)
    world.drain()
    world.release(swaps)
    assert len(stored(world, "touched/")) == 2

    upgrade(world)
    world.release(slow)
    for query in (before_the_seal, after_the_seal):
        verify(world, query.id, "untrusted", "changed-file", flags=UNPROVEN)


def test_the_previous_releases_reports_and_evidence_show(world, tmp_path):
    deploy_the_previous_release(world)
    restored, removed = sealed(world), world.query(ago=60)
    for query in (removed, restored):
        forge_unseen(world, query, EVIL, STRANGER)
    sent = {report["id"]: report for report in world.reports()}
    upgrade(world)

    listed = map(json.loads, world.cli("reports", "--json", "--since", "2d").stdout.splitlines())
    assert {report["id"]: report for report in listed} == sent
    for query, action in ((restored, "restored"), (removed, "quarantined")):
        report = world.expect(query.key, "forged", action=action)
        for target in (report["id"], query.id):
            done = world.cli("show", target)
            assert done.returncode == 0 and action in done.stdout and "s3://other/evil.parquet" in done.stdout, done


@pytest.mark.parametrize("size", [{}, LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    ("moment", "where"),
    [
        ("before", "PutObject vault/records/"),
        ("after", "PutObject vault/records/"),
        ("before", "PutObject vault/seals/"),
        ("before", "Publish"),
    ],
)
def test_a_seal_that_was_under_way_is_finished(world, size, moment, where):
    deploy_the_previous_release(world)
    query = world.query(**size, ago=60)
    die_at(world, moment, where)
    upgrade(world)
    world.drain()

    world.expect_trusted(query)
    assert verify(world, query.id, "trusted", flags=UNPROVEN)["files"] == as_stored(world, query.files)
    world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)
    assert_each_report_is_true(world)


UNDOING = [
    ("before", "PutObject vault/records/"),
    ("after", "PutObject vault/records/"),
    ("before", "PutObject vault/evidence/"),
    ("before", ("PutObject results/", "DeleteObject results/")),
    ("after", ("PutObject results/", "DeleteObject results/")),
]


@pytest.mark.parametrize("is_sealed", [True, False], ids=["restore", "removal"])
@pytest.mark.parametrize(("moment", "where"), UNDOING, ids=str)
def test_an_undoing_that_was_under_way_is_finished_and_told(world, is_sealed, moment, where):
    deploy_the_previous_release(world)
    query = sealed(world) if is_sealed else world.query(ago=60)
    world.queue.clear()
    world.write(query.uri, EVIL, STRANGER)
    die_at(world, moment, where)
    upgrade(world)
    world.drain()

    world.expect_forged(query.key, EVIL, restored=query if is_sealed else None)
    assert_each_report_is_true(world)
    assert not world.dead_letters


@pytest.mark.parametrize("meanwhile", ["the forger deletes it", "the mode becomes alert"])
def test_a_restore_that_the_previous_release_only_planned_is_not_claimed(world, meanwhile):
    deploy_the_previous_release(world)
    query = sealed(world)
    world.write(query.uri, EVIL, STRANGER)
    die_at(world, "before", "PutObject results/")
    assert b'"restored"' in b"".join(stored(world, "records/").values())
    if meanwhile == "the forger deletes it":
        world.remove(query.uri, STRANGER)
    else:
        world.environment["GUARD_MODE"] = "alert"
    upgrade(world)
    assert "(restored)" not in world.cli("show", query.id).stdout
    world.drain()

    assert evidence(world, world.expect(query.key, "forged", action="none")) == EVIL
    assert_each_report_is_true(world)


def test_after_a_rollback_new_records_are_left_alone_and_no_longer_defend_their_manifests(world):
    deploy_the_previous_release(world)
    untouched = sealed(world)
    upgrade(world)
    query = sealed(world)
    record = stored(world, f"records/{query.id}")

    deploy_the_previous_release(world)
    world.expect_forged(untouched.key, forge_unseen(world, untouched, EVIL, STRANGER), restored=untouched)
    forge_unseen(world, query, EVIL, ANALYST)
    alert = world.expect(query.key, "forged", "cannot-verify", action="failed")
    assert "upgrade manifest-guard" in finding(alert, "cannot-verify")["message"]
    assert world.body(query.key) == EVIL and stored(world, f"records/{query.id}") == record
    assert not world.dead_letters, "the event is spent, so a second upgrade alone does not undo that forgery"

    upgrade(world)
    verify(world, query.id, "forged", "replaced")
    world.write(query.uri, EVIL, ETL)
    redrive(world)
    assert world.body(query.key) == lines(query.files)
