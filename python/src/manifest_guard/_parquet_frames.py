"""The DataFrames that awswrangler makes of a CTAS or an UNLOAD."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from ._batches import BATCH_ROWS
from ._options import Options
from ._parquet import Parquet


def nullable_dtype(arrow_type: pa.DataType) -> Any:
    """The pandas type that can hold NULL, or None where pyarrow's own choice can."""
    if pa.types.is_integer(arrow_type):
        sign = "U" if pa.types.is_unsigned_integer(arrow_type) else ""
        return pd.api.types.pandas_dtype(f"{sign}Int{arrow_type.bit_width}")
    if pa.types.is_boolean(arrow_type):
        return pd.BooleanDtype()
    if pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type):
        return pd.StringDtype()
    return None


def frames(parquet: Parquet, chunksize: int | None, options: Options) -> Iterator[pd.DataFrame]:
    conversion = {
        "types_mapper": pd.ArrowDtype if options.get("dtype_backend") == "pyarrow" else nullable_dtype,
        "use_threads": bool(options.get("use_threads", True)),
        **(options.get("pyarrow_additional_kwargs") or {}),
    }
    if categories := options.get("categories"):
        conversion["categories"] = categories

    def to_frame(table: pa.Table) -> pd.DataFrame:
        frame: pd.DataFrame = parquet.with_default_units(table).to_pandas(**conversion)
        return frame

    if not chunksize:
        yield to_frame(parquet.table())
    elif chunksize is True:
        yield from map(to_frame, parquet.batches(BATCH_ROWS))
    else:
        yield from _evened_out(map(to_frame, parquet.batches(chunksize)), chunksize)


def _evened_out(frames: Iterator[pd.DataFrame], rows: int) -> Iterator[pd.DataFrame]:
    """Carries a file's last rows over to the next file. As in awswrangler, each row keeps its index."""
    waiting: list[pd.DataFrame] = []
    count, has_yielded = 0, False
    for frame in frames:
        waiting = [*waiting, frame] if count else [frame]
        count += len(frame)
        if count >= rows:
            joined = _join(waiting)
            yield joined if count == rows else joined.iloc[:rows].copy()
            waiting, count, has_yielded = [joined.iloc[rows:].copy()], count - rows, True
    if waiting and (count or not has_yielded):
        yield _join(waiting)


def _join(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0]
    for name, dtype in frames[0].dtypes.items():
        columns = [frame[name] for frame in frames]
        if isinstance(dtype, pd.CategoricalDtype):  # concat would turn differing categories into plain values.
            categories = pd.api.types.union_categoricals(columns).categories
            for frame in frames:
                frame[name] = frame[name].cat.set_categories(categories)
        elif dtype.kind == "M" and len({column.dtype for column in columns}) > 1:  # One does not fit nanoseconds.
            for frame in frames:
                frame[name] = frame[name].dt.as_unit("us")
    return pd.concat(frames)
