"""Iterators of Arrow tables."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")

BATCH_ROWS = 65_536


def in_batches_of(rows: int, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Cuts and joins tables so that all but the last have `rows` rows. Empty tables alone give one empty table."""
    rest, has_yielded = None, False
    for table in tables:
        rest = table if rest is None else pa.concat_tables([rest, table])
        while rest.num_rows >= rows:
            yield rest.slice(0, rows)
            rest, has_yielded = rest.slice(rows), True
    if rest is not None and (rest.num_rows or not has_yielded):
        yield rest


def as_stream(tables: Iterator[pa.Table]) -> pa.RecordBatchReader:
    """Reads the first table at once, for its schema. No tables give a stream with no columns."""
    first = next(tables, pa.table({}))
    batches = (batch for table in itertools.chain([first], tables) for batch in table.to_batches())
    return pa.RecordBatchReader.from_batches(first.schema, batches)


def closing_after(items: Iterable[T], close: Callable[[], None]) -> Iterator[T]:
    try:
        yield from items
    finally:
        close()
