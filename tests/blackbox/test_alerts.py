"""The alert topic's messages, the email relay, and the subscriptions that docs/alerts.md gives."""

import json
import re
import uuid
from itertools import pairwise

import dukpy
import pytest
from alerting import ALARM, PROTECTION, deploy, digest, forge, heartbeat, moto, relay
from schema import DOCS, validate_alert

from standin.cloud import outage
from standin.s3 import ACCOUNT
from standin.world import ANALYST

PAGE = (DOCS / "alerts.md").read_text()


@pytest.fixture(autouse=True)
def _stack(world):
    deploy(world)


@pytest.fixture
def email(world):
    return world.deploy("email", GUARD_EMAIL_TOPIC=f"arn:aws:sns:us-east-1:{ACCOUNT}:email")


def emails(world, topic):
    sent = (message["args"] for message in world.cloud.published if message["topic"] == topic)
    return [(args["Subject"], json.loads(args["Message"])["email"]) for args in sent]


def test_an_alert_stands_alone(world):
    [query] = forge(world, 1)
    [alert] = world.messages("alerts")
    assert [alert[name] for name in ("type", "stack", "account", "region", "severity")] == [
        *("report", "guard", ACCOUNT, "us-east-1", "critical")
    ]
    assert alert["version"] == world.cli("--version").stdout.split()[-1]
    assert alert["summary"].startswith("forged (restored): ")
    assert alert["summary"].endswith(f' by role/analyst (session "sam@example.com") on {query.uri}')
    assert alert["runbook"].startswith("https://docs.example/guard/checks.md#")
    assert alert["next"] == f"manifest-guard show {alert['id']} --stack guard --region us-east-1"


def test_an_alert_on_a_wrong_list_gives_the_cure(world):
    world.results.put("athena/notes", b"", ANALYST)
    world.drain()
    [(_, body)] = emails(world, "alerts")
    assert f"parameter Writers: manifest-guard init --add-writers arn:aws:iam::{ACCOUNT}:role/analyst && sam" in body


def test_every_forgery_is_alerted_or_named_in_the_digest(world):
    queries = forge(world, 12)
    message, alerts = digest(world), world.reports(topic="alerts")
    [held] = message["incidents"]
    told = [f"s3://results/{alert['object']['key']}" for alert in alerts] + [it["uri"] for it in held["reports"]]
    assert sorted(told) == sorted(query.uri for query in queries)
    assert {alert["incident"] for alert in alerts} == {held["incident"]}
    assert (message["severity"], "object" in message) == ("critical", False)
    _, body = emails(world, "alerts")[-1]
    assert "role/analyst" in body and all(f"{it['id']} (sealed) {it['uri']}" in body for it in held["reports"])
    listed = world.cli(*message["next"].split(" --stack")[0].split()[1:]).stdout
    assert all(it["id"] in listed for it in held["reports"])


def test_the_relay_sends_each_email_a_second_after_the_last(world, email):
    forge(world, 11)
    digest(world)
    first, last = world.messages("alerts")[0], world.messages("alerts")[-1]
    validate_alert(PROTECTION)
    assert relay(world, email, first, last, PROTECTION) == relay(world, email, ALARM, "Deploy at noon") == 0
    *reports, protection, alarm, other = emails(world, "email")
    assert reports == [emails(world, "alerts")[0], emails(world, "alerts")[-1]]
    assert protection[0] == "manifest-guard: the lock is gone [guard]" and PROTECTION["details"][0] in protection[1]
    assert alarm == ("manifest-guard: alarm: guard-dead-letters", "alarm: guard-dead-letters\n  Redrive them.\n")
    assert "Deploy at noon" in other[1]
    times = [message["at"] for message in world.cloud.published if message["topic"] == "email"]
    assert all(later - earlier >= 1 for earlier, later in pairwise(times))


def test_an_email_that_sns_did_not_take_comes_again(world, email):
    world.cloud.before = lambda call: call.name == "Publish" and outage(call)
    assert relay(world, email, ALARM) == 1
    world.cloud.before = lambda _: None
    assert relay(world, email) == 0 and len(emails(world, "email")) == 1


