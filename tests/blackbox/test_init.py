"""`manifest-guard init`: what it finds, what it asks, and what it does to samconfig.toml."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from standin.posture import QUEUE, Account, encryption, notification, role, workgroup
from standin.s3 import ACCOUNT, DEFAULT_KMS_KEY, KMS_KEY
from standin.world import ANALYST

TEMPLATE = (Path(__file__).parents[2] / "template.yaml").read_text().partition("\nRules:")[0]
CONFIG = Path("samconfig.toml")
TOPIC = f"arn:aws:sns:us-east-1:{ACCOUNT}:fanout"
MINE = f"""\
# Reviewed by the platform team.
version = 0.1

[default.deploy.parameters]
stack_name = "guard"  # do not rename
s3_bucket = "our-artifacts"
capabilities = "CAPABILITY_AUTO_EXPAND"
parameter_overrides = [
    "ResultsBucket=results",
    "ResultsPrefix=athena/",
    "Writers={role("etl")}",
    # Legal asked for this.
    "RecordRetentionDays=900",
]

[prod.deploy.parameters]
stack_name = "other"
"""


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Account()


def init(world, *flags, status=0, stdin=""):
    done = world.cli("init", *flags, stdin=stdin)
    assert done.returncode == status, done.stderr
    return done


def settings(environment="default"):
    return tomllib.loads(CONFIG.read_text())[environment]["deploy"]["parameters"]


def parameters(environment="default"):
    """Also requires that the template has each one, and takes its value."""
    found = settings(environment)["parameter_overrides"]
    if isinstance(found, list):
        text = re.sub(r"ParameterKey=|,ParameterValue", "", " ".join(found))
        found = dict(word.split("=", 1) for word in shlex.split(text))
    found = {name: ",".join(value) if isinstance(value, list) else str(value) for name, value in found.items()}
    for name, value in found.items():
        declaration = re.search(rf"^  {name}:\n((?:    .*\n)+)", TEMPLATE, re.M)[1]
        if pattern := re.search(r"AllowedPattern: '(.*)'", declaration):
            assert re.fullmatch(pattern[1], value), name
        if values := re.search(r"AllowedValues: \[(.*)\]", declaration):
            assert value in values[1].replace('"', "").split(", "), name
    return found


def test_it_finds_all_but_the_writers(world):
    world.cloud.s3.configuration["results", "ServerSideEncryptionConfiguration"] = encryption(
        "aws:kms", KMSMasterKeyID=DEFAULT_KMS_KEY.rpartition("/")[2]
    )
    world.add_bucket("marts", versioned=True)
    world.cloud.workgroups["etl"] = workgroup("s3://results/athena/etl", key=KMS_KEY)
    world.query("CREATE TABLE t WITH (external_location = 's3://lake/t/') AS SELECT 1", into="s3://lake/t/")
    world.query("INSERT INTO u SELECT 1", kind="INSERT", into="s3://marts/u/", workgroup="etl")
    world.query()
    Path("dist").mkdir()
    Path("dist/architecture").write_text("arm64\n")
    done = init(world, stdin="\netl, alice\n\n\n\nops@example.com\n")
    assert parameters() == {
        "ResultLocations": "s3://results/athena/",
        "Writers": f"{role('etl')},arn:aws:iam::{ACCOUNT}:user/alice",
        "DataBuckets": "lake,marts",
        "ResultsKmsKeys": f"{DEFAULT_KMS_KEY},{KMS_KEY}",
        "Workgroups": "",
        "AlertEmail": "ops@example.com",
        "Architecture": "arm64",
    }
    expected = {"stack_name": "manifest-guard", "region": "us-east-1", "capabilities": "CAPABILITY_IAM"}
    assert settings().items() >= {**expected, "resolve_s3": True}.items()
    assert "manifest-guard selftest --stack manifest-guard --region us-east-1" in done.stdout
    assert "warning" not in done.stderr


def test_flags_answer_every_question(world):
    answers = {
        "--results": "results",
        "--writers": f"{role('etl')}, s3://results/my folder/={role('analyst')}",
        "--readers": "analyst",
        "--data-buckets": "s3://lake/",
        "--kms-keys": "none",
        "--workgroups": "primary",
        "--alert-email": "o'neil@example.com",
        "--mode": "Alert",
        "--attach": "none",
        "--stack": "guard",
    }
    assert not init(world, *(word for pair in answers.items() for word in pair)).stderr
    found = parameters()
    assert found["Writers"] == f"{role('etl')},s3://results/my folder/={role('analyst')}"
    names = ("ResultLocations", "Readers", "DataBuckets", "Workgroups", "AlertEmail", "Mode")
    expected = ["s3://results/=none", role("analyst"), "lake", "primary", "o'neil@example.com", "alert"]
    assert [found[name] for name in names] == expected


@pytest.mark.parametrize(
    ("flags", "typed", "guarded"),
    [
        (["--yes"], "", "s3://results/athena/,s3://lake/adhoc/"),
        ([], "2\n", "s3://lake/adhoc/"),
        ([], "2, results/x\n", "s3://lake/adhoc/,s3://results/x/"),
        (["--results", "results/a,lake/b"], "", "s3://results/a/,s3://lake/b/"),
        (["--results", "ALL"], "", "s3://results/athena/,s3://lake/adhoc/"),
    ],
)
def test_it_offers_every_location_and_names_the_workgroups_left_out(world, flags, typed, guarded):
    world.cloud.workgroups |= {"adhoc": workgroup("s3://lake/adhoc/"), "odd": workgroup("s3://lake/x$y/")}
    world.query(folder="athena/Unsaved/2027/01/01/tables/")
    said = init(world, "--writers", "etl", *flags, stdin=typed).stderr
    assert parameters()["ResultLocations"] == guarded
    if "--results" not in flags:
        assert re.search(r"1 +s3://results/athena/ +1 +primary\n2 +s3://lake/adhoc/ +0 +adhoc", said)
    assert "workgroup odd is left out" in said
    assert ("workgroup primary is left out" in said) == ("s3://results/athena/" not in guarded)


def test_each_location_is_attached_in_its_own_way(world):
    given = f"results/a/=None, s3://results/env=prod, lake/c={TOPIC}, lake/d=none/"
    done = init(world, "--yes", "--writers", "etl", "--results", given)
    assert parameters()["ResultLocations"].split(",") == [
        "s3://results/a/=none",
        "s3://results/env=prod/",
        f"s3://lake/c/={TOPIC}",
        "s3://lake/d=none/",
    ]
    rules = re.findall(r"# Add a rule .* under (\S+) to (\S+)", done.stdout)
    assert rules == [("s3://results/a/", "the"), ("s3://lake/c/", f"{TOPIC}.")]


def test_attach_none_shows_the_overlap_and_the_rule_to_add(world):
    world.cloud.s3.configuration["results", "NotificationConfiguration"] = notification("crawler", QUEUE, "athena/x/")
    done = init(world, "--yes", "--writers", "etl", "--attach", "none")
    assert '"crawler"' in done.stderr
    assert "QueueArn" in done.stdout.partition("Next:")[2]


def changes(done):
    return re.findall(r"^(\w+) +([-+]) +(\S+)$", done.stdout, re.M)


def test_a_change_is_one_command_that_shows_the_difference(world):
    CONFIG.write_text(MINE)
    done = init(world, "--add-writers", "analyst")
    assert changes(done) == [("Writers", "+", role("analyst"))]
    assert "The lock must follow" in done.stdout

    done = init(world, "--add-results", "lake/adhoc", "--add-data-buckets", "theirs=4444-5555-6666")
    assert changes(done) == [("ResultLocations", "+", "s3://lake/adhoc/"), ("DataBuckets", "+", "theirs=444455556666")]
    assert (parameters()["ResultsBucket"], parameters()["ResultsPrefix"]) == ("", "")

    done = init(world, "--drop-results", "results/athena", "--drop-writers", "ETL", "--drop-data-buckets", "theirs")
    assert [sign for _, sign, _ in changes(done)] == ["-"] * 3
    assert "policy --watch s3://results/athena/ --remove --apply" in done.stdout
    left = {"ResultLocations": "s3://lake/adhoc/", "Writers": role("analyst"), "DataBuckets": ""}
    assert parameters().items() >= left.items()

    done = init(world, "--add-results", "s3://lake/adhoc/=none")
    assert changes(done) == [
        ("ResultLocations", "-", "s3://lake/adhoc/"),
        ("ResultLocations", "+", "s3://lake/adhoc/=none"),
    ]
    assert "policy" not in done.stdout


@pytest.mark.parametrize(
    ("flag", "new", "old"), [("writers", "analyst", role("etl")), ("results", "s3://lake/x/", "s3://results/athena/")]
)
def test_a_list_that_leaves_something_out_must_ask_to_drop_it(world, flag, new, old):
    CONFIG.write_text(MINE)
    refused = init(world, "--yes", f"--{flag}", new, status=2)
    assert f"--add-{flag}" in refused.stderr and f"--drop-{flag} {old}" in refused.stderr
    assert [sign for _, sign, _ in changes(refused)] == ["-", "+"]
    init(world, f"--{flag}", new, stdin="\n" * 5 + "n\n", status=2)
    assert CONFIG.read_text() == MINE
    init(world, f"--{flag}", new, stdin="\n" * 5 + "y\n")
    confirmed = parameters()
    CONFIG.write_text(MINE)
    init(world, f"--{flag}", new, f"--drop-{flag}", old)
    assert parameters() == confirmed
    assert old not in str(confirmed)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--drop-writers", "analyst"), "is not in the list"),
        (("--drop-writers", "etl"), "no writer"),
        (("--drop-results", "s3://results/athena/"), "ResultLocations: it must be set"),
        (("--add-writers", " "), "--add-writers: it is empty"),
        (("--add-results", "s3://results/athena/etl/"), "covers s3://results/athena/etl/ already"),
    ],
)
def test_a_change_that_cannot_be_made_leaves_the_file_alone(world, flags, cause):
    CONFIG.write_text(MINE)
    assert cause in init(world, *flags, status=2).stderr
    assert CONFIG.read_text() == MINE


def test_with_no_file_a_change_starts_from_the_deployed_stack(world):
    deployed = {"ResultsBucket": "results", "ResultsPrefix": "athena/", "Writers": role("etl"), "Mode": "alert"}
    world.cloud.parameters = deployed | {"Attach": "topic", "EventTopicArn": TOPIC}
    assert "has anything to change" in init(world, "--add-writers", "analyst", status=2).stderr
    init(world, "--stack", "guard", "--add-results", "s3://lake/adhoc/")
    # The template's own subscription stays for as long as a location needs it.
    expected = {"ResultLocations": "s3://results/athena/,s3://lake/adhoc/=bucket", "EventTopicArn": TOPIC}
    assert parameters().items() >= (expected | {"Writers": role("etl"), "Mode": "alert"}).items()


def test_too_many_identity_center_roles_are_refused_with_one_wildcard_for_them(world):
    path = "aws-reserved/sso.amazonaws.com/"
    roles = ",".join(role(f"{path}AWSReservedSSO_Team{number}_0123456789abcdef") for number in range(60))
    said = init(world, "--yes", "--writers", roles, status=2).stderr.partition("error:")[2]
    assert "Writers" in said and not CONFIG.exists()
    offered = re.search("'(.*)'$", said.strip())[1].rpartition("'")[2]
    assert offered == role(path + "*")
    init(world, "--yes", "--writers", offered)


@pytest.mark.parametrize(
    "overrides",
    [
        """parameter_overrides = "ResultsBucket=results Writers=* AlertEmail=d'arcy@example.com"  # on call""",
        """[default.deploy.parameters.parameter_overrides]
ResultsBucket = "results"
Writers = "*"
# on call
AlertEmail = "d'arcy@example.com"
""",
    ],
)
def test_an_apostrophe_and_a_comment_are_kept(world, overrides):
    CONFIG.write_text(f"version = 0.1\n[default.deploy.parameters]\n{overrides}\n")
    init(world, "--yes", "--mode", "alert")
    assert (parameters()["AlertEmail"], parameters()["Mode"]) == ("d'arcy@example.com", "alert")
    assert "# on call" in CONFIG.read_text()


