"""`read_sql_query` with the guard: what it refuses, what it asks of AWS, and what it leaves behind."""

import asyncio
import json
import time

import awswrangler as wr
import boto3
import pandas as pd
import pytest

import manifest_guard
from sample_orders import COLUMNS, orders
from sample_results import Rows
from standin import s3
from standin.athena import PLANTED
from standin.cloud import json_response
from standin.scenes import keep_versions, list_the_analyst
from standin.world import ACCOUNT, ANALYST, ETL, lines

SQL = "SELECT * FROM orders"
TRUE_IDS = [1, 2, 3, 4, 5]
SELECT, UNLOAD = {"ctas_approach": False}, {"unload_approach": True}
MODES = pytest.mark.parametrize("mode", [{}, UNLOAD, SELECT], ids=["CTAS", "UNLOAD", "SELECT"])
FORGED_CSV = b'"id"\n"666"\n'


@pytest.fixture(autouse=True)
def result(world):
    Rows.of(id=("bigint", TRUE_IDS)).serve(world.cloud)
    world.cloud.bodies, world.cloud.columns = [orders(1, 2, 3), orders(4, 5)], COLUMNS


def ours(**options):
    return manifest_guard.read_sql_query(SQL, "sales", **options)


def theirs(**options):
    return wr.athena.read_sql_query(SQL, "sales", **options)


def is_verification(world, call):
    """The first invocation only checks the set-up, before any query has started."""
    return call.name == "Invoke" and bool(world.cloud.started)


def after_the_verdict(world, change):
    """Calls `change(uri)` on the query's last file once it is trusted. No download has begun by then."""

    def deny_listing(call):
        if call.name == "ListObjectsV2" and world.cloud.caller(call.request) == ETL:
            return s3.error(403, "AccessDenied")

    def hook(call):
        if is_verification(world, call):
            change((world.last_query.files or [world.last_query.uri])[-1])

    world.cloud.before, world.cloud.after = deny_listing, hook


def reads_of_the_client(world):
    calls = [call for call in world.cloud.calls if world.cloud.caller(call.request) == ETL]
    return [f"s3://{call.bucket}/{call.key}" for call in calls if call.name == "GetObject"]


@MODES
def test_a_genuine_result_is_read_once_and_raises_no_alert(world, mode):
    frame = ours(**mode)
    assert list(frame.id) == TRUE_IDS
    assert frame.query_metadata["QueryExecutionId"] == world.last_query.id
    assert sorted(reads_of_the_client(world)) == sorted(world.last_query.files or [world.last_query.uri])
    assert not world.cloud.tables
    world.drain()
    world.expect_quiet()


@MODES
def test_a_bucket_that_keeps_versions_needs_no_event(world, mode):
    keep_versions(world)
    world.cloud.after_query = lambda query: None
    assert list(ours(**mode).id) == TRUE_IDS
    with pytest.raises(manifest_guard.Pending):
        ours(**mode, own_query=False, wait=0)


def test_a_reused_result_is_read_whoever_ran_the_first_query(world):
    earlier = world.select(body=world.cloud.csv, by=ETL.replace("nightly", "weekly"), ago=600)
    world.drain()
    world.cloud.StartQueryExecution = lambda _: json_response({"QueryExecutionId": world.reuse(earlier).id})
    assert list(ours(**SELECT).id) == TRUE_IDS
    assert reads_of_the_client(world) == [earlier.uri]


def test_read_sql_table(world):
    assert list(manifest_guard.read_sql_table("Daily Orders", "sales", **SELECT).id) == TRUE_IDS
    assert world.cloud.started[0]["QueryString"] == 'SELECT * FROM "daily_orders"'


def test_a_statement_that_names_a_result_and_writes_none_gives_no_rows(world):
    assert manifest_guard.read_sql_query("MERGE INTO t USING u ON 1 = 1", "sales", **SELECT).shape == (0, 0)


# Forgeries


@pytest.mark.parametrize("by", [ANALYST, ETL])
def test_a_forged_manifest_fools_awswrangler_and_not_us(world, by):
    world.forge_manifests(orders(666), by)
    assert list(theirs().id) == [666]
    with pytest.raises(manifest_guard.Untrusted) as refusal:
        ours()
    assert {"replaced", "foreign-entry"} <= set(refusal.value.checks)
    assert reads_of_the_client(world).count(PLANTED) == 1  # by awswrangler
    assert not world.cloud.tables


