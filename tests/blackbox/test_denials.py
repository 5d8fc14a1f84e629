"""A denial is retried like an outage, so that a redrive finishes the job once the right is granted."""

import pytest
from steps import IN_THE_LAKE, checks, denial, evidence, exit_status, finding, heal, on, redrive, stored, verdicts

from standin.scenes import EVIL, forge_unseen, sealed, verify
from standin.world import ETL, STRANGER

RIGHTS = {
    "GetQueryExecution": "athena:GetQueryExecution",
    "GetObject results/": "s3:GetObject",
    "ListObjectVersions lake/": "s3:ListBucketVersions",
    "GetBucketOwnershipControls": "s3:GetBucketOwnershipControls",
    "GetObject vault/records/": "s3:GetObject",
    "PutObject vault/records/": "s3:PutObject",
    "PutObject vault/seals/": "s3:PutObject",
    "PutObject vault/engines/": "s3:PutObject",
}


@pytest.mark.parametrize(("where", "right"), RIGHTS.items(), ids=list(RIGHTS))
def test_it_is_reported_on_the_third_delivery_with_what_to_grant_and_a_redrive_ends_in_trust(world, where, right):
    world.cloud.before = on(where, denial)
    query = world.query(**IN_THE_LAKE, ago=60)
    world.deliver()
    world.deliver()
    assert world.queue and not world.reports()
    world.deliver()
    report = world.expect(query.key, "untrusted")
    assert checks(report) == {"cannot-verify"} and right in finding(report, "cannot-verify")["message"]
    assert finding(report, "cannot-verify")["cause"]
    world.drain()
    assert len(world.dead_letters) == 1 and verdicts(world) == {"untrusted"}
    assert len({alert["id"] for alert in world.reports(topic="alerts")}) == 1
    world.expect_genuine(query)

    heal(world)
    redrive(world)
    world.expect(query.key, "trusted")
    verify(world, query.id, "trusted")


def test_a_denial_that_ends_before_the_third_delivery_tells_nobody(world):
    world.cloud.before = on("GetQueryExecution", denial)
    query = world.query(ago=60)
    world.deliver()
    world.deliver()
    heal(world)
    world.drain()
    world.expect_trusted(query)


@pytest.mark.parametrize("where", ["PutObject results/", "PutObject vault/evidence/", "PutObject vault/records/"])
def test_a_restore_that_is_denied_is_reported_as_failed_and_a_redrive_finishes_it(world, where):
    query = sealed(world)
    world.cloud.before = on(where, denial)
    forge_unseen(world, query, EVIL, STRANGER)
    failed = world.expect(query.key, "forged", action="failed")
    assert failed["evidence"] is None or evidence(world, failed) == EVIL
    assert world.body(query.key) == EVIL and len(world.dead_letters) == 1
    assert "restored" not in {report["action"] for report in world.reports()}
    assert "(restored)" not in world.cli("show", query.id).stdout

    heal(world)
    redrive(world)
    world.expect_forged(query.key, EVIL, restored=query)


def test_show_says_that_the_forgery_is_in_place_while_its_restore_fails(world):
    query = sealed(world)
    world.write(query.uri, EVIL, STRANGER)
    world.cloud.before = on("PutObject results/", denial)
    world.deliver()
    page = world.cli("show", query.id).stdout
    assert "still in place" in page and "(restored)" not in page


def test_a_forgery_that_goes_away_by_itself_is_not_reported_as_restored(world):
    query = sealed(world)
    world.write(query.uri, EVIL, STRANGER)
    world.cloud.before = on("PutObject results/", denial)
    world.deliver()
    world.remove(query.uri, ETL)
    heal(world)
    world.drain()
    assert evidence(world, world.expect(query.key, "forged", action="none")) == EVIL
    assert {report["action"] for report in world.reports()} == {"none"}


def test_a_receipt_that_is_denied_is_reported_and_kept_for_a_redrive(world):
    world.cloud.before = on("PutObject vault/receipts/", denial)
    query = world.select(ago=60, metadata=None)
    world.drain()
    assert "s3:PutObject" in finding(world.expect(query.key, "untrusted"), "cannot-verify")["message"]
    assert not stored(world, "receipts/") and exit_status(world, query.id) == 75
    heal(world)
    redrive(world)
    verify(world, query.id, "trusted")


def test_a_forgery_under_a_key_that_the_guard_lacks_is_said_to_have_replaced_the_manifest(world):
    query = sealed(world)
    world.cloud.before = on(("GetObject results/", "HeadObject results/", "CopyObject"), denial)
    forge_unseen(world, query, EVIL, STRANGER, sse="aws:kms")
    subjects = [sent["args"]["Subject"] for sent in world.cloud.published if sent["topic"] == "alerts"]
    assert any("replaced" in subject and "in place" in subject for subject in subjects), subjects
    assert world.body(query.key) == EVIL


def test_a_reader_with_no_rights_gets_a_short_list_of_them_and_no_word_of_tampering(world):
    query = sealed(world)
    world.cloud.before = denial
    done = world.cli("verify", query.id, "--wait", "0")
    said = done.stdout + done.stderr
    assert done.returncode == 2 and "athena:GetQueryExecution" in said, said
    assert max(map(len, said.splitlines())) <= 300 and "untrusted" not in said
