"""The published JSON Schemas. That of a report is closed, so that a field that it lacks fails too."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

DOCS = Path(__file__).parents[2] / "docs"


def _closed(node):
    is_described = node.get("type") in ("object", ["object", "null"])
    return {**node, "additionalProperties": False} if is_described else node


_REPORT_TEXT = (DOCS / "report.schema.json").read_text()
REPORT = Draft202012Validator(json.loads(_REPORT_TEXT, object_hook=_closed))
ALERT = Draft202012Validator(
    json.loads((DOCS / "alert.schema.json").read_text()),
    registry=Registry().with_resource("report.schema.json", Resource.from_contents(json.loads(_REPORT_TEXT))),
)


def validate_alert(alert):
    ALERT.validate(alert)
    if alert["type"] == "report":
        REPORT.validate({name: value for name, value in alert.items() if name not in ALERT.schema["properties"]})
