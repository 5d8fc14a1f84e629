"""The safe twins of `awswrangler.athena.read_sql_query` and `read_sql_table`, and the same for Arrow."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Unpack, overload

import awswrangler as wr
import pandas as pd
import pyarrow as pa

from . import _csv, _csv_frames, _parquet_frames
from ._batches import BATCH_ROWS, as_stream
from ._errors import InvalidInput
from ._options import Options, configured, resolve
from ._parquet import Parquet
from ._result import Result, run
from ._types import csv_type, parquet_type


@overload
def read_sql_query(
    sql: str, database: str | None = None, *, chunksize: None = None, **options: Unpack[Options]
) -> pd.DataFrame: ...


@overload
def read_sql_query(
    sql: str, database: str | None = None, *, chunksize: int, **options: Unpack[Options]
) -> Iterator[pd.DataFrame]: ...


def read_sql_query(
    sql: str, database: str | None = None, *, chunksize: int | None = None, **options: Unpack[Options]
) -> pd.DataFrame | Iterator[pd.DataFrame]:
    """Runs `sql` as a CTAS, an UNLOAD or as it is, verifies it, and returns what awswrangler would.

    It raises what `verify` raises, `FileChanged`, `FileMissing`, or awswrangler's `QueryFailed`. The temporary table
    is always dropped. `keep_files=False` deletes the result only once all of it has been verified and read.
    """
    chunksize = configured("chunksize") or chunksize  # In awswrangler this setting wins over the argument.
    if chunksize is not None and not (isinstance(chunksize, int) and chunksize >= 0):
        raise InvalidInput(f"chunksize must be True or a number of rows, not {chunksize!r}")
    result = run(sql, database, resolve(options), in_chunks=bool(chunksize))
    frames = (_with_metadata(frame, result) for frame in result.read(_frames(result, chunksize)))
    if chunksize:
        return frames
    (frame,) = frames
    return frame


@overload
def read_sql_table(
    table: str, database: str | None = None, *, chunksize: None = None, **options: Unpack[Options]
) -> pd.DataFrame: ...


@overload
def read_sql_table(
    table: str, database: str | None = None, *, chunksize: int, **options: Unpack[Options]
) -> Iterator[pd.DataFrame]: ...


def read_sql_table(
    table: str, database: str | None = None, *, chunksize: int | None = None, **options: Unpack[Options]
) -> pd.DataFrame | Iterator[pd.DataFrame]:
    """Is `read_sql_query` of `SELECT * FROM table`. It verifies that query's result, not the table's own files."""
    sql = f'SELECT * FROM "{wr.catalog.sanitize_table_name(table)}"'
    return read_sql_query(sql, database, chunksize=chunksize, **options)


def read_sql_arrow(sql: str, database: str | None = None, **options: Unpack[Options]) -> pa.Table:
    """Is `read_sql_query` for Polars, DuckDB and other users of Arrow."""
    result = run(sql, database, resolve(options), in_chunks=False)
    return pa.concat_tables(result.read(_tables(result, in_chunks=False)))


def stream_sql_arrow(sql: str, database: str | None = None, **options: Unpack[Options]) -> pa.RecordBatchReader:
    """Is `read_sql_arrow` in batches, for a result that does not fit in memory."""
    result = run(sql, database, resolve(options), in_chunks=True)
    return as_stream(result.read(_tables(result, in_chunks=True)))


def _frames(result: Result, chunksize: int | None) -> Iterator[pd.DataFrame]:
    files, options = result.files, result.options
    if files and result.query.is_plain:
        return _csv_frames.frames(files[0], result.columns.result(), result.downloads, chunksize, options)
    if files:
        return _parquet_frames.frames(Parquet(files, result.downloads), chunksize, options)
    if result.query.table:
        return iter([_csv_frames.empty_frame(result.columns.result(), options)])
    if result.query.is_plain:
        return iter([] if chunksize else [pd.DataFrame()])
    raise wr.exceptions.EmptyDataFrame("the UNLOAD has no rows, so nothing gives its columns' types")


def _tables(result: Result, in_chunks: bool) -> Iterator[pa.Table]:
    if result.files and result.query.is_plain:
        types = [csv_type(column.type) for column in result.columns.result()]
        return _csv.tables(result.files[0], result.downloads, types, nulls_as_pandas=False)
    if result.files:
        parquet = Parquet(result.files, result.downloads)
        return parquet.batches(BATCH_ROWS) if in_chunks else iter([parquet.table()])
    columns = result.columns.result() if result.query.table else []
    return iter([pa.schema([(column.name, parquet_type(column.type)) for column in columns]).empty_table()])


def _with_metadata(frame: pd.DataFrame, result: Result) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas takes a new attribute for a mistyped column.
        frame.query_metadata = result.execution  # type: ignore[attr-defined]
    return frame
