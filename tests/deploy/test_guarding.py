"""The deployed stack at work, each function under the template's own role."""

import json
import uuid

import pytest

from standin.world import lines

from .account import ACCOUNT, eventually
from .stack import EVIL, passes


def test_the_buckets_older_rule_still_delivers(account, guarded):
    now = guarded.notifications()
    older, ours = now["QueueConfigurations"]
    assert now | {"QueueConfigurations": [older]} == guarded.before
    assert (ours["Id"], ours["QueueArn"]) == ("manifest-guard-full", guarded.outputs["QueueArn"])
    guarded.s3.put_object(Bucket=guarded.bucket, Key="uploads/photo", Body=b"")
    eventually(lambda: "uploads/photo" in str(account.receive(guarded.older_queue)), "the older rule's event")


def test_a_forgery_is_undone_and_reaches_the_webhook(account, guarded):
    query = guarded.trusted_query()
    guarded.forge(query.key)
    report = guarded.report(query.key, "forged")
    assert report["action"] == "restored"
    assert account.read(guarded.bucket, query.key) == lines(query.files)
    assert account.read(*report["evidence"].removeprefix("s3://").split("/", 1)) == EVIL
    account.posted(query.id, "forged", "restored", "role/analyst")
    # A heartbeat that follows the restore's own event shows that the event was taken, and raised nothing.
    passes(guarded.selftest())
    assert len(account.posted(query.id)) == 1


def test_a_forgery_with_no_seal_is_quarantined(account, guarded):
    query = account.athena.run(f"s3://{guarded.bucket}/unwatched/")
    key = query.key.replace("unwatched/", "athena/")
    guarded.forge(key)
    assert guarded.report(key, "forged")["action"] == "quarantined"
    assert account.read(guarded.bucket, key) is None


def test_the_reader_policy_is_enough_to_verify_and_read_the_seal(account, guarded):
    reader = account.role("reader", managed=[guarded.outputs["ReaderPolicyArn"]])
    query = guarded.trusted_query()
    reply = account.client("lambda", reader).invoke(
        FunctionName=guarded.outputs["VerifyFunction"], Payload=json.dumps({"query_id": query.id})
    )
    report = json.load(reply["Payload"])
    assert report.get("verdict") == "trusted", report
    s3, seal = account.client("s3", reader), report["seal"]
    assert s3.get_object(Bucket=seal["bucket"], Key=seal["manifest_key"])["Body"].read() == lines(query.files)
    record = guarded.s3.list_objects_v2(Bucket=seal["bucket"], Prefix="records/")["Contents"][0]["Key"]
    with pytest.raises(s3.exceptions.ClientError, match="AccessDenied"):
        s3.get_object(Bucket=seal["bucket"], Key=record)


def test_an_alarm_reaches_the_webhook(account, guarded):
    account.client("cloudwatch").set_alarm_state(AlarmName="full-dead-letters", StateValue="ALARM", StateReason="test")
    account.posted("full-dead-letters")


def test_the_dashboard_and_alarms_name_metrics_that_the_guard_emits(account, guarded):
    key = guarded.trusted_query().key
    guarded.forge(key)
    guarded.report(key, "forged")
    passes(guarded.selftest())
    cloudwatch = account.client("cloudwatch")
    board = json.loads(cloudwatch.get_dashboard(DashboardName=guarded.resource("Dashboard"))["DashboardBody"])
    shown = {metric[1] for widget in board["widgets"] for metric in widget["properties"]["metrics"]}
    (alarm,) = cloudwatch.describe_alarms(AlarmNames=["full-heartbeat-missing"])["MetricAlarms"]
    assert alarm["Dimensions"] == [{"Name": "Stack", "Value": "full"}, {"Name": "Location", "Value": guarded.location}]

    def emitted():
        events = account.client("logs").filter_log_events(logGroupName="/aws/lambda/full-guard")["events"]
        logged = [json.loads(line) for event in events for line in event["message"].splitlines() if '"_aws"' in line]
        sets = [s for line in logged if line["Stack"] == "full" for s in line["_aws"]["CloudWatchMetrics"]]
        return {metric["Name"] for s in sets if s["Namespace"] == alarm["Namespace"] for metric in s["Metrics"]}

    wanted = {alarm["MetricName"], "Trusted", "Forged", "Restored", "Exposed", "WriteToVerdict"}
    eventually(lambda: wanted <= emitted(), "the metrics")
    assert emitted() <= shown


@pytest.mark.parametrize(
    ("call", "key", "error", "matches"),
    [
        ("GetObject", "athena/tables/{}-manifest.csv", None, True),
        ("PutObject", "athena/{}-manifest.csv", "AccessDenied", True),
        ("PutObject", "athena/{}-manifest.csv", None, False),
        ("PutObject", "athena/{}-manifest.csv", "PreconditionFailed", False),
        ("GetObject", "athena/{}.csv", None, False),
        ("PutObject", "athena/{}.csv", "AccessDenied", True),
    ],
)
def test_the_trail_rule_takes_reads_of_manifests_and_refused_writes(account, guarded, call, key, error, matches):
    events = account.client("events")
    event = {
        "id": str(uuid.uuid4()),
        "account": ACCOUNT,
        "region": "us-east-1",
        "time": "2027-01-01T08:00:00Z",
        "resources": [],
        "source": "aws.s3",
        "detail-type": "AWS API Call via CloudTrail",
        "detail": {
            "eventName": call,
            "requestParameters": {"bucketName": guarded.bucket, "key": key.format(uuid.uuid4())},
            **({"errorCode": error} if error else {}),
        },
    }
    pattern = events.describe_rule(Name=guarded.resource("TrailRule"))["EventPattern"]
    assert events.test_event_pattern(EventPattern=pattern, Event=json.dumps(event))["Result"] is matches
