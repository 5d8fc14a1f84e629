"""`manifest-guard selftest`, against the deployed stack."""

import json
import re
import uuid

import pytest

from .account import ACCOUNT, allow, eventually, policy
from .stack import passes


def test_a_heartbeat_passes_and_only_a_test_alert_is_heard(account, guarded):
    def heard():
        return sum("_manifest-guard/canary" in post for post in account.posts)

    before = heard()
    said = passes(guarded.selftest())
    assert all(step in said for step in ("canary", "reached the guard", "verdict topic")), said
    assert heard() == before
    passes(guarded.selftest("--test-alert"))
    eventually(lambda: heard() > before, "the test alert")
    assert heard() == before + 1


def test_the_schedules_input_makes_the_canary_write(account, guarded):
    targets = account.client("events").list_targets_by_rule(Rule=guarded.resource("CanarySchedule"))["Targets"]
    (target,) = (target for target in targets if target["Id"] == "canary")
    rule = account.client("events").describe_rule(Name=guarded.resource("CanarySchedule"))
    assert rule["Arn"] in account.client("lambda").get_policy(FunctionName=target["Arn"])["Policy"]
    reply = account.client("lambda").invoke(FunctionName=target["Arn"], Payload=target["Input"])
    assert "FunctionError" not in reply
    canary = guarded.s3.get_object(Bucket=guarded.bucket, Key="athena/_manifest-guard/canary")
    assert json.load(canary["Body"]) == {"nonce": None, "test_alert": False}
    assert canary["SSEKMSKeyId"] == guarded.parameters["ResultsKmsKeys"]


BELIEFS = ["principal", "manifest-key", "file-names", "timing"]
BELIEFS += ["ctas", "select", "insert", "unload", "empty-ctas", "empty-insert", "called-via"]


def outcomes(said):
    return {name: outcome for outcome, name in re.findall(r"^(held|NOT HELD|not checked) +(\S+)", said, re.M)}


def keys(stack):
    return {it["Key"] for it in stack.s3.list_objects_v2(Bucket=stack.bucket).get("Contents", [])}


def test_each_belief_holds_and_nothing_is_left(account, guarded):
    passes(guarded.selftest())
    before, start = keys(guarded), len(account.athena.statements)
    said = passes(guarded.selftest("--query"))
    assert "listed writer" in said.splitlines()[0] and "undid" in said, said
    assert outcomes(said) == dict.fromkeys(BELIEFS, "held") | {"called-via": "not checked"}, said
    statements = [sql.split() for sql in account.athena.statements[start:]]
    assert [it[2] for it in statements if it[0] == "CREATE"] == [it[-1] for it in statements if it[0] == "DROP"]
    assert keys(guarded) == before
    # The forgery is a test, so it stays out of the reports.
    forged = re.search(r"the CTAS (\S+)", said)[1]
    assert forged not in passes(guarded.cli("reports", "--json", "--verdict", "forged"))


def test_a_denied_overwrite_shows_that_athenas_writes_are_told_apart(account, guarded):
    """The stand-in's Athena sends no aws:CalledVia, so the direct write is denied by its ACL header."""
    direct = allow("s3:PutObject", f"arn:aws:s3:::{guarded.bucket}/*-manifest.csv") | {
        "Effect": "Deny",
        "Condition": {"StringEquals": {"s3:x-amz-acl": "bucket-owner-full-control"}},
    }
    iam = account.client("iam")
    iam.put_role_policy(RoleName="etl", PolicyName="direct", PolicyDocument=policy(direct))
    try:
        said = passes(guarded.selftest("--query"))
    finally:
        iam.delete_role_policy(RoleName="etl", PolicyName="direct")
    assert "was denied" in said and outcomes(said)["called-via"] == "held", said


def test_false_beliefs_are_told_and_saved_without_names(account, guarded, monkeypatch):
    monkeypatch.setattr(account.athena, "writer", account.analyst)
    monkeypatch.setattr(account.athena, "name_file", lambda _: f"secret-{uuid.uuid4().int % 10}.parquet")
    done = guarded.selftest("--query", "--save", "beliefs.json")
    assert done.returncode == 1, done.stdout
    told = outcomes(done.stdout)
    assert [told[name] for name in BELIEFS[:5]] == ["NOT HELD", "held", "NOT HELD", "held", "NOT HELD"], done.stdout
    text = (guarded.folder / "beliefs.json").read_text()
    saved = {it["id"]: it for it in json.loads(text)["beliefs"]}
    assert list(saved) == BELIEFS
    assert (saved["file-names"]["outcome"], saved["file-names"]["observed"]) == ("not-held", "aaaaaa-9.aaaaaaa")
    assert not [name for name in (ACCOUNT, "full", "analyst", "etl", "AROA", "secret", "athena/") if name in text]
    assert "cannot create" in guarded.selftest("--query", "--save", "beliefs.json").stdout


@pytest.mark.parametrize(
    ("header", "value"), [("x-amz-server-side-encryption", "AES256"), ("x-amz-acl", "bucket-owner-full-control")]
)
def test_the_canary_sends_what_a_bucket_policy_demands(guarded, header, value):
    demand = allow("s3:PutObject", f"arn:aws:s3:::{guarded.bucket}/*") | {
        "Effect": "Deny",
        "Principal": "*",
        "Condition": {"StringNotEquals": {f"s3:{header}": value}},
    }
    guarded.s3.put_bucket_policy(Bucket=guarded.bucket, Policy=policy(demand))
    try:
        passes(guarded.selftest())
    finally:
        guarded.s3.delete_bucket_policy(Bucket=guarded.bucket)


def test_a_denial_names_the_permission(account, guarded):
    viewer = account.role("viewer", allow("cloudformation:DescribeStacks"))
    done = guarded.selftest(credentials=viewer)
    assert done.returncode != 0
    assert "lambda:InvokeFunction" in done.stdout, done.stdout


def test_a_bucket_policy_that_blocks_the_canary_is_named(account, guarded):
    canary = f"arn:aws:s3:::{guarded.bucket}/athena/_manifest-guard/canary"
    blocked = allow("s3:PutObject", canary) | {"Effect": "Deny", "Principal": "*"}
    guarded.s3.put_bucket_policy(Bucket=guarded.bucket, Policy=policy(blocked))
    try:
        done = guarded.selftest()
    finally:
        guarded.s3.delete_bucket_policy(Bucket=guarded.bucket)
    assert done.returncode == 1
    assert "s3:PutObject" in done.stdout, done.stdout
