"""An Athena that takes queries from real clients, with Glue and the S3 calls that those clients add.

It runs no SQL: a test says which files the next queries produce, and which columns their table has.
"""

import asyncio
import json
import re
import time
from xml.etree import ElementTree

from . import s3
from .cloud import Cloud, json_response
from .glue import no_such_table
from .world import ANALYST, ETL, World, lines

RESULTS = "s3://results/athena/"
PLANTED = "s3://results/elsewhere/planted"

# Newer botocore speaks REST to Athena. The named groups are arguments.
_ROUTES = [
    ("POST", r"/query-executions", "StartQueryExecution"),
    ("POST", r"/query-executions/(?P<QueryExecutionId>[^/]+)/stop", "StopQueryExecution"),
    ("GET", r"/query-executions/(?P<QueryExecutionId>[^/]+)/results", "GetQueryResults"),
    ("GET", r"/workgroups/(?P<WorkGroup>[^/]+)", "GetWorkGroup"),
]


class _S3(s3.S3):
    def PostBucketDelete(self, bucket, _, request):
        """DeleteObjects."""
        for key in ElementTree.fromstring(request.body).iterfind(".//{*}Key"):
            bucket.delete(key.text, self.caller(request))
        return s3.xml("DeleteResult", "")


class Athena(Cloud):
    S3 = _S3

    def __init__(self):
        super().__init__()
        located = {"ResultConfiguration": {"OutputLocation": RESULTS}}
        self.workgroups = {
            "primary": {**located, "EnforceWorkGroupConfiguration": False},
            "enforced": {**located, "EnforceWorkGroupConfiguration": True},
            "managed": {"ManagedQueryResultsConfiguration": {"Enabled": True}},
        }
        self.bodies, self.columns, self.runs_for = [], {}, 0
        self.tables, self.started = {}, []  # columns by (database, name); StartQueryExecution's arguments
        self.world = None
        # Runs before the client learns the query's id. By default the guard has seen everything by then.
        self.after_query = lambda query: self.world.drain()

    def route(self, request):
        for method, path, name in _ROUTES:
            if request.method == method and (found := re.fullmatch(path, request.path)):
                return name, {**json.loads(request.body or "{}"), **request.query, **found.groupdict()}
        return super().route(request)

    def GetWorkGroup(self, args):
        name = args["WorkGroup"]
        return json_response({"WorkGroup": {"Name": name, "Configuration": self.workgroups[name]}})

    async def StartQueryExecution(self, args):
        self.started.append(args)
        sql = args["QueryString"]
        table = re.match(r'\s*CREATE TABLE "?(\w+)"?\."?(\w+)', sql)
        into = re.search(r"(?:external_location\s*=|\bTO)\s*'([^']+?)/?'", sql)
        output = args.get("ResultConfiguration", {}).get("OutputLocation", RESULTS)
        failed = table and table.groups() in self.tables
        query = self.world.query(
            sql,
            kind="CREATE_TABLE_AS_SELECT" if table else sql.split()[0].upper(),
            into=into and into[1] + "/",
            folder=output.removeprefix("s3://results/").rstrip("/") + ("/tables/" if table else "/"),
            bodies=[] if failed else self.bodies,
            state="FAILED" if failed else "SUCCEEDED",
            workgroup=args.get("WorkGroup", "primary"),
            ago=-self.runs_for,
            took=self.runs_for + 2,
        )
        self.world.results.put(query.key.replace("-manifest.csv", ".metadata"), b"columns", ETL)
        if table and not failed:
            self.tables[table.groups()] = self.columns
        await asyncio.to_thread(self.after_query, query)
        return json_response({"QueryExecutionId": query.id})

    def StopQueryExecution(self, args):
        query = self.queries[args["QueryExecutionId"]]
        if query.completed > time.time():
            query.state, query.completed = "CANCELLED", time.time()
        return json_response({})

    def GetQueryResults(self, args):
        # As in AWS, DATA_MANIFEST gives whatever the S3 object holds now.
        listed = self.world.body(self.queries[args["QueryExecutionId"]].key).decode().splitlines()
        rows = [{"Data": [{"VarCharValue": uri}]} for uri in listed if args.get("QueryResultType") == "DATA_MANIFEST"]
        columns = [{"Name": "rows", "Type": "bigint", "Precision": 19, "Scale": 0, "Nullable": "UNKNOWN"}]
        return json_response({"ResultSet": {"Rows": rows, "ResultSetMetadata": {"ColumnInfo": columns}}})

    def GetTable(self, args):
        if (columns := self.tables.get((args["DatabaseName"], args["Name"]))) is None:
            return no_such_table()
        described = [{"Name": name, "Type": kind} for name, kind in columns.items()]
        return json_response({"Table": {"Name": args["Name"], "StorageDescriptor": {"Columns": described}}})

    def DeleteTable(self, args):
        dropped = self.tables.pop((args["DatabaseName"], args["Name"]), None)
        return no_such_table() if dropped is None else json_response({})


class Pipeline(World):
    """A World with that Athena and the `verify` function. `client` is the environment of the listed role's jobs."""

    def __init__(self, cloud=None, handler=None):
        super().__init__(handler, cloud=cloud or Athena())
        self.cloud.world = self
        self.verifier = self.deploy("verify", timeout=120)
        self.client = {**self.credentials(ETL), "GUARD_STACK": "guard"}

    @property
    def last_query(self):
        return list(self.cloud.queries.values())[-1]

    def forge_manifests(self, rows, by=ANALYST, sealed=True):
        """From now on each manifest is pointed at `rows`, and the reader looks before the guard can undo that."""

        def forge(query):
            if sealed:
                self.drain()
            self.write(PLANTED, rows, by)
            self.results.put(query.key, lines([PLANTED]), by)

        self.cloud.after_query = forge
