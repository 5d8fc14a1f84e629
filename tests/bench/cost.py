"""What one ordinary query uses, counted, and the price of a million."""

import math
from collections import Counter
from functools import partial

from standin.cloud import Cloud
from standin.world import require

from .guard import FUNCTION_MB
from .page import markdown
from .rig import Rig

GB, MILLION = 2**30, 1_000_000

# What is counted, and an example of its list price in dollars for a million.
PRICES = {
    "get": ("S3 GET and HEAD requests", 0.40),
    "put": ("S3 PUT and LIST requests", 5.00),
    "sqs": ("SQS requests", 0.40),
    "sns": ("SNS publishes", 0.50),
    "invoke": ("Lambda invocations", 0.20),
    "run": ("Lambda GB-seconds", 16.67),
    "log": ("KiB of logs", 0.50 * 1024 * MILLION / GB),
    "keep": ("KiB in the vault, for one month", 0.023 * 1024 * MILLION / GB),
    "athena": ("Athena API calls", 0),
}
BILLED_AS = {
    "GetObject": "get",
    "HeadObject": "get",
    "PutObject": "put",
    "ListObjectsV2": "put",
    "ListObjectVersions": "put",
    "GetBucketOwnershipControls": "get",
    "Publish": "sns",
    "GetQueryExecution": "athena",
    "BatchGetQueryExecution": "athena",
}
SQS_REQUESTS_AN_EVENT = 3  # send, receive, delete


def _invocation(rig, function, invoke):
    logged, kept = len(function.log()), set(rig.vault.versions)
    with rig.timing() as sample:
        invoke()
    used = Counter(invoke=1, run=math.ceil(sample.ms) / 1000 * FUNCTION_MB / 1024)
    used["log"] = (len(function.log()) - logged) / 1024
    used["keep"] = sum(len(key) + len(rig.vault.current(key).body) for key in rig.vault.versions.keys() - kept) / 1024
    for name, count in sample.calls.items():
        require(name in BILLED_AS, f"{name} has no price here")
        used[BILLED_AS[name]] += count
    return used


def count(subject):
    """Gives what the guard uses for each kind of query, each event in a batch of its own, and what `verify` adds."""
    with Rig(subject, Cloud()) as rig:
        verifier, uses = rig.deploy("verify"), {}
        verifier.invoke({"query_id": rig.sealed().id})  # both functions are warm now
        for kind, run in (("CTAS", partial(rig.query, metadata=True)), ("SELECT", rig.select)):
            query, uses[kind] = run(), Counter()
            while rig.queue:
                uses[kind] += _invocation(rig, rig.function, partial(rig.deliver, 1)) + Counter(
                    sqs=SQS_REQUESTS_AN_EVENT
                )
            uses[f"verify a {kind}"] = _invocation(rig, verifier, partial(verifier.invoke, {"query_id": query.id}))
            require(not verifier.error, f"verify failed: {verifier.error}")
        rig.expect_quiet()
        return uses


def describe(uses):
    rows = [
        (what, *(f"{used[name]:.3g}" for used in uses.values()), f"${price:.2f}")
        for name, (what, price) in PRICES.items()
    ]
    totals = (sum(used[name] * price for name, (_, price) in PRICES.items()) for used in uses.values())
    rows.append(("**A million queries**", *(f"**${total:.0f}**" for total in totals), ""))
    return markdown(("for one query", *uses, "example price of a million"), rows)
