"""`verify`, `File` and `read_parquet`."""

import asyncio
import json
import pickle
import uuid

import awswrangler as wr
import boto3
import pyarrow.parquet
import pytest

import manifest_guard
from sample_orders import orders
from standin.cloud import json_response
from standin.scenes import EVIL, EXTERNAL, list_the_analyst, sealed
from standin.wire import Response
from standin.world import ACCOUNT, ANALYST, ETL


def test_it_returns_the_files_and_the_report(world):
    query = sealed(world, names=["p=a b+%3A?#ü/{engine}_{uuid}", "p=../{engine}_{uuid}"])
    files = manifest_guard.verify(query.id)
    assert [file.uri for file in files] == query.files
    assert files.report["verdict"] == "trusted"
    for file in files:
        stored = world.results.current(file.key)
        assert (file.bucket, file.etag, file.size) == ("results", stored.etag, 16)
        assert file.open().read() == stored.body
    assert manifest_guard.verify(f"s3://results/{query.key}") == files
    assert manifest_guard.verify(uuid.UUID(query.id)) == files
    assert pickle.loads(pickle.dumps(files)).report == files.report


def test_an_empty_result_has_no_files(world):
    assert manifest_guard.verify(sealed(world, names=[]).id) == []


def test_a_list_too_long_for_the_reply_comes_from_the_vault(world):
    query = sealed(world, EXTERNAL, into="s3://lake/sales/", names=["{engine}_{uuid}"] * 2000)
    files = manifest_guard.verify(query.id)
    assert "files" not in files.report
    assert [file.uri for file in files] == query.files
    assert files[-1].open().read() == world.lake.current(files[-1].key).body


def test_open_refuses_a_file_that_changed_or_went(world):
    changed, gone, _ = manifest_guard.verify(sealed(world).id)
    world.write(changed.uri, b"16 other bytes..", ETL)
    world.remove(gone.uri, ETL)
    with pytest.raises(manifest_guard.FileChanged):
        changed.open()
    with pytest.raises(manifest_guard.FileMissing):
        gone.open()


def test_a_forgery_is_untrusted_and_the_error_survives_pickling(world):
    query = sealed(world)
    world.results.put(query.key, EVIL, ANALYST)
    with pytest.raises(manifest_guard.Untrusted, match=f"{query.id} is forged: .*foreign-entry") as refusal:
        manifest_guard.verify(query.id)
    assert pickle.loads(pickle.dumps(refusal.value)).report["verdict"] == "forged"


def test_a_strangers_key_cannot_steer_the_terminal():
    assert str(manifest_guard.FileChanged("s3://b/ü\x1b[2J\n")) == r"s3://b/ü\x1b[2J\n"


def test_a_failed_query_is_unusable(world):
    with pytest.raises(manifest_guard.Unusable, match="failed-query"):
        manifest_guard.verify(world.query(state="FAILED").id)


def test_an_unsealed_manifest_is_pending(world):
    with pytest.raises(manifest_guard.Pending) as refusal:
        manifest_guard.verify(world.query().id, wait=0)
    assert refusal.value.report["retryable"]


def test_it_asks_again_when_its_wait_outlasts_the_functions_timeout(world):
    world.verifier.timeout = 8
    query = world.query()
    pending = []

    def seal_after_the_first_answer(call):
        if call.name == "Invoke":
            pending.append(call)
            if len(pending) == 2:
                return asyncio.to_thread(world.drain)

    world.cloud.before = seal_after_the_first_answer
    assert len(manifest_guard.verify(query.id, wait=600)) == 3
    assert len(pending) == 2


def test_a_selects_result_is_its_one_file(world):
    query = world.select()
    world.drain()
    (file,) = manifest_guard.verify(query.id, own_query=True)
    assert (file.uri, file.open().read()) == (query.uri, world.body(query.key))


def test_allow_no_manifest(world):
    query = world.select("MERGE INTO t USING u ON 1 = 1", kind="MERGE", body=None)
    world.drain()
    assert manifest_guard.verify(query.id, allow_no_manifest=True) == []
    with pytest.raises(manifest_guard.Unusable):
        manifest_guard.verify(query.id)


def test_own_query_refuses_the_result_of_another_session(world):
    query = sealed(world, by=ETL.replace("nightly", "weekly"))
    assert manifest_guard.verify(query.id)
    with pytest.raises(manifest_guard.Untrusted):
        manifest_guard.verify(query.id, own_query=True)


def test_a_stack_older_than_the_package_is_named_as_the_cause(world):
    error = {"errorType": "InvalidInput", "errorMessage": "own_query: unknown field `own_query`, expected one of"}
    answer = Response(200, json.dumps(error).encode(), {"X-Amz-Function-Error": "Unhandled"})
    world.cloud.before = lambda call: call.name == "Invoke" and answer
    with pytest.raises(manifest_guard.Error, match="upgrade the stack first"):
        manifest_guard.read_sql_query("SELECT 1", "sales")
    assert not world.cloud.started


