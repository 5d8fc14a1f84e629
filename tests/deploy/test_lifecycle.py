"""Creating, changing, upgrading and deleting the stack, and what each leaves on the buckets."""

import json

import pytest
from botocore.exceptions import ClientError

from .stack import PREVIOUS, SAM, Stack, pack, passes, rule


def test_ten_locations_in_five_buckets_are_each_guarded_and_then_left_as_they_were(account):
    stack, topic = Stack(account, "many").check_out(), account.open_topic("many-events")
    buckets = [stack.bucket, "many-two", "many-three", "many-topic", "many-owned"]
    for bucket in buckets[1:]:
        stack.s3.create_bucket(Bucket=bucket)
    stack.notify("many-topic", TopicConfigurations=[rule("all", "", TopicArn=topic)])
    before = {bucket: stack.notifications(bucket) for bucket in buckets}
    how = {"many-topic": f"={topic}", "many-owned": "=none"}
    items = {f"s3://{bucket}/{team}/": how.get(bucket, "") for bucket in buckets for team in ("sales", "risk")}
    stack.deploy(ResultLocations=", ".join(location + attach for location, attach in items.items()))
    queue = stack.outputs["QueueArn"]
    assert account.subscribers(topic) == [queue]

    alarms = account.client("cloudwatch").describe_alarms(AlarmNamePrefix="many-heartbeat")["MetricAlarms"]
    assert sorted(alarm["Dimensions"][1]["Value"] for alarm in alarms) == sorted(items)

    # The live locations do not hide the one whose rule is missing.
    stack.notify("many-owned", QueueConfigurations=[rule("mine", "sales/", QueueArn=queue)])
    done = stack.selftest()
    failures = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert done.returncode == 1 and len(failures) == 1, done.stdout
    assert all(word in failures[0] for word in ("s3://many-owned/risk/", "has no rule", queue))
    stack.notify("many-owned", QueueConfigurations=[rule("mine", "", QueueArn=queue)])
    for bucket in buckets:
        stack.undoes_a_forgery(stack.trusted_query(f"s3://{bucket}/risk/"))

    stack.deploy(ResultLocations=f"s3://{stack.bucket}/risk/,s3://many-three/sales/", AlertOnDeniedWrites="true")
    pattern = json.loads(account.client("events").describe_rule(Name=stack.resource("TrailRule"))["EventPattern"])
    assert pattern["detail"]["errorCode"] == ["AccessDenied"]
    assert pattern["detail"]["requestParameters"] == {"bucketName": [stack.bucket, "many-three"]}
    assert (stack.notifications("many-two"), account.subscribers(topic)) == (before["many-two"], [])
    assert len(account.client("cloudwatch").describe_alarms(AlarmNamePrefix="many-heartbeat")["MetricAlarms"]) == 2
    assert not stack.may("Guard", "s3:GetObject", "arn:aws:s3:::many-two/risk/id-manifest.csv")
    passes(stack.selftest())

    done = stack.selftest("--test-alert")
    assert done.returncode == 1 and "no confirmed subscriber" in done.stdout, done.stdout

    # Someone adds a rule while the stack is there, and a pipeline has the reader's policy.
    newer, now = rule("exports", "exports/", QueueArn=stack.older_queue), stack.notifications("many-three")
    stack.notify("many-three", QueueConfigurations=[*now["QueueConfigurations"], newer])
    account.role("many-reader", managed=[stack.outputs["ReaderPolicyArn"]])
    query, vault, key = (
        stack.trusted_query("s3://many-three/sales/"),
        stack.outputs["GuardVault"],
        stack.resource("Key"),
    )
    stack.delete()
    assert stack.notifications() == stack.before
    assert stack.notifications("many-three") == {"QueueConfigurations": [newer]}
    assert stack.report(query.key, "trusted", vault)["query"]["id"] == query.id
    assert account.client("kms").describe_key(KeyId=key)["KeyMetadata"]["KeyState"] == "Enabled"
    with pytest.raises(ClientError, match="AccessDenied"):
        account.client("s3", account.admin).put_object(Bucket=vault, Key="records/planted", Body=b"")


