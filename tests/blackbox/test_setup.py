"""The setup function, with the faults and races that a real deployment can meet."""

import json
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

from standin import s3
from standin.cloud import query_error, query_response
from standin.posture import QUEUE, Account, ConfiguredS3, notification, role
from standin.wire import Response, Server
from standin.world import World

RULES = ("results", "NotificationConfiguration")
OURS = "manifest-guard-guard"
UPLOADS = notification("uploads", "arn:aws:sns:us-east-1:111122223333:uploads", "my+uploads/")
PROJECT = Path(__file__).parents[2]
VERSION = tomllib.loads((PROJECT / "Cargo.toml").read_text())["package"]["version"]
TOPIC = "arn:aws-cn:sns:cn-north-1:111122223333:events"
PROPERTIES = {
    "ServiceToken": "arn:aws-cn:lambda:cn-north-1:111122223333:function:guard-setup",
    "ResultLocations": "s3://results/athena/",
    "QueueArn": QUEUE,
    "Attach": "bucket",
    "Writers": role("etl"),
    "Version": VERSION,
}


class WritableS3(ConfiguredS3):
    def PutBucketNotification(self, bucket, _, request):
        inner = re.fullmatch(r"<Notif[^>]*>(.*)</NotificationConfiguration>", request.body.decode())[1]
        self.configuration[bucket.name, RULES[1]] = inner.replace(">prefix<", ">Prefix<")
        return Response()


class Formation(Account):
    """Sends custom-resource requests, and takes their answers."""

    S3 = WritableS3

    def __init__(self):
        super().__init__()
        self.s3.configuration[RULES] = UPLOADS + "<EventBridgeConfiguration/>"
        self.answers, self.statuses, self.subscribed = [], [], set()

    def Subscribe(self, args):
        self.subscribed.add(args["TopicArn"])
        return query_response("Subscribe", f"<SubscriptionArn>{args['TopicArn']}:1</SubscriptionArn>")

    def Unsubscribe(self, args):
        self.subscribed.remove(args["SubscriptionArn"].removesuffix(":1"))
        return query_response("Unsubscribe", "")

    async def take_answer(self, request):
        assert request.method == "PUT" and len(request.body) <= 4096
        self.answers.append(json.loads(request.body))
        return Response(self.statuses.pop() if self.statuses else 200)

    def ask(self, kind, resource="Notification", physical=None, old=None, **properties):
        ids = {"StackId": "stack", "RequestId": f"request-{len(self.answers)}", "LogicalResourceId": resource}
        request = {"RequestType": kind, "ResourceType": f"Custom::{resource}", "ResponseURL": self.url, **ids}
        request |= {"OldResourceProperties": old} if old else {}
        self.setup.invoke(request | {"PhysicalResourceId": physical, "ResourceProperties": PROPERTIES | properties})
        assert self.answers[-1].items() >= ids.items()
        return self.answers[-1]

    def prefixes(self, bucket="results"):
        rules = ElementTree.fromstring(f"<all>{self.s3.configuration[bucket, RULES[1]]}</all>")
        return {rule.findtext("Id", rule.tag): rule.findtext(".//Value") for rule in rules}

    def writes(self):
        return [call for call in self.calls if call.name == "PutBucketNotification"]


@pytest.fixture
def cloud():
    cloud = Formation()
    server = Server(cloud.take_answer)
    with World(cloud=cloud) as world:
        cloud.url, cloud.setup = f"http://{server.address}/answer", world.deploy("setup", 35, GUARD_STACK="guard")
        yield cloud
    server.close()


