"""The security-hub function: against AWS's model of the API and its documented limits, and on moto."""

import json
import re
from datetime import datetime

import botocore.session
import pytest
from alerting import ALARM, PROTECTION, deploy, digest, forge, heartbeat, moto, relay
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters

from standin.cloud import Cloud, json_response
from standin.s3 import ACCOUNT
from standin.wire import Response
from standin.world import STRANGER

MODEL = botocore.session.get_session().get_service_model("securityhub")
OPERATIONS = {MODEL.operation_model(name).http["requestUri"]: name for name in ("GetFindings", "BatchImportFindings")}


def check_limits(finding):
    """The limits that AWS documents and its model leaves out."""
    assert len(json.dumps(finding)) < 240_000 and 1 <= len(finding["Resources"]) <= 32
    texts = [
        (finding["Id"], 512),
        (finding["GeneratorId"], 512),
        (finding["Title"], 256),
        (finding["Description"], 1024),
    ]
    texts += [(resource["Id"], 512) for resource in finding["Resources"]]
    texts += [(value, 2048) for value in finding["ProductFields"].values()]
    texts += [(finding.get("Remediation", {}).get("Recommendation", {}).get("Text", "none"), 512)]
    assert all(1 <= len(text) <= limit and text.isprintable() for text, limit in texts)
    provided = finding["FindingProviderFields"]
    assert provided["Severity"]["Label"] in MODEL.shape_for("SeverityLabel").enum
    assert re.match("(Software and Configuration Checks|Effects|Unusual Behaviors)/", provided["Types"][0])
    times = [datetime.fromisoformat(finding[f"{name}At"]) for name in ("FirstObserved", "LastObserved", "Updated")]
    assert times == sorted(times)
    assert finding["ProductArn"] == f"arn:aws:securityhub:us-east-1:{ACCOUNT}:product/{ACCOUNT}/default"


class WithSecurityHub(Cloud):
    def __init__(self):
        super().__init__()
        self.findings, self.is_lagging, self.requests = {}, False, []

    def route(self, request):
        if name := OPERATIONS.get(request.path):
            self.requests.append((name, json.loads(request.body)))
            return self.requests[-1]
        return super().route(request)

    def GetFindings(self, args):
        ids = [] if self.is_lagging else [wanted["Value"] for wanted in args["Filters"]["Id"]]
        return json_response({"Findings": [self.findings[it] for it in ids if it in self.findings]})

    def BatchImportFindings(self, args):
        self.findings |= {finding["Id"]: finding for finding in args["Findings"]}
        return json_response({"FailedCount": 0, "SuccessCount": len(args["Findings"]), "FailedFindings": []})


@pytest.fixture
def cloud():
    cloud = WithSecurityHub()
    yield cloud
    for name, request in cloud.requests:
        validate_parameters(request, MODEL.operation_model(name).input_shape)
        assert len(request.get("Filters", {}).get("Id", [])) <= 20 and len(request.get("Findings", [])) <= 100
        for finding in request.get("Findings", []):
            check_limits(finding)


@pytest.fixture
def hub(world):
    deploy(world)
    return world.deploy("security-hub")


def objects(finding):
    return sorted(
        it["Id"].removeprefix("arn:aws:s3:::results/") for it in finding["Resources"] if it["Type"] == "AwsS3Object"
    )


def on_the_day_of(alert, message):
    """`digest` backdates its notes, which just after midnight would make a finding for yesterday."""
    return message | {"from": alert["time"]}


