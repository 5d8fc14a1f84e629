"""What a row is, and how its figure is taken."""

import functools
import gc
from collections.abc import Callable
from dataclasses import dataclass

from standin.cloud import Cloud

from .rig import Rig, Sample

UNITS = {"ms": "ms", "cpu_ms": "ms", "peak_mb": "MB", "vault_kb": "KiB"}


@dataclass(frozen=True)
class Job:
    """`measure(rig)` gives a Sample, or fails if the answer was wrong. `prepare(rig)` gives its further arguments."""

    measure: Callable
    runs: int = 1
    prepare: Callable = lambda rig: ()
    cloud: Callable = Cloud

    @functools.cache  # noqa: B019 (rows share a job's samples, for as long as the process lives)
    def samples(self, subject):
        gc.collect()
        gc.disable()  # with a million objects in its buckets, a collection stops the stand-in for a second
        with Rig(subject, self.cloud()) as rig:
            rig.sealed()  # so that the function is warm
            prepared = self.prepare(rig)
            return [self.measure(rig, *prepared) for _ in range(self.runs)]

    def median(self, subject, of):
        return sorted(self.samples(subject), key=lambda sample: getattr(sample, of))[self.runs // 2]


@dataclass(frozen=True)
class Row:
    name: str
    job: Job
    of: str = "ms"  # the field of a Sample
    floor: float | None = None
    near_floor: float | None = None  # the goal, as a multiple of the floor
    at_most: float | None = None  # the goal, in the row's unit
    over: Job | None = None  # the figure is a multiple of this job's

    def take(self, subject):
        sample = self.job.median(subject, self.of)
        divisor = getattr(self.over.median(subject, self.of), self.of) if self.over else 1
        return Figure(self, getattr(sample, self.of) / divisor, sample)

    @property
    def unit(self):
        return "times" if self.over else UNITS[self.of]


@dataclass(frozen=True)
class Figure:
    row: Row
    value: float
    sample: Sample

    @property
    def over_floor(self):
        return self.row.floor and self.value / self.row.floor

    @property
    def is_met(self):
        is_near = self.row.near_floor is None or self.over_floor <= self.row.near_floor
        return is_near and (self.row.at_most is None or self.value <= self.row.at_most)
