"""The `watch` function: people are told once when the lock, versioning or the notification rule is weakened."""

import json

import pytest
from schema import validate_alert

from standin.cloud import outage
from standin.posture import QUEUE, Account, denial, notification, role
from standin.s3 import ACCOUNT

RULES = ("results", "NotificationConfiguration")
TOPIC = f"arn:aws:sns:us-east-1:{ACCOUNT}:fanout"
STATE = "watch/state.json"


@pytest.fixture
def cloud():
    return Account()


class Watch:
    def __init__(self, world):
        self.world = world
        roles = {"GUARD_GUARD_ROLE": role("manifest-guard"), "GUARD_CANARY_ROLE": role("guard-canary")}
        self.function = world.deploy("watch", GUARD_STACK="guard", GUARD_QUEUE_ARN=QUEUE, **roles)

    def run(self, fails=False):
        """Runs a fresh instance, and takes the alerts that it sent."""
        self.function.stop()
        _, error = self.function.call({"source": "aws.events"})
        assert bool(error) == fails, error
        sent, self.world.cloud.published = self.world.cloud.published, []
        assert all(message["topic"] == "alerts" for message in sent)
        alerts = [json.loads(message["message"]) for message in sent]
        for alert in alerts:
            validate_alert(alert)
        return alerts

    def tells_once(self):
        [alert] = self.run()
        assert self.run() == []
        return "\n".join(alert["details"])


def lock(world, *flags, bucket="results"):
    done = world.cli("policy", "--stack", "guard", "--bucket", bucket, *flags)
    assert done.returncode == 0, done.stderr
    world.cloud.s3.policies[bucket] = done.stdout


@pytest.fixture
def watch(world):
    world.results.versioned = True
    world.cloud.s3.configuration[RULES] = notification("guard", QUEUE, "athena/")
    lock(world)
    watch = Watch(world)
    assert watch.run() == []
    return watch


def test_a_quiet_run_sends_and_writes_nothing(world, watch):
    world.cloud.calls.clear()
    assert watch.run() == []
    assert "PutObject" not in {call.name for call in world.cloud.calls}


def test_what_was_never_there_is_no_loss(world):
    watch = Watch(world)
    assert watch.run() + watch.run() == []


def test_everything_that_one_change_erases_is_in_one_alert(world, watch):
    world.cloud.s3.policies.clear()
    world.cloud.s3.configuration.clear()
    world.results.versioned = False
    [alert] = watch.run()
    assert (alert["type"], alert["stack"], alert["account"]) == ("protection", "guard", ACCOUNT)
    assert alert["next"] == "manifest-guard audit --stack guard --region us-east-1"
    details = "\n".join(alert["details"])
    assert "no longer denies s3:PutObject by an arbitrary role on manifests in s3://results/athena/" in details
    assert "versioning is suspended in the bucket results" in details
    assert "the events of s3://results/athena/ no longer reach the guard" in details
    assert watch.run() == []


def test_a_lock_that_comes_back_and_goes_again_is_told_again(world, watch):
    for _ in range(2):
        world.cloud.s3.policies.clear()
        assert "no longer denies" in watch.tells_once()
        lock(world)
        assert watch.run() == []


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ((), ("--scope", "manifests"), "on SELECT results or data files"),
        (("--scope", "all"), ("--scope", "athena"), "on all objects"),
        (("--keep-versions",), ("--no-keep-versions",), "s3:DeleteObjectVersion"),
        (("--scope", "all", "--keep-versions"), ("--no-keep-versions",), "s3:DeleteObjectVersion"),
        (("--readers", role("bi")), ("--no-readers",), "s3:GetObject"),
        ((), ("--allow-direct", "etl"), "s3:PutObject by role/etl on manifests"),
        ((), ("--writers", "etl,analyst"), "by role/analyst through Athena"),
        ((), ("--writers", "etl,AROASTRANGER000000009"), "by AROASTRANGER000000009"),
        ((), ("--writers", role("etl*")), "by role/etl*"),
    ],
)
def test_a_lock_that_narrows_is_told(world, watch, before, after, said):
    lock(world, *before)
    assert watch.run() == []
    lock(world, *after)
    assert said in watch.tells_once()


