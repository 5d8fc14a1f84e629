"""The deployed stack at work, each function under the template's own role."""

import json
import uuid

import pytest

from standin.world import lines

from .account import ACCOUNT, eventually
from .stack import EVIL, passes


def emitted(account, function):
    """The namespace, name and dimensions of each metric in the function's log."""
    events = account.client("logs").filter_log_events(logGroupName=f"/aws/lambda/full-{function}")["events"]
    logged = [json.loads(line) for event in events for line in event["message"].splitlines() if '"_aws"' in line]
    return {
        (group["Namespace"], metric["Name"], frozenset((name, line[name]) for name in dimensions))
        for line in logged
        for group in line["_aws"]["CloudWatchMetrics"]
        for metric in group["Metrics"]
        for dimensions in group["Dimensions"]
    }


def watched_by(alarm):
    return alarm["Namespace"], alarm["MetricName"], frozenset((it["Name"], it["Value"]) for it in alarm["Dimensions"])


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


def test_the_cli_readers_policy_is_enough_to_verify_and_reads_no_rows(account, guarded):
    reader = account.role("cli-reader", managed=[guarded.outputs["CliReaderPolicyArn"]])
    ctas, select = guarded.trusted_query(), account.athena.run(guarded.location, "SELECT 1")
    assert ctas.files[0] in passes(guarded.cli("verify", ctas.id, "--files", credentials=reader))
    passes(guarded.cli("verify", select.id, credentials=reader))
    s3 = account.client("s3", reader)
    with pytest.raises(s3.exceptions.ClientError, match="AccessDenied"):
        s3.get_object(Bucket=guarded.bucket, Key=select.key)


def test_the_responders_policy_is_enough_for_show_and_reports(account, guarded):
    responder = account.role("responder", managed=[guarded.outputs["ResponderPolicyArn"]])
    query = guarded.trusted_query()
    guarded.undoes_a_forgery(query)
    assert query.id in passes(guarded.cli("reports", "--json", credentials=responder))
    from_the_vault, now = passes(guarded.cli("show", query.id, credentials=responder)).split("\nNow\n")
    assert EVIL.decode().strip() in from_the_vault and "denied" not in from_the_vault, from_the_vault
    # What is in the result bucket now takes the reader's rights as well.
    assert "Not checked" in now
    account.client("iam").attach_role_policy(RoleName="responder", PolicyArn=guarded.outputs["CliReaderPolicyArn"])
    assert "verify trusts" in passes(guarded.cli("show", query.id, credentials=responder))


def test_a_swapped_file_is_refused_and_counted_for_the_alarm(account, guarded):
    query = guarded.trusted_query()
    guarded.forge(query.files[0].removeprefix(f"s3://{guarded.bucket}/"))
    reply = account.client("lambda").invoke(
        FunctionName=guarded.outputs["VerifyFunction"], Payload=json.dumps({"query_id": query.id})
    )
    assert json.load(reply["Payload"])["errorType"] == "Untrusted"
    (alarm,) = account.client("cloudwatch").describe_alarms(AlarmNames=["full-verify-refused"])["MetricAlarms"]
    eventually(lambda: watched_by(alarm) in emitted(account, "verify"), "the alarm's metric")


def test_an_alert_and_an_alarm_reach_the_email_topic(account, guarded):
    inbox = account.open_queue("full-inbox")
    account.client("sns").subscribe(TopicArn=guarded.outputs["EmailTopicArn"], Protocol="sqs", Endpoint=inbox)
    passes(guarded.selftest("--test-alert"))
    account.client("cloudwatch").set_alarm_state(AlarmName="full-retrying", StateValue="ALARM", StateReason="test")
    subjects = []

    def has_both():
        subjects.extend(json.loads(message)["Subject"].lower() for message in account.receive(inbox))
        return all(any(word in subject for subject in subjects) for word in ("full-retrying", "test"))

    eventually(has_both, "two emails")
    account.posted("_manifest-guard/canary")


def test_the_watch_function_tells_of_suspended_versioning(account, guarded):
    def watch(status):
        guarded.s3.put_bucket_versioning(Bucket=guarded.bucket, VersioningConfiguration={"Status": status})
        reply = account.client("lambda").invoke(FunctionName=guarded.resource("WatchFunction"), Payload="{}")
        assert "FunctionError" not in reply, reply["Payload"].read()

    watch("Enabled")
    try:
        watch("Suspended")
        account.posted(guarded.bucket, "ersioning")
    finally:
        watch("Enabled")


def test_all_that_is_in_the_vault_expires(guarded):
    guarded.undoes_a_forgery(guarded.trusted_query())
    vault = guarded.outputs["GuardVault"]
    folders = {it["Prefix"] for it in guarded.s3.list_objects_v2(Bucket=vault, Delimiter="/")["CommonPrefixes"]}
    rules = guarded.template()["Vault"]["Properties"]["LifecycleConfiguration"]["Rules"]
    expiring = {rule["Prefix"] for rule in rules if "ExpirationInDays" in rule}
    assert {"receipts/", "engines/", "alerts/"} <= folders <= expiring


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

    def names():
        return {name for _, name, _ in emitted(account, "guard")}

    eventually(lambda: watched_by(alarm) in emitted(account, "guard"), "the location's heartbeat")
    eventually(lambda: {"Trusted", "Forged", "Restored", "Exposed", "WriteToVerdict"} <= names(), "the metrics")
    assert names() <= shown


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