def test_a_forgery_that_the_guard_has_not_yet_seen_is_not_read(world):
    world.forge_manifests(orders(666), sealed=False)
    with pytest.raises(manifest_guard.NotTrusted):
        ours(wait=1)


def test_a_forgery_that_the_guard_has_undone_gives_the_true_rows(world):
    world.forge_manifests(orders(666))
    world.cloud.before = lambda call: is_verification(world, call) and asyncio.to_thread(world.drain)
    assert list(ours().id) == TRUE_IDS
    world.expect(world.last_query.key, "forged", action="restored")


def test_a_manifest_forged_after_verify_is_never_consulted(world):
    def forge(call):
        if is_verification(world, call):
            world.write(PLANTED, orders(666), ANALYST)
            world.results.put(world.last_query.key, lines([PLANTED]), ANALYST)

    world.cloud.after = forge
    assert list(ours(keep_files=False).id) == TRUE_IDS
    assert world.body("elsewhere/planted")


def test_an_overwritten_select_result_fools_awswrangler_and_not_us(world):
    def forge(query):
        world.write(query.uri, FORGED_CSV, ANALYST)
        world.drain()

    world.cloud.after_query = forge
    assert list(theirs(**SELECT).id) == [666]
    with pytest.raises(manifest_guard.Untrusted, match="overwritten"):
        ours(**SELECT)


@pytest.mark.parametrize("by", [ANALYST, ETL])
def test_a_file_swapped_during_the_run_fools_awswrangler_and_not_us(world, by):
    def swap(query):
        world.write(query.files[-1], orders(666), by, at=query.completed - 0.01)
        world.drain()

    list_the_analyst(world)
    world.cloud.after_query = swap
    assert list(theirs().id) == [1, 2, 3, 666]
    with pytest.raises(manifest_guard.Untrusted, match="changed-file"):
        ours()


def test_another_listed_roles_result_is_not_taken_for_ours(world):
    def replace_before_any_event(query):
        world.queue.clear()
        world.write(query.uri, FORGED_CSV, ANALYST, at=query.completed - 0.01)
        world.drain()

    list_the_analyst(world)
    world.cloud.after_query = replace_before_any_event
    assert list(ours(**SELECT, own_query=False).id) == [666]
    with pytest.raises(manifest_guard.NotTrusted):
        ours(**SELECT, wait=0)


@MODES
@pytest.mark.parametrize("versioned", [False, True])
def test_a_file_swapped_after_the_verdict(world, mode, versioned):
    world.results.versioned = versioned
    after_the_verdict(world, lambda uri: world.write(uri, FORGED_CSV, ETL))
    with pytest.raises(manifest_guard.FileChanged, match=r"s3://results/athena/.* was replaced"):
        ours(**mode)
    assert not world.cloud.tables


@MODES
def test_a_file_deleted_after_the_verdict(world, mode):
    after_the_verdict(world, lambda uri: world.remove(uri, ETL))
    with pytest.raises(manifest_guard.FileMissing):
        ours(**mode)


def test_a_file_swapped_between_chunks(world, monkeypatch):
    monkeypatch.setattr("manifest_guard._downloads._READ_AHEAD_IN_CHUNKS", 0)
    chunks = ours(chunksize=True, keep_files=False)
    assert list(next(chunks).id) == [1, 2, 3]
    world.write(world.last_query.files[1], orders(666), ETL)
    with pytest.raises(manifest_guard.FileChanged):
        next(chunks)
    world.expect_genuine(world.last_query)


def test_column_types_that_do_not_fit_the_verified_header_are_refused(world):
    world.cloud.select_columns = [("id", "bigint"), ("more", "bigint")]
    with pytest.raises(manifest_guard.Error, match=r"has 1 columns, but its \.metadata file describes 2"):
        ours(**SELECT)


# What AWS is asked


@pytest.mark.parametrize(
    ("sql", "options"),
    [
        ("SELECT :city", {"params": {"city": "O'Hare"}, "encryption": "SSE_S3"}),
        ("SELECT ?", {"params": ["1"], "paramstyle": "qmark"}),
    ],
)
def test_athena_gets_the_same_request(world, sql, options):
    ctas = {"temp_table_name": "Scratch-1", "compression": "zstd", "bucketing_info": (["id"], 2)}
    theirs_and_ours = (wr.athena.read_sql_query, manifest_guard.read_sql_query)
    for read in theirs_and_ours:
        read(sql, "sales", ctas_parameters=ctas, keep_files=False, **options)
    wanted, got = ({**request, "ClientRequestToken": None} for request in world.cloud.started)
    assert got == wanted


