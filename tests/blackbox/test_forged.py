"""Forgeries are undone."""

import json
import random
import time
import uuid

from standin import s3
from standin.scenes import EVIL, EXTERNAL, forge_unseen, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, engine_id, lines


def test_forged_after_the_seal_by_the_listed_role(world):
    query = sealed(world, encryption="SSE_KMS")
    world.results.put(query.key, lines(query.files[1:]), ETL)
    world.drain()
    world.expect_forged(query.key, lines(query.files[1:]), "replaced", "late-write", "omitted-file", restored=query)
    restored = world.results.current(query.key)
    assert (restored.sse, restored.kms_key) == ("aws:kms", s3.KMS_KEY), (
        "the restored manifest lost its encryption or its key"
    )
    assert len(world.reports(topic="alerts")) == 1, "one forgery, several alerts"
    verify(world, query.id, "trusted")


def test_forged_a_second_after_completion_with_a_well_named_file(world):
    query = sealed(world, EXTERNAL, into="s3://lake/sales/")
    extra = query.files[0][:-4] + "0000"
    world.write(extra, b"rows", ETL, at=query.completed + 0.5)
    world.results.put(query.key, lines([*query.files, extra]), ETL, at=query.completed + 1)
    world.drain()
    world.expect_forged(query.key, lines([*query.files, extra]), "overwritten", "foreign-entry", restored=query)


def test_forged_alert_suits_filters_and_email(world):
    query = world.query(ago=60)
    forge_unseen(world, query, EVIL, STRANGER)
    for sent in world.cloud.published:
        values = {value for name, value in sent["args"].items() if name.endswith("StringValue")}
        assert {"forged", "critical"} <= values, f"{sent['topic']}: the attributes are {values}"
    email = json.loads(next(sent for sent in world.cloud.published if sent["topic"] == "alerts")["args"]["Message"])[
        "email"
    ]
    assert query.key in email and not email.startswith("{"), "the email is no readable text"


def test_forged_twice_on_a_versioned_bucket(world):
    world.results.versioned = True
    query = sealed(world)
    world.results.put(query.key, EVIL * 2, STRANGER)
    world.results.put(query.key, EVIL, STRANGER)
    world.queue.reverse()
    world.drain(count=1)
    world.expect_forged(query.key, EVIL, "replaced", restored=query)


def test_forged_before_the_guard_saw_the_original(world):
    query = world.query(ago=60)
    world.results.put(query.key, lines(query.files[:1]), ETL)
    world.drain()
    world.expect_forged(query.key, lines(query.files[:1]), "overwritten", "omitted-file")


def test_forged_after_a_copy_of_the_genuine_bytes_in_either_order(world):
    for flip in (False, True):
        query = world.query(ago=60, data_events=False)
        world.results.put(query.key, lines(query.files), STRANGER)
        if flip:
            world.queue.reverse()
        world.drain(count=1)
        world.expect(query.key, "untrusted", "unlisted-writer")
        world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)


def test_forged_emptied(world):
    query = world.query(ago=60)
    world.expect_forged(query.key, forge_unseen(world, query, b""), "late-write", "omitted-file")


def test_forged_with_another_querys_files(world):
    older, query = world.query(ago=900), world.query()
    world.expect_forged(
        query.key, forge_unseen(world, query, lines(older.files), ANALYST), "foreign-entry", "omitted-file"
    )


def test_forged_with_a_lookalike_prefix(world):
    query = world.query(EXTERNAL, into="s3://lake/sales/", ago=60)
    extra = query.files[0].replace("/sales/", "/sales-x/")
    world.write(extra, b"rows", ETL, at=query.completed - 1)
    world.expect_forged(query.key, forge_unseen(world, query, lines([*query.files, extra])), "foreign-entry")


def test_forged_with_a_file_added_later(world):
    query = world.query(EXTERNAL, into="s3://lake/sales/", ago=60)
    extra = f"s3://lake/sales/{engine_id(time.time())}_{uuid.uuid4()}"
    world.write(extra, b"rows", ETL)
    world.expect_forged(query.key, forge_unseen(world, query, lines([*query.files, extra])), "foreign-entry")


def test_forged_with_a_duplicate(world):
    query = world.query(ago=60)
    world.expect_forged(query.key, forge_unseen(world, query, lines(query.files + query.files[:1])), "duplicate-entry")


def test_forged_with_noise(world):
    query = world.query(ago=60)
    world.expect_forged(query.key, forge_unseen(world, query, random.randbytes(1 << 20)), "malformed")


def test_forged_with_too_much_to_report(world):
    query = world.query(ago=60, folder="athena/" + "ü" * 300 + "\n/")
    body = lines(f"s3://other/{'é' * 490}{n}" for n in range(5000))
    world.expect_forged(query.key, forge_unseen(world, query, body), "foreign-entry")


def test_forged_in_alert_mode(world):
    world.environment["GUARD_MODE"] = "alert"
    query = sealed(world)
    world.results.put(query.key, EVIL, STRANGER)
    world.drain()
    world.expect(query.key, "forged", "replaced")
    assert world.body(query.key) == EVIL, "alert mode changed the bucket"