def publish_one_of_each(world, sns, topic):
    """A forgery, a wrong list, a digest and a test alert as the guard published them, then a notice and an alarm."""
    forge(world, 11)
    world.results.put("athena/notes", b"", ANALYST)
    world.drain()
    digest(world)
    heartbeat(world, test_alert=True)
    alerts = (sent for sent in world.cloud.published if sent["topic"] == "alerts")
    for args in {json.loads(sent["message"])["incident"]: sent["args"] for sent in alerts}.values():
        entries = (f"MessageAttributes.entry.{number}" for number in (1, 2))
        attributes = {args[f"{entry}.Name"]: text(args[f"{entry}.Value.StringValue"]) for entry in entries}
        sns.publish(TopicArn=topic, Message=args["Message"], MessageStructure="json", MessageAttributes=attributes)
    sns.publish(TopicArn=topic, Message=json.dumps(PROTECTION), MessageAttributes={"severity": text("high")})
    sns.publish(TopicArn=topic, Message=json.dumps(ALARM))


def text(value):
    return {"DataType": "String", "StringValue": value}


def through_the_subscriptions(world, heading):
    """For each subscription under that heading, the bodies that it delivers on moto. A queue stands in for a URL."""
    section = PAGE.split(f"\n### {heading}\n")[1].split("\n##")[0]
    with moto() as (_, client):
        sns, sqs, queues = client("sns"), client("sqs"), []
        topic = sns.create_topic(Name=uuid.uuid4().hex)["TopicArn"]
        for attributes in re.findall(r"--attributes '(.*?)'", section):
            queues.append(sqs.create_queue(QueueName=uuid.uuid4().hex)["QueueUrl"])
            queue = sqs.get_queue_attributes(QueueUrl=queues[-1], AttributeNames=["QueueArn"])["Attributes"]
            sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue["QueueArn"], Attributes=json.loads(attributes))
        publish_one_of_each(world, sns, topic)
        received = (sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"] for queue in queues)
        return [[message["Body"] for message in messages] for messages in received]


def transform(body):
    """Runs the manual's transformer on a request's body, and returns the events that it gives PagerDuty."""
    script = re.search(r"```js\n(.*?)```", PAGE, re.S)[1]
    stub = """var emitted, PD = {Trigger: "trigger", inputRequest: {rawBody: dukpy.body},
        emitGenericEvents: function (events) { emitted = events; }};"""
    return dukpy.evaljs([stub, script, "emitted"], body=body)


def test_pagerduty_gets_each_incident_and_the_alarms_apart(world):
    bodies, [alarm] = through_the_subscriptions(world, "PagerDuty")
    assert json.loads(json.loads(alarm)["Message"]) == ALARM
    alerts = [json.loads(body) for body in bodies]
    assert [alert["type"] for alert in alerts] == ["report", "report", "digest", "report", "protection"]
    for alert, [event] in zip(alerts, map(transform, bodies), strict=True):
        assert (event["event_type"], event["description"], event["details"]) == ("trigger", alert["summary"], alert)
        assert event["incident_key"] == f"{ACCOUNT}/us-east-1/guard/{alert['incident']}"
    assert transform(bodies[0])[0]["client_url"] == alerts[0]["runbook"]
    assert transform(json.dumps(alerts[2] | {"tampering": 0})) == []
    [confirmation] = transform(json.dumps({"SubscribeURL": "https://sns.example/confirm"}))
    assert confirmation["client_url"] == "https://sns.example/confirm"


def test_a_siem_gets_every_message_as_one_line_of_json(world):
    [bodies] = through_the_subscriptions(world, "A SIEM")
    *alerts, alarm = map(json.loads, bodies)
    assert [alert["type"] for alert in alerts] == ["report", "report", "digest", "report", "protection"]
    assert alarm == ALARM and not any("\n" in body for body in bodies)
    for alert in alerts:
        validate_alert(alert)
