"""The results that are read."""

import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

_ATHENA_TYPES = {pa.int64(): "bigint", pa.float64(): "double", pa.string(): "string"}


@dataclass(frozen=True)
class Shape:
    name: str
    files: int  # 0 is a plain SELECT
    rows: int  # in each file
    width: int = 1  # how many times the four columns are repeated
    runs: int = 1
    goal: float | None = None  # how many times faster than awswrangler the verified read must be
    event_delay: float = 0.5
    chunksize: int | None = None
    is_cold: bool = False

    def result(self):
        """Gives the columns, and the bytes of one file. All files are alike, which S3 and the readers cannot use."""
        random, columns = np.random.default_rng(0), {}
        for suffix in ["", *range(1, self.width)]:
            columns[f"id{suffix}"] = pa.array(np.arange(self.rows))
            columns[f"price{suffix}"] = pa.array(random.integers(100, size=self.rows) / 100)
            columns[f"shop{suffix}"] = pa.array(random.integers(500, size=self.rows)).cast(pa.string())
            columns[f"order{suffix}"] = pa.array(random.integers(10**12, size=self.rows)).cast(pa.string())
        table, file = pa.table(columns), io.BytesIO()
        if self.files:
            pyarrow.parquet.write_table(table, file)
        else:
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(quoting_style="all_valid"))
        return {field.name: _ATHENA_TYPES[field.type] for field in table.schema}, file.getvalue()

    @property
    def answer(self):
        """The number of rows, and the sum of their ids."""
        return [(self.files or 1) * figure for figure in (self.rows, self.rows * (self.rows - 1) // 2)]


GOALS = [
    Shape("CTAS, 1 file, 1,000 rows", 1, 1000, runs=4, goal=1.5),
    Shape("CTAS, 30 files, 30,000 rows", 30, 1000, runs=4, goal=2),
    Shape("CTAS, 30 files, 3,000,000 rows", 30, 100_000, runs=4, goal=2),
    Shape("SELECT, 1,000,000 rows", 0, 1_000_000, runs=4, goal=2),
]
# How many times faster than the tuned awswrangler a read must be, in a bucket that keeps every version.
GOAL_WITH_VERSIONS = 2

OTHERS = [
    Shape("CTAS, 400 columns, 10 files, 20,000 rows", 10, 2000, width=100),
    Shape("CTAS, 1,000 files of 10 rows", 1000, 10),
    Shape("CTAS, 1 GB in chunks of 100,000 rows", 20, 2_700_000, chunksize=100_000),
    Shape("CTAS, 1 file, with a new process's start-up", 1, 1000, is_cold=True),
    Shape("CTAS, 1 file, events that take 3 s", 1, 1000, event_delay=3),
]