@pytest.mark.parametrize(
    "options",
    [
        {"workgroup": "enforced"},
        {"s3_output": "s3://results/athena/nightly/", "data_source": "federated", "unload_approach": False},
        {"client_request_token": "t" * 32, "params": {"n": 1}},
        {"result_reuse_configuration": {"ResultReuseByAgeConfiguration": {"Enabled": True}}},
    ],
    ids=str,
)
def test_athena_gets_the_same_select(unguarded, options):
    for read in (theirs, ours):
        read(**SELECT, **options)
    token = {} if "client_request_token" in options else {"ClientRequestToken": None}
    wanted, got = (request | token for request in unguarded.cloud.started)
    assert got == wanted


def test_athena_gets_the_same_unload_but_for_spaces(unguarded):
    unload = {"compression": "zstd", "partitioned_by": ["city", "day"]}
    for read in (theirs, ours):
        read(**SELECT, **UNLOAD, s3_output="s3://results/athena/out/", unload_parameters=unload)
    wanted, got = (
        {**request, "ClientRequestToken": None, "QueryString": "".join(request["QueryString"].split())}
        for request in unguarded.cloud.started
    )
    assert got == wanted


@pytest.mark.parametrize(
    "options",
    [
        {"workgroup": "enforced"},
        {"s3_output": "s3://results/athena/nightly", "ctas_parameters": {"database": "scratch"}},
    ],
    ids=str,
)
def test_a_ctas_elsewhere(world, options):
    assert list(ours(**options).id) == TRUE_IDS
    assert not world.cloud.tables


def test_files_in_an_unversioned_data_bucket_need_allow_unproven_files(world):
    def unload(**options):
        sql = f"UNLOAD (SELECT 1) TO 's3://lake/{len(world.cloud.started)}/' WITH (format = 'PARQUET')"
        query_id = wr.athena.start_query_execution(sql, "sales")
        return manifest_guard.verify(query_id, own_query=True, **options)

    world.lake.versioned = False
    with pytest.raises(manifest_guard.Untrusted, match="cannot-verify"):
        unload()
    assert "file-writers" in unload(allow_unproven_files=True).report["not_checked"]


def test_the_function_is_told_who_asks_and_what_is_allowed(unguarded):
    ours(allow_unproven_files=True)
    ours(**SELECT, client_request_token="t" * 32)
    sent = [json.loads(call.request.body) for call in unguarded.cloud.calls if call.name == "Invoke"]
    first, second = (request for request in sent if request.get("query_id") in unguarded.cloud.queries)
    assert (first["own_query"], first["allow_unproven_files"]) == (ETL.removeprefix("AWS:"), True)
    assert not {"own_query", "allow_unproven_files"} & second.keys()


def test_a_second_query_makes_no_client_and_repeats_no_check(unguarded):
    session, made = boto3.Session(), []
    ours(boto3_session=session)
    session.events.register("creating-client-class", lambda event_name, **_: made.append(event_name))
    unguarded.cloud.calls.clear()
    ours(boto3_session=session)
    names = [call.name for call in unguarded.cloud.calls]
    assert (made, names.count("Invoke"), names.count("GetWorkGroup")) == ([], 1, 1)
    assert "GetCallerIdentity" not in names


def test_polling_slows_as_a_query_ages(unguarded, monkeypatch):
    pauses = []

    class Clock:
        @staticmethod
        def monotonic():
            return sum(pauses)

        @staticmethod
        def sleep(seconds):
            pauses.append(seconds)
            if sum(pauses) > 60:
                unguarded.last_query.completed = time.time()

    unguarded.cloud.runs_for = 3600
    monkeypatch.setattr("manifest_guard._athena.time", Clock)
    assert list(ours().id) == TRUE_IDS
    assert pauses == sorted(pauses) and pauses[0] <= 0.1 and pauses[-1] == 1
    assert len(pauses) < 150


def test_awswranglers_cache_is_not_used(unguarded):
    wr.config.max_cache_seconds = 900
    for _ in range(2):
        ours(**SELECT, athena_cache_settings={"max_cache_seconds": 900})
    assert len(unguarded.cloud.started) == 2


def test_awswranglers_global_settings_apply(world):
    wr.config.database, wr.config.workgroup, wr.config.dtype_backend = "sales", "enforced", "pyarrow"
    pd.testing.assert_frame_equal(manifest_guard.read_sql_query(SQL), wr.athena.read_sql_query(SQL))
    assert [request["WorkGroup"] for request in world.cloud.started] == ["enforced"] * 2


