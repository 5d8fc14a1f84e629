"""What `alert`, `quarantine` and `strict` each touch, and the settings that stop start-up."""

import pytest
from steps import checks, evidence, stored

from standin.scenes import EVIL, EXTERNAL, forge_unseen, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, lines


def test_alert_mode_keeps_evidence_and_verify_refuses(world):
    world.environment["GUARD_MODE"] = "ALERT"
    query = world.query(ago=60)
    forge_unseen(world, query, EVIL)
    assert evidence(world, world.expect(query.key, "forged")) == world.body(query.key) == EVIL
    verify(world, query.id, "forged")


@pytest.mark.parametrize("mode", ["quarantine", "strict"])
def test_the_same_files_in_another_order_are_left_in_place(world, mode):
    world.environment["GUARD_MODE"] = mode
    query = sealed(world)
    body = forge_unseen(world, query, lines(reversed(query.files)), STRANGER)
    world.expect(query.key, "untrusted", "replaced")
    assert world.body(query.key) == body
    verify(world, query.id, "untrusted", "replaced")


def test_strict_mode_removes_an_unlisted_roles_own_manifest(world):
    world.environment["GUARD_MODE"] = "strict"
    query = world.query(by=ANALYST)
    world.drain()
    report = world.expect(query.key, "untrusted", "unlisted-writer", action="quarantined")
    assert evidence(world, report) == lines(query.files) and world.body(query.key) is None


def test_strict_mode_needs_an_origin_finding(world):
    world.environment["GUARD_MODE"] = "strict"
    query = world.query(EXTERNAL, into="s3://lake/sales/", ago=60)
    world.write(query.files[0] + "-2", b"rows", ETL, at=query.completed - 1)
    world.drain()
    world.expect(query.key, "untrusted", "omitted-file")
    world.expect_genuine(query)


def test_strict_mode_spares_a_file_that_is_only_named_like_a_manifest(world):
    world.environment["GUARD_MODE"] = "strict"
    world.results.put("athena/shipping-manifest.csv", EVIL, STRANGER)
    world.drain()
    world.expect("athena/shipping-manifest.csv", "untrusted", "unknown-query")
    assert world.body("athena/shipping-manifest.csv") == EVIL


def test_a_wrong_allow_list_removes_nothing(world):
    world.environment.update(GUARD_WRITERS="AROANOBODY00000000000", GUARD_WORKGROUPS="other")
    query = world.query(ago=60)
    forge_unseen(world, query, lines(query.files), at=query.completed + 0.5)
    assert checks(world.expect(query.key, "untrusted")) == {"unlisted-writer", "unlisted-workgroup"}
    world.expect_genuine(query)
    assert not stored(world, "seals/")


def test_several_prefixes_and_workgroups_as_people_type_them(world):
    world.environment.update(
        GUARD_WATCH=",s3://results/athena/a , results/athena/b/,",
        GUARD_DATA_LOCATIONS=" lake ",
        GUARD_WORKGROUPS="etl , primary,",
        GUARD_READERS=" ",
    )
    sealed(world, EXTERNAL, into="s3://lake/sales/", folder="athena/b/tables/")
    world.query(folder="athena/ab/tables/", by=STRANGER)
    world.drain()
    assert len(world.reports()) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WATCH", " , "),
        ("WATCH", "s3://results/athena/*"),
        ("WATCH", "s3://results/a/ s3://results/b/"),
        ("DATA_LOCATIONS", "arn:aws:s3:::lake"),
        ("WRITERS", ""),
        ("WRITERS", "etl"),
        ("WRITERS", "arn:aws:sts::111122223333:assumed-role/etl/nightly"),
        ("READERS", "role/reader"),
        ("WORKGROUPS", "etl;adhoc"),
        ("OWNER", "11112222333"),
        ("SELF", "arn:aws:iam::111122223333:role/manifest-guard"),
        ("VAULT", "s3://vault/prefix"),
        ("ALERT_TOPIC", "alerts"),
        ("VERDICT_TOPIC", ""),
        ("DATA_LOCATIONS", "s3://lake/=44445555"),
        ("LOG_LEVEL", "loud"),
    ],
)
def test_a_mistake_stops_start_up_and_is_named(world, name, value):
    world.environment[f"GUARD_{name}"] = value
    assert world.function.invoke({"Records": []}) is None
    assert f"GUARD_{name}" in world.function.log()
