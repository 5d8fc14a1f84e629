"""What `verify` waits for, and its exit status when a fact is late or out of reach."""

import asyncio
import itertools
import json
import uuid

import pytest
from steps import IN_THE_LAKE, LARGE, calls, checks, denial, finding, on, stored

from standin.cloud import outage
from standin.scenes import EVIL, EXTERNAL, forge_unseen, sealed, verify
from standin.wire import Response, Server
from standin.world import ANALYST, ETL, STRANGER, lines

# Longer than `World.cli` allows, so an answer shows that the wait was cut short.
AT_ONCE = ("--json", "--wait", "600")


def test_it_waits_for_the_query_and_then_for_the_seal(world):
    query, looks = world.query(ago=-1.5), itertools.count()
    world.cloud.before = on("GetObject vault/records/", lambda _: next(looks) == 1 and asyncio.to_thread(world.drain))
    assert world.cli("verify", query.id, *AT_ONCE).returncode == 0
    assert stored(world, "seals/")


@pytest.mark.parametrize("by_uri", [False, True])
def test_a_running_query_has_no_answer_yet(world, by_uri):
    query = world.query(ago=-3600, took=3608)
    report = verify(world, f"s3://results/{query.key}" if by_uri else query.id, "untrusted", "cannot-verify", status=75)
    assert report["query"]["state"] == "RUNNING"


@pytest.mark.parametrize("where", ["GetObject results/", "GetObject vault/", "ListObjectsV2 results/"])
@pytest.mark.parametrize(("answer", "status"), [(outage, 75), (denial, 2)])
def test_an_outage_may_pass_and_a_denial_will_not(world, where, answer, status):
    query = sealed(world)
    world.cloud.before = on(where, answer)
    assert "files" not in verify(world, query.id, "untrusted", "cannot-verify", status=status)


def test_a_short_outage_is_waited_out(world):
    query = sealed(world)
    world.cloud.before = on("GetObject results/", outage, times=7)
    assert world.cli("verify", query.id, *AT_ONCE).returncode == 0


@pytest.mark.parametrize("answer", [outage, denial])
def test_a_sealed_manifest_needs_neither_athena_nor_iam(world, answer):
    query = sealed(world)
    world.cloud.before = on(("GetQueryExecution", "ListRoles", "ListUsers"), answer)
    verify(world, query.id, "trusted")


@pytest.mark.parametrize("ago", [60, -3600], ids=["ended", "running"])
def test_a_manifest_outside_the_watch_is_refused_at_once(world, ago):
    query = world.query(folder="elsewhere/tables/", ago=ago, took=3608)
    done = world.cli("verify", query.id, *AT_ONCE)
    assert done.returncode == 1 and "GUARD_WATCH" in finding(json.loads(done.stdout), "cannot-verify")["message"]


def test_an_unknown_query_is_untrusted_at_once(world):
    done = world.cli("verify", str(uuid.uuid4()), *AT_ONCE)
    assert done.returncode == 1 and checks(json.loads(done.stdout)) == {"unknown-query"}


def test_a_failed_query_is_unusable_at_once(world):
    done = world.cli("verify", world.query(state="FAILED").id, *AT_ONCE)
    assert done.returncode == 3 and checks(json.loads(done.stdout)) == {"failed-query"}


@pytest.mark.parametrize(("ago", "status", "status_for_anyone"), [(3500, 75, 75), (3700, 1, 0)])
def test_a_record_is_expected_for_an_hour(world, ago, status, status_for_anyone):
    query = world.query(ago=ago)
    verify(world, query.id, "untrusted", "cannot-verify", status=status)
    assert world.cli("verify", query.id, "--wait", "0", "--writers", "*").returncode == status_for_anyone


def test_a_readers_wider_list_does_not_trust_what_the_guard_refused(world):
    query = world.query(by=ANALYST, data_events=False)
    world.drain()
    assert world.cli("verify", query.id, *AT_ONCE, "--writers", "*").returncode == 1


def test_the_seals_bytes_are_the_sealed_write_whoever_put_them_back(world):
    query = sealed(world, encryption="SSE_KMS")
    forge_unseen(world, query, lines(query.files), STRANGER, sse="aws:kms")
    assert verify(world, query.id, "trusted")["event"]["principal"] == ETL


