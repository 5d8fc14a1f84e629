"""GetQueryResults' answers for a SELECT, made of the verified CSV. They need only the standard library."""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Callable
from typing import Any

from ._errors import Error
from ._files import File

# A quoted value, or nothing for NULL, and then a comma or the end of the row.
_FIELD = re.compile(r'(?:"([^"]*(?:""[^"]*)*)")?(,|\r?\n?\Z)')
_MAX_RESULTS = 1000


class ResultPages:
    """A page's token is its offset in the file. The first row is the header, as it is in Athena's answer."""

    def __init__(self, file: File, s3: Any, get_query_results: Callable[..., Any]) -> None:
        self._file, self._s3, self._get_query_results = file, s3, get_query_results
        self._metadata: dict[str, Any] | None = None
        self._reader: io.BufferedReader | None = None
        self._lock = threading.Lock()

    def get(self, request: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            if self._metadata is None:
                answer = self._get_query_results(QueryExecutionId=request["QueryExecutionId"], MaxResults=1)
                self._metadata = answer["ResultSet"]["ResultSetMetadata"]
            page: dict[str, Any] = {"ResultSet": {"Rows": [], "ResultSetMetadata": self._metadata}, "UpdateCount": 0}
            # The reader holds a buffer, so it is kept only between the pages of one pass.
            reader, self._reader = self._reader or self._file.open(self._s3), None
            reader.seek(int(request.get("NextToken", 0)))
            rows, wanted = page["ResultSet"]["Rows"], request.get("MaxResults", _MAX_RESULTS)
            while len(rows) < wanted and (row := _read_row(reader)):
                rows.append({"Data": self._values(row)})
            if reader.tell() < self._file.size:
                page["NextToken"], self._reader = str(reader.tell()), reader
            return page

    def _values(self, row: str) -> list[dict[str, str]]:
        values, at = [], 0
        while field := _FIELD.match(row, at):
            values.append({} if field[1] is None else {"VarCharValue": field[1].replace('""', '"')})
            if field[2] != ",":
                return values
            at = field.end()
        raise Error(f"{self._file.uri} is not a CSV as Athena writes them")


def _read_row(reader: io.BufferedReader) -> str:
    """A value can hold line breaks, so a row goes on until its quotes are balanced."""
    lines, quotes = [], 0
    while line := reader.readline():
        lines.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            break
    return b"".join(lines).decode()
