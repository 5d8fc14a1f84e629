"""`read_sql_query` beside awswrangler's, on generated rows."""

import datetime

import awswrangler as wr
import boto3
import pandas as pd
import pytest

import manifest_guard
from sample_results import BY_NAME, STORABLE, TYPES, Rows

CTAS, SELECT = {}, {"ctas_approach": False}
UNLOAD = {"ctas_approach": False, "unload_approach": True, "s3_output": "s3://results/athena/out/"}
MODES = pytest.mark.parametrize("mode", [CTAS, UNLOAD, SELECT], ids=["CTAS", "UNLOAD", "SELECT"])
BACKENDS = pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
ODD_NAMES = ["_col0", "two words", "Zürich", 'say "hi"', "a,b", "line\nbreak", "1", "index", "UPPER", "a.b", "NaN"]


@pytest.fixture
def cloud(unguarded):
    boto3.setup_default_session()  # Without one, awswrangler loads boto3's models again for each call.
    return unguarded.cloud


def frames(read, **options):
    result = read("SELECT * FROM orders", "sales", **options)
    return list(result) if options.get("chunksize") else [result]


def assert_same(**options):
    wanted, got = (frames(read, **options) for read in (wr.athena.read_sql_query, manifest_guard.read_sql_query))
    assert len(got) == len(wanted)
    for frame, wanted_frame in zip(got, wanted, strict=True):
        pd.testing.assert_frame_equal(frame, wanted_frame, check_exact=True)
        # That comparison takes None, NaN and NA in a column of objects for the same.
        assert frame.map(type).to_numpy().tolist() == wanted_frame.map(type).to_numpy().tolist()
        assert frame.query_metadata.keys() == wanted_frame.query_metadata.keys()
    return got


def types_of(mode):
    return TYPES if mode is SELECT else STORABLE


@MODES
@BACKENDS
def test_every_type(cloud, mode, backend):
    for seed, nulls in enumerate((0, 0.3, 1)):
        Rows.generated(types_of(mode), 45, seed, nulls).serve(cloud, rows_a_file=20)
        (frame,) = assert_same(**mode, dtype_backend=backend)
        assert len(frame) == 45


@MODES
@BACKENDS
def test_chunks(cloud, mode, backend):
    Rows.generated(types_of(mode), 25, seed=3).serve(cloud)
    for chunksize in (True, 4, 10, 23, 1000):
        assert sum(map(len, assert_same(**mode, dtype_backend=backend, chunksize=chunksize))) == 25


@pytest.mark.parametrize("mode", [CTAS, SELECT], ids=["CTAS", "SELECT"])
@BACKENDS
def test_no_rows(cloud, mode, backend):
    Rows.generated(types_of(mode), 0, seed=0).serve(cloud)
    for chunksize in (None, 5):
        (frame,) = assert_same(**mode, dtype_backend=backend, chunksize=chunksize)
        assert frame.shape == (0, len(cloud.columns))


def test_an_unload_of_no_rows_raises_as_in_awswrangler(cloud):
    for read in (wr.athena.read_sql_query, manifest_guard.read_sql_query):
        with pytest.raises(wr.exceptions.EmptyDataFrame):
            frames(read, **UNLOAD)


def test_a_file_of_no_rows(cloud):
    rows = Rows.generated(STORABLE, 5, seed=0)
    cloud.columns = {name: kind.name for name, kind in rows.columns}
    for cloud.bodies in ([rows.parquet(0, 0)], [rows.parquet(0, 0), rows.parquet()]):
        assert_same()


@MODES
def test_odd_column_names(cloud, mode):
    names = ODD_NAMES + ["twice", "twice", "twice.1"] * (mode is SELECT)
    Rows.generated([BY_NAME["string"]] * len(names), 5, seed=4, names=names).serve(cloud)
    assert_same(**mode)


@pytest.mark.parametrize("kind", ["string", "bigint", "timestamp"])
def test_a_null_in_the_only_column_is_an_empty_line_and_still_a_row(cloud, kind):
    Rows.generated([BY_NAME[kind]], 12, seed=5, nulls=0.6).serve(cloud)
    assert len(assert_same(**SELECT)[0]) == 12


@MODES
@pytest.mark.parametrize("chunksize", [None, 7])
def test_categories(cloud, mode, chunksize):
    Rows.generated([BY_NAME["string"], BY_NAME["int"]], 30, seed=6).serve(cloud)
    assert_same(**mode, categories=["c0"], chunksize=chunksize, use_threads=False)


def test_arguments_for_pyarrow(cloud):
    Rows.generated(STORABLE, 5, seed=7).serve(cloud)
    assert_same(pyarrow_additional_kwargs={"timestamp_as_object": True, "date_as_object": False})


@pytest.mark.parametrize("sql", ["SHOW TABLES", "DROP TABLE t"])
def test_a_statement_that_is_no_query_gives_no_rows(cloud, sql):
    for read in (wr.athena.read_sql_query, manifest_guard.read_sql_query):
        assert read(sql, "sales", **SELECT).shape == (0, 0)
        assert list(read(sql, "sales", **SELECT, chunksize=5)) == []


@MODES
def test_the_frame_can_be_changed(cloud, mode):
    Rows.generated([kind for kind in STORABLE if "<" not in kind.name], 5, seed=8, nulls=0).serve(cloud)
    (frame,) = frames(manifest_guard.read_sql_query, **mode)
    for column in range(frame.shape[1]):
        frame.iloc[0, column] = frame.iloc[1, column]
    pd.testing.assert_series_equal(frame.iloc[0], frame.iloc[1], check_names=False)


@MODES
@pytest.mark.parametrize("chunksize", [None, 2])
def test_a_timestamp_past_2262_keeps_its_value(cloud, mode, chunksize):
    """From Parquet, awswrangler gives a date in 1816 for it."""
    moments = [datetime.datetime(2026, 1, 1), datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    Rows.of(at=("timestamp", moments)).serve(cloud, rows_a_file=1)
    got = frames(manifest_guard.read_sql_query, **mode, chunksize=chunksize)
    assert [moment for frame in got for moment in frame["at"]] == moments


@pytest.mark.parametrize("part", [7, 64, 1000])
def test_a_csv_is_the_same_wherever_its_download_is_cut(cloud, monkeypatch, part):
    monkeypatch.setattr("manifest_guard._downloads._PART", part)
    Rows.generated([BY_NAME["string"]] * 2, 2 * part // 3 + 20, seed=part, names=["a\nb", '"']).serve(cloud)
    assert_same(**SELECT)
    assert_same(**SELECT, chunksize=9)


@pytest.mark.parametrize("chunksize", [True, 7, 30])
def test_a_large_file_is_the_same_a_row_group_at_a_time(cloud, monkeypatch, chunksize):
    monkeypatch.setattr("manifest_guard._parquet._WHOLE_FILE", 1000)
    rows = Rows.generated([kind for kind in STORABLE if "<" not in kind.name], 50, seed=9)
    rows.serve(cloud)
    cloud.bodies = [rows.parquet(row_group_size=12), rows.parquet(0, 3)]
    assert_same(chunksize=chunksize)
