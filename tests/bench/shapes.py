"""The queries and tables that the rows use. A shape gives the arguments of `World.query`."""

import time
import uuid

from standin.scenes import EXTERNAL
from standin.world import ETL, engine_id

MAX_BYTES, MAX_LINES = 64 << 20, 1_000_000
INSERT = {"sql": "INSERT INTO t SELECT 1", "kind": "INSERT", "into": "s3://lake/sales/"}

is_small = False  # set by --small


def scaled(count):
    return count // 100 if is_small and count >= 1000 else count


def partitioned(files, partitions=100):
    return {"names": [f"day={n % partitions}/{{engine}}_{{uuid}}" for n in range(scaled(files))]}


def one_folder(files):
    return {"names": ["{engine}_{uuid}"] * scaled(files)}


def bucketed(files):
    return {"names": [f"day={n // 100}/{n % 100:06}_0_{{uuid}}_{{engine}}" for n in range(scaled(files))]}


def external(files):
    """A CTAS has its location to itself, so each gets a new one."""
    location = f"s3://lake/{uuid.uuid4().hex[:5]}/"
    return {"sql": EXTERNAL.replace("s3://lake/sales/", location), "into": location, **partitioned(files)}


def insert(files, partitions):
    return {**INSERT, **partitioned(files, partitions)}


def at_the_limits():
    """The most lines and the most bytes at once."""
    width, longer = divmod(MAX_BYTES, MAX_LINES)
    digits = width - len(f"s3://lake/sales/{engine_id(0)}_\n")
    return external(0) | {"names": [f"{{engine}}_{n:0{digits + (n < longer)}}" for n in range(scaled(MAX_LINES))]}


def big_table(rig):
    """100,000 files of earlier INSERTs, in 1,000 partitions."""
    for hours in range(1, 101):
        at = time.time() - hours * 3600
        engine = engine_id(at)
        for day in range(scaled(1000)):
            rig.lake.put(f"sales/day={day}/{engine}_{day}", b"rows", ETL, at)
    return ()