def test_an_alias_is_resolved_from_a_manifest_or_else_named(world):
    world.cloud.workgroups["primary"] = workgroup("s3://results/athena/", key="alias/results")
    assert "alias/results" in init(world, "--yes", "--writers", "etl").stderr
    world.query(encryption="SSE_KMS").kms_key = "alias/results"
    assert "warning" not in init(world, "--yes").stderr
    assert parameters()["ResultsKmsKeys"] == KMS_KEY


@pytest.mark.parametrize(
    ("rule", "attach", "warns"),
    [
        (notification("thumbnails", QUEUE, "athena/tables/"), "bucket", True),
        (notification("thumbnails", QUEUE, "photos/"), "bucket", False),
        (notification("manifest-guard-manifest-guard", QUEUE, "athena/"), "bucket", False),
        (notification("thumbnails", TOPIC, ""), "topic", False),
    ],
)
def test_it_warns_of_an_overlap_or_joins_the_topic(world, rule, attach, warns):
    world.cloud.s3.configuration["results", "NotificationConfiguration"] = rule
    said = init(world, "--yes", "--writers", "etl").stderr
    assert ("overlaps the rule" in said) == warns
    assert parameters()["ResultLocations"] == "s3://results/athena/" + (f"={TOPIC}" if attach == "topic" else "")


