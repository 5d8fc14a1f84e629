"""Starts a query as awswrangler would in each of its three modes, and waits for it."""

from __future__ import annotations

import contextlib
import time
import uuid
from dataclasses import dataclass
from typing import Any, cast

import awswrangler as wr
from boto3 import Session
from botocore.exceptions import BotoCoreError, ClientError

from ._clients import Clients, client
from ._errors import InvalidInput
from ._options import Options, configured, given

# The pause between polls grows with the query's age, because the whole account shares GetQueryExecution's quota.
_SHORTEST_PAUSE, _PAUSE_PER_SECOND, _LONGEST_PAUSE = 0.05, 0.04, 1.0
_START_OPTIONS = ("data_source", "encryption", "kms_key", "params", "paramstyle", "workgroup")


class WranglerClients(Clients):
    """Kept clients, which follow `awswrangler.config`. awswrangler takes this for a session, and so makes none."""

    def client(self, service_name: str, **_: Any) -> Any:
        endpoint, verify = configured(f"{service_name}_endpoint_url"), configured("verify")
        return client(service_name, self.session, configured("botocore_config"), endpoint_url=endpoint, verify=verify)

    def for_awswrangler(self) -> Session:
        return cast(Session, self)


class _Starter:
    """The session and the Athena client with which awswrangler starts a query. It spares a second GetWorkGroup."""

    def __init__(self, clients: Clients, workgroup: dict[str, Any]) -> None:
        self._clients, self._workgroup, self.region_name = clients, workgroup, clients.region_name

    def client(self, service_name: str, **_: Any) -> Any:
        return self if service_name == "athena" else self._clients.client(service_name)

    def get_work_group(self, **_: Any) -> dict[str, Any]:
        return self._workgroup

    def __getattr__(self, name: str) -> Any:
        return getattr(self._clients.client("athena"), name)


@dataclass(frozen=True)
class Query:
    id: str
    is_plain: bool = False  # It is neither wrapped in a CTAS nor in an UNLOAD.
    folder: str | None = None  # Where the data files go, if the SQL says.
    table: dict[str, Any] | None = None  # The temporary table, as arguments for awswrangler's catalog calls.


def start(sql: str, database: str | None, clients: WranglerClients, options: Options) -> Query:
    workgroup = wr.athena.get_work_group(options["workgroup"], boto3_session=clients.for_awswrangler())
    settings = workgroup["WorkGroup"].get("Configuration", {})
    if settings.get("ManagedQueryResultsConfiguration", {}).get("Enabled"):
        raise InvalidInput(
            f"workgroup {options['workgroup']} has managed query results, which the guard cannot see: "
            "use a workgroup whose result location it watches"
        )
    location = settings.get("ResultConfiguration", {}).get("OutputLocation")
    arguments = {**given(options, *_START_OPTIONS), "boto3_session": _Starter(clients, workgroup)}
    if database:
        arguments["database"] = database
    if output := options.get("s3_output") or location:
        arguments["s3_output"] = output.rstrip("/")
    if options["ctas_approach"]:
        return _start_ctas(sql, arguments, options, settings.get("EnforceWorkGroupConfiguration", False))
    # awswrangler's cache matches on the SQL alone, whoever ran it.
    arguments["athena_cache_settings"] = {"max_cache_seconds": 0}
    if options.get("unload_approach"):
        return _start_unload(sql, arguments, options)
    arguments |= given(options, "client_request_token", "result_reuse_configuration")
    return Query(cast(str, wr.athena.start_query_execution(sql, **arguments)), is_plain=True)


def _start_ctas(sql: str, arguments: dict[str, Any], options: Options, is_enforced: bool) -> Query:
    ctas = options.get("ctas_parameters") or {}
    started = wr.athena.create_ctas_table(
        sql,
        ctas_table=ctas.get("temp_table_name"),
        ctas_database=ctas.get("database"),
        bucketing_info=ctas.get("bucketing_info"),
        write_compression=ctas.get("compression"),
        **arguments,
    )
    table = {"database": started["ctas_database"], "table": started["ctas_table"]}
    output = None if is_enforced else arguments.get("s3_output")
    return Query(cast(str, started["ctas_query_id"]), folder=output and f"{output}/{table['table']}/", table=table)


def _start_unload(sql: str, arguments: dict[str, Any], options: Options) -> Query:
    if "s3_output" not in arguments:
        raise InvalidInput(f"workgroup {options['workgroup']} has no result location: give s3_output")
    # An UNLOAD needs an empty folder, which the workgroup's own location is not.
    target = options.get("s3_output") or f"{arguments['s3_output']}/unload_{uuid.uuid4().hex}/"
    unload: dict[str, Any] = dict(options.get("unload_parameters") or {})
    properties = ["format='PARQUET'"]
    properties += [
        f"{name}={_literal(unload[name])}" for name in ("compression", "field_delimiter") if unload.get(name)
    ]
    if columns := unload.get("partitioned_by"):
        properties.append(f"partitioned_by=ARRAY[{', '.join(map(_literal, columns))}]")
    # The line break ends a comment at the end of the query.
    statement = f"UNLOAD ({sql}\n) TO {_literal(target)} WITH ({', '.join(properties)})"
    return Query(cast(str, wr.athena.start_query_execution(statement, **arguments)), folder=target.rstrip("/") + "/")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def wait(query: Query, clients: Clients, options: Options) -> dict[str, Any]:
    """Returns Athena's `QueryExecution`, or raises awswrangler's `QueryFailed` or `QueryCancelled`."""
    athena = clients.client("athena")
    try:
        execution = _poll(athena, query.id, options.get("athena_query_wait_polling_delay"))
    except BaseException:
        # Left running, the query would cost money, and would make its table after the attempt to drop it.
        with contextlib.suppress(BotoCoreError, ClientError):
            athena.stop_query_execution(QueryExecutionId=query.id)
        raise
    status = execution["Status"]
    if status["State"] == "FAILED":
        raise wr.exceptions.QueryFailed(status.get("StateChangeReason"))
    if status["State"] == "CANCELLED":
        raise wr.exceptions.QueryCancelled(status.get("StateChangeReason"))
    return execution


def _poll(athena: Any, query_id: str, fixed_pause: float | None) -> dict[str, Any]:
    began, shortest = time.monotonic(), _SHORTEST_PAUSE
    while True:
        response = athena.get_query_execution(QueryExecutionId=query_id)
        execution: dict[str, Any] = response["QueryExecution"]
        if execution["Status"]["State"] in ("SUCCEEDED", "FAILED", "CANCELLED"):
            return execution
        if response["ResponseMetadata"].get("RetryAttempts"):  # Athena is throttling the account, or is in trouble.
            shortest = _LONGEST_PAUSE
        pause = min(max(shortest, (time.monotonic() - began) * _PAUSE_PER_SECOND), _LONGEST_PAUSE)
        time.sleep(pause if fixed_pause is None else fixed_pause)
