"""The simulated Athena, with the statements that readers send beside CTAS and UNLOAD: SELECT, SHOW and DDL."""

import asyncio
import csv
import io
import re

from standin.athena import RESULTS, Athena
from standin.cloud import json_response

_KINDS = {"SELECT": "SELECT", "SHOW": "SHOW_TABLES", "DROP": "DROP_TABLE", "MERGE": "MERGE"}


def column_info(name, kind):
    """What GetQueryResults says of a column whose type Glue spells `kind`."""
    word, *numbers = re.split(r"[(,)]", kind.partition("<")[0].rstrip(")"))
    precision, scale = map(int, [*numbers, 0, 0][:2])
    word = {"int": "integer", "string": "varchar", "binary": "varbinary", "struct": "row"}.get(word, word)
    return {"Name": name, "Label": name, "Type": word, "Precision": precision, "Scale": scale, "Nullable": "UNKNOWN"}


class SelectingAthena(Athena):
    """The next SELECT's result is `csv`. Its columns are `select_columns`, as (name, type), or else `columns`."""

    def __init__(self):
        super().__init__()
        self.csv, self.select_columns = b"", None

    async def StartQueryExecution(self, args):
        kind = _KINDS.get(args["QueryString"].split()[0].upper())
        if not kind:
            return await super().StartQueryExecution(args)
        self.started.append(args)
        output = args.get("ResultConfiguration", {}).get("OutputLocation", RESULTS)
        query = self.world.select(
            args["QueryString"],
            kind=kind,
            body={"SELECT": self.csv, "SHOW_TABLES": b"orders\n", "DROP_TABLE": b""}.get(kind),
            folder=output.removeprefix("s3://results/").rstrip("/") + "/",
            workgroup=args.get("WorkGroup", "primary"),
            ago=-self.runs_for,
            took=self.runs_for + 2,
        )
        await asyncio.to_thread(self.after_query, query)
        return json_response({"QueryExecutionId": query.id})

    def GetQueryResults(self, args):
        """As in AWS, the rows are whatever the S3 object holds now. They come in one page."""
        query = self.queries[args["QueryExecutionId"]]
        if query.key.endswith("-manifest.csv"):
            return super().GetQueryResults(args)
        columns = self.select_columns or self.columns.items() if query.kind == "SELECT" else [("name", "string")]
        lines = csv.reader(io.TextIOWrapper(io.BytesIO(self.world.body(query.key) or b""), "utf-8", newline=""))
        limit = range(int(args.get("MaxResults", 1000)))
        rows = [
            [{"VarCharValue": text} if text else {} for text in line] for _, line in zip(limit, lines, strict=False)
        ]
        metadata = {"ColumnInfo": [column_info(*column) for column in columns]}
        return json_response({"ResultSet": {"Rows": [{"Data": row} for row in rows], "ResultSetMetadata": metadata}})
