"""Times verified reads beside awswrangler's unverified ones, on simulated AWS. Exits 1 if a goal is missed."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from standin.scenes import keep_versions
from standin.world import require

from .. import page
from .account import Account
from .shapes import GOAL_WITH_VERSIONS, GOALS, OTHERS, Shape

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "docs/reading-safely.md"]
PLAIN, TUNED, VERIFIED, VERSIONS = "awswrangler", "awswrangler, tuned", "verified", "verified, versions kept"
TUNING = {"athena_query_wait_polling_delay": 0.1, "use_threads": 16}
WARM_UPS = [Shape("CTAS", 2, 10), Shape("SELECT", 0, 10)]


class Reader:
    """One way to read, with an account and a process of its own."""

    def __init__(self, name, handler):
        self.name, self._is_ours = name, name in (VERIFIED, VERSIONS)
        self._account, self._process = Account(handler), None
        if name == VERSIONS:
            keep_versions(self._account)

    def close(self):
        self._stop()
        self._account.close()

    def measure(self, shape, result):
        """Gives the mean time in ms, and the process's peak memory in MB."""
        if shape.is_cold or shape.chunksize:  # An earlier shape's memory would count too.
            self._stop()
        if not self._process and not shape.is_cold:
            for warm_up in WARM_UPS:
                self._read(warm_up, warm_up.result(), 0, event_delay=0)
        # The queries' lengths are spread over a second, so that no poller is in step with them.
        lengths = [0.25 + (run + 0.5) / shape.runs for run in range(shape.runs)]
        times = [self._read(shape, result, seconds, shape.event_delay) for seconds in lengths]
        self._account.drop_late_events()
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())
        return statistics.mean(times) * 1000, int(peak[1]) / 1024

    def _read(self, shape, result, query_seconds, event_delay):
        account, cloud, began = self._account, self._account.cloud, time.time()
        cloud.columns, cloud.csv = result
        cloud.bodies = [cloud.csv] * shape.files
        # awswrangler has no use for the guard, and is spared its load on the machine.
        account.query_seconds, account.event_delay = query_seconds, event_delay if self._is_ours else None
        self._process = self._process or self._start()
        options = {"ctas_approach": bool(shape.files), "chunksize": shape.chunksize}
        print(json.dumps(options | (TUNING if self.name == TUNED else {})), file=self._process.stdin, flush=True)
        require(line := self._process.stdout.readline(), f"{self.name} failed on {shape.name}")
        reply = json.loads(line)
        require(reply["answer"] == shape.answer, f"{self.name} gave wrong rows for {shape.name}")
        start_up = account.query_began - began if shape.is_cold else 0
        return start_up + reply["done"] - account.last_query.completed

    def _start(self):
        module = "manifest_guard" if self._is_ours else "awswrangler.athena"
        command = [sys.executable, "-W", "ignore", Path(__file__).with_name("reader.py"), module]
        environment = {**self._account.client, "AWS_CONFIG_FILE": os.devnull}
        return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _stop(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


def take(shape, readers, missed):
    """Gives a row of the table."""
    result = shape.result()
    figures = {reader.name: reader.measure(shape, result) for reader in readers}
    cells = {name: f"{ms:,.0f}" + (f" ({mb:,.0f} MB)" if shape.chunksize else "") for name, (ms, mb) in figures.items()}
    comparisons = [(VERIFIED, PLAIN, shape.goal), (VERSIONS, TUNED, GOAL_WITH_VERSIONS)] if shape.goal else []
    for ours, theirs, goal in comparisons:
        ratio = figures[theirs][0] / figures[ours][0]
        cells[ours] += f" ({ratio:.1f}{page.TIMES})"
        if ratio < goal:
            missed.append(f"missed: {shape.name}, {ours}: {ratio:.2f}{page.TIMES} of {goal:g}{page.TIMES}")
    row = (shape.name, *cells.values())
    print(f"{row[0]:46}" + "".join(f"{cell:>25}" for cell in row[1:]), flush=True)
    return row


def rewrite(blocks):
    """Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->`, on whichever page has those marks."""
    for name, block in blocks.items():
        marks = re.compile(f"(<!-- {name} -->).*(<!-- /{name} -->)", re.DOTALL)
        pages = [path for path in PAGES if marks.search(path.read_text(encoding="utf-8"))]
        require(pages, f"no page has the marks for {name}")
        for path in pages:
            before, opening, closing, after = marks.split(path.read_text(encoding="utf-8"))
            path.write_text(f"{before}{opening}\n\n{block}\n\n{closing}{after}", encoding="utf-8")
            print(f"rewrote {name} in {path.name}")


def describe_machine(binaries):
    is_busy = os.getloadavg()[0] > len(os.sched_getaffinity(0)) / 2
    debug = " These were debug binaries." * (binaries.resolve().name == "debug")
    return page.machine() + debug + " The host was busy, which slows every reader." * is_busy


def main():
    parser = argparse.ArgumentParser(prog="bench.reads", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the tables (reads, read-shapes) or rows with these words")
    parser.add_argument("--bin", type=Path, default="target/release", help="the binaries' folder (%(default)s)")
    parser.add_argument("--write", action="store_true", help="put each table that ran in full in the docs")
    options = parser.parse_args()
    handler = options.bin.resolve() / "manifest-guard-lambda"
    if not handler.is_file():
        parser.error(f"there is no {handler}")
    # With its defaults awswrangler would take minutes over the other shapes.
    tables = {
        "reads": (GOALS, (PLAIN, TUNED, VERIFIED, VERSIONS)),
        "read-shapes": (OTHERS, (TUNED, VERIFIED, VERSIONS)),
    }
    picked = {
        table: [s for s in shapes if any(word == table or word in s.name for word in options.words or [table])]
        for table, (shapes, _) in tables.items()
    }
    if not any(picked.values()):
        parser.error("no table or row has those words in its name")
    machine, blocks, missed = describe_machine(options.bin), {}, []
    print(machine)
    with contextlib.ExitStack() as stack:
        names = (PLAIN, TUNED, VERIFIED, VERSIONS)
        readers = {name: stack.enter_context(contextlib.closing(Reader(name, [str(handler)]))) for name in names}
        for table, (shapes, names) in tables.items():
            if picked[table]:
                print(f"\n{table + ', ms':46}" + "".join(f"{name:>25}" for name in names))
            rows = [take(shape, [readers[name] for name in names], missed) for shape in picked[table]]
            if len(rows) == len(shapes):
                blocks[table] = f"{page.markdown(('ms', *names), rows)}\n\n{machine}"
    if options.write:
        rewrite(blocks)
    print("\n" + ("\n".join(missed) or "every goal that was timed is met"))
    return bool(missed)


sys.exit(main())