def test_it_warns_of_what_would_go_unguarded_or_unlisted(world):
    world.cloud.workgroups["primary"] = workgroup("s3://results/athena/", enforced=False)
    said = init(world, "--yes", "--writers", role("elt")).stderr
    assert all(it in said for it in ("workgroup primary", f"matches {role('elt')}"))


def test_it_says_beforehand_which_files_verify_would_refuse(world):
    world.add_bucket("plain", versioned=False)
    said = init(world, "--yes", "--writers", "etl", "--data-buckets", "lake,plain,far=444455556666").stderr
    assert "warning: s3://plain/" in said and "s3://lake/" not in said
    assert "far is another account's" in said


def test_it_warns_of_a_policy_that_keeps_the_functions_out(world):
    outside = {"StringNotEquals": {"aws:SourceVpce": "vpce-1"}}
    deny = {"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": "arn:aws:s3:::results/*"}
    world.cloud.s3.policies["results"] = json.dumps({"Statement": [deny | {"Sid": "OnlyVpc", "Condition": outside}]})
    assert "warning: " in init(world, "--yes", "--writers", "etl").stderr


def test_another_accounts_arn_is_refused_as_the_stack_would(world):
    done = world.cli("init", "--yes", "--writers", "etl,arn:aws:iam::444455556666:role/x")
    assert (done.returncode, CONFIG.exists()) == (2, False)
    assert "another account" in done.stderr


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_existing_file_keeps_all_that_it_had(world, start, newline):
    original = (start + MINE.replace("\n", newline)).encode()
    CONFIG.write_bytes(original)
    init(world, "--add-writers", "analyst", "--drop-writers", "etl")
    assert Path("samconfig.toml.1.bak").read_bytes() == original
    lost = set(MINE.splitlines()) - set(CONFIG.read_text().splitlines())
    assert lost == {f'    "Writers={role("etl")}",', 'capabilities = "CAPABILITY_AUTO_EXPAND"'}
    assert (parameters()["Writers"], parameters()["RecordRetentionDays"]) == (role("analyst"), "900")
    assert settings()["capabilities"] == "CAPABILITY_AUTO_EXPAND CAPABILITY_IAM"
    assert "resolve_s3" not in settings()
    assert "needs no change" in init(world, "--yes").stdout
    init(world, "--yes", "--mode", "strict")
    assert Path("samconfig.toml.1.bak").read_bytes() == original
    assert Path("samconfig.toml.2.bak").exists()