def test_a_statement_that_keeps_its_name_and_loses_its_effect_is_told(world, watch):
    world.cloud.s3.policies["results"] = world.cloud.s3.policies["results"].replace("ForAllValues", "ForAnyValue")
    assert "no longer denies s3:PutObject" in watch.tells_once()


@pytest.mark.parametrize("options", [(), ("--scope", "all", "--keep-versions", "--readers", role("bi"))])
@pytest.mark.parametrize(
    "writers",
    [
        f"{role('etl')},{role('sso/*Data_*')},AROAPARTNER0000000007",
        f"{role('etl')},s3://results/athena/adhoc/={role('analyst')}",
        "AROAETLPIPELINE000001",
    ],
)
def test_a_lock_that_follows_the_stacks_writers_is_no_loss(world, watch, options, writers):
    lock(world, *options)
    assert watch.run() == []
    world.environment["GUARD_WRITERS"] = world.cloud.outputs["GuardWriters"] = writers
    assert watch.run() == []
    lock(world)
    assert watch.run() == []


def test_a_rule_that_moves_behind_a_topic_is_no_loss_while_the_queue_subscribes(world, watch):
    world.cloud.s3.configuration[RULES] = notification("theirs", TOPIC, "")
    world.cloud.subscriptions[TOPIC] = [QUEUE]
    assert watch.run() == []
    world.cloud.deny("ListSubscriptionsByTopic")
    assert watch.run() == []
    world.cloud.before = lambda _: None
    world.cloud.subscriptions[TOPIC] = []
    assert "no longer reach the guard" in watch.tells_once()


def test_each_location_is_watched_by_itself(world, watch):
    world.environment["GUARD_WATCH"] += ",s3://results/bi/"
    one_rule = world.cloud.s3.configuration[RULES]
    world.cloud.s3.configuration[RULES] += notification("guard_2", QUEUE, "bi/")
    assert watch.run() == []
    world.cloud.s3.configuration[RULES] = one_rule
    assert watch.tells_once() == "the events of s3://results/bi/ no longer reach the guard"


def test_a_location_that_the_stack_drops_is_no_loss(world, watch):
    world.environment["GUARD_WATCH"] = "s3://results/bi/"
    world.cloud.s3.configuration.clear()
    world.cloud.s3.policies.clear()
    assert watch.run() == []


def test_the_accounts_own_data_buckets_are_watched(world, watch):
    world.environment["GUARD_DATA_LOCATIONS"] += ",s3://partner/=444455556666"
    lock(world, "--data", bucket="lake")
    assert watch.run() == []
    world.lake.versioned = False
    assert watch.tells_once() == "versioning is suspended in the bucket lake"
    del world.cloud.s3.policies["lake"]
    assert "data files in s3://lake/" in watch.tells_once()


def test_a_policy_that_shuts_the_watch_out_is_told_and_hides_nothing(world, watch):
    world.cloud.before = lambda call: (
        denial(call) if (call.name, call.bucket) == ("GetBucketPolicy", "results") else None
    )
    world.cloud.s3.policies.clear()
    assert "can no longer read the policy of the bucket results" in watch.tells_once()
    world.cloud.before = lambda _: None
    assert "no longer denies" in watch.tells_once()


def test_a_right_that_the_watch_never_had_fails_the_run(world):
    world.cloud.deny("GetBucketVersioning")
    assert Watch(world).run(fails=True) == []


@pytest.mark.parametrize("failing", ["GetBucketPolicy", "GetObject", "PutObject", "Publish"])
def test_an_outage_delays_the_alert_and_neither_drops_nor_repeats_it(world, watch, failing):
    world.cloud.s3.policies.clear()
    world.cloud.before = lambda call: outage(call) if call.name == failing else None
    assert watch.run(fails=True) == []
    world.cloud.before = lambda _: None
    assert "no longer denies" in watch.tells_once()


def test_an_outage_of_one_read_does_not_hold_back_another_loss(world, watch):
    world.results.versioned = False
    world.cloud.before = lambda call: outage(call) if call.name == "GetBucketPolicy" else None
    [alert] = watch.run(fails=True)
    assert alert["details"] == ["versioning is suspended in the bucket results"]


def test_a_corrupt_state_does_not_end_the_watch(world, watch):
    world.vault.put(STATE, b"{", "someone")
    assert watch.run() == []
    world.results.versioned = False
    assert "versioning" in watch.tells_once()
