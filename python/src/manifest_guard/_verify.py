"""The client of a stack's `verify` function."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import time
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypedDict

from ._clients import Clients
from ._errors import Error, InvalidInput, NotTrusted, Pending, Report, Untrusted, Unusable
from ._files import File, Files

if TYPE_CHECKING:
    from boto3 import Session

_REFUSALS: dict[str, type[NotTrusted]] = {"Pending": Pending, "Untrusted": Untrusted, "Unusable": Unusable}
_PAUSE = 1.0


class VerifyOptions(TypedDict, total=False):
    """The arguments of `verify` that every reader takes."""

    stack: str | None
    function: str | None
    wait: float
    writers: str | Iterable[str] | None
    workgroups: str | Iterable[str] | None
    allow_unproven_files: bool
    own_query: bool


def verify(
    query_id: str | uuid.UUID,
    *,
    stack: str | None = None,
    function: str | None = None,
    wait: float = 60,
    writers: str | Iterable[str] | None = None,
    workgroups: str | Iterable[str] | None = None,
    allow_no_manifest: bool = False,
    allow_unproven_files: bool = False,
    own_query: bool = False,
    boto3_session: Session | None = None,
) -> Files:
    """Returns the files of a trusted query, or raises `Pending`, `Untrusted` or `Unusable`.

    Args:
        query_id: Athena's query execution id, or the `s3://` URI of its manifest or SELECT result.
        stack: The deployed stack's name. The default is `$GUARD_STACK`, or else `manifest-guard`.
        function: The `verify` function's name or ARN, in place of `stack`.
        wait: Seconds to wait for the query to end and for the guard to see its result.
        writers: Accept only these of the stack's writers.
        workgroups: Accept only these of the stack's workgroups.
        allow_no_manifest: Return no files for a statement that leaves no result, such as an Iceberg write.
        allow_unproven_files: Accept files whose writer cannot be proven, as in an unversioned data bucket.
        own_query: Says that these credentials started the query, so that no other writer's result is accepted.
        boto3_session: The default is boto3's.
    """
    if not isinstance(query_id, str | uuid.UUID):
        raise InvalidInput(f"query_id must be a query id or an s3:// URI, not {query_id!r}")
    options = VerifyOptions(
        stack=stack,
        function=function,
        wait=wait,
        writers=writers,
        workgroups=workgroups,
        allow_unproven_files=allow_unproven_files,
        own_query=own_query,
    )
    verifier = Verifier(options, Clients(boto3_session))
    return verifier.verify(str(query_id), verifier.caller(), _flag("allow_no_manifest", allow_no_manifest))


class Verifier:
    """The function, with one reader's options. `own_query` is on unless they say otherwise."""

    def __init__(self, options: VerifyOptions, clients: Clients) -> None:
        stack, function, wait = options.get("stack"), options.get("function"), options.get("wait", 60)
        if stack and function:
            raise InvalidInput("give stack or function, not both")
        if not isinstance(wait, int | float) or not 0 <= wait < math.inf:
            raise InvalidInput(f"wait must be a number of seconds from 0 up, not {wait!r}")
        stack = stack or os.environ.get("GUARD_STACK", "").strip() or "manifest-guard"
        self._function = function or f"{stack.strip()}-verify"
        self._wait, self._clients = wait, clients
        self._own_query = _flag("own_query", options.get("own_query", True))
        lists = {"writers": options.get("writers"), "workgroups": options.get("workgroups")}
        self._inputs: dict[str, Any] = {
            name: _as_list(name, items) for name, items in lists.items() if items is not None
        }
        if _flag("allow_unproven_files", options.get("allow_unproven_files", False)):
            self._inputs["allow_unproven_files"] = True
        self._lambda = clients.client("lambda")

    def caller(self) -> str | None:
        """The identity to send as `own_query` for a query that starts now, if that is wanted."""
        return self._clients.user_id() if self._own_query else None

    def check_set_up(self, caller: str | None) -> None:
        """Fails if the function is missing or rejects the options, so that nobody pays for a query in vain."""
        _check_set_up(self._lambda, self._function, json.dumps(self._request(caller)))

    def verify(self, query_id: str, caller: str | None, allow_no_manifest: bool = False) -> Files:
        request = {"query_id": query_id, "allow_no_manifest": allow_no_manifest, **self._request(caller)}
        deadline, left = time.monotonic() + self._wait, self._wait
        while True:
            try:
                report = _invoke(self._lambda, self._function, {**request, "wait": math.ceil(left)})
            except Pending:
                # One invocation cannot outwait its own timeout, and an outage can end it sooner.
                left = deadline - time.monotonic() - _PAUSE
                if left <= 0:
                    raise
                time.sleep(_PAUSE)
            else:
                return Files((File(f["uri"], f["etag"], f["size"]) for f in self._files(report)), report)

    def _request(self, caller: str | None) -> dict[str, Any]:
        # An answer that needs no event has no seal to read the files from, so the reply must hold them.
        return {**self._inputs, "own_query": caller, "large_reply": True} if caller else self._inputs

    def _files(self, report: Report) -> list[dict[str, Any]]:
        files: list[dict[str, Any]] | None = report.get("files")
        if files is not None:
            return files
        if seal := report.get("seal"):
            s3 = self._clients.client("s3")
            return list(json.load(s3.get_object(Bucket=seal["bucket"], Key=seal["files_key"])["Body"]))
        if report.get("verdict") == "unusable":  # The function returns this only under allow_no_manifest.
            return []
        raise Error(f"{self._function} named no files, and no sealed list of them")


