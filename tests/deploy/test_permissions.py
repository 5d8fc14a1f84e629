"""What the template's policies refuse, as ministack evaluates them."""

import pytest
from botocore.exceptions import ClientError

from .account import ACCOUNT, REGION

RESULTS = "arn:aws:s3:::full-results"
MANIFEST = f"{RESULTS}/athena/tables/id-manifest.csv"
CANARY = f"{RESULTS}/athena/_manifest-guard/canary"
WORKGROUP = f"arn:aws:athena:{REGION}:{ACCOUNT}:workgroup/unlisted"
ROLES = ["Guard", "Verify", "Canary", "Watch", "Slack", "Email", "SecurityHub", "Setup"]


def refused():
    return pytest.raises(ClientError, match=r"AccessDenied|AuthorizationError")


@pytest.mark.parametrize(
    ("action", "resource", "roles"),
    [
        ("s3:GetObject", MANIFEST, {"Guard", "Verify"}),
        ("s3:PutObject", MANIFEST, {"Guard"}),
        ("s3:PutObjectAcl", MANIFEST, {"Guard"}),
        ("s3:DeleteObject", MANIFEST, {"Guard"}),
        ("s3:DeleteObjectVersion", MANIFEST, set()),
        ("s3:PutObject", f"{RESULTS}/uploads/id-manifest.csv", set()),
        ("s3:GetObject", f"{RESULTS}/athena/id.csv", set()),
        ("s3:GetObjectVersion", f"{RESULTS}/athena/id.csv", set()),
        ("s3:GetObject", f"{RESULTS}/athena/tables/id/data", set()),
        ("s3:DeleteObject", f"{RESULTS}/athena/tables/id/data", set()),
        ("s3:PutObject", CANARY, {"Canary"}),
        ("s3:ListBucket", "arn:aws:s3:::archive", {"Guard", "Verify"}),
        ("s3:ListBucketVersions", "arn:aws:s3:::archive", {"Guard", "Verify"}),
        ("s3:ListBucketVersions", RESULTS, {"Guard", "Verify"}),
        ("s3:GetBucketPolicy", RESULTS, {"Verify", "Watch"}),
        ("s3:PutBucketNotification", "arn:aws:s3:::lake", set()),
        ("s3:ListBucket", "arn:aws:s3:::other", set()),
        ("s3:GetObject", "arn:aws:s3:::lake/data", set()),
        ("s3:PutBucketNotification", RESULTS, {"Setup"}),
        ("s3:PutBucketPolicy", RESULTS, set()),
        ("athena:GetQueryExecution", WORKGROUP, {"Guard", "Verify"}),
        ("athena:StartQueryExecution", WORKGROUP, set()),
    ],
)
def test_only_these_roles_may(guarded, action, resource, roles):
    assert {role for role in ROLES if guarded.may(role, action, resource)} == roles


@pytest.mark.parametrize(("key", "roles"), [("watch/state", {"Guard", "Watch"}), ("records/planted", {"Guard"})])
def test_only_these_roles_may_write_in_the_vault(guarded, key, roles):
    resource = f"arn:aws:s3:::{guarded.outputs['GuardVault']}/{key}"
    assert {role for role in ROLES if guarded.may(role, "s3:PutObject", resource)} == roles


def test_every_role_has_the_boundary(guarded):
    roles = {name: it["Properties"] for name, it in guarded.template().items() if it["Type"] == "AWS::IAM::Role"}
    assert set(roles) == {f"{role}Role" for role in ROLES}
    for role in roles.values():
        assert role["PermissionsBoundary"]["Fn::If"][1] == {"Ref": "PermissionsBoundary"}


@pytest.mark.parametrize("queue", ["Queue", "DeadLetters"])
def test_an_administrator_cannot_send_an_event(account, guarded, queue):
    with refused():
        account.client("sqs", account.admin).send_message(QueueUrl=guarded.resource(queue), MessageBody="{}")


def test_an_administrator_cannot_publish_a_verdict(account, guarded):
    with refused():
        account.client("sns", account.admin).publish(TopicArn=guarded.outputs["GuardVerdictTopic"], Message="{}")


def test_an_administrator_can_read_the_vault_but_not_change_it(account, guarded):
    guarded.trusted_query()
    s3, vault = account.client("s3", account.admin), guarded.outputs["GuardVault"]
    record = {"Bucket": vault, "Key": s3.list_objects_v2(Bucket=vault, Prefix="records/")["Contents"][0]["Key"]}
    version = s3.get_object(**record)["VersionId"]
    with refused():
        s3.put_object(**record, Body=b"{}")
    with refused():
        s3.delete_object(**record)
    with refused():
        s3.delete_object(**record, VersionId=version)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ResultLocations", ""),
        ("ResultLocations", "s3://results/*/"),
        ("ResultLocations", "s3://results/a/,,s3://results/b/"),
        ("ResultLocations", "s3://results/${aws:username}/"),
        ("ResultLocations", ",".join(f"s3://results/{number}/" for number in range(11))),
        ("ResultsBucket", "beside-the-list"),
        ("ResultsBucket", "*"),
        ("ResultsBucket", "s3://results"),
        ("ResultsPrefix", "athena"),
        ("ResultsPrefix", "/athena/"),
        ("ResultsPrefix", "*/"),
        ("ResultsPrefix", "a/,other/"),
        ("ResultsPrefix", "${aws:username}/"),
        ("DataBuckets", "lake,,archive"),
        ("DataBuckets", "lake-*"),
        ("DataBuckets", "lake=4444"),
        ("PermissionsBoundary", "boundary"),
        ("Writers", " , "),
        ("ResultsKmsKeys", "*"),
        ("ResultsKmsKeys", f"arn:aws:kms:{REGION}:{ACCOUNT}:alias/results"),
        ("SlackSecretArn", "https://hooks.example.com/services/secret"),
        ("RecordRetentionDays", "1"),
        ("Attach", "topic"),
    ],
)
def test_a_dangerous_parameter_is_refused_by_name(account, guarded, name, value):
    parameters = [{"ParameterKey": k, "ParameterValue": v} for k, v in (guarded.parameters | {name: value}).items()]
    with pytest.raises(ClientError, match=name):
        account.client("cloudformation").update_stack(
            StackName=guarded.name,
            UsePreviousTemplate=True,
            Parameters=parameters,
            Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        )
