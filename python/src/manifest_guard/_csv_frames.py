"""The DataFrames that awswrangler makes of a plain SELECT, and of a CTAS with no rows.

pyarrow converts the common types. A column of any other type is handed to pandas' own parser, as awswrangler does with
the whole file, so that it comes out the same under any version of pandas.
"""

import contextlib
import io
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import _csv
from ._batches import BATCH_ROWS, in_batches_of
from ._downloads import Downloads
from ._files import File
from ._options import Options
from ._parquet_frames import nullable_dtype
from ._types import NUMBERS_AND_BOOLEANS, Column, csv_type

_TEXT = ("char", "varchar", "string", "uuid")
_TIMESTAMPS = ("timestamp", "timestamp with time zone", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamptz")
_BYTES = ("binary", "varbinary", "blob")
_NESTED = ("array", "map", "row", "struct", "json")
_ARROW_BACKEND = {
    **dict.fromkeys(_TIMESTAMPS, pa.timestamp("ns")),
    **dict.fromkeys(_BYTES, pa.binary()),
    **NUMBERS_AND_BOOLEANS,
    **dict.fromkeys(("float", "real", "decimal"), pa.float64()),
    "date": pa.date32(),
    "time": pa.time32("ms"),
}


def frames(
    file: File, columns: list[Column], downloads: Downloads, chunksize: int | None, options: Options
) -> Iterator[pd.DataFrame]:
    is_arrow = options.get("dtype_backend") == "pyarrow"
    categories = options.get("categories") or ()
    columns = [Column(column.name, "category") if column.name in categories else column for column in columns]
    numbers = {kind: _ARROW_BACKEND[kind] for kind in NUMBERS_AND_BOOLEANS} if is_arrow else NUMBERS_AND_BOOLEANS
    types = [numbers.get(column.kind, pa.large_string()) for column in columns]
    tables = _csv.tables(file, downloads, types, nulls_as_pandas=True)
    if chunksize:
        tables = in_batches_of(BATCH_ROWS if chunksize is True else chunksize, tables)
    else:
        tables = iter([pa.concat_tables(tables)])
    first_row, names = 0, None
    for table in tables:
        if names is None:  # pandas renames a column whose name is empty or repeated.
            names = _pandas_parse(table.slice(0, 0)).columns
        converted = (_convert(*pair, is_arrow) for pair in zip(table.columns, columns, strict=True))
        frame = pd.DataFrame(dict(zip(names, converted, strict=True)), copy=False)
        frame.index = pd.RangeIndex(first_row, first_row + len(frame))
        first_row += len(frame)
        yield frame


def empty_frame(columns: list[Column], options: Options) -> pd.DataFrame:
    """The frame of a CTAS that wrote no file."""
    is_arrow = options.get("dtype_backend") == "pyarrow"
    frame = pd.DataFrame(columns=[column.name for column in columns])
    for column in columns:
        values = frame[column.name]
        if not is_arrow and column.kind in _TIMESTAMPS:
            frame[column.name] = pd.to_datetime(values)
        elif not is_arrow and column.kind in _BYTES:
            frame[column.name] = values.astype("string").str.encode("utf-8")
        elif not is_arrow and column.kind == "decimal":
            frame[column.name] = values.astype("string")
        else:
            frame[column.name] = values.astype(_dtype(column.kind, is_arrow))
    return frame


def _dtype(kind: str, is_arrow: bool) -> Any:
    if kind in _NESTED or kind.endswith("]"):
        return object
    if is_arrow:
        return pd.ArrowDtype(_ARROW_BACKEND[kind]) if kind in _ARROW_BACKEND else pd.StringDtype("pyarrow")
    if number := NUMBERS_AND_BOOLEANS.get(kind):
        return nullable_dtype(number) or number.to_pandas_dtype()
    return object if kind == "date" else pd.StringDtype()


def _convert(values: pa.ChunkedArray, column: Column, is_arrow: bool) -> Any:
    """`values` are text, but for numbers and booleans."""
    kind, dtype = column.kind, _dtype(column.kind, is_arrow)
    backend = {"dtype_backend": "pyarrow"} if is_arrow else {}
    if kind in NUMBERS_AND_BOOLEANS or kind in _TEXT:
        return dtype.__from_arrow__(values) if hasattr(dtype, "__from_arrow__") else values.to_numpy().copy()
    if kind == "decimal" and is_arrow:
        return pd.arrays.ArrowExtensionArray(values.cast(csv_type(column.type)))
    if kind == "decimal":
        return pd.Series([text and Decimal(text) for text in values.to_pylist()], dtype=object)
    if kind == "category":
        return _parse_column(values, dtype="category", **backend)
    if is_arrow:
        return _parse_column(values, dtype=dtype, **backend)
    if kind == "date" and len(values):
        return pd.Series(values.cast(pa.date32()).to_pandas(), dtype=object)
    if kind == "date" or kind in _TIMESTAMPS:
        return _timestamps(values)
    if kind in _BYTES and len(values):
        return _parse_column(values, dtype="string").str.encode("utf-8")
    return _parse_column(values, dtype=dtype)


def _timestamps(values: pa.ChunkedArray) -> Any:
    """pandas chooses the unit, from one value. If pyarrow cannot parse them all to that, pandas does."""
    sample = _parse_column(pc.drop_null(values).slice(0, 1), parse_dates=[0])
    if pd.api.types.is_datetime64_dtype(sample.dtype):
        with contextlib.suppress(pa.ArrowInvalid):
            # Through microseconds, because an older pyarrow lets text overflow nanoseconds without an error.
            return values.cast(pa.timestamp("us")).cast(pa.from_numpy_dtype(sample.dtype)).to_numpy().copy()
    return _parse_column(values, parse_dates=[0])


def _parse_column(values: pa.ChunkedArray, **parsing: Any) -> Any:
    return _pandas_parse(pa.table({"values": values}), **parsing)["values"]


def _pandas_parse(table: pa.Table, **parsing: Any) -> pd.DataFrame:
    text = io.BytesIO()
    pyarrow.csv.write_csv(table, text)
    text.seek(0)
    frame: pd.DataFrame = pd.read_csv(text, keep_default_na=False, na_values=[""], skip_blank_lines=False, **parsing)
    return frame