def test_each_change_of_attach(account):
    stack, topic = Stack(account, "moving").check_out(), account.open_topic("moving-events")
    stack.parameters |= {"ResultLocations": "", "ResultsBucket": stack.bucket, "ResultsPrefix": "athena/"}

    def add_and_check(**owners_rule):
        """The bucket's owner adds a rule, which goes again before the next change."""
        assert stack.notifications() == stack.before
        older = stack.before["QueueConfigurations"]
        stack.notify(
            **stack.before | owners_rule | {"QueueConfigurations": older + owners_rule.get("QueueConfigurations", [])}
        )
        stack.trusted_query()
        stack.notify(**stack.before)

    for attach in ["bucket", "none", "topic", "bucket", "topic", "none", "bucket"]:
        stack.deploy(Attach=attach, EventTopicArn=topic if attach == "topic" else "")
        queue = stack.outputs["QueueArn"]
        assert account.subscribers(topic) == ([queue] if attach == "topic" else [])
        if attach == "bucket":
            ours = rule("manifest-guard-moving", "athena/", QueueArn=queue)
            assert stack.notifications()["QueueConfigurations"] == [*stack.before["QueueConfigurations"], ours]
            stack.trusted_query()
        elif attach == "topic":
            add_and_check(TopicConfigurations=[rule("all", "athena/", TopicArn=topic)])
        else:
            add_and_check(QueueConfigurations=[rule("mine", "athena/", QueueArn=queue)])


def test_the_previous_release_upgrades_in_place_and_keeps_its_vault(account):
    pack(PREVIOUS, account.folder / "previous/manifest-guard-lambda.zip")
    stack = Stack(account, "old").check_out(PREVIOUS / "source", "previous")
    current, stack.executable = stack.executable, PREVIOUS / "manifest-guard"
    passes(stack.cli("init", "--results", stack.location, "--writers", "etl", "--yes"))
    passes(stack.run(SAM, "deploy", "--no-confirm-changeset"))
    query, before, attached = stack.trusted_query(), stack.outputs, stack.notifications()

    stack.check_out().executable = current
    passes(stack.run(SAM, "deploy", "--no-confirm-changeset"))
    assert stack.outputs.items() > before.items()
    assert stack.notifications() == attached
    stack.undoes_a_forgery(query)

    stack.s3.create_bucket(Bucket="old-second")
    passes(stack.cli("init", "--add-results", "s3://old-second/", "--mode", "alert"))
    passes(stack.run(SAM, "deploy", "--no-confirm-changeset"))
    passes(stack.selftest())
    later = stack.trusted_query("s3://old-second/")
    stack.forge(later.key, later.bucket)
    assert stack.report(later.key, "forged")["action"] == "none"
    for action in ("s3:PutObject", "s3:DeleteObject"):
        assert not stack.may("Guard", action, f"arn:aws:s3:::{later.bucket}/{later.key}")
    done = stack.selftest("--query")
    assert done.returncode == 1 and "Mode=alert undoes nothing" in done.stdout, done.stdout


def test_a_failed_update_leaves_the_guard_working(account):
    stack = Stack(account, "steady").check_out()
    stack.deploy()
    attached = stack.notifications()
    for mistake, reason in [
        ({"Writers": "etl"}, 'Writers: "etl" is not'),
        ({"ResultLocations": f"{stack.location},s3://no-such-bucket/"}, "no bucket named no-such-bucket"),
        ({"ResultLocations": f"s3://{stack.bucket}/uploads/athena/"}, '"uploads"'),
    ]:
        assert reason in stack.fail_to_deploy(**mistake)
        assert stack.notifications() == attached
        stack.trusted_query()


def test_an_overlapping_rule_is_named_and_left_alone(account):
    stack = Stack(account, "clash").check_out()
    stack.notify(QueueConfigurations=[rule("crawler", "athena/tables/", QueueArn=stack.older_queue)])
    before = stack.notifications()
    reasons = stack.fail_to_deploy()
    assert all(word in reasons for word in ('"crawler"', stack.older_queue, "SNS topic", "sam delete")), reasons
    assert stack.notifications() == before
    assert not [bucket for bucket in stack.s3.list_buckets()["Buckets"] if "clash-vault" in bucket["Name"]]
