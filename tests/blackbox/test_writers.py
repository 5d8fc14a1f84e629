"""Who counts as a listed writer, and what happens when IAM cannot say."""

import asyncio

import pytest
from steps import calls, checks, denial, finding, heal, on, redrive

from standin.cloud import ROLES, USERS, outage, query_response
from standin.scenes import EVIL, forge_unseen, list_the_analyst, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, lines

IAM = ("ListRoles", "ListUsers")
RECREATED = "AROAETLPIPELINE000002"


def found(world):
    return {check for report in world.reports() for check in checks(report)}


def test_iams_outage_makes_nobody_a_stranger_even_in_strict_mode(world):
    world.environment["GUARD_MODE"] = "strict"
    world.cloud.before = on(IAM, outage)
    query = world.query(data_events=False)
    world.drain()
    assert found(world) == {"cannot-verify"}
    heal(world)
    redrive(world)
    world.expect(query.key, "trusted")
    world.expect_genuine(query)


def test_iams_denial_makes_nobody_a_stranger_even_in_strict_mode(world):
    world.environment["GUARD_MODE"] = "strict"
    world.cloud.before = on(IAM, denial)
    query = world.query()
    world.drain()
    assert "iam:ListRoles" in finding(world.expect(query.key, "untrusted"), "cannot-verify")["message"]
    assert found(world) == {"cannot-verify"} and world.dead_letters
    world.expect_genuine(query)


def test_a_known_writer_needs_no_iam(world):
    sealed(world)
    world.cloud.before = on(IAM, outage)
    sealed(world)


@pytest.mark.parametrize("writers", [ROLES["etl"], "*"])
@pytest.mark.parametrize("answer", [outage, denial])
def test_a_list_without_arns_needs_no_iam(world, writers, answer):
    world.environment["GUARD_WRITERS"] = writers
    world.cloud.before = on(IAM, answer)
    sealed(world)


def test_a_listed_writers_files_and_deletions_cost_no_call(world):
    query = sealed(world)
    before = len(world.cloud.calls)
    world.results.put("athena/tables/seed.csv", b"rows", ETL)
    world.remove(query.files[0], ETL)
    world.results.delete(query.key, ETL)
    world.drain()
    assert not world.cloud.calls[before:]
    assert len(world.reports()) == 1


def test_a_stream_of_strangers_neither_floods_iam_nor_makes_a_new_role_one(world):
    for n in range(150):
        world.results.put(f"athena/junk/{n}", b"x", f"AWS:AROASTRANGER{n:09}:x")
    for _ in range(150):
        world.deliver(1)
    assert len(calls(world, "ListRoles")) < 100
    world.queue.clear()
    world.cloud.roles["etl"] = RECREATED
    query = world.query(by=f"AWS:{RECREATED}:nightly", data_events=False)
    world.deliver()
    assert world.queue or world.reports(query.key)
    assert not world.reports(query.key, "alerts")


def test_a_burst_of_new_roles_is_trusted_at_once(world):
    world.environment["GUARD_WRITERS"] = "arn:aws:iam::111122223333:role/job-*"
    for n in range(12):
        world.cloud.roles[f"job-{n}"] = role = f"AROAJOB{n:014}"
        sealed(world, by=f"AWS:{role}:run")


def test_a_role_on_iams_last_page_is_found(world):
    def first_page(call):
        if b"Marker" not in call.request.body:
            return query_response("ListRoles", "<Roles/><IsTruncated>true</IsTruncated><Marker>more</Marker>")

    world.cloud.before = on("ListRoles", first_page)
    sealed(world)


def test_a_wildcard_covers_an_sso_roles_path(world):
    world.environment["GUARD_WRITERS"] = "arn:aws:iam::111122223333:role/aws-reserved/*/AWSReservedSSO_Data_*"
    world.cloud.roles["aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_Data_0a1b"] = RECREATED
    sealed(world, by=f"AWS:{RECREATED}:sam@example.com")


def test_a_user_is_known_by_a_bare_id(world):
    world.environment["GUARD_WRITERS"] = "arn:aws:iam::111122223333:user/alice"
    sealed(world, by=USERS["alice"])


@pytest.mark.parametrize(
    "principal",
    [
        f"AWS:{ROLES['analyst']}:{ROLES['etl']}",
        f"AWS:{ROLES['analyst']}:{ROLES['manifest-guard']}",
        f"AWS:{ROLES['manifest-guard']}0:manifest-guard",
        "A3NL1KOZZKExample",
        "Anonymous",
    ],
)
def test_only_the_unique_id_counts(world, principal):
    query = world.query(by=principal, data_events=False)
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"unlisted-writer"}


def test_a_prefix_does_not_cover_its_lookalike(world):
    world.environment["GUARD_WRITERS"] += ",results/athena/adhoc=arn:aws:iam::111122223333:role/analyst"
    query = world.query(folder="athena/adhoc-2/tables/", by=ANALYST)
    world.drain()
    world.expect(query.key, "untrusted", "unlisted-writer")


def test_a_prefix_and_a_role_may_hold_an_equals_sign(world):
    world.environment["GUARD_WRITERS"] = "s3://results/athena/team=a/=arn:aws:iam::111122223333:role/team=a"
    world.cloud.roles["team=a"] = RECREATED
    sealed(world, folder="athena/team=a/tables/", by=f"AWS:{RECREATED}:run")


def test_a_new_instance_defends_the_seal_of_a_deleted_role(world):
    query = sealed(world)
    world.function.stop()
    del world.cloud.roles["etl"]
    world.expect_forged(query.key, forge_unseen(world, query, EVIL, STRANGER), restored=query)


@pytest.mark.parametrize("rival", [ANALYST, ETL + "-2"])
def test_another_listed_session_before_completion_is_a_second_writer(world, rival):
    list_the_analyst(world)
    query = world.query(ago=60, data_events=False)
    world.results.put(query.key, lines(reversed(query.files)), rival, at=query.completed - 0.01)
    world.drain(count=1)
    world.expect(query.key, "untrusted", "second-writer")
    verify(world, query.id, "untrusted", "second-writer")


def test_a_list_without_arns_does_not_wait_for_a_hanging_iam(world):
    world.environment["GUARD_WRITERS"] = ROLES["etl"]
    world.cloud.before = hook = on(IAM, lambda call: asyncio.sleep(100))
    sealed(world)
    assert len(hook.hits) <= 3, "IAM was given all its tries, beyond the one at start-up"