def test_writers_and_workgroups_narrow(world):
    list_the_analyst(world)
    query = sealed(world, by=ANALYST)
    etl, analyst = (f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("etl", "analyst"))
    assert manifest_guard.verify(query.id, writers=f"{etl}, {analyst},", workgroups="primary")
    with pytest.raises(manifest_guard.Untrusted, match="unlisted-writer"):
        manifest_guard.verify(query.id, writers=[etl])
    with pytest.raises(manifest_guard.Untrusted, match="unlisted-workgroup"):
        manifest_guard.verify(query.id, workgroups=("etl",))


def test_the_function_is_found_by_stack_or_by_arn(world, monkeypatch):
    query = sealed(world)
    monkeypatch.delenv("GUARD_STACK")
    assert manifest_guard.verify(query.id, stack="guard")
    assert manifest_guard.verify(query.id, function=f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:guard-verify")
    with pytest.raises(manifest_guard.Error, match="no function manifest-guard-verify in us-east-1"):
        manifest_guard.verify(query.id)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "yesterday"), ({"wait": "5"}, "wait"), ({"stack": "a", "function": "b"}, "not both")],
)
def test_bad_input_is_named(world, options, message):
    with pytest.raises(manifest_guard.InvalidInput, match=message):
        manifest_guard.verify("yesterday", **options)


def test_a_function_that_cannot_start_is_an_error_and_no_verdict(world):
    world.environment["GUARD_OWNER"] = "nobody"
    with pytest.raises(manifest_guard.Error, match="GUARD_OWNER") as failure:
        manifest_guard.verify(world.query().id)
    assert not isinstance(failure.value, manifest_guard.NotTrusted)


@pytest.mark.parametrize("reply", [{"verdict": "trusted", "seal": None}, {"batchItemFailures": []}, None])
def test_a_reply_without_files_is_never_taken_for_an_empty_result(world, reply):
    world.cloud.before = lambda call: call.name == "Invoke" and json_response(reply)
    with pytest.raises(manifest_guard.Error, match="named no files"):
        manifest_guard.verify(world.query().id)


def test_calls_on_one_session_share_a_client(world):
    query, session, made = sealed(world), boto3.Session(), []
    session.events.register("creating-client-class", lambda event_name, **_: made.append(event_name))
    for _ in range(2):
        assert len(manifest_guard.verify(query.id, boto3_session=session)) == len(query.files)
    assert made == ["creating-client-class.lambda"]


def test_a_query_id_of_another_type_is_invalid_input():
    with pytest.raises(manifest_guard.InvalidInput, match="query_id must be"):
        manifest_guard.verify(None)


# Reading the files


def test_an_open_file_can_seek_and_stays_pinned(world, monkeypatch):
    monkeypatch.setattr("manifest_guard._files._BUFFER", 100)
    (file,) = manifest_guard.verify(sealed(world, bodies=[orders(1, 2)]).id)
    assert pyarrow.parquet.read_table(file.open())["id"].to_pylist() == [1, 2]
    opened = file.open()
    world.write(file.uri, orders(666), ETL)
    assert opened.read(4) == b"PAR1"
    opened.seek(-4, 2)
    with pytest.raises(manifest_guard.FileChanged):
        opened.read()


def test_read_parquet_passes_options_on_and_is_pinned(world):
    query = sealed(world, into="s3://lake/sales/", sql="INSERT INTO t SELECT 1", kind="INSERT", bodies=[orders(1, 2)])
    files = manifest_guard.verify(query.id)
    assert manifest_guard.read_parquet(files, columns=["id"]).to_dict("list") == {"id": [1, 2]}

    def swap_between_head_and_get(call):
        if call.name == "HeadObject":
            world.write(files[0].uri, orders(666), ETL)

    world.cloud.after = swap_between_head_and_get
    with pytest.raises(manifest_guard.FileChanged):
        manifest_guard.read_parquet(files)


def test_an_awswrangler_that_goes_round_the_session_is_refused(world, monkeypatch):
    files, read = manifest_guard.verify(sealed(world, bodies=[orders(1)]).id), wr.s3.read_parquet
    monkeypatch.setattr(wr.s3, "read_parquet", lambda paths, **_: read(paths))
    with pytest.raises(manifest_guard.Error, match="without If-Match"):
        manifest_guard.read_parquet(files)


def test_read_parquet_of_no_files():
    assert manifest_guard.read_parquet([]).empty
    assert list(manifest_guard.read_parquet([], chunked=True)) == []


@pytest.mark.parametrize("reader", ["read_parquet", "read_arrow", "stream_arrow"])
@pytest.mark.parametrize("files", [["s3://lake/a"], "s3://lake/a", None])
def test_a_uri_is_no_verified_file(world, reader, files):
    with pytest.raises(manifest_guard.InvalidInput, match="has no verified ETag"):
        getattr(manifest_guard, reader)(files)