def test_the_callers_session_is_used_and_left_as_it_was(world, monkeypatch):
    session = boto3.Session(region_name="us-east-1")
    session.get_credentials()
    monkeypatch.setattr(boto3, "Session", None)
    assert list(ours(boto3_session=session).id) == TRUE_IDS
    world.write(PLANTED, b"other", ETL)
    assert session.client("s3").get_object(Bucket="results", Key="elsewhere/planted")["Body"].read() == b"other"


# Clean-up


@MODES
@pytest.mark.parametrize("chunksize", [None, 2])
def test_keep_files_false_deletes_the_result_and_raises_no_alert(world, mode, chunksize):
    frames = ours(**mode, keep_files=False, chunksize=chunksize)
    assert list((pd.concat(frames) if chunksize else frames).id) == TRUE_IDS
    assert world.results.keys() == []
    world.drain()
    world.expect_quiet()


def test_nothing_that_a_forged_manifest_lists_is_deleted(world):
    world.forge_manifests(orders(666))
    theirs(keep_files=False)
    assert world.body("elsewhere/planted") is None
    with pytest.raises(manifest_guard.Untrusted):
        ours(keep_files=False)
    assert world.body("elsewhere/planted")
    assert all(world.body(world.locate(uri)[1]) for uri in world.last_query.files)
    assert not world.cloud.tables


def test_a_table_that_was_already_there_is_not_dropped(world):
    world.cloud.tables["sales", "orders"] = COLUMNS
    with pytest.raises(wr.exceptions.QueryFailed):
        ours(ctas_parameters={"temp_table_name": "orders"})
    assert list(world.cloud.tables) == [("sales", "orders")]


def test_an_interrupted_query_is_stopped_and_leaves_no_table(world, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    world.cloud.runs_for, world.cloud.after_query = 3600, lambda query: None
    monkeypatch.setattr("manifest_guard._athena._poll", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ours()
    assert world.last_query.state == "CANCELLED"
    assert not world.cloud.tables


def test_no_table_is_left_when_the_function_cannot_be_invoked(world):
    world.cloud.before = lambda call: is_verification(world, call) and s3.error(403, "AccessDenied")
    with pytest.raises(Exception, match="Invoke"):
        ours()
    assert not world.cloud.tables


# Refused before the query runs


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"workgroup": "managed"}, manifest_guard.InvalidInput, "managed query results"),
        ({"stack": "nope"}, manifest_guard.Error, "no function nope-verify"),
        ({"writers": "arn:aws:iam::1:rol/etl"}, manifest_guard.InvalidInput, "writers"),
        ({"writers": [ACCOUNT, 7]}, manifest_guard.InvalidInput, "writers must be"),
        ({"allow_unproven_files": "false"}, manifest_guard.InvalidInput, "must be True or False"),
        ({"ctas_approach": True, "unload_approach": True}, manifest_guard.InvalidInput, "not both"),
        ({"data_source": "federated"}, manifest_guard.InvalidInput, "data_source"),
        ({"client_request_token": "t" * 32}, manifest_guard.InvalidInput, "plain SELECT"),
        ({**UNLOAD, "unload_parameters": {"file_format": "ORC"}}, manifest_guard.InvalidInput, "PARQUET"),
        ({"dtype_backend": "numpy"}, manifest_guard.InvalidInput, "dtype_backend"),
        ({"chunksize": "100"}, manifest_guard.InvalidInput, "chunksize"),
        ({"use_threads": "4"}, manifest_guard.InvalidInput, "use_threads"),
        ({"athena_query_wait_polling_delay": -1}, manifest_guard.InvalidInput, "polling_delay"),
        ({"wait": -1}, manifest_guard.InvalidInput, "wait"),
        ({"writers": []}, manifest_guard.InvalidInput, "writers is empty"),
        ({"writer": "etl"}, TypeError, "writer"),
    ],
)
def test_what_cannot_be_verified_is_not_run(world, options, error, message):
    with pytest.raises(error, match=message):
        ours(**options)
    assert not world.cloud.started


def test_a_managed_workgroup_in_the_global_settings_is_refused(world):
    wr.config.workgroup = "managed"
    with pytest.raises(manifest_guard.InvalidInput, match="workgroup managed"):
        ours(workgroup="primary")
