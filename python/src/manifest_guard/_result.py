"""Runs a query and verifies it. While the verdict is awaited, the rest of the work goes on beside it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import awswrangler as wr
from botocore.exceptions import BotoCoreError, ClientError

from . import _athena
from ._athena import Query, WranglerClients
from ._downloads import Downloads
from ._files import File, Files
from ._options import Options, given
from ._types import Column
from ._verify import Verifier

T = TypeVar("T")

_CLOCK_SKEW = timedelta(seconds=5)


@dataclass(frozen=True)
class Result:
    """A trusted query, whose files have not been parsed yet."""

    query: Query
    execution: dict[str, Any]
    files: Files
    columns: Future[list[Column]]  # Those of a SELECT or of the temporary table.
    downloads: Downloads
    clients: WranglerClients
    options: Options

    def read(self, items: Iterable[T]) -> Iterator[T]:
        """Gives `items`, which are made of the result's files, and then cleans up."""
        with contextlib.closing(self.downloads):
            yield from items
        if not self.options.get("keep_files", True) and self.files.report:
            self._delete()

    def _delete(self) -> None:
        uris = [file.uri for file in self.files]
        output = self.execution["ResultConfiguration"]["OutputLocation"]
        uris += [f"{output}.metadata"] if self.query.is_plain else [f"{output}-manifest.csv", f"{output}.metadata"]
        passed_on = given(self.options, "use_threads", "s3_additional_kwargs")
        wr.s3.delete_objects(uris, boto3_session=self.clients.for_awswrangler(), **passed_on)


def run(sql: str, database: str | None, options: Options, in_chunks: bool) -> Result:
    """`options` have been resolved. A temporary table is gone when this returns or raises."""
    clients = WranglerClients(options.get("boto3_session"))
    verifier = Verifier(options, clients)
    downloads = Downloads(clients.client("s3"), options.get("use_threads", True), in_chunks)
    caller = verifier.caller()
    verifier.check_set_up(caller)
    query = _athena.start(sql, database, clients, options)
    try:
        execution = _athena.wait(query, clients, options)
    except BaseException:
        # A name that the caller chose may be a table of theirs, and that may be why the query failed.
        if not (options.get("ctas_parameters") or {}).get("temp_table_name"):
            _drop_table(query, clients)
        raise
    if query.is_plain and not _output(execution).endswith(".csv"):
        # As in awswrangler, DDL and INSERT give no rows. Nothing is read, so there is nothing to verify.
        return Result(query, execution, Files([], {}), Future(), downloads, clients, options)

    try:
        with ThreadPoolExecutor(2, "manifest-guard") as meanwhile:
            meanwhile.submit(_download_early, query, execution, downloads)
            columns = meanwhile.submit(_columns, query, clients)
            dropped = meanwhile.submit(_drop_table, query, clients, after=columns)
            # UPDATE, DELETE and MERGE name a CSV too, and write none.
            may_have_no_result = query.is_plain and execution.get("SubstatementType") != "SELECT"
            files = verifier.verify(query.id, caller, may_have_no_result)
        dropped.result()
    except BaseException:
        downloads.close()
        raise
    return Result(query, execution, files, columns, downloads, clients, options)


def _output(execution: dict[str, Any]) -> str:
    return str(execution.get("ResultConfiguration", {}).get("OutputLocation", ""))


def _download_early(query: Query, execution: dict[str, Any], downloads: Downloads) -> None:
    """Starts on what the query's own location holds. The manifest is not consulted: it could name anything."""
    output = _output(execution)
    prefix = output if query.is_plain else query.folder or f"{output}/"
    bucket, _, key = prefix.removeprefix("s3://").partition("/")
    try:
        listed = downloads.s3.list_objects_v2(Bucket=bucket, Prefix=key).get("Contents", [])
    except (BotoCoreError, ClientError):
        return  # The files are downloaded after the verdict instead.
    if query.is_plain:
        listed = [item for item in listed if item["Key"] == key]
    else:
        # An UNLOAD's folder can also hold older partitions, and its own manifest.
        since = execution["Status"]["SubmissionDateTime"] - _CLOCK_SKEW
        listed = [item for item in listed if item["LastModified"] >= since]
        listed = [item for item in listed if not item["Key"].rpartition("/")[2].startswith(query.id)]
    downloads.start_early(
        File(f"s3://{bucket}/{item['Key']}", item["ETag"].strip('"'), item["Size"]) for item in listed
    )


def _columns(query: Query, clients: WranglerClients) -> list[Column]:
    if query.is_plain:
        first_row = clients.client("athena").get_query_results(QueryExecutionId=query.id, MaxResults=1)
        return [Column.of_result(info) for info in first_row["ResultSet"]["ResultSetMetadata"]["ColumnInfo"]]
    if not query.table:
        return []
    # With no rows there is no file, and only the table knows the columns.
    types = wr.catalog.get_table_types(**query.table, boto3_session=clients.for_awswrangler())
    if types is None:
        raise wr.exceptions.ResourceDoesNotExist(f"the temporary table {query.table['table']} is gone")
    return [Column(*item) for item in types.items()]


def _drop_table(query: Query, clients: WranglerClients, after: Future[Any] | None = None) -> None:
    if query.table:
        if after:
            after.exception()  # This waits for it, whether it succeeds or fails.
        wr.catalog.delete_table_if_exists(**query.table, boto3_session=clients.for_awswrangler())
