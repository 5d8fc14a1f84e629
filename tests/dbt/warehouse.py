"""An Athena and a Glue catalog that keep the tables which dbt's statements make. No SQL is run."""

import asyncio
import re

from standin.athena import Athena
from standin.cloud import json_response
from standin.glue import Catalog, no_such_table
from standin.world import ETL

STATEMENT = re.compile(
    r"(?P<verb>create table|create external table|create or replace view|insert into) (?P<name>\S+)", re.IGNORECASE
)
COLUMNS = [{"Name": "id", "Type": "int"}]


class Warehouse(Catalog, Athena):
    async def handle(self, request):
        # dbt empties a folder with the older ListObjects, one page of which has the same rows.
        if "prefix" in request.query and "versions" not in request.query:
            request.query["list-type"] = "2"
        return await super().handle(request)

    async def StartQueryExecution(self, args):
        sql = args["QueryString"]
        bare = " ".join(re.sub(r"/\*.*?\*/|--[^\n]*", " ", sql, flags=re.DOTALL).split())
        if statement := STATEMENT.match(bare):
            name = ".".join(re.sub('["`]', "", statement["name"]).split(".")[-2:])
            query = self.change(statement["verb"].lower(), name, sql)
        else:
            query = self.world.select(sql)
        await asyncio.to_thread(self.world.drain)
        return json_response({"QueryExecutionId": query.id})

    def change(self, verb, name, sql):
        if verb == "insert into":
            table = self.tables[name]
            return self.write(name, sql, "INSERT", table["StorageDescriptor"]["Location"], table["PartitionKeys"])
        if verb == "create or replace view":
            self.add_table(name, "", TableType="VIRTUAL_VIEW")
            return self.world.select(sql, kind="CREATE_VIEW")
        location = re.search(r"location[ =]'([^']+)'", sql)[1]
        keys = [{"Name": "day", "Type": "int"}] if "partitioned_by" in sql else []
        self.add_table(name, location, PartitionKeys=keys, StorageDescriptor={"Location": location, "Columns": COLUMNS})
        if verb == "create external table":
            return self.world.select(sql, kind="CREATE_TABLE")
        if "table_type='iceberg'" in sql:
            self.tables[name]["Parameters"] = {"table_type": "ICEBERG"}
            return self.world.query(sql, into=f"{location}/data/", manifest=False, metadata=True)
        return self.write(name, sql, "CREATE_TABLE_AS_SELECT", location, keys)

    def write(self, name, sql, kind, location, partition_keys):
        """Two files, or none if the SQL says `where false`. Each query of a partitioned table adds a partition."""
        folder = f"day={len(self.partitions[name])}/" if partition_keys else ""
        self.partitions[name] += [f"{location}/{folder}"] if folder else []
        names = [] if "where false" in sql else [folder + "{engine}_{uuid}"] * 2
        return self.world.query(sql, kind=kind, into=f"{location}/", names=names, by=ETL)

    def GetQueryResults(self, _):
        return json_response({"ResultSet": {"Rows": [], "ResultSetMetadata": {"ColumnInfo": []}}, "UpdateCount": 2})

    def GetDatabases(self, _):
        return json_response({"DatabaseList": [{"Name": "shop"}]})

    def GetTables(self, _):
        return json_response({"TableList": list(self.tables.values())})

    def GetTableVersions(self, _):
        return json_response({"TableVersions": []})

    def UpdateTable(self, args):
        self.tables[f"{args['DatabaseName']}.{args['TableInput']['Name']}"] |= args["TableInput"]
        return json_response({})

    def DeleteTable(self, args):
        name = f"{args['DatabaseName']}.{args['Name']}"
        if name not in self.tables:
            return no_such_table()
        del self.tables[name], self.partitions[name]
        return json_response({})
