"""A SELECT's verified CSV as Arrow tables.

Athena quotes every value and leaves NULL empty. So a line break ends a row if an even number of quotes come before
it, and the file can be cut there into pieces that are parsed in parallel while the rest is downloaded.
"""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ._downloads import Downloads, Span
from ._errors import Error
from ._files import File


def tables(file: File, downloads: Downloads, types: list[pa.DataType], nulls_as_pandas: bool) -> Iterator[pa.Table]:
    """Gives at least one table. With `nulls_as_pandas`, the text is read as awswrangler reads it.

    That takes an empty string and "NaN" for NULL, and turns each carriage return into a line feed.
    """
    pieces = _whole_rows(downloads.parts([Span.whole(file)]))
    first = next(pieces, b"")
    names = next(csv.reader(io.TextIOWrapper(io.BytesIO(first), "utf-8", newline="")), [])
    if len(names) != len(types):
        raise Error(f"{file.uri} has {len(names)} columns, but its .metadata file describes {len(types)}")
    positions = [str(index) for index in range(len(names))]  # Names can repeat.
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    conversion = pyarrow.csv.ConvertOptions(
        column_types=dict(zip(positions, types, strict=True)),
        null_values=["", "NaN"] if nulls_as_pandas else [""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=nulls_as_pandas,
    )

    def parse(numbered: tuple[int, bytes]) -> pa.Table:
        number, piece = numbered
        if nulls_as_pandas and b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        header_rows = 0 if number else 1
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(piece) + 1, column_names=positions, skip_rows_after_names=header_rows
        )
        return pyarrow.csv.read_csv(pa.BufferReader(piece), reading, parsing, conversion).rename_columns(names)

    return downloads.parse(parse, enumerate(itertools.chain([first], pieces)))


def _whole_rows(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Moves the cuts between parts to the ends of rows."""
    rest: list[bytes | memoryview] = []
    is_in_quotes = False
    for part in parts:
        is_in_quotes ^= bool(np.count_nonzero(np.frombuffer(part, np.uint8) == ord('"')) % 2)
        if end := _end_of_last_row(part, is_in_quotes):
            yield b"".join([*rest, memoryview(part)[:end]])
            rest = []
        rest.append(part[end:])
    if last := b"".join(rest):
        yield last


def _end_of_last_row(part: bytes, is_in_quotes: bool) -> int:
    """Gives 0 if no row ends in the part. `is_in_quotes` is the state at the part's end."""
    end = len(part)
    while (line_break := part.rfind(b"\n", 0, end)) >= 0:
        is_in_quotes ^= bool(part.count(b'"', line_break, end) % 2)
        if not is_in_quotes:
            return line_break + 1
        end = line_break
    return 0
