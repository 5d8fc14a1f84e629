"""The rows of the guard function."""

import time
from functools import partial

from standin.world import lines, require

from . import floor
from .rows import Job, Row
from .shapes import MAX_LINES, at_the_limits, big_table, bucketed, external, insert, one_folder, partitioned

FUNCTION_MB, FUNCTION_MS, BUDGET_MB = 1024, 60_000, 512


def genuine(rig, shape=dict, count=1, delays=True):
    """The events of the data files are in by then, so the time includes proving them."""
    queries = [rig.query_with_receipts(ago=30, **shape()) for _ in range(count)]
    sample = rig.timed_batch(delays)
    for query in queries:
        rig.expect_trusted(query)
        require("file-writers" not in rig.expect(query.key, "trusted")["not_checked"], "the files were not proven")
    return sample


def cold_start(rig):
    rig.function.stop()
    return genuine(rig, delays=False)


def receipts(rig, write):
    """One batch of events for names that Athena gives."""
    write(rig)
    events, kept = len(rig.queue), rig.count_receipts()
    sample = rig.timed_batch()
    require(rig.count_receipts() == kept + events, "an event has no receipt")
    require(
        {call.bucket for call in rig.cloud.calls[-sample.calls.total() :]} == {"vault"}, f"it called {sample.calls}"
    )
    rig.expect_quiet()
    return sample


def a_select(rig):
    rig.select(metadata=None)


def data_files(rig, count):
    rig.query(manifest=False, **one_folder(count))


def undo_forgery(rig, shape=dict):
    """The time ends with the put that restores the manifest. The alert follows it."""
    rig.cloud.published.clear()  # the last run's alert
    query, restored = rig.sealed(**shape()), []
    forgery = lines(query.files[1:])
    rig.results.put(query.key, forgery, f"AWS:AROA{query.id[:8].upper()}:x")  # a new principal's alert is not grouped

    def note(call):
        if call.key == query.key and call.name in ("PutObject", "CopyObject"):
            restored.append(time.time())

    rig.cloud.after = note
    sample = rig.timed_batch()
    rig.drain()
    rig.expect_forged(query.key, forgery, restored=query)
    sample.ms = (restored[0] - sample.began) * 1000
    return sample


def large_seal(rig):
    query = rig.query_with_receipts(ago=30, **partitioned(100_000))
    event = rig.queue[0]["body"]
    rig.drain()
    return query, event


def redelivery(rig, query, event):
    rig.send(event)
    sample = rig.timed_batch()
    rig.expect_trusted(query)
    return sample


def burst(rig):
    """With no delays, as only the CPU time counts."""
    data_files(rig, 5000)
    events, kept = len(rig.queue), rig.count_receipts()
    with rig.timing(delays=False) as sample:
        rig.drain()
    require(rig.count_receipts() == kept + events, "an event has no receipt")
    require(sample.calls.total() <= 2 * events, f"a receipt cost more than a put and a read: {sample.calls}")
    rig.expect_quiet()
    return sample


def sealing(shape, *size, runs=1, **options):
    return Job(partial(genuine, shape=partial(shape, *size), **options), runs)


def inserting(files, partitions, runs):
    return Job(partial(genuine, shape=partial(insert, files, partitions)), runs, big_table)


def keeping(write, **options):
    return Job(partial(receipts, write=partial(write, **options)), 9)


SMALL, LARGE = floor.seal(3), floor.seal(100_000)
# The most that a row which is all round trips may take, as a multiple of its floor.
NEAR = 1.5

GOALS = [
    Row("Cold start to first verdict, no delays", Job(cold_start, 9)),
    Row("One manifest", Job(genuine, 9), floor=SMALL, near_floor=NEAR),
    Row("A batch of ten", Job(partial(genuine, count=10), 5), floor=SMALL, near_floor=NEAR),
    Row("Forgery to restored", Job(undo_forgery, 5), floor=floor.UNDO, near_floor=NEAR),
    Row("A SELECT's receipt", keeping(a_select), floor=floor.RECEIPT, near_floor=NEAR),
    Row("A data file's receipt", keeping(data_files, count=1), floor=floor.RECEIPT, near_floor=NEAR),
    Row("A batch of ten receipts", keeping(data_files, count=10), floor=floor.RECEIPT, near_floor=NEAR),
    Row("10,000 files", sealing(partitioned, 10_000, runs=3), floor=LARGE),
    Row("100,000 files, proven by receipts", sealing(partitioned, 100_000), floor=LARGE, at_most=FUNCTION_MS),
    Row(
        "100,000 files, proven by versions",
        sealing(external, 100_000),
        floor=floor.seal_elsewhere(100_000),
        at_most=FUNCTION_MS,
    ),
]

SHAPES = [
    Row("One folder, 30 files", sealing(one_folder, 30, runs=3), floor=floor.seal(30)),
    Row("One folder, 30,000 files", sealing(one_folder, 30_000), floor=LARGE),
    Row("5,000 partitions, 30,000 files", sealing(partitioned, 30_000, 5000), floor=LARGE),
    Row("Bucketed, 30,000 files", sealing(bucketed, 30_000), floor=LARGE),
    Row("External location, 3 files", sealing(external, 3, runs=3), floor=floor.seal_elsewhere(3)),
    Row("INSERT into a big table, 3 files", inserting(3, 3, runs=3), floor=floor.seal_elsewhere(1)),
    Row("INSERT into a big table, 100 partitions", inserting(3000, 100, runs=1), floor=floor.seal_elsewhere(30)),
    Row("INSERT into a big table, 1,000 partitions", inserting(3000, 1000, runs=1), floor=floor.seal_elsewhere(3)),
]

_again = Job(redelivery, 3, large_seal)
_undo_large = Job(partial(undo_forgery, shape=partial(external, 100_000)))
_limit, _ten = sealing(at_the_limits), sealing(external, 100_000, count=10)
_less, _more = sealing(partitioned, 30_000), sealing(partitioned, 300_000)

LIMITS = [
    Row("Burst of 5,000 data-file events: CPU", Job(burst), "cpu_ms"),
    Row("100,000-file seal, its event again", _again, floor=floor.REDELIVERY),
    # The seal itself is some 35,000 KiB.
    Row("100,000-file seal, its event again: vault traffic", _again, "vault_kb", at_most=64),
    # The sealed bytes are too many for the record, so they take a read of their own.
    Row("100,000-file seal, forgery to restored", _undo_large, floor=floor.UNDO + floor.GET),
    Row("64 MiB and 1,000,000 lines", _limit, floor=floor.seal_elsewhere(MAX_LINES), at_most=FUNCTION_MS),
    Row("64 MiB and 1,000,000 lines: memory", _limit, "peak_mb", at_most=FUNCTION_MB),
    Row("Ten of 100,000 files in one batch", _ten, floor=floor.seal_elsewhere(100_000), at_most=FUNCTION_MS),
    Row("Ten of 100,000 files in one batch: memory", _ten, "peak_mb", at_most=BUDGET_MB),
    Row("Growth, 30,000 to 300,000 files: time", _more, over=_less, at_most=10),
    Row("Growth, 30,000 to 300,000 files: memory", _more, "peak_mb", over=_less, at_most=10),
]
