"""Each example runs unchanged, as a process of its own, against the built binaries on simulated AWS."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sample_athena import SelectingAthena
from sample_orders import orders
from standin.athena import Pipeline
from standin.world import BINARIES


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def world():
    with Pipeline(SelectingAthena()) as world:
        world.cloud.bodies = [orders(1, 2, 3), orders(4, 5)]
        yield world
        world.check_conduct()


@pytest.fixture
def run(world, tmp_path):
    """Runs a command in an empty folder, as the listed role, with the binaries and this environment's tools."""
    path = os.pathsep.join([str(BINARIES), str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(*command, **settings):
        environment = {**world.environment, **world.client, "PATH": path, "HOME": str(tmp_path), **settings}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        print(done.stdout[-6000:], done.stderr[-6000:])  # pytest shows them if the test failed
        return done

    return run