def test_only_our_rule_comes_moves_and_goes(cloud):
    before = cloud.prefixes()
    assert cloud.ask("Create")["PhysicalResourceId"] == OURS
    assert cloud.ask("Create")["Status"] == "SUCCESS"  # Lambda may deliver a request twice
    assert cloud.prefixes() == before | {OURS: "athena/"}
    assert cloud.ask("Update", physical=OURS, ResultLocations="s3://results/env=a b/")["PhysicalResourceId"] == OURS
    assert cloud.prefixes() == before | {OURS: "env%3Da+b/"}
    assert cloud.ask("Delete", physical=OURS)["Status"] == "SUCCESS"
    assert cloud.prefixes() == before == {"uploads": "my+uploads/", "EventBridgeConfiguration": None}
    assert [call.request.headers["x-amz-skip-destination-validation"] for call in cloud.writes()] == ["true"] * 3


def test_a_write_that_another_tool_undid_is_merged_again(cloud):
    def overwrite(call):
        if call.name == "PutBucketNotification" and len(cloud.writes()) == 1:
            cloud.s3.configuration[RULES] = UPLOADS + notification("new", QUEUE + "-2", "exports/")

    cloud.after = overwrite
    assert cloud.ask("Create")["Status"] == "SUCCESS"
    assert cloud.prefixes() == {"uploads": "my+uploads/", "new": "exports/", OURS: "athena/"}


@pytest.mark.parametrize("resource", ["Settings", "Notification"])
def test_many_overlaps_still_fit_the_answer_and_change_nothing(cloud, resource):
    cloud.s3.configuration[RULES] = "".join(notification(f"r{n}", QUEUE, f"athena/{n}/") for n in range(99))
    answer = cloud.ask("Create", resource)
    assert answer["Status"] == "FAILED"
    assert '"r0"' in answer["Reason"] and "LOCATION=TOPIC_ARN" in answer["Reason"]
    assert "run `sam delete` before you deploy again" in answer["Reason"]
    assert cloud.ask("Delete", resource, answer["PhysicalResourceId"])["Status"] == "SUCCESS"
    assert not cloud.writes()


def test_a_rule_that_cannot_be_removed_stops_the_deletion(cloud):
    cloud.ask("Create")
    cloud.deny("PutBucketNotification")
    answer = cloud.ask("Delete", physical=OURS)
    assert answer["Status"] == "FAILED"
    assert "s3:PutBucketNotification" in answer["Reason"]


def test_a_new_roles_first_denial_and_a_lost_answer_are_tried_again(cloud):
    cloud.before = lambda call: s3.error(403, "AccessDenied") if len(cloud.calls) == 1 else None
    cloud.statuses = [500]
    cloud.ask("Create")
    assert [answer["Status"] for answer in cloud.answers] == ["SUCCESS"] * 2


def test_a_missing_bucket_fails_a_creation_but_not_a_deletion(cloud):
    assert "no bucket named gone" in cloud.ask("Create", ResultLocations="s3://gone/")["Reason"]
    assert cloud.ask("Delete", physical=OURS, ResultLocations="s3://gone/")["Status"] == "SUCCESS"


def test_an_update_detaches_what_it_drops_and_attaches_what_it_adds(cloud):
    before = cloud.prefixes()
    first = PROPERTIES | {"ResultLocations": f"s3://results/a/,s3://results/b/,s3://lake/c/={TOPIC},s3://lake/d/=none"}
    assert cloud.ask("Create", **first)["Status"] == "SUCCESS"
    assert (cloud.prefixes(), cloud.subscribed) == (before | {OURS: "a/", f"{OURS}_2": "b/"}, {TOPIC})
    second = {"ResultLocations": "s3://results/a/=none,s3://lake/c/"}
    assert cloud.ask("Update", physical=OURS, old=first, **second)["Status"] == "SUCCESS"
    assert (cloud.prefixes(), cloud.prefixes("lake"), cloud.subscribed) == (before, {OURS: "c/"}, set())


