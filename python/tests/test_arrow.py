"""Verified results as Arrow tables and streams."""

import pyarrow as pa
import pytest

import manifest_guard
from sample_orders import orders
from sample_results import STORABLE, TYPES, Rows
from standin.scenes import sealed
from standin.world import ETL

SQL = "SELECT * FROM orders"
PARSED_FROM_CSV = ("boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "date", "timestamp")


def streamed(*args, **options):
    return manifest_guard.stream_sql_arrow(*args, **options).read_all()


READERS = pytest.mark.parametrize("read", [manifest_guard.read_sql_arrow, streamed])


def values(table):
    """As text, because NaN does not equal itself."""
    return [repr(column.to_pylist()) for column in table.columns]


@READERS
@pytest.mark.parametrize("mode", [{}, {"unload_approach": True}], ids=["CTAS", "UNLOAD"])
def test_parquet_gives_the_rows_that_were_written(unguarded, read, mode):
    rows = Rows.generated(STORABLE, 45, seed=1)
    rows.serve(unguarded.cloud)
    assert values(read(SQL, "sales", **mode)) == values(rows.table())


@READERS
def test_a_select_keeps_null_apart_from_empty_text(unguarded, read):
    rows = Rows.generated(TYPES, 100, seed=2)
    rows.serve(unguarded.cloud)
    table = read(SQL, "sales", ctas_approach=False)
    texts = zip(*rows.texts(), strict=True)
    for (name, kind), written, printed in zip(rows.columns, rows.values, texts, strict=True):
        is_parsed = kind.name in PARSED_FROM_CSV or kind.name.startswith("decimal")
        assert repr(table[name].to_pylist()) == repr(written if is_parsed else list(printed)), kind.name


@READERS
@pytest.mark.parametrize("is_ctas", [True, False])
def test_no_rows_have_the_schema_that_rows_would_have(unguarded, read, is_ctas):
    schemas = []
    for count in (0, 3):
        Rows.generated(STORABLE, count, seed=3).serve(unguarded.cloud)
        table = read(SQL, "sales", ctas_approach=is_ctas)
        assert table.num_rows == count
        schemas.append(table.schema)
    assert schemas[0] == schemas[1]


def test_a_row_longer_than_a_download(unguarded):
    texts = ["a", 'long"\n' * 1_500_000, "z"]
    Rows.of(text=("string", texts)).serve(unguarded.cloud)
    assert manifest_guard.read_sql_arrow(SQL, "sales", ctas_approach=False)["text"].to_pylist() == texts


def test_the_files_of_any_verified_query(world):
    files = manifest_guard.verify(sealed(world, bodies=[orders(1, 2), orders(3)]).id)
    table = manifest_guard.read_arrow(files)
    assert table["id"].to_pylist() == [1, 2, 3]
    assert manifest_guard.stream_arrow(files).read_all() == table
    assert manifest_guard.read_arrow([]) == manifest_guard.stream_arrow([]).read_all() == pa.table({})
    world.write(files[1].uri, orders(666), ETL)
    with pytest.raises(manifest_guard.FileChanged):
        manifest_guard.read_arrow(files)
    with pytest.raises(manifest_guard.FileChanged):
        manifest_guard.stream_arrow(files).read_all()
