"""`protect`, with real PyAthena and SQLAlchemy."""

import asyncio
import os

import pyathena
import pytest
import sqlalchemy
from pyathena.aio.cursor import AioCursor
from pyathena.arrow.cursor import ArrowCursor
from pyathena.async_cursor import AsyncCursor
from pyathena.cursor import Cursor, DictCursor
from pyathena.pandas.cursor import PandasCursor
from pyathena.polars.cursor import PolarsCursor
from pyathena.s3fs.cursor import S3FSCursor

import manifest_guard
from sample_results import BY_NAME, Rows
from standin.athena import RESULTS
from standin.scenes import keep_versions
from standin.world import ANALYST, ETL, lines

SQL = "SELECT * FROM orders"
TRUE_ROWS = [(1,), (2,), (3,)]
FORGED = Rows.of(id=("bigint", [666]))
# The Arrow cursor has an S3 client of its own, unless it is told to fetch through Athena.
SELECT_CURSORS = {
    "default": (Cursor, {}),
    "pandas": (PandasCursor, {}),
    "pandas in chunks": (PandasCursor, {"chunksize": 2}),
    "polars": (PolarsCursor, {}),
    "s3fs": (S3FSCursor, {}),
    "arrow through Athena": (ArrowCursor, {"result_fetcher": "GetQueryResults"}),
}
UNLOAD_CURSORS = {
    "pandas": (PandasCursor, {"unload": True}),
    "pandas in chunks": (PandasCursor, {"unload": True, "chunksize": 2}),
}
EACH_SELECT_CURSOR = pytest.mark.parametrize("cursor", SELECT_CURSORS.values(), ids=SELECT_CURSORS)
EACH_UNLOAD_CURSOR = pytest.mark.parametrize("cursor", UNLOAD_CURSORS.values(), ids=UNLOAD_CURSORS)


@pytest.fixture(autouse=True)
def result(world):
    Rows.of(id=("bigint", [1, 2, 3])).serve(world.cloud, rows_a_file=2)


def connect(**options):
    return pyathena.connect(s3_staging_dir=RESULTS, work_group="primary", poll_interval=0.01, **options)


def protected(**options):
    return manifest_guard.protect(connect(), **options)


def fetch(connection, cursor=(Cursor, {}), sql=SQL):
    kind, options = cursor
    if kind is ArrowCursor:  # pyarrow must never look for real S3.
        options = {**options, "s3_filesystem_kwargs": {"endpoint_override": os.environ["AWS_ENDPOINT_URL"]}}
    return connection.cursor(kind, **options).execute(sql).fetchall()


def overwrite_results(world):
    def forge(query):
        world.write(query.uri, FORGED.csv(), ANALYST)
        world.drain()

    world.cloud.after_query = forge


def after_the_verdict(world, change):
    def hook(call):
        if call.name == "Invoke" and world.last_query.id.encode() in call.request.body:
            change(world.last_query)

    world.cloud.after = lambda call: bool(world.cloud.queries) and hook(call)


def assert_refused(error, read, *args):
    with pytest.raises(pyathena.OperationalError) as refusal:
        read(*args)
    causes = [refusal.value]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    assert any(isinstance(cause, error) for cause in causes), causes


@EACH_SELECT_CURSOR
def test_a_select_is_verified_and_pinned(world, cursor):
    connection = protected()
    assert fetch(connection, cursor) == TRUE_ROWS
    after_the_verdict(world, lambda query: world.write(query.uri, FORGED.csv(), ANALYST))
    assert_refused(manifest_guard.FileChanged, fetch, connection, cursor)
    world.cloud.after = lambda call: None
    overwrite_results(world)
    assert fetch(connect(), cursor) == [(666,)]
    assert_refused(manifest_guard.Untrusted, fetch, connection, cursor)


@EACH_UNLOAD_CURSOR
def test_an_unload_is_verified_and_pinned(world, cursor):
    connection = protected()
    assert sorted(fetch(connection, cursor)) == TRUE_ROWS
    changes = [
        (manifest_guard.FileChanged, lambda query: world.write(query.files[-1], FORGED.parquet(), ANALYST)),
        (manifest_guard.FileChanged, lambda query: world.write(query.uri, lines(query.files[:1]), ANALYST)),
        (manifest_guard.FileMissing, lambda query: world.remove(query.files[-1], ANALYST)),
    ]
    for error, change in changes:
        after_the_verdict(world, change)
        assert_refused(error, fetch, connection, cursor)


