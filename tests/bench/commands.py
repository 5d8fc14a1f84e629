"""The rows of the commands other than `verify`."""

import json
import random
import time
import uuid
from functools import partial

from standin.cloud import GUARD
from standin.posture import Account, workgroup
from standin.scenes import EVIL
from standin.world import ANALYST, require

from . import floor
from .rows import Job, Row
from .shapes import scaled

DAY = 86_400
REPORTS, REPORT_DAYS, FORGED_EVERY = 100_000, 25, 1000


def show_help(rig):
    sample, output = rig.timed_command("--help")
    require("verify" in output, "--help names no command")
    return sample


def undeployed(rig, manifests):
    """A newcomer's bucket: results of the last six days, one of them forged, and no settings."""
    manifests = scaled(manifests)
    for _ in range(manifests - len(rig.cloud.queries)):
        query = rig.query(ago=random.uniform(60, 6 * DAY), data_events=False)
    rig.results.put(query.key, EVIL, ANALYST)
    for name in [name for name in rig.environment if name.startswith("GUARD_")]:
        del rig.environment[name]
    return (manifests,)


def scan(rig, manifests):
    sample, output = rig.timed_command("scan", "s3://results/athena/", "--json", statuses=(1,))
    verdicts = json.loads(output.splitlines()[-1])["summary"]["verdicts"]
    require(verdicts == {"trusted": manifests - 1, "forged": 1}, f"scan found {verdicts}")
    return sample


def busy_vault(rig):
    """Copies of the guard's own record and reports, each under a new id, spread over the last days."""
    query = rig.sealed()
    rig.results.put(query.key, EVIL, ANALYST)
    rig.drain()
    reports = [rig.expect(query.key, "trusted"), rig.expect(query.key, "forged", action="restored")]
    record = next(versions[-1].body for key, versions in rig.vault.versions.items() if key.startswith("records/"))
    rig.vault.clear()
    for n in range(scaled(REPORTS)):
        report, at = reports[n % FORGED_EVERY == 0], time.time() - n / REPORTS * REPORT_DAYS * DAY
        report_id, day = random.randbytes(8).hex(), time.strftime("%F", time.gmtime(at))
        body = json.dumps({**report, "id": report_id}).encode()
        rig.vault.put(f"reports/{day}/{report['verdict']}/{report_id}", body, GUARD, at)
        rig.vault.put(f"records/{uuid.uuid4()}/{uuid.uuid4().hex}", record, GUARD, at)
    return ()


def summarise(rig):
    sample, output = rig.timed_command("reports", "--since", "30d", "--summary", "--json")
    require(json.loads(output)["total"] == scaled(REPORTS), f"reports counted {output}")
    return sample


def list_forgeries(rig):
    sample, output = rig.timed_command("reports", "--since", "30d", "--verdict", "forged", "--json")
    verdicts = [json.loads(line)["verdict"] for line in output.splitlines()]
    require(verdicts == ["forged"] * (scaled(REPORTS) // FORGED_EVERY), f"reports listed {len(verdicts)}")
    return sample


def account(rig, workgroups, queries):
    """Each workgroup has run that many queries, and the guard has a record of them all."""
    rig.cloud.queries.clear()
    rig.cloud.workgroups = {f"team{n}": workgroup("s3://results/athena/") for n in range(workgroups)}
    for name in rig.cloud.workgroups:
        for _ in range(queries):
            rig.query_with_receipts(ago=3600, workgroup=name)
    rig.drain()
    return ()


def audit(rig):
    # The simulated bucket has no policy, so that control must fail.
    sample, output = rig.timed_command("audit", "--stack", "guard", "--json", statuses=(1,))
    coverage = next(row for row in json.loads(output)["controls"] if row["control"] == "coverage")
    total = len(rig.cloud.queries)
    require(
        coverage["status"] == "pass" and str(total) in coverage["detail"].replace(",", ""), f"of {total}: {coverage}"
    )
    return sample


def scanning(manifests, runs):
    job = Job(scan, runs, partial(undeployed, manifests=manifests))
    return Row(f"`scan`, {manifests:,} manifests", job, floor=floor.scan(manifests))


def auditing(name, workgroups, queries):
    job = Job(audit, 3 if queries < 50 else 1, partial(account, workgroups=workgroups, queries=queries), Account)
    return Row(f"`audit`, {name}", job, floor=floor.audit(workgroups * queries))


COMMANDS = [
    Row("`--help`", Job(show_help, 15)),
    scanning(10, runs=5),
    scanning(2000, runs=1),
    Row("`reports --summary`, vault of 100,000", Job(summarise, 3, busy_vault), floor=floor.COUNT_REPORTS),
    Row("`reports --verdict forged`, 100 of 100,000", Job(list_forgeries, 3, busy_vault), floor=floor.READ_REPORTS),
    auditing("1 workgroup, 10 queries", 1, 10),
    auditing("10 workgroups, 500 queries", 10, 50),
]
