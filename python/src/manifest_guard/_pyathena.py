"""`protect`, for PyAthena's connections and SQLAlchemy's engines.

It works on the connection's two boto3 clients, which every cursor uses and no option of a cursor can replace.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, TypeVar, Unpack

from ._clients import Clients
from ._errors import FileMissing, InvalidInput
from ._files import File
from ._pinning import pin_reads
from ._result_pages import ResultPages
from ._verify import Verifier, VerifyOptions

T = TypeVar("T")

# A cursor whose query is older than this many others can no longer read files.
_QUERIES_KEPT = 1000


def protect(connection: T, **options: Unpack[VerifyOptions]) -> T:
    """Makes a PyAthena connection, or each connection of a SQLAlchemy engine, verify every query before it is read.

    It returns its argument. `options` are those of `verify`. A refusal is raised as PyAthena's `OperationalError`,
    whose `__cause__` is this package's error.
    """
    if unknown := sorted(options.keys() - VerifyOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument: {', '.join(unknown)}")
    if hasattr(connection, "dialect") and hasattr(connection, "dispose"):
        _protect_engine(connection, options)
    elif hasattr(connection, "s3_client"):
        _Protection(connection, options).install()
    else:
        raise InvalidInput(
            f"protect takes a connection of PyAthena 5 or a SQLAlchemy engine, not a {type(connection).__name__}"
        )
    return connection


def _protect_engine(engine: Any, options: VerifyOptions) -> None:
    from sqlalchemy import event

    def protect_once(_: Any, record: Any, _proxy: Any) -> None:
        if not record.info.get("manifest-guard"):
            protect(record.driver_connection, **options)
            record.info["manifest-guard"] = True

    # At checkout, so that connections which are in the pool already are covered too.
    event.listen(getattr(engine, "sync_engine", engine), "checkout", protect_once)


@dataclass
class _Query:
    caller: str | None = None  # It is None unless this connection started the query.
    files: dict[str, File] | None = None  # By URI, once the query is verified. The manifest is among them.
    output: str = ""
    is_unload: bool = False
    pages: ResultPages | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Protection:
    def __init__(self, connection: Any, options: VerifyOptions) -> None:
        self._athena, self._s3 = connection.client, connection.s3_client
        self._verifier = Verifier(options, Clients(connection.session, self._athena.meta.region_name))
        self._start, self._describe = self._athena.start_query_execution, self._athena.get_query_execution
        self._get_results, self._list = self._athena.get_query_results, self._s3.list_objects_v2
        self._queries: OrderedDict[str, _Query] = OrderedDict()
        self._unlisted: dict[str, set[str]] = {}  # By continuation token: what the later pages must hold.
        self._lock = threading.Lock()

    def install(self) -> None:
        self._athena.start_query_execution = self.start_query_execution
        self._athena.get_query_execution = self.get_query_execution
        self._athena.get_query_results = self.get_query_results
        self._s3.list_objects_v2 = self.list_objects_v2
        pin_reads(self._s3, self._find)

    def start_query_execution(self, **request: Any) -> Any:
        caller = self._verifier.caller()
        self._verifier.check_set_up(caller)
        response = self._start(**request)
        self._query(response["QueryExecutionId"]).caller = caller
        return response

    def get_query_execution(self, **request: Any) -> Any:
        """No cursor learns that a query has succeeded until it is verified."""
        response = self._describe(**request)
        execution = response["QueryExecution"]
        if execution["Status"]["State"] == "SUCCEEDED":
            self._verify(execution)
        return response

    def get_query_results(self, **request: Any) -> Any:
        """Athena would read whatever the result's key holds now, so a SELECT's rows are taken from the pinned file."""
        query = self._query(request["QueryExecutionId"])
        if query.files is None:
            self.get_query_execution(QueryExecutionId=request["QueryExecutionId"])
        if query.pages:
            return query.pages.get(request)
        response = self._get_results(**request)
        if text := (query.files or {}).get(query.output):
            # The rows of SHOW and DESCRIBE are Athena's to parse. This fails if their file has been replaced.
            self._s3.head_object(Bucket=text.bucket, Key=text.key)
        return response

    def list_objects_v2(self, **request: Any) -> Any:
        """The pandas cursor reads an UNLOAD's whole folder, and would not notice that a file is gone."""
        response = self._list(**request)
        root = f"s3://{request['Bucket']}/"
        if "ContinuationToken" in request:
            missing = self._unlisted.pop(request["ContinuationToken"], set())
        else:
            missing = self._expected_in(root + request.get("Prefix", ""), request.get("Delimiter"))
        missing -= {root + item["Key"] for item in response.get("Contents", [])}
        missing -= {root + item["Prefix"] for item in response.get("CommonPrefixes", [])}
        if missing and not response.get("IsTruncated"):
            raise FileMissing(f"{min(missing)} was deleted after it was verified")
        if missing and request.get("MaxKeys") != 1:  # A listing of one key only asks whether the folder exists.
            self._unlisted[response["NextContinuationToken"]] = missing
        return response

    def _verify(self, execution: dict[str, Any]) -> None:
        query_id = execution["QueryExecutionId"]
        query = self._query(query_id)
        with query.lock:
            if query.files is not None:
                return
            query.output = execution.get("ResultConfiguration", {}).get("OutputLocation", "")
            if not query.output:  # Managed results are in no bucket that anyone could write to.
                query.files = {}
                return
            verified = self._verifier.verify(query_id, query.caller, allow_no_manifest=True)
            files = {file.uri: file for file in verified}
            if query.output in files and query.output.endswith(".csv"):
                query.pages = ResultPages(files[query.output], self._s3, self._get_results)
            elif query.output not in files and (manifest := verified.report["object"]).get("etag"):
                uri = "s3://{bucket}/{key}".format_map(manifest)
                files[uri] = File(uri, manifest["etag"], 0)  # PyAthena reads it whole, so its size is not needed.
            query.files = files
            query.is_unload = execution.get("SubstatementType") == "UNLOAD"

    def _query(self, query_id: str) -> _Query:
        with self._lock:
            query = self._queries.setdefault(query_id, _Query())
            self._queries.move_to_end(query_id)
            if len(self._queries) > _QUERIES_KEPT:
                self._queries.popitem(last=False)
            return query

    def _latest_first(self) -> list[_Query]:
        with self._lock:
            return list(reversed(self._queries.values()))

    def _find(self, uri: str) -> File | None:
        return next((query.files[uri] for query in self._latest_first() if query.files and uri in query.files), None)

    def _expected_in(self, prefix: str, delimiter: str | None) -> set[str]:
        """The files and subfolders that a listing must show, if `prefix` is an UNLOAD's folder or a partition of it."""
        for query in self._latest_first():
            uris = [uri for uri in query.files or () if query.is_unload and not uri.endswith("-manifest.csv")]
            names = [uri.removeprefix(prefix) for uri in uris if uri.startswith(prefix)]
            if names and all("=" in folder for folder in names[0].lstrip("/").split("/")[:-1]):
                return {prefix + ("".join(name.partition(delimiter)[:2]) if delimiter else name) for name in names}
        return set()