@pytest.mark.parametrize(
    "overrides",
    [
        r'"ResultsBucket=\"results\" ResultsPrefix=\"a b/\" Writers=\"*\" MaxConcurrency=\"5\""',
        '{ResultsBucket = "results", ResultsPrefix = "a b/", Writers = ["*"], MaxConcurrency = 5}',
        """["ResultsBucket=results ResultsPrefix='a b/' Writers=*", "ParameterKey=MaxConcurrency,ParameterValue=5"]""",
    ],
)
def test_it_reads_each_form_of_overrides(world, overrides):
    CONFIG.write_text(f"version = 0.1\n[default.deploy.parameters]\nparameter_overrides = {overrides}\n")
    init(world, "--yes")
    assert parameters().items() >= {"ResultsPrefix": "a b/", "Writers": "*", "MaxConcurrency": "5"}.items()


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("[default\n", (), "line 1"),
        ('[default.global.parameters]\nstack_name = "shop"\n', (), "--config-env"),
        (MINE, ("--stack", "second"), "--config-env"),
        (MINE.replace("ResultsBucket", "Shop"), ("--stack", "guard"), "--config-env"),
        ('[default.deploy.parameters]\nparameter_overrides = "file://mine.yaml"\n', (), "in the file itself"),
        (MINE.replace("Days=900", "Days=900 days"), (), 'sam would ignore "days"'),
        (MINE.replace("Days=900", "Days=90.5"), (), "RecordRetentionDays"),
    ],
)
def test_a_file_that_it_cannot_update_is_left_alone(world, text, flags, cause):
    CONFIG.write_text(text)
    assert cause in init(world, "--yes", "--writers", "etl", *flags, status=2).stderr
    assert CONFIG.read_text() == text


