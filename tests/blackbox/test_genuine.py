"""Ordinary use raises no alert."""

import json
import time
import uuid

from standin import s3
from standin.cloud import USERS, outage
from standin.scenes import EXTERNAL, sealed
from standin.world import ANALYST, ETL


def test_genuine_ctas(world):
    sealed(world)
    assert len(world.reports()) == 1, "a listed writer's data files were reported"


def test_genuine_external_location(world):
    sealed(world, EXTERNAL, into="s3://lake/sales/")


def test_genuine_console_query_with_an_awkward_name(world):
    sealed(world, folder="athena/Q1 + Q2 für Süd/2027/01/01/tables/")


def test_genuine_awkward_partitions(world):
    values = ["New York", "a,b", "a+b", "50%25", "2024-01-01 10%3A00%3A00", "..", "x&y<z>", "trailing "]
    sealed(world, EXTERNAL, into="s3://lake/sales/", names=[f"p={value}/{{engine}}_{{uuid}}" for value in values])


def test_genuine_empty_result(world):
    sealed(world, names=[])


def test_genuine_large_result(world):
    sealed(world, names=[f"day={n % 90}/{{engine}}_{{uuid}}" for n in range(5000)], data_events=False)


def test_genuine_insert_beside_other_queries(world):
    for ago in (900, 61):
        world.query("INSERT INTO t SELECT 1", kind="INSERT", into="s3://lake/sales/", ago=ago)
    sealed(world, "INSERT INTO t SELECT 1", kind="INSERT", into="s3://lake/sales/")


def test_genuine_unload(world):
    sealed(
        world,
        "UNLOAD (SELECT 'TO ''s3://other/''') TO 's3://lake/out/' WITH (format = 'JSON')",
        kind="UNLOAD",
        into="s3://lake/out/",
    )


def test_genuine_ctas_then_insert(world):
    query = world.query(EXTERNAL, into="s3://lake/sales/", ago=12)
    world.query("INSERT INTO t SELECT 1", kind="INSERT", into="s3://lake/sales/", ago=8, took=2)
    world.drain()
    world.expect_trusted(query)


def test_genuine_while_the_query_still_runs(world):
    query = world.query(ago=-1.5)
    world.drain()
    world.expect_trusted(query)
    assert world.cloud.published[0]["at"] >= query.completed, "trusted before the query completed"


def test_genuine_after_a_long_wait_and_one_failure(world):
    query = world.query(ago=-3600, took=3608, data_events=False)
    for _ in range(3):
        world.deliver()
    assert world.queue and not world.reports(), "a query that still runs was judged, or its event dropped"
    query.completed = time.time()
    world.cloud.before = lambda call: call.name == "ListObjectsV2" and outage(call)
    world.deliver()
    world.cloud.before = lambda call: None
    world.drain()
    world.expect_trusted(query)


def test_genuine_bare_or_through_sns(world):
    bare, relayed = world.query(data_events=False), world.query(data_events=False)
    assert world.function.invoke(json.loads(world.queue.pop(0)["body"])) is not None, "a bare S3 event failed"
    world.send(
        json.dumps(
            {
                "Type": "Notification",
                "MessageId": "1",
                "TopicArn": "arn:aws:sns:us-east-1:111122223333:s3",
                "Message": world.queue.pop()["body"],
                "Timestamp": s3.iso(time.time()),
            }
        )
    )
    world.drain()
    world.expect_trusted(bare)
    world.expect_trusted(relayed)


def test_genuine_role_created_again(world):
    sealed(world)
    world.cloud.roles["etl"] = "AROAETLPIPELINE000002"
    sealed(world, by="AWS:AROAETLPIPELINE000002:nightly")


def test_genuine_event_delivered_twice(world):
    query = world.query()
    world.queue += [{**message, "id": str(uuid.uuid4())} for message in world.queue]
    world.drain()
    world.expect_trusted(query)
    assert len({report["id"] for report in world.reports()}) == 1, "duplicates have different ids"


def test_genuine_with_settings_as_people_type_them(world):
    world.environment.update(
        GUARD_WATCH=" results/athena ",
        GUARD_MODE="Quarantine",
        GUARD_WRITERS="arn:aws:iam::111122223333:role/et* , arn:aws:iam::111122223333:user/alice,",
    )
    sealed(world)
    sealed(world, by=f"AWS:{USERS['alice']}")


def test_routine_reader_cleans_up(world):
    query = world.query()
    for uri in [*query.files, f"s3://results/{query.key}"]:
        world.remove(uri, ETL)
    world.drain()
    world.expect(query.key, "unusable", "missing-manifest")
    world.expect_quiet()


def test_routine_failed_query(world):
    query = world.query(state="FAILED")
    world.remove(query.files[0], ETL)
    world.drain()
    world.expect(query.key, "unusable", "failed-query")
    world.expect_quiet()
    world.expect_genuine(query)


def test_routine_select_results_of_anyone(world):
    for suffix in (".csv", ".csv.metadata", ".txt"):
        world.results.put(f"athena/{uuid.uuid4()}{suffix}", b"rows", ANALYST)
    world.drain()
    assert not world.reports(), "a SELECT's result was reported"


def test_routine_lifecycle_and_test_events(world):
    world.send(
        json.dumps({"Service": "Amazon S3", "Event": "s3:TestEvent", "Time": s3.iso(time.time()), "Bucket": "results"})
    )
    world.results.delete(f"athena/{uuid.uuid4()}-manifest.csv", "s3.amazonaws.com", name="LifecycleExpiration:Delete")
    world.drain()
    world.expect_quiet()
