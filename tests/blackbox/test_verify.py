"""`manifest-guard verify`, at read time."""

import asyncio

from standin.scenes import EVIL, EXTERNAL, list_the_analyst, sealed, verify
from standin.world import ANALYST, ETL, lines


def test_verify_gives_the_files(world):
    query = sealed(world)
    report = verify(world, query.id, "trusted")
    assert sorted(file["uri"] for file in report["files"]) == sorted(query.files), "the file list is wrong"


def test_verify_outlives_athenas_history(world):
    query = sealed(world)
    del world.cloud.queries[query.id]
    verify(world, f"s3://results/{query.key}", "trusted")
    verify(world, query.id, "trusted")


def test_verify_sees_what_changed_since_the_seal(world):
    query = sealed(world, EXTERNAL, into="s3://lake/sales/")
    world.remove(query.files[0], ETL)
    verify(world, query.id, "unusable", "missing-file")
    world.write(query.files[0], b"16 other bytes..", ETL)
    verify(world, query.id, "untrusted", "changed-file")
    world.results.put(query.key, EVIL, ETL)
    verify(world, query.id, "forged", "replaced")


def test_verify_does_not_trust_an_unknown_writer(world):
    assert verify(world, world.query().id, "untrusted", "cannot-verify", status=75)["retryable"], (
        "not marked as retryable"
    )


def test_verify_lets_the_reader_demand_a_role(world):
    list_the_analyst(world)
    query = sealed(world, by=ANALYST)
    verify(world, query.id, "untrusted", "unlisted-writer", flags=("--writers", "arn:aws:iam::111122223333:role/etl"))


def test_verify_says_what_it_could_not_check(world):
    query = sealed(world, "INSERT INTO t SELECT 1", kind="INSERT", into="s3://lake/sales/")
    assert "completeness" in verify(world, query.id, "trusted")["not_checked"], (
        "an INSERT's completeness cannot be known"
    )


def test_verify_outlives_the_writers_role(world):
    query = sealed(world)
    world.cloud.roles["etl"] = "AROAETLPIPELINE000002"
    verify(world, query.id, "trusted")


def test_fault_a_wrong_setting_is_named(world):
    world.environment["GUARD_MODE"] = "quarantin"
    assert world.function.invoke({"Records": []}) is None and "GUARD_MODE" in world.function.log(), (
        "the guard started, or did not name the setting"
    )
    assert world.cli("verify").returncode == 2, "a usage error must exit with 2"


def test_verify_with_no_deployment(world):
    for name in ("VAULT", "SELF", "ALERT_TOPIC", "VERDICT_TOPIC"):
        del world.environment[f"GUARD_{name}"]
    query, anyone = world.query(ago=60), ("--writers", "*")
    verify(world, query.id, "untrusted", "cannot-verify")
    assert "writer" in verify(world, query.id, "trusted", flags=anyone)["not_checked"], (
        "the unknown writer is not mentioned"
    )
    world.results.put(query.key, lines(query.files[1:]), ETL)
    verify(world, query.id, "forged", "late-write", "omitted-file", flags=anyone)


def test_waiting_for_the_seal_polls_the_record_and_lists_only_twice(world):
    query, loads = world.query(ago=60), []

    def deliver_on_the_fourth_poll(call):
        if call.name == "GetObject" and call.key.startswith("records/"):
            loads.append(call)
            return asyncio.to_thread(world.drain) if len(loads) == 5 else None

    world.cloud.before = deliver_on_the_fourth_poll
    assert world.cli("verify", query.id).returncode == 0
    assert sum(call.name == "GetObject" and call.key == query.key for call in world.cloud.calls) == 3  # one the guard's


def test_show_agrees_with_verify_about_a_swapped_file(world):
    query = sealed(world)
    world.write(query.files[0], b"other rows", ANALYST, notify=False)
    refusal = world.cli("verify", query.id)
    assert refusal.returncode == 1 and "changed-file" in refusal.stdout
    assert "changed-file" in world.cli("show", query.id).stdout
