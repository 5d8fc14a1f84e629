"""Faults to inject, and ways to read what came of them."""

import json

from standin import s3
from standin.cloud import json_response, query_error
from standin.scenes import EXTERNAL

INSERT = {"sql": "INSERT INTO t SELECT 1", "kind": "INSERT", "into": "s3://lake/sales/"}
IN_THE_LAKE = {"sql": EXTERNAL, "into": "s3://lake/sales/"}
# Enough files that the seal does not fit in the record. In the lake they need no events to be proven.
LARGE = {**IN_THE_LAKE, "names": ["{engine}_{uuid}"] * 300}
UNPROVEN = ("--allow-unproven-files",)


def denial(call):
    """The refusal of the service that `call` went to."""
    if "x-amz-target" in call.request.headers or "QueryExecution" in call.name:
        return json_response({"__type": "AccessDeniedException", "Message": "denied"}, 400)
    return s3.error(403, "AccessDenied") if call.bucket else query_error(403, "AccessDenied")


def on(where, answer, times=None):
    """A hook that gives `answer(call)` to the calls whose `Name bucket/key` starts with `where`."""
    hits = []

    def hook(call):
        if f"{call.name} {call.bucket}/{call.key}".startswith(where) and len(hits) != times:
            hits.append(call)
            return answer(call)

    hook.hits = hits
    return hook


def heal(world):
    world.cloud.before = world.cloud.after = lambda call: None


def redrive(world):
    world.queue += [{**message, "receives": 0} for message in world.dead_letters]
    world.dead_letters.clear()
    world.drain()


def edit_event(message, change):
    body = json.loads(message["body"])
    change(body["Records"][0])
    message["body"] = json.dumps(body)


def checks(report):
    return {finding["check"] for finding in report["findings"]}


def finding(report, check):
    return next(finding for finding in report["findings"] if finding["check"] == check)


def verdicts(world, key=None):
    return {report["verdict"] for report in world.reports(key)}


def calls(world, name):
    return [call for call in world.cloud.calls if call.name == name]


def stored(world, area):
    """The vault's objects under a prefix, by key."""
    return {key: world.vault.current(key).body for key in world.vault.keys() if key.startswith(area)}  # noqa: SIM118


def evidence(world, report):
    bucket, key = world.locate(report["evidence"])
    return (version := bucket.current(key)) and version.body


def name_of(uri):
    return uri.rpartition("/")[2]


def with_its_files_proven(world, **details):
    """Runs a CTAS whose files have their receipts, and whose manifest is for the test to write."""
    query = world.query(**{"ago": 60, "manifest": False, **details})
    world.drain()
    return query


def as_stored(world, uris):
    """The `files` of a trusted answer, for what those objects hold now."""
    versions = ((uri, bucket.current(key)) for uri in uris for bucket, key in [world.locate(uri)])
    return [{"uri": uri, "etag": version.etag, "size": len(version.body)} for uri, version in versions]


def exit_status(world, *arguments):
    return world.cli("verify", "--wait", "0", *arguments).returncode


def copy_in_place(world, uri, by, **details):
    bucket, key = world.locate(uri)
    return bucket.put(key, bucket.current(key).body, by, how="Copy", **details)


def log_lines(function):
    return [json.loads(line) for line in function.log().splitlines()]


def metrics(line):
    """What CloudWatch would take from a log line, by name."""
    if "_aws" not in line:
        return {}
    assert isinstance(line["_aws"]["Timestamp"], int)
    found = {}
    for directive in line["_aws"]["CloudWatchMetrics"]:
        assert directive["Namespace"] == "ManifestGuard" and ["Stack"] in directive["Dimensions"]
        assert all(isinstance(line[name], str) for names in directive["Dimensions"] for name in names)
        found |= {metric["Name"]: line[metric["Name"]] for metric in directive["Metrics"]}
    return found
