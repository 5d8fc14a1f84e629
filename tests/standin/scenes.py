"""Steps that many tests share. Each takes a World."""

import json

from .world import ETL, require

EVIL = b"s3://other/evil.parquet\n"
EXTERNAL = "CREATE TABLE t WITH (format = 'PARQUET', external_location = 's3://lake/sales/') AS SELECT 1"

TWO_PARTITIONS = {
    "sql": "INSERT INTO t SELECT 1",
    "kind": "INSERT",
    "into": "s3://lake/sales/",
    "names": ["p=a/{engine}_{uuid}", "p=b/{engine}_{uuid}"],
}


def sealed(world, *args, **details):
    query = world.query(*args, **{"ago": 60, **details})
    world.drain()
    world.expect_trusted(query)
    return query


def forge_unseen(world, query, body, by=ETL, **details):
    """Replaces the manifest when the guard has had no event for the genuine one."""
    world.queue.clear()
    world.results.put(query.key, body, by, **details)
    world.drain()
    return body


def verify(world, target, verdict, *checks, flags=(), status=None):
    before = len(world.cloud.calls)
    done = world.cli("verify", target, "--json", "--wait", "0", *flags)
    status = status or {"trusted": 0, "unusable": 3}.get(verdict, 1)
    require(
        done.returncode == status,
        f"exit status {done.returncode}, not {status}: {done.stdout[-300:]} {done.stderr[-300:]}",
    )
    report = json.loads(done.stdout)
    found = {finding["check"] for finding in report["findings"]}
    require(
        report["verdict"] == verdict and set(checks) <= found,
        f"wanted {verdict} {checks}, got {report['verdict']} {found}",
    )
    require(
        all(call.name.startswith(("Get", "Head", "List", "BatchGet")) for call in world.cloud.calls[before:]),
        "verify wrote something",
    )
    return report


def list_the_analyst(world):
    world.environment["GUARD_WRITERS"] += ",arn:aws:iam::111122223333:role/analyst"


def select(world):
    """A statement that writes no manifest."""
    return world.select()


def keep_versions(world, **changes):
    """Turns versioning on in the result bucket, and has its policy deny everyone the deletion of a version."""
    statement = {
        "Effect": "Deny",
        "Principal": "*",
        "Action": "s3:DeleteObjectVersion",
        "Resource": "arn:aws:s3:::results/athena/*",
    }
    world.results.versioned = True
    world.cloud.s3.policies["results"] = json.dumps({"Version": "2012-10-17", "Statement": [statement | changes]})
