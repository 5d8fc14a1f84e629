"""A pipeline's process. Each line of its input holds the options of one read, and it answers with a line."""

import importlib
import json
import sys
import time

read_sql_query = importlib.import_module(sys.argv[1]).read_sql_query

for line in sys.stdin:
    options = json.loads(line)
    result = read_sql_query("SELECT * FROM orders", "sales", **options)
    done, rows, ids = time.time(), 0, 0
    for frame in result if options["chunksize"] else [result]:
        rows, ids = rows + len(frame), ids + int(frame["id"].sum())
    print(json.dumps({"done": time.time() if options["chunksize"] else done, "answer": [rows, ids]}), flush=True)
    del result, frame