def test_an_upgrade_knows_the_first_releases_properties(cloud):
    before = cloud.prefixes()
    cloud.ask("Create")
    old = {"Bucket": "results", "Prefix": "athena/"}
    new = {"ResultLocations": f"s3://lake/a/={TOPIC}"}
    rights = cloud.ask("Update", "Settings", "results", old | {"Attach": "bucket"}, **new)["Data"]["AttachedArns"]
    assert rights == f"{TOPIC},arn:aws-cn:s3:::results"
    assert cloud.ask("Update", physical=OURS, old=old, **new)["Status"] == "SUCCESS"
    assert cloud.prefixes() == before
    refused = cloud.ask("Update", "Settings", "results", old | {"Attach": "topic"}, **new)
    assert "EventTopicArn: keep it for this upgrade" in refused["Reason"]


def test_a_topic_that_is_gone_does_not_stop_the_deletion(cloud):
    cloud.before = lambda call: query_error(404, "NotFound")
    assert cloud.ask("Delete", physical=OURS, ResultLocations=f"s3://results/={TOPIC}")["Status"] == "SUCCESS"


def test_settings_are_composed_for_the_template(cloud):
    given = {
        "ResultLocations": f"s3://results/athena/, s3://lake/é/={TOPIC}",
        "DataBuckets": " lake , far=444455556666",
    }
    assert cloud.ask("Create", "Settings", **given)["Data"] == {
        "Watch": "s3://results/athena/,s3://lake/é/",
        "DataLocations": "s3://lake/,s3://far/=444455556666",
        "AttachedArns": f"arn:aws-cn:s3:::results,{TOPIC}",
        "Location1": "s3://results/athena/",
        "Location2": "s3://lake/%C3%A9/",
    }
    assert cloud.ask("Create", "Arns", **given)["Data"] == {
        "Locations": "arn:aws-cn:s3:::results/athena/,arn:aws-cn:s3:::lake/é/",
        "Buckets": "arn:aws-cn:s3:::results,arn:aws-cn:s3:::lake,arn:aws-cn:s3:::far",
        "ResultBucketNames": "results,lake",
        "Senders": f"arn:aws-cn:s3:::results,{TOPIC}",
    }
    assert not cloud.writes()


@pytest.mark.parametrize("resource", ["Settings", "Arns"])
def test_ten_locations_of_a_hundred_characters_fit_the_answer(cloud, resource):
    locations = ",".join(f"s3://{'b' * 62}{n % 5}/{'p' * 29}{n}/=none" for n in range(10))
    assert cloud.ask("Create", resource, ResultLocations=locations)["Status"] == "SUCCESS"


def test_the_template_is_of_the_crates_version():
    assert f"Template: {{Version: {VERSION}}}" in (PROJECT / "template.yaml").read_text()


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ({"Writers": "etl"}, 'Writers: "etl" is not'),
        ({"Writers": f"s3://results/adhoc/={role('etl')}"}, "no writer for s3://results/athena/"),
        ({"Writers": role("etl") + ",arn:aws:iam::444455556666:role/etl"}, "444455556666:role/etl is in another"),
        ({"Readers": "arn:aws:sts::111122223333:assumed-role/etl/x"}, "Readers: "),
        ({"Workgroups": "a b"}, "Workgroups: "),
        ({"ResultsBucket": "lake"}, "ResultsBucket: it must be empty"),
        ({"ResultLocations": ""}, "ResultLocations: it must be set"),
        ({"ResultLocations": "s3://results/a/,s3://results/a/=none"}, "covers s3://results/a/ already"),
        ({"Writers": ",".join(role(f"role-number-{n}") for n in range(80))}, "Writers: it takes"),
        ({"DataBuckets": ",".join(f"{'b' * 60}{n}" for n in range(44))}, "have room for 3500"),
        ({"MaxConcurrency": "2.5"}, "MaxConcurrency: "),
        ({"VaultKmsKey": s3.KMS_KEY}, "VaultKmsKey: "),
        ({"Version": "0.0.1"}, "take both from one release"),
    ],
)
def test_a_wrong_setting_fails_the_update_by_name(cloud, properties, reason):
    answer = cloud.ask("Update", "Settings", "results", **properties)
    assert (answer["Status"], answer["PhysicalResourceId"]) == ("FAILED", "results")
    assert reason in answer["Reason"]
