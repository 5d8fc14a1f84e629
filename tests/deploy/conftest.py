import shutil
import time

import pytest

from standin.world import BINARIES

from .account import ACCOUNT, Account, allow, policy
from .stack import Stack, pack


@pytest.fixture(scope="session")
def account(tmp_path_factory):
    """Its folder has a dist/ with the debug binary."""
    folder = tmp_path_factory.mktemp("deploy")
    pack(BINARIES, folder / "dist/manifest-guard-lambda.zip")
    (folder / "dist/architecture").write_text("x86_64\n")
    with Account(folder).running() as account:
        yield account
    shutil.rmtree(folder)  # every function of every stack has its own copy of the binary there


@pytest.fixture(autouse=True)
def logs(account):
    """pytest shows them if the test failed."""
    since, start = int(time.time() * 1000), account.log.stat().st_size
    yield
    print(account.log.read_bytes()[start:][-4000:].decode(errors="replace"))
    cloudwatch = account.client("logs")
    for name in (group["logGroupName"] for group in cloudwatch.describe_log_groups()["logGroups"]):
        for event in cloudwatch.filter_log_events(logGroupName=name, startTime=since)["events"]:
            if not event["message"].startswith(("START", "END", "REPORT")):
                print(name, event["message"])


@pytest.fixture(scope="session")
def guarded(account):
    """One stack with every option on. Tests share it, and leave it working."""
    stack = Stack(account, "full").check_out()
    stack.s3.put_bucket_versioning(Bucket=stack.bucket, VersioningConfiguration={"Status": "Enabled"})
    stack.s3.create_bucket(Bucket="lake")
    boundary = account.client("iam").create_policy(PolicyName="boundary", PolicyDocument=policy(allow("*")))
    stack.deploy(
        DataBuckets="lake, archive=444455556666",
        SecurityHub="true",
        PermissionsBoundary=boundary["Policy"]["Arn"],
        Readers=f"arn:aws:iam::{ACCOUNT}:role/reader",
        Workgroups="primary",
        ResultsKmsKeys=account.client("kms").create_key()["KeyMetadata"]["Arn"],
        AlertEmail="oncall@example.com",
        SlackSecretArn=account.client("secretsmanager").create_secret(Name="hook", SecretString=account.webhook)["ARN"],
    )
    return stack
