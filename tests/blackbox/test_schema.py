"""Every test's published reports are held to the schema in conftest.py. These are the ones that `verify` prints."""

import json
import re
import uuid
from pathlib import Path

import pytest
from jsonschema import ValidationError
from schema import REPORT

from standin.scenes import sealed, verify
from standin.world import ETL


def test_each_answer_of_verify_fits(world):
    trusted = verify(world, sealed(world).id, "trusted")
    select, gone = world.select(), world.select()
    world.results.delete(gone.key, ETL)
    world.drain()
    others = [
        verify(world, select.id, "trusted"),
        verify(world, gone.id, "unusable"),
        verify(world, str(uuid.uuid4()), "untrusted", "unknown-query"),
        verify(world, world.query().id, "untrusted", status=75),
    ]
    for report in [trusted, *others]:
        REPORT.validate(report)
    for wrong in ({"verdict": "forged"}, {"new_field": 1}, {"query": {}}):
        with pytest.raises(ValidationError):
            REPORT.validate(trusted | wrong)


def test_the_manuals_example_fits_and_every_check_is_known():
    docs = Path(__file__).parents[2] / "docs"
    REPORT.validate(json.loads(re.search(r"```json\n(.*?)```", (docs / "report.md").read_text(), re.S)[1]))
    checks = REPORT.schema["properties"]["findings"]["items"]["properties"]["check"]["enum"]
    assert checks == re.findall(r"^#+ `?([a-z]+(?:-[a-z]+)?)`?$", (docs / "checks.md").read_text(), re.M)