@functools.lru_cache(maxsize=32)
def _check_set_up(lambda_: Any, function: str, inputs: str) -> None:
    """A success is remembered, so only a process's first query waits for this."""
    # The function checks its inputs, and then refuses the nil UUID, which is no query's id.
    with contextlib.suppress(NotTrusted):
        _invoke(lambda_, function, {**json.loads(inputs), "query_id": str(uuid.UUID(int=0)), "wait": 0})


def _invoke(lambda_: Any, function: str, request: dict[str, Any]) -> Report:
    try:
        response = lambda_.invoke(FunctionName=function, Payload=json.dumps(request))
    except lambda_.exceptions.ResourceNotFoundException as error:
        raise Error(
            f"there is no function {function} in {lambda_.meta.region_name}: "
            "name the deployed stack with stack= or GUARD_STACK"
        ) from error
    reply: dict[str, Any] = json.load(response["Payload"]) or {}
    if "FunctionError" not in response:
        return reply
    kind, message = reply.get("errorType", ""), reply.get("errorMessage", "")
    if refusal := _REFUSALS.get(kind):
        report = json.loads(message)
        findings = "; ".join(f"{finding['check']}: {finding['message']}" for finding in report["findings"])
        raise refusal(f"{request.get('query_id')} is {report['verdict']}: {findings}", report)
    if kind == "InvalidInput" and "unknown field" in message:
        raise Error(f"{function} is older than this package, so upgrade the stack first: {message}")
    if kind == "InvalidInput":
        raise InvalidInput(message)
    raise Error(f"{function} failed with {kind}: {message}")


def _flag(name: str, value: object) -> bool:
    """The text "false", as it comes from a variable or a template, must not turn a check off."""
    if value not in (True, False, None):
        raise InvalidInput(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _as_list(name: str, items: str | Iterable[str]) -> list[str]:
    if isinstance(items, str):
        items = items.split(",")
    listed: list[Any] = list(items) if isinstance(items, Iterable) else [items]
    if not all(isinstance(item, str) for item in listed):
        raise InvalidInput(f"{name} must be a string or a list of strings, not {items!r}")
    if not (listed := [item.strip() for item in listed if item.strip()]):
        raise InvalidInput(f"{name} is empty: leave it out to accept all of the stack's")
    return listed
