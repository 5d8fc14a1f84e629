"""A World that times what runs in it, and keeps its own work out of those times as far as it can."""

import contextlib
import hashlib
import os
import random
import re
import select
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from standin.cloud import GUARD
from standin.s3 import Bucket
from standin.world import ETL, World, require

TESTS = Path(__file__).parents[1]


@dataclass(frozen=True)
class Subject:
    """The commands under test."""

    handler: tuple
    cli: tuple

    @classmethod
    def built_in(cls, folder):
        return cls((str(folder / "manifest-guard-lambda"),), (str(folder / "manifest-guard"),))


@dataclass
class Sample:
    began: float = 0
    ms: float = 0
    cpu_ms: float = 0  # of the processes under test
    standin_ms: float = 0  # this process's CPU time
    peak_mb: float = 0  # of the largest process under test
    vault_kb: float = 0  # read and written
    calls: Counter = field(default_factory=Counter)


class _Vault(Bucket):
    """The real vault is under SSE-KMS, so its ETags are no digests. That spares the stand-in an MD5 of each seal."""

    def put(self, key, body, principal, at=None, how=None, **details):
        return self._push(key, body, random.randbytes(16).hex(), at or time.time(), principal, **details)


def _cpu_ms(pid):
    # Linux's id for a process's CPU clock. /proc counts only in ticks of 10 ms.
    return time.clock_gettime(~pid << 3 | 2) * 1000


def _peak_mb(pid):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0  # a process that has just ended has none


class Rig(World):
    def __init__(self, subject, cloud):
        super().__init__(list(subject.handler), list(subject.cli), cloud)
        self.subject, self.clients = subject, []
        self.lists_the_lake = False  # whether a row lists the lake's objects, and not only its versions
        self.environment.update(PYTHONPATH=str(TESTS), AWS_CONFIG_FILE=os.devnull)
        self.vault = self.cloud.s3.buckets["vault"] = _Vault("vault")

    def close(self):
        for client in self.clients:
            client.kill()
            client.communicate()
        super().close()

    def python_client(self):
        """Starts `client`, and gives a function that has it verify one query."""
        environment = {**self.credentials(ETL), "GUARD_STACK": "guard", "PYTHONPATH": str(TESTS)}
        command, pipe = [sys.executable, "-m", "bench.client"], subprocess.PIPE
        client = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)
        self.clients.append(client)

        def verify(query_id):
            print(query_id, file=client.stdin, flush=True)
            require(answer := client.stdout.readline(), "the Python client's verify failed")
            return int(answer)

        return verify

    def query_with_receipts(self, **details):
        """Runs a query, and leaves only its manifest's event to be handled.

        The guard would take minutes over the events of a large one. So the receipts of its files are put in the vault
        from here, under the names of `src/model/receipt.rs`. Each row checks that they proved the files.
        """
        with self.holding() as events:
            query = self.query(data_events=False, **details)
        *metadata, manifest = events
        for uri in query.files:
            if uri.startswith(f"s3://results/athena/tables/{query.id}/"):
                self._put_receipt(uri, query.id, query.completed - 0.25)
        if metadata:
            self._put_receipt(f"s3://results/{query.metadata_key}", query.id, query.completed - 0.05)
        self.queue.append(manifest)
        return query

    def _put_receipt(self, uri, group, at):
        key_hash, etag = hashlib.sha256(uri.encode()).hexdigest()[:16], self.results.current(self.locate(uri)[1]).etag
        facts = f"065A1B2C3D4E5F000/{at * 1000:.0f}/{etag}/{ETL}/192.0.2.10/65A1B2C3D4E5F001"
        self.vault.put(f"receipts/{group}/{key_hash}/{facts}", b"", GUARD, at)

    def count_receipts(self):
        return sum(key.startswith("receipts/") for key in self.vault.versions)

    def sealed(self, **details):
        query = self.query_with_receipts(ago=30, **details)
        self.drain()
        report = self.expect(query.key, "trusted")
        require("file-writers" not in report["not_checked"] or not self.lake.versioned, "the files were not proven")
        return query

    def _prepare_listings(self):
        """Has the stand-in write out each object's row now, so that a page costs it little but the sending."""
        for bucket in (self.results, self.vault, *([self.lake] if self.lists_the_lake else [])):
            for key in bucket.with_objects.sorted():
                self.cloud.s3.row(key, bucket.current(key), True, False)
        for key in self.lake.with_objects.sorted():
            self.cloud.s3.version_row(self.lake, key, self.lake.current(key), True)
        for bucket in (self.results, self.lake):
            bucket.with_versions.sorted()

    def _pids(self):
        processes = [function._process for function in self._functions] + self.clients
        return [process.pid for process in processes if process]

    @contextlib.contextmanager
    def timing(self, delays=True):
        """Yields a Sample, which is complete once the block has ended."""
        self._prepare_listings()
        sample, first = Sample(), len(self.cloud.calls)
        cpu_before, own_before = {pid: _cpu_ms(pid) for pid in self._pids()}, time.process_time()
        self.cloud.delays, sample.began = delays, time.time()
        yield sample
        sample.ms, self.cloud.delays = (time.time() - sample.began) * 1000, False
        sample.standin_ms = (time.process_time() - own_before) * 1000
        for pid in self._pids():
            sample.cpu_ms += _cpu_ms(pid) - cpu_before.get(pid, 0)
            sample.peak_mb = max(sample.peak_mb, _peak_mb(pid))
        calls = self.cloud.calls[first:]
        sample.calls = Counter(call.name for call in calls)
        sample.vault_kb = sum(self._bytes_moved(call) for call in calls if call.bucket == "vault") / 1024
        require(not self.cloud.unsupported, f"calls that the stand-in lacks: {self.cloud.unsupported}")

    def _bytes_moved(self, call):
        read = call.name == "GetObject" and self.vault.current(call.key)
        return len(read.body if read else call.request.body)

    def timed_batch(self, delays=True):
        """One invocation of the guard, which must leave nothing undone."""
        waiting = {message["id"] for message in self.queue[:10]}
        with self.timing(delays) as sample:
            self.deliver()
        handed_back = waiting & {message["id"] for message in self.queue}
        require(not handed_back, f"the guard handed back {len(handed_back)}: {self.function.error}")
        return sample

    def timed_command(self, *arguments, statuses=(0,)):
        """Gives the Sample and the output of one run of the CLI, from its start to its exit."""
        self.function.stop()
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            with self.timing() as sample:
                command = [*self.subject.cli, *arguments]
                process = subprocess.Popen(
                    command, env=self.environment, stdin=subprocess.DEVNULL, stdout=out, stderr=errors
                )
                # Sampled, because the peak that wait4 gives includes this process's, inherited before the exec.
                ended = os.pidfd_open(process.pid)
                while not select.select([ended], [], [], 0.01)[0]:
                    sample.peak_mb = max(sample.peak_mb, _peak_mb(process.pid))
                os.close(ended)
                sample.cpu_ms = _cpu_ms(process.pid)
            out.seek(0)
            errors.seek(0)
            require(process.wait() in statuses, f"exit status {process.returncode}: {errors.read()[-300:]}")
            return sample, out.read()
