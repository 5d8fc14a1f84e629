"""Every test here drives the built binaries against the stand-in, from outside."""

import pytest
from schema import REPORT, validate_alert

from standin.cloud import Cloud
from standin.world import World


@pytest.fixture
def cloud():
    """A test module that needs more AWS calls overrides this with a subclass."""
    return Cloud()


@pytest.fixture
def world(cloud):
    with World(cloud=cloud) as world:
        yield world
        print(world.function.log()[-4000:])  # pytest shows it if the test failed
        world.check_conduct()
        for report in world.reports()[-20:]:
            REPORT.validate(report)
        for alert in world.messages("alerts"):
            validate_alert(alert)
