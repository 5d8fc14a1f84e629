"""The rows of `verify` for a folder and for a table."""

from functools import partial

from standin.glue import Catalog
from standin.world import require

from . import floor
from .rows import Job, Row
from .shapes import INSERT, scaled

SALES = INSERT["into"]


def a_table(rig, queries):
    """Each query has added a partition of 100 files."""
    partitions, files = [f"{SALES}day={n}/" for n in range(scaled(queries))], []
    for partition in partitions:
        files += rig.query_with_receipts(
            **INSERT | {"into": partition}, names=["{engine}_{uuid}"] * 100, ago=7200
        ).files
    rig.drain()
    rig.lists_the_lake = True
    rig.cloud.add_table("db.sales", SALES, partitions)
    return (sorted(files),)


def by_cli(rig, files, target):
    sample, output = rig.timed_command("verify", *target, "--files")
    require(sorted(output.split()) == files, "verify gave other files")
    require(not any("QueryExecution" in call for call in sample.calls), "verify asked Athena")
    return sample


def verifying(queries, *target):
    return Job(partial(by_cli, target=target), 1, partial(a_table, queries=queries), Catalog)


_less, _more = verifying(100, SALES), verifying(1000, SALES)

FOLDERS = [
    Row("A folder, 10,000 files from 100 queries", _less, floor=floor.VERIFY_FOLDER),
    Row("A folder, 100,000 files from 1,000 queries", _more, floor=floor.VERIFY_FOLDER),
    Row("`--table`, the same in 1,000 partitions", verifying(1000, "--table", "db.sales"), floor=floor.VERIFY_TABLE),
    Row("Growth, 10,000 to 100,000 files: time", _more, over=_less, at_most=10),
    Row("Growth, 10,000 to 100,000 files: memory", _more, "peak_mb", over=_less, at_most=10),
]

# Sealing so many queries takes minutes, so these rows run only when they are named.
_most = verifying(10_000, SALES)

TENFOLD = [
    Row("A folder, 1,000,000 files from 10,000 queries", _most, floor=floor.VERIFY_FOLDER),
    Row("Growth, 100,000 to 1,000,000 files: time", _most, over=_more, at_most=10),
    Row("Growth, 100,000 to 1,000,000 files: memory", _most, "peak_mb", over=_more, at_most=10),
]
