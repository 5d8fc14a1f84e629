"""The setup function, with the faults and races that a real deployment can meet."""

import json
import re
from xml.etree import ElementTree

import pytest

from standin import s3
from standin.posture import QUEUE, Account, ConfiguredS3, notification, role
from standin.wire import Response, Server
from standin.world import World

RULES = ("results", "NotificationConfiguration")
OURS = "manifest-guard-guard"
UPLOADS = notification("uploads", "arn:aws:sns:us-east-1:111122223333:uploads", "my+uploads/")
PROPERTIES = {
    "ServiceToken": "arn:aws-cn:lambda:cn-north-1:111122223333:function:guard-setup",
    "Bucket": "results",
    "Prefix": "athena/",
    "QueueArn": QUEUE,
    "Attach": "bucket",
    "DataBuckets": "",
    "Writers": role("etl"),
    "Readers": "",
    "Workgroups": "",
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
        self.answers, self.statuses = [], []

    async def take_answer(self, request):
        assert request.method == "PUT" and len(request.body) <= 4096
        self.answers.append(json.loads(request.body))
        return Response(self.statuses.pop() if self.statuses else 200)

    def ask(self, kind, resource="Notification", physical=None, **properties):
        ids = {"StackId": "stack", "RequestId": f"request-{len(self.answers)}", "LogicalResourceId": resource}
        request = {"RequestType": kind, "ResourceType": f"Custom::{resource}", "ResponseURL": self.url, **ids}
        self.setup.invoke(request | {"PhysicalResourceId": physical, "ResourceProperties": PROPERTIES | properties})
        assert self.answers[-1].items() >= ids.items()
        return self.answers[-1]

    def prefixes(self):
        rules = ElementTree.fromstring(f"<all>{self.s3.configuration[RULES]}</all>")
        return {rule.findtext("Id", rule.tag): rule.findtext(".//Value") for rule in rules}

    def writes(self):
        return [call for call in self.calls if call.name == "PutBucketNotification"]


@pytest.fixture
def cloud():
    cloud = Formation()
    server = Server(cloud.take_answer)
    with World(cloud=cloud) as world:
        cloud.url, cloud.setup = f"http://{server.address}/answer", world.deploy("setup", 120, GUARD_STACK="guard")
        yield cloud
    server.close()


def test_only_our_rule_comes_moves_and_goes(cloud):
    before = cloud.prefixes()
    assert cloud.ask("Create")["PhysicalResourceId"] == OURS
    assert cloud.ask("Create")["Status"] == "SUCCESS"  # Lambda may deliver a request twice
    assert cloud.prefixes() == before | {OURS: "athena/"}
    assert cloud.ask("Update", physical=OURS, Prefix="env=a b/")["PhysicalResourceId"] == OURS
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
    assert "no bucket named gone" in cloud.ask("Create", Bucket="gone")["Reason"]
    assert cloud.ask("Delete", physical=OURS, Bucket="gone")["Status"] == "SUCCESS"


def test_settings_are_composed_for_the_template(cloud):
    assert cloud.ask("Create", "Settings", DataBuckets=" lake , archive")["Data"] == {
        "Watch": "s3://results/athena/",
        "DataLocations": "s3://lake/,s3://archive/",
        "DataBucketArns": "arn:aws-cn:s3:::lake,arn:aws-cn:s3:::archive",
    }
    assert not cloud.writes()


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ({"Writers": "etl"}, 'Writers: "etl" is not'),
        ({"Writers": f"s3://results/adhoc/={role('etl')}"}, "no writer for s3://results/athena/"),
        ({"Writers": role("etl") + ",arn:aws:iam::444455556666:role/etl"}, "444455556666:role/etl is in another"),
        ({"Readers": "arn:aws:sts::111122223333:assumed-role/etl/x"}, "Readers: "),
        ({"Workgroups": "a b"}, "Workgroups: "),
        ({"Bucket": "lake"}, "cannot change from results"),
        ({"Bucket": None}, "expected a string"),
    ],
)
def test_a_wrong_setting_fails_the_update_by_name(cloud, properties, reason):
    answer = cloud.ask("Update", "Settings", "results", **properties)
    assert (answer["Status"], answer["PhysicalResourceId"]) == ("FAILED", "results")
    assert reason in answer["Reason"]
