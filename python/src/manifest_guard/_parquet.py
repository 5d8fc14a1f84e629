"""Verified Parquet files as Arrow tables."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from ._batches import BATCH_ROWS, as_stream, closing_after, in_batches_of
from ._clients import client
from ._downloads import Downloads, Span
from ._files import File, RangeReader, checked, download

if TYPE_CHECKING:
    from boto3 import Session

# In a stream, a larger file is downloaded a row group at a time.
_WHOLE_FILE = 32 << 20


def read_arrow(files: Iterable[File], *, boto3_session: Session | None = None) -> pa.Table:
    """Reads the Parquet files that `verify` returned, or raises `FileChanged` or `FileMissing`."""
    with contextlib.closing(Downloads(client("s3", boto3_session))) as downloads:
        return Parquet(checked(files), downloads).table()


def stream_arrow(files: Iterable[File], *, boto3_session: Session | None = None) -> pa.RecordBatchReader:
    """Is `read_arrow` in batches, for a result that does not fit in memory."""
    downloads = Downloads(client("s3", boto3_session), in_chunks=True)
    return as_stream(closing_after(Parquet(checked(files), downloads).batches(BATCH_ROWS), downloads.close))


class Parquet:
    """Athena's INT96 timestamps are read as microseconds. pyarrow's default would turn the year 9999 into 1816."""

    def __init__(self, files: list[File], downloads: Downloads) -> None:
        self._files, self._downloads = files, downloads
        self._default_schema: pa.Schema | None = None

    def table(self) -> pa.Table:
        is_alone = len(self._files) == 1 and self._downloads.has_threads  # Several files are parsed side by side.

        def parse(data: bytes) -> pa.Table:
            return self._open(pa.BufferReader(data)).read(use_threads=is_alone)

        bodies = self._downloads.read([Span.whole(file) for file in self._files])
        tables = list(self._downloads.parse(parse, bodies))
        return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})

    def batches(self, rows: int) -> Iterator[pa.Table]:
        """Gives each file in tables of `rows` rows and a shorter last one. An empty file gives one empty table."""
        for is_large, group in itertools.groupby(self._files, lambda file: file.size > _WHOLE_FILE):
            if is_large:
                for file in group:
                    yield from in_batches_of(rows, self._by_row_group(file, rows))
            else:
                for data in self._downloads.read([Span.whole(file) for file in group]):
                    yield from in_batches_of(rows, self._tables(self._open(pa.BufferReader(data)), rows))

    def with_default_units(self, table: pa.Table) -> pa.Table:
        """Gives timestamps the nanoseconds that other readers give them, in each column where they fit."""
        for index, (field, default) in enumerate(zip(table.schema, self._default_schema or (), strict=False)):
            if field.name == default.name and field.type != default.type:
                with contextlib.suppress(pa.ArrowInvalid):
                    table = table.set_column(index, default, table.column(index).cast(default.type))
        return table

    def _open(self, source: pa.NativeFile | RangeReader, metadata: pq.FileMetaData | None = None) -> pq.ParquetFile:
        opened = pq.ParquetFile(source, metadata=metadata, coerce_int96_timestamp_unit="us", pre_buffer=False)
        if self._default_schema is None:
            self._default_schema = opened.metadata.schema.to_arrow_schema()
        return opened

    def _tables(self, file: pq.ParquetFile, rows: int, row_groups: list[int] | None = None) -> Iterator[pa.Table]:
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
        for batch in file.iter_batches(min(rows, BATCH_ROWS), row_groups, use_threads=self._downloads.has_threads):
            yield pa.Table.from_batches([batch])

    def _by_row_group(self, file: File, rows: int) -> Iterator[pa.Table]:
        metadata = self._open(self._reader(Span(file, 0, 0), b"")).metadata
        spans = [_span_of(file, metadata.row_group(index)) for index in range(metadata.num_row_groups)]
        for index, (span, data) in enumerate(zip(spans, self._downloads.read(spans), strict=True)):
            yield from self._tables(self._open(self._reader(span, data), metadata), rows, [index])

    def _reader(self, span: Span, data: bytes) -> RangeReader:
        """The whole file, of which `span` has been downloaded already."""

        def fetch(start: int, end: int) -> bytes | memoryview:
            if span.start <= start and end <= span.end:
                return memoryview(data)[start - span.start : end - span.start]
            return download(self._downloads.s3, span.file, start, end)

        return RangeReader(span.file.size, fetch)


def _span_of(file: File, row_group: pq.RowGroupMetaData) -> Span:
    columns = [row_group.column(index) for index in range(row_group.num_columns)]
    starts = [column.dictionary_page_offset or column.data_page_offset for column in columns]
    ends = [start + column.total_compressed_size for start, column in zip(starts, columns, strict=True)]
    return Span(file, min(starts), max(ends))