def test_a_second_stack_gets_its_own_environment(world):
    CONFIG.write_text(MINE)
    done = init(world, "--yes", "--writers", "*", "--stack", "second", "--config-env", "two", "--results", "lake/x")
    assert CONFIG.read_text().startswith(MINE)
    assert parameters("two")["ResultLocations"] == "s3://lake/x/"
    assert "sam deploy --config-env two" in done.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--results", "s3://results/a$b/"), "watch a prefix above"),
        (("--results", "s3://results/a//b/"), "watch a prefix above"),
        (("--results", "s3://nowhere/"), "no bucket nowhere"),
        (("--results", "s3://results/a=none"), "is ambiguous"),
        (("--results", "s3://results/a/=topic"), "names no topic"),
        (("--results", f"s3://results/a/={TOPIC.replace('us-east-1', 'eu-west-1')}"), "not in the stack's region"),
        (("--results", ",".join(f"results/{n}" for n in range(11))), "a stack takes 10"),
        (("--results", ",".join(f"results/{n}{'x' * 250}" for n in range(10))), "ResultLocations"),
        (("--data-buckets", "lake=4444"), "12 digits"),
        (("--data-buckets", "lake,lake=444455556666"), "keep one of them"),
        (("--results", "0"), "no location has the number"),
        (("--writers", f"arn:aws:sts::{ACCOUNT}:assumed-role/etl/x"), "is a session"),
        (("--writers", "elt"), "no role or user named"),
        (("--data-buckets", "s3://lake/sales/"), "not a bucket"),
        (("--kms-keys", "alias/results"), "is an alias"),
        (("--workgroups", ""), "--workgroups is empty"),
        (("--alert-email", "a@example.com,b@example.com"), "not one email"),
        (("--attach", "topic"), "--event-topic"),
        (("--stack", "my_stack"), "--stack"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(world, flags, cause):
    world.environment |= world.credentials(ANALYST)
    assert cause in init(world, "--yes", "--writers", "etl", *flags, status=2).stderr
    assert not CONFIG.exists()


def test_the_writers_have_no_default(world):
    assert "pass --writers" in init(world, status=2).stderr


@pytest.mark.parametrize(
    ("call", "permission"),
    [
        ("ListWorkGroups", "athena:ListWorkGroups"),
        ("GetWorkGroup", "athena:GetWorkGroup"),
        ("ListQueryExecutions", "athena:ListQueryExecutions"),
        ("GetBucketNotification", "s3:GetBucketNotification"),
        ("GetBucketEncryption", "s3:GetEncryptionConfiguration"),
        ("ListRoles", "iam:ListRoles"),
    ],
)
def test_a_denial_names_the_permission_and_flags_make_up_for_it(world, call, permission):
    world.cloud.deny(call)
    said = init(world, "--yes", "--results", "s3://results/athena/", "--writers", role("etl")).stderr
    assert f"grant {permission}" in said
    assert parameters()["Writers"] == role("etl")