def test_a_quarantined_manifest_is_never_trusted(world):
    query = world.query(ago=60)
    forge_unseen(world, query, EVIL)
    verify(world, query.id, "untrusted", "foreign-entry", "missing-manifest")
    forge_unseen(world, query, lines(query.files))
    verify(world, query.id, "untrusted", "late-write")


@pytest.mark.parametrize("size", [IN_THE_LAKE, LARGE], ids=["small", "large"])
def test_a_file_swapped_with_its_date_kept_differs_from_the_seal(world, size):
    query = sealed(world, **size)
    world.write(query.files[1], b"16 other bytes..", ETL, at=query.completed - 1)
    assert finding(verify(world, query.id, "untrusted"), "changed-file")["examples"] == [query.files[1]]


def test_a_copy_elsewhere_does_not_change_the_answer_for_the_query(world):
    query = sealed(world)
    world.results.put(f"athena/archive/{query.id}-manifest.csv", lines(query.files), ETL, how="Copy")
    world.drain()
    del world.cloud.queries[query.id]
    assert verify(world, query.id, "trusted")["object"]["key"] == query.key
    verify(world, f"s3://results/athena/archive/{query.id}-manifest.csv", "untrusted", "wrong-location")


def test_with_no_settings_it_goes_where_the_query_points(world):
    query = world.query(EXTERNAL, into="s3://lake/sales/", ago=60)
    for name in [name for name in world.environment if name.startswith("GUARD_")]:
        del world.environment[name]
    verify(world, query.id, "untrusted", "cannot-verify")
    files = verify(world, query.id, "trusted", flags=("--writers", "*"))["files"]
    assert files == [
        {"uri": uri, "etag": world.lake.current(world.locate(uri)[1]).etag, "size": 16} for uri in query.files
    ]


def test_a_sealed_manifest_does_not_wait_for_a_hanging_athena(world):
    query = sealed(world)
    world.cloud.before = hook = on("GetQueryExecution", lambda call: asyncio.sleep(100))
    verify(world, query.id, "trusted")
    assert len(hook.hits) < 5, "Athena was given all its tries"


@pytest.mark.parametrize(("no_proxy", "status"), [("", 75), ("127.0.0.1", 0)])
def test_the_proxy_settings_are_honoured(world, no_proxy, status):
    async def bad_gateway(_):
        return Response(502)

    query, proxy = sealed(world), Server(bad_gateway)
    world.environment.update(HTTP_PROXY=f"http://{proxy.address}", NO_PROXY=no_proxy)
    done = world.cli("verify", query.id, "--wait", "0")
    proxy.close()
    assert done.returncode == status


def test_many_ids_share_one_wait_while_athena_hangs(world):
    """With a wait for each id or each batch, this outlasts the two minutes that `World.cli` allows."""
    ids = [str(uuid.uuid4()) for _ in range(400)]
    world.cloud.before = on(("GetQueryExecution", "BatchGetQueryExecution"), lambda call: asyncio.sleep(200))
    done = world.cli("verify", "-", "--wait", "1", "--json", stdin="\n".join(ids))
    assert done.returncode == 75 and len(done.stdout.splitlines()) == len(ids)


def test_an_id_that_is_given_many_times_is_asked_for_once(world):
    query = sealed(world)
    world.cloud.calls.clear()
    done = world.cli("verify", "-", "--files", stdin=f"{query.id}\n" * 10_000)
    assert done.returncode == 0 and set(done.stdout.split()) == set(query.files)
    assert len(world.cloud.calls) <= 15


def test_a_running_query_has_one_poller_however_often_s3_fails(world):
    query = world.query(ago=-3600, took=3608)
    world.cloud.before = on("GetObject", outage)
    verifier = world.deploy("verify")
    assert verifier.invoke({"query_id": query.uri, "wait": 2}) is None
    polls = len(calls(world, "GetQueryExecution"))
    verifier.invoke({"query_id": world.query(ago=-3600, took=3608).id, "wait": 2})
    later = [call for call in calls(world, "GetQueryExecution")[polls + 1 :] if query.id.encode() in call.request.body]
    assert not later, "a poller outlived its request"