@pytest.mark.parametrize("page_size", [1, 1000])
def test_a_cursor_that_reads_the_whole_folder_takes_no_more_and_no_less(world, page_size):
    connection, cursor = protected(), UNLOAD_CURSORS["pandas"]
    world.cloud.s3.page_size = page_size
    assert sorted(fetch(connection, cursor)) == TRUE_ROWS
    after_the_verdict(world, lambda query: world.write(query.files[0] + "x", FORGED.parquet(), ANALYST))
    assert_refused(manifest_guard.Untrusted, fetch, connection, cursor)
    after_the_verdict(world, lambda query: world.remove(min(query.files), ANALYST))
    assert_refused(manifest_guard.FileMissing, fetch, connection, cursor)


def test_a_listing_above_an_unloads_folder_is_left_alone(world):
    connection = protected()
    fetch(connection, UNLOAD_CURSORS["pandas"])
    for uri in world.last_query.files:
        world.remove(uri, ETL)
    assert connection.s3_client.list_objects_v2(Bucket="results", Prefix="athena/unload/")["KeyCount"] == 0


def test_the_default_cursor_gives_each_value_whatever_the_page_size(unguarded):
    rows = Rows.generated([BY_NAME["string"]] * 3, 60, seed=1)
    rows.serve(unguarded.cloud)
    for arraysize in (1, 7, 61, 1000):
        assert fetch(protected(), (Cursor, {"arraysize": arraysize})) == rows.texts()
    Rows.of(id=("bigint", [None, 1, None])).serve(unguarded.cloud)
    assert fetch(protected(), (DictCursor, {})) == [{"id": None}, {"id": 1}, {"id": None}]


def test_other_statements_still_work(world):
    connection = protected()
    assert fetch(connection, sql="SHOW TABLES") == [("orders",)]
    assert fetch(connection, sql="DROP TABLE t") == []
    assert fetch(connection, sql="MERGE INTO t USING u ON 1 = 1") == []
    connection.cursor().execute("CREATE TABLE sales.t WITH (format = 'PARQUET') AS SELECT 1")
    after_the_verdict(world, lambda query: world.write(query.uri, b"planted\n", ANALYST))
    assert_refused(manifest_guard.FileChanged, fetch, connection, (Cursor, {}), "SHOW TABLES")


def test_its_own_queries_need_no_event_where_versions_are_kept(world):
    keep_versions(world)
    world.cloud.after_query = lambda query: None
    assert fetch(protected()) == TRUE_ROWS


def test_the_query_of_another_session_is_verified_before_its_rows_are_given(world):
    client = protected().client
    genuine, forged = (world.select(body=world.cloud.csv, by=ETL.replace("nightly", "weekly")) for _ in range(2))
    world.write(forged.uri, FORGED.csv(), ANALYST)
    world.drain()
    assert len(client.get_query_results(QueryExecutionId=genuine.id)["ResultSet"]["Rows"]) == 4
    with pytest.raises(manifest_guard.Untrusted):
        client.get_query_results(QueryExecutionId=forged.id)


def test_no_kind_of_cursor_or_option_goes_round_it(world):
    async def with_asyncio():
        await protected().cursor(AioCursor).execute(SQL)

    overwrite_results(world)
    assert_refused(manifest_guard.Untrusted, fetch, protected(), (Cursor, {"on_poll": lambda _: None}))
    assert_refused(manifest_guard.Untrusted, protected().cursor(AsyncCursor).execute(SQL)[1].result)
    assert_refused(manifest_guard.Untrusted, asyncio.run, with_asyncio())


def test_a_wrong_stack_fails_before_the_query_runs(world):
    with pytest.raises(pyathena.DatabaseError, match="no function nope-verify"):
        fetch(protected(stack="nope"))
    assert not world.cloud.started


def test_what_is_no_connection_is_refused():
    with pytest.raises(manifest_guard.InvalidInput, match="not a str"):
        manifest_guard.protect("awsathena+rest://")


@pytest.mark.parametrize("driver", ["rest", "pandas"])
def test_a_sqlalchemy_engine_even_with_connections_in_its_pool(world, driver):
    engine = sqlalchemy.create_engine(
        f"awsathena+{driver}://:@athena.us-east-1.amazonaws.com/sales?s3_staging_dir={RESULTS}&poll_interval=0.01",
        connect_args={"endpoint_url": world.client["AWS_ENDPOINT_URL"]},
    )

    def read():
        with engine.connect() as connection:
            return connection.execute(sqlalchemy.text(SQL)).fetchall()

    assert read() == TRUE_ROWS
    manifest_guard.protect(engine)
    assert read() == read() == TRUE_ROWS
    assert sum(world.last_query.id.encode() in c.request.body for c in world.cloud.calls if c.name == "Invoke") == 1
    overwrite_results(world)
    with pytest.raises(sqlalchemy.exc.OperationalError, match="overwritten"):
        read()
