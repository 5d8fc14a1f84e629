"""An Athena that runs the few statements of these tests, and writes their results to ministack."""

import re
import time
import uuid

from standin.cloud import Cloud, json_response
from standin.world import CTAS, Query, engine_id, lines

KINDS = {"CREATE": "CREATE_TABLE_AS_SELECT", "DROP": "DROP_TABLE"}


def split(uri):
    return uri.removeprefix("s3://").split("/", 1)


class Athena(Cloud):
    """It writes as the role `etl`. A test changes `name_file` or `writer` to make one of the guard's beliefs false."""

    def __init__(self, account):
        super().__init__()
        self.account, self.statements, self.tables = account, [], {}
        self.writer, self.name_file = None, lambda engine: f"{engine}_{uuid.uuid4()}"

    def run(self, location, sql=CTAS):
        query_id, submitted, words = str(uuid.uuid4()), time.time(), sql.split()
        kind = KINDS.get(words[0], words[0])
        stem = location + ("tables/" if words[0] == "CREATE" else "") + query_id
        if words[0] == "CREATE":
            folder = self.tables[words[2]] = stem + "/"
        elif kind == "INSERT":
            folder = self.tables[words[2]]
        else:
            folder = re.search(r"TO '(.*?)'", sql)[1] if kind == "UNLOAD" else None

        if folder:
            engine, count = engine_id(submitted), 0 if "WHERE false" in sql else 2
            files = [folder + self.name_file(engine) for _ in range(count)]
            result = stem + "-manifest.csv"
            objects = dict.fromkeys(files, b"rows") | {stem + ".metadata": b"columns"}
            if files or kind != "INSERT":
                objects[result] = lines(files)
        else:
            files, result = [], stem + (".csv" if kind == "SELECT" else ".txt")
            objects = {result: b'"one"\n"1"\n', result + ".metadata": b"columns"}

        bucket, key = split(result)
        query = self.queries[query_id] = Query(
            query_id, sql, kind, key, files, submitted, float("inf"), "SUCCEEDED", "primary", None, bucket=bucket
        )
        s3 = self.account.client("s3", self.writer or self.account.etl)
        for uri, body in objects.items():
            s3.put_object(**dict(zip(("Bucket", "Key"), split(uri), strict=True)), Body=body)
        query.completed = time.time()
        return query

    def StartQueryExecution(self, args):
        self.statements.append(args["QueryString"])
        query = self.run(args["ResultConfiguration"]["OutputLocation"], args["QueryString"])
        return json_response({"QueryExecutionId": query.id})
