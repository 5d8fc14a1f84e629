"""What is downloaded before the verdict, and how far downloads run ahead of the reader."""

import asyncio

import boto3
import pytest
from botocore.config import Config

import manifest_guard
from sample_results import Rows
from standin import s3
from standin.cloud import json_response
from standin.wire import Response
from standin.world import ANALYST

SQL = "SELECT * FROM orders"
SELECT = {"ctas_approach": False}
MODES = pytest.mark.parametrize(
    "mode",
    [{}, {"workgroup": "enforced"}, {"unload_approach": True, "s3_output": "s3://results/athena/out"}, SELECT],
    ids=["CTAS", "enforced CTAS", "UNLOAD", "SELECT"],
)


@pytest.fixture
def world(unguarded):
    return unguarded


def serve(world, count, rows_a_file=1):
    Rows.of(id=("bigint", list(range(count)))).serve(world.cloud, rows_a_file)


def gets(world):
    return [call for call in world.cloud.calls if call.name == "GetObject"]


def bytes_asked(world):
    ranges = (call.request.headers["range"].removeprefix("bytes=").split("-") for call in gets(world))
    return sum(int(last) + 1 - int(first) for first, last in ranges)


def hold_the_verdict(world, count, then=lambda: None):
    """The function answers only once `count` downloads have been asked for."""

    async def wait():
        while len(gets(world)) < count:
            await asyncio.sleep(0.01)
        then()

    world.cloud.before = lambda call: call.name == "Invoke" and world.cloud.started and asyncio.wait_for(wait(), 20)


@MODES
def test_the_result_and_nothing_else_is_downloaded_while_the_verdict_is_awaited(world, mode):
    serve(world, 3)
    world.write("s3://results/athena/out/p=old/rows", b"old", ANALYST, at=1)
    world.write("s3://results/athena/outside", b"rows", ANALYST)
    hold_the_verdict(world, 1 if mode is SELECT else 3)
    assert list(manifest_guard.read_sql_query(SQL, "sales", **mode).id) == [0, 1, 2]
    query = world.last_query
    assert sorted(f"s3://results/{call.key}" for call in gets(world)) == sorted(query.files or [query.uri])
    assert all("if-match" in call.request.headers for call in gets(world))


def test_early_bytes_that_the_verdict_does_not_name_are_not_used(world):
    def swap(query):
        world.write(query.uri, world.cloud.csv.replace(b"1", b"6"), ANALYST)

    serve(world, 3)
    world.cloud.after_query = swap
    hold_the_verdict(world, 1, then=lambda: world.write(world.last_query.uri, world.cloud.csv, ANALYST))
    assert list(manifest_guard.read_sql_query(SQL, "sales", **SELECT).id) == [0, 1, 2]


def test_nothing_is_parsed_before_the_verdict(world, monkeypatch):
    parsed = []
    monkeypatch.setattr("manifest_guard._downloads.Downloads.parts", lambda *args: parsed.append(args))
    serve(world, 3)
    hold_the_verdict(world, 3)
    world.cloud.Invoke = lambda _: json_response({"verdict": "trusted"})
    with pytest.raises(manifest_guard.Error, match="named no files"):
        manifest_guard.read_sql_query(SQL, "sales")
    assert not parsed


def test_a_huge_planted_file_gets_no_more_than_the_budget(world, monkeypatch):
    monkeypatch.setattr("manifest_guard._downloads._PART", 1000)
    monkeypatch.setattr("manifest_guard._downloads._READ_AHEAD", 5000)
    serve(world, 1)
    world.cloud.after_query = lambda query: world.write(query.files[0].rpartition("/")[0] + "/0", bytes(10**6), ANALYST)
    hold_the_verdict(world, 5)
    assert list(manifest_guard.read_sql_query(SQL, "sales").id) == [0]
    assert bytes_asked(world) == 5000 + len(world.cloud.bodies[0])


def test_an_early_download_that_failed_is_tried_again(world):
    serve(world, 1)
    hold_the_verdict(world, 1)
    world.cloud.after = lambda call: call.name == "GetObject" and len(gets(world)) == 1 and s3.error(404, "NoSuchKey")
    assert list(manifest_guard.read_sql_query(SQL, "sales").id) == [0]
    assert len(gets(world)) == 2


def test_a_body_that_breaks_off_is_asked_for_again(world):
    serve(world, 1)
    files = manifest_guard.verify(world.query(bodies=world.cloud.bodies).id)
    broken = Response(206, b"PAR", {"Content-Length": files[0].size, "Connection": "close"})
    world.cloud.after = lambda call: len(gets(world)) == 1 and broken
    s3_client = boto3.client("s3", config=Config(read_timeout=2))
    assert files[0].open(s3_client).read() == world.cloud.bodies[0]


def test_files_are_downloaded_at_once(world):
    serve(world, 20)
    all_asked = asyncio.Barrier(20)
    world.cloud.before = lambda call: call.name == "GetObject" and asyncio.wait_for(all_asked.wait(), 20)
    assert list(manifest_guard.read_sql_query(SQL, "sales").id) == list(range(20))


@pytest.mark.parametrize("layout", ["small files", "one large file", "CSV"])
def test_with_chunks_downloads_stay_just_ahead_of_the_reader(world, monkeypatch, layout):
    for name in ("_downloads._PART", "_downloads._READ_AHEAD_IN_CHUNKS", "_parquet._WHOLE_FILE"):
        monkeypatch.setattr(f"manifest_guard.{name}", 30_000)
    rows = Rows.of(id=("bigint", list(range(300_000))))
    rows.serve(world.cloud, 3000)
    if layout == "one large file":
        world.cloud.bodies = [rows.parquet(row_group_size=3000)]
    chunks = manifest_guard.read_sql_query(SQL, "sales", chunksize=1000, ctas_approach=layout != "CSV")
    assert list(next(chunks).id) == list(range(1000))
    early = bytes_asked(world)
    assert sum(int(chunk.id.sum()) for chunk in chunks) == sum(range(1000, 300_000))
    assert early < bytes_asked(world) / 8
