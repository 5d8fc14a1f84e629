"""Real messages of the alert topic, and a moto server to take them."""

import json
from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer

from standin.cloud import GUARD
from standin.scenes import EVIL, sealed
from standin.world import ANALYST

CANARY = "AROACANARY00000000005"
ALARM = {"AlarmName": "guard-dead-letters", "AlarmDescription": "Redrive them.", "NewStateValue": "ALARM"}
PROTECTION = {
    "type": "protection",
    "stack": "guard",
    "account": "111122223333",
    "region": "us-east-1",
    "version": "0.1.0",
    "incident": "protection-0123456789abcdef",
    "severity": "high",
    "summary": "the lock is gone",
    "runbook": "docs/controls.md",
    "next": "manifest-guard audit --stack guard",
    "details": ["s3://results/athena/: the bucket has no policy"],
}


def deploy(world):
    world.environment.update(GUARD_STACK="guard", GUARD_CANARY=CANARY, GUARD_DOCS_URL="https://docs.example/guard")


def forge(world, count, **details):
    """Has the analyst forge that many sealed manifests. Returns their queries."""
    queries = [sealed(world, **details) for _ in range(count)]
    for query in queries:
        world.results.put(query.key, EVIL, ANALYST)
    world.drain()
    return queries


def digest(world):
    """Makes the notes in the vault three minutes older, sends a heartbeat, and returns the digest."""
    for key in [key for key in world.vault.keys() if key.startswith("alerts/notes/")]:  # noqa: SIM118 (no dict)
        time, rest = key.removeprefix("alerts/notes/").split("-", 1)
        world.vault.put(f"alerts/notes/{int(time) - 180_000}-{rest}", world.vault.current(key).body, GUARD)
    heartbeat(world)
    [message] = (message for message in world.messages("alerts") if message["type"] == "digest")
    return message


def heartbeat(world, **ping):
    world.results.put("athena/_manifest-guard/canary", json.dumps(ping).encode(), f"AWS:{CANARY}:canary")
    world.drain()


def relay(world, function, *messages):
    """Queues these in SNS envelopes and delivers one batch. Returns how many messages are left."""
    for message in messages:
        text = message if isinstance(message, str) else json.dumps(message)
        world.send(json.dumps({"Type": "Notification", "Message": text}))
    world.deliver(function=function)
    assert function.error is None
    return len(world.queue)


@contextmanager
def moto():
    """Yields its URL, and a function that gives a client of one of its services."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    session = boto3.Session(aws_access_key_id="test", aws_secret_access_key="test", region_name="us-east-1")
    try:
        yield url, lambda service: session.client(service, endpoint_url=url)
    finally:
        server.stop()