def test_one_finding_grows_with_its_incident_on_moto(world):
    deploy(world)
    queries = forge(world, 12)
    digest(world)
    messages = world.messages("alerts")
    messages[-1] = on_the_day_of(messages[0], messages[-1])
    with moto() as (url, client):
        client("securityhub").enable_security_hub()
        for batch in (messages[:1], messages[1:], messages[-2:]):  # on a new instance each, and some twice
            assert relay(world, world.deploy("security-hub", AWS_ENDPOINT_URL=url), *batch[:10]) == 0
            assert relay(world, world.deploy("security-hub", AWS_ENDPOINT_URL=url), *batch[10:]) == 0
        [finding] = client("securityhub").get_findings()["Findings"]
    check_limits(finding)
    assert objects(finding) == sorted(query.key for query in queries)
    assert finding["ProductFields"]["manifest-guard/Count"] == "12"
    assert finding["Title"] == f"Athena results: forged by arn:aws:iam::{ACCOUNT}:role/analyst"
    assert finding["FindingProviderFields"]["Severity"] == {"Label": "CRITICAL"}
    assert (finding["Resources"][0]["Type"], finding["Resources"][0]["ResourceRole"]) == ("AwsIamRole", "Actor")


def test_an_import_that_is_not_visible_yet_is_not_overwritten(world, hub):
    world.cloud.is_lagging = True
    queries = forge(world, 2)
    assert relay(world, hub, *world.messages("alerts")) == 0
    [finding] = world.cloud.findings.values()
    assert objects(finding) == sorted(query.key for query in queries)
    assert finding["CreatedAt"] < finding["UpdatedAt"]
    assert finding["Remediation"]["Recommendation"]["Text"].startswith("manifest-guard show ")


def test_long_hostile_keys_and_a_large_digest_keep_the_limits(world, hub):
    forge(world, 45, folder="athena/" + '\x1b[2J"\\😀' * 80 + "/tables/")
    for number in range(45):
        world.results.put("athena/notes", b"", f"AWS:AROAOTHERACCOUNT{number:05}:x")
    world.drain()
    message = digest(world)
    assert len(message["incidents"]) == 21
    first = world.messages("alerts")[0]
    assert relay(world, hub, first, on_the_day_of(first, message)) == 0
    assert len(world.cloud.findings) == 21


def test_messages_that_are_no_report_become_findings_too(world, hub):
    heartbeat(world, test_alert=True)
    assert relay(world, hub, *world.messages("alerts"), PROTECTION, ALARM, "Deploy at noon") == 0
    test, protection, alarm, other = world.cloud.findings.values()
    assert [it["Sample"] for it in (test, protection)] == [True, False]
    assert protection["Title"] == "the lock is gone" and PROTECTION["details"][0] in protection["Description"]
    assert "Redrive them." in alarm["Description"] and "Deploy at noon" in other["Description"]


def test_the_signature_is_botocores(world, hub):
    assert relay(world, hub, PROTECTION) == 0
    sent = world.cloud.calls[-1].request
    names = re.search(r"SignedHeaders=([^,]*)", sent.headers["authorization"])[1].split(";")
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(names)
    headers = {name: sent.headers[name] for name in names}
    request = AWSRequest("POST", f"http://{headers['host']}{sent.path}", headers, sent.body)
    request.context["timestamp"] = headers["x-amz-date"]
    keys = Credentials(*(world.environment[f"AWS_{name}"] for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")))
    signer = SigV4Auth(keys, "securityhub", "us-east-1")
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert sent.headers["authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Response(401, b"{}", {"x-amzn-ErrorType": "InvalidAccessException"}), "enable Security Hub in us-east-1"),
        (Response(403, b"{}", {"x-amzn-ErrorType": "AccessDeniedException"}), "grant securityhub:BatchImportFindings"),
        (Response(429, b"{}", {"x-amzn-ErrorType": "TooManyRequestsException:x"}), "TooManyRequestsException"),
        (json_response({"FailedCount": 1, "FailedFindings": [{"ErrorCode": "InvalidInput"}]}), "InvalidInput"),
    ],
)
def test_a_failed_import_is_named_and_comes_again(world, hub, answer, said):
    world.results.put("athena/notes", b"", STRANGER)
    world.drain()
    world.cloud.before = lambda call: call.name == "BatchImportFindings" and answer
    assert relay(world, hub, *world.messages("alerts")) == 1 and said in hub.log()
    world.cloud.before = lambda _: None
    assert relay(world, hub) == 0
    assert [it["ProductFields"]["manifest-guard/Count"] for it in world.cloud.findings.values()] == ["1"]
