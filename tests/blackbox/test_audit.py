"""`manifest-guard audit`: an account that passes every control, with one thing wrong at a time."""

import asyncio
import json
import shlex
import time

import pytest

from standin.cloud import outage
from standin.posture import (
    ALERT_TOPIC,
    DEAD_LETTERS,
    QUEUE,
    Account,
    encryption,
    expiry,
    notification,
    public_access_block,
    role,
    tag,
    workgroup,
)
from standin.s3 import ACCOUNT, KMS_KEY

TOPIC = f"arn:aws:sns:us-east-1:{ACCOUNT}:fanout"
RULES, LIFECYCLE, TAGS = "NotificationConfiguration", "LifecycleConfiguration", "Tagging"
BLOCK, SSE = "PublicAccessBlockConfiguration", "ServerSideEncryptionConfiguration"


@pytest.fixture
def cloud():
    return Account()


@pytest.fixture(autouse=True)
def sound(world):
    world.results.versioned = True
    for bucket, prefix, days in (("results", "athena/", 30), ("vault", "records/", 400)):
        parts = {BLOCK: public_access_block(), SSE: encryption("AES256"), LIFECYCLE: expiry(prefix, days)}
        world.cloud.s3.configuration |= {(bucket, root): inner for root, inner in parts.items()}
    world.cloud.s3.configuration["results", RULES] = notification("guard", QUEUE, "athena/")
    world.cloud.s3.configuration["results", TAGS] = tag("DataClassification", "internal")
    lock(world)
    world.query(ago=600)
    world.drain()


def lock(world, *flags):
    world.cloud.s3.policies["results"] = world.cli("policy", "--stack", "guard", *flags).stdout


def expect(world, status, wrong, *flags):
    """Requires that exactly the controls in `wrong` do not pass, and gives their details and fixes."""
    done = world.cli("audit", "--stack", "guard", "--json", *flags)
    rows = [row for row in json.loads(done.stdout)["controls"] if row["status"] != "pass"]
    assert ({row["control"]: row["status"] for row in rows}, done.returncode) == (wrong, status), rows
    assert all(row["fix"] for row in rows)
    return " ".join(f"{row['subject']}: {row['detail']} {row['fix']}" for row in rows)


def test_a_sound_account_passes_every_control(world):
    done = world.cli("audit", "--stack", "guard")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "22 pass, 0 fail, 0 unknown"), done.stdout
    assert all(name in done.stdout for name in ("NIST AC-6", "NIST AU-9", "NIST SC-28", "CIS 3.7"))


def test_the_table_gives_the_fix_and_a_strangers_text_stays_text(world):
    world.results.versioned = False
    world.cloud.s3.configuration["results", TAGS] = tag("Sensitivity", "\u202elow")
    shown = world.cli("audit", "--stack", "guard").stdout
    assert "aws s3api put-bucket-versioning --bucket results" in shown
    assert "Sensitivity=\\u{202e}low" in shown
    expect(world, 0, {}, "--skip", "versioning")


@pytest.mark.parametrize(
    ("bucket", "root", "inner", "control", "said"),
    [
        ("results", RULES, None, "notification", QUEUE),
        ("results", RULES, notification("guard", QUEUE, "athena/tables/"), "notification", QUEUE),
        ("results", RULES, notification("guard", QUEUE, "", ["s3:ObjectCreated:*"]), "notification", QUEUE),
        ("results", RULES, notification("theirs", TOPIC, ""), "notification", QUEUE),
        ("results", SSE, None, "encryption", "no default"),
        ("results", SSE, encryption("aws:kms", KMSMasterKeyID=KMS_KEY), "encryption", "ResultsKmsKeys"),
        ("results", BLOCK, None, "public-access", "BlockPublicAcls"),
        ("vault", BLOCK, public_access_block("IgnorePublicAcls"), "public-access", "vault: the bucket itself lacks Ig"),
        ("results", TAGS, None, "classification", "DataClassification"),
        ("results", TAGS, tag("Team", "data"), "classification", "DataClassification"),
        ("results", LIFECYCLE, None, "retention", "for ever"),
        ("results", LIFECYCLE, expiry("athena/", 30, "Disabled"), "retention", "for ever"),
        ("results", LIFECYCLE, expiry("athena/tables/", 30), "retention", "for ever"),
        ("results", LIFECYCLE, expiry("", 401), "retention", "RecordRetentionDays to 401"),
        ("vault", LIFECYCLE, expiry("seals/", 29), "retention", "records last 29 days"),
    ],
)
def test_a_wrong_configuration_fails_its_control(world, bucket, root, inner, control, said):
    world.cloud.s3.configuration[bucket, root] = inner
    assert said in expect(world, 1, {control: "fail"})


def test_it_leads_with_the_deployment_and_its_own_controls(world):
    lines = world.cli("audit", "--stack", "guard").stdout.splitlines()
    assert lines[0] == f"Stack guard in account {ACCOUNT}, us-east-1: version 1.2.3, mode quarantine"
    controls = [line.split()[0] for line in lines[2:-2] if not line.startswith(" ")]
    assert controls[:4] == ["guard", "backlog", "alerts", "notification"]
    assert controls[-5:] == ["versioning", "ownership", "encryption", "public-access", "classification"]
    report = json.loads(world.cli("audit", "--stack", "guard", "--json").stdout)
    wanted = {"account": ACCOUNT, "region": "us-east-1", "stack": "guard", "version": "1.2.3", "mode": "quarantine"}
    assert report.items() >= wanted.items()


def test_it_fits_120_columns_and_a_wrapped_command_can_be_pasted(world):
    world.cloud.outputs["GuardWatch"] += f",s3://results/{'deep/' * 40}"
    world.cloud.s3.configuration.clear()
    shown = world.cli("audit", "--stack", "guard").stdout
    assert max(map(len, shown.splitlines())) <= 120
    rows = json.loads(world.cli("audit", "--stack", "guard", "--json").stdout)["controls"]
    fix = next(row["fix"] for row in rows if row["control"] == "public-access")
    pasted = [shlex.split(line)[1:] for line in shown.replace("\\\n", "").splitlines() if "put-public-access" in line]
    assert len(fix) > 120
    assert shlex.split(fix) in pasted


@pytest.mark.parametrize(
    ("setting", "value", "control", "said"),
    [
        ("mapping_state", "Disabled", "guard", "update-event-source-mapping --uuid mapping-1 --enabled"),
        ("mapping_state", None, "guard", "no function takes events"),
        ("reserved_concurrency", 0, "guard", "delete-function-concurrency --function-name guard-guard"),
        ("messages", {"events": 1001, "dead-letters": 0}, "backlog", "behind: 1001 events"),
        ("messages", {"events": 0, "dead-letters": 1}, "backlog", f"--source-arn {DEAD_LETTERS}"),
        ("subscriptions", {}, "alerts", "nobody hears"),
        ("unconfirmed", {"security@example.com"}, "alerts", "nobody hears"),
    ],
)
def test_a_guard_that_is_off_behind_or_unheard_fails(world, setting, value, control, said):
    setattr(world.cloud, setting, value)
    assert said in expect(world, 1, {control: "fail"})


def test_the_email_relay_is_no_listener_until_the_address_is_confirmed(world):
    email_topic = world.cloud.outputs["EmailTopicArn"] = f"arn:aws:sns:us-east-1:{ACCOUNT}:email"
    relays = [f"arn:aws:sqs:us-east-1:{ACCOUNT}:guard-{name}-1A2B" for name in ("EmailQueue", "EmailAlarmQueue")]
    world.cloud.subscriptions = {ALERT_TOPIC: relays, email_topic: ["sam@example.com"]}
    expect(world, 0, {})
    world.cloud.unconfirmed.add("sam@example.com")
    expect(world, 1, {"alerts": "fail"})


def test_a_topic_rule_may_name_the_six_events(world):
    created = [f"s3:ObjectCreated:{how}" for how in ("Put", "Post", "Copy", "CompleteMultipartUpload")]
    events = [*created, "s3:ObjectRemoved:Delete", "s3:ObjectRemoved:DeleteMarkerCreated"]
    world.cloud.subscriptions[TOPIC] = [QUEUE]
    world.cloud.s3.configuration["results", RULES] = notification("theirs", TOPIC, "", events)
    expect(world, 0, {})
    world.cloud.s3.configuration["results", RULES] = notification("theirs", TOPIC, "", events[1:])
    expect(world, 1, {"notification": "fail"})


def test_it_names_the_data_locations_that_verify_would_refuse(world):
    world.lake.versioned = False
    said = expect(world, 1, {"provable-files": "fail"})
    assert "s3://lake/: verify refuses" in said
    assert "put-bucket-versioning --bucket lake" in said
    world.cloud.outputs["GuardDataLocations"] = "s3://partner/=444455556666"
    assert "s3://partner/" in expect(world, 0, {"provable-files": "unknown"})


def test_it_names_each_workgroup_that_is_left_out(world):
    world.cloud.workgroups["new"] = workgroup("s3://results/new-team/")
    assert "new: its results in s3://results/new-team/ are not guarded" in expect(world, 1, {"left-out": "fail"})
    expect(world, 0, {}, "--ignore-workgroups", "new, other")
    world.cloud.workgroups["new"] = workgroup("s3://results/athena/new/")
    expect(world, 0, {})
    assert "new: its results are watched but" in expect(world, 1, {"left-out": "fail"}, "--workgroups", "primary")
    world.cloud.workgroups["new"] = workgroup()
    assert "new: it has no result location" in expect(world, 0, {"left-out": "unknown"})


def test_each_location_of_each_bucket_has_its_own_rows(world):
    world.add_bucket("second", versioned=True)
    world.cloud.outputs["GuardWatch"] += ",s3://results/bi/,s3://second/q/"
    rows = json.loads(world.cli("audit", "--stack", "guard", "--json").stdout)["controls"]

    def statuses(control):
        return {row["subject"]: row["status"] for row in rows if row["control"] == control}

    by_location = {"s3://results/athena/": "pass", "s3://results/bi/": "fail", "s3://second/q/": "fail"}
    assert statuses("notification") == statuses("direct-writes") == by_location
    assert statuses("public-access") == {"results": "pass", "second": "fail", "vault": "pass"}


def test_it_says_how_far_the_lock_goes(world):
    def detail():
        rows = json.loads(world.cli("audit", "--stack", "guard", "--json").stdout)["controls"]
        return next(row["detail"] for row in rows if row["control"] == "data-writes")

    assert detail() == "SELECT results and data files can be put only through Athena"
    lock(world, "--scope", "all", "--keep-versions")
    assert detail() == "all objects can be put only through Athena; nobody can delete a version"
    lock(world, "--scope", "manifests")
    assert "--scope athena" in expect(world, 1, {"data-writes": "fail"})


def test_a_policy_for_one_vpc_locks_the_stack_out(world):
    policy = json.loads(world.cloud.s3.policies["results"])
    condition = {"StringNotEquals": {"aws:SourceVpce": "vpce-1"}, "Bool": {"aws:ViaAWSService": "false"}}
    resources = ["arn:aws:s3:::results", "arn:aws:s3:::results/*"]
    vpc_only = {"Sid": "VpcOnly", "Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": resources}
    policy["Statement"].append({**vpc_only, "Condition": condition})
    world.cloud.s3.policies["results"] = json.dumps(policy)
    assert "statement VpcOnly denies" in expect(world, 1, {"no-lockout": "fail"})
    condition["ArnNotLike"] = {"aws:PrincipalArn": [role("manifest-guard"), role("guard-*")]}
    world.cloud.s3.policies["results"] = json.dumps(policy)
    expect(world, 0, {})


def test_an_outage_says_to_try_again(world):
    world.cloud.before = lambda call: outage(call) if call.name == "ListQueryExecutions" else None
    expect(world, 75, {"coverage": "unknown"})


def test_acls_fail(world):
    world.results.acls_enabled = True
    expect(world, 1, {"ownership": "fail"})


def test_other_sound_setups_pass(world):
    configuration = world.cloud.s3.configuration
    configuration["results", RULES] = notification("theirs", TOPIC, "")
    world.cloud.subscriptions[TOPIC] = [QUEUE]
    configuration["results", SSE] = encryption("aws:kms", KMSMasterKeyID=KMS_KEY.rpartition("/")[2])
    world.cloud.parameters["ResultsKmsKeys"] = KMS_KEY
    configuration["results", TAGS] = tag("Tier", "2")
    configuration["results", LIFECYCLE] = configuration["vault", LIFECYCLE] = None
    world.cloud.workgroups["managed"] = workgroup(ManagedQueryResultsConfiguration={"Enabled": True})
    expect(world, 0, {}, "--classification-tag", "Tier")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (workgroup("s3://results/athena", enforced=False), "EnforceWorkGroupConfiguration=true"),
        (workgroup("s3://results/athena2/"), "is not watched"),
        (workgroup(), "no result location"),
        (workgroup(ManagedQueryResultsConfiguration={"Enabled": True}), "Athena manages"),
        (workgroup("s3://results/athena/", key=KMS_KEY), "cannot decrypt"),
    ],
)
def test_a_listed_workgroup_must_enforce_a_watched_location(world, settings, said):
    world.cloud.workgroups["etl"] = settings
    assert said in expect(world, 1, {"workgroups": "fail"}, "--workgroups", "primary,etl")


def test_no_policy_denies_nothing(world):
    world.cloud.s3.policies.clear()
    said = expect(world, 1, dict.fromkeys(("unlisted-writes", "direct-writes", "data-writes"), "fail"))
    assert "manifest-guard policy --apply --stack guard" in said


@pytest.mark.parametrize(
    ("old", "new", "wrong"),
    [
        ("ForAllValues", "ForAnyValue", "direct-writes data-writes"),
        ("?.txt", "?.text", "data-writes"),
        ('"s3:DeleteObjectVersion",', "", "unlisted-writes"),
        ("athena/*", "athena/tables/*", "unlisted-writes direct-writes data-writes"),
        ("role/etl", "role/etl*", "unlisted-writes"),
        ("role/etl", "role/former", "unlisted-writes no-lockout"),
        ("role/manifest-guard", "role/old", "unlisted-writes direct-writes data-writes no-lockout"),
    ],
)
def test_the_policy_is_evaluated_and_not_taken_by_its_names(world, old, new, wrong):
    world.cloud.s3.policies["results"] = world.cloud.s3.policies["results"].replace(old, new)
    expect(world, 1, dict.fromkeys(wrong.split(), "fail"))


def test_a_condition_out_of_sight_is_unknown(world):
    policy = json.loads(world.cloud.s3.policies["results"])
    policy["Statement"][1]["Condition"]["StringNotEquals"] = {"aws:SourceVpce": "vpce-1"}
    world.cloud.s3.policies["results"] = json.dumps(policy)
    assert "aws:SourceVpce" in expect(world, 0, {"direct-writes": "unknown"})


@pytest.mark.parametrize(
    "writers",
    [
        "AROAETLPIPELINE000001,AROAPARTNER0000000007,AIDAALICE000000000004",
        f"{role('etl')},{role('sso/*Data_*')}",
        f"{role('etl')},s3://results/athena/adhoc/={role('analyst')},s3://results/athena/bi/={role('bi')}",
    ],
)
def test_every_generated_policy_passes(world, writers):
    world.cloud.outputs["GuardWriters"] = writers
    lock(world, "--scope", "all", "--readers", role("reader"))
    expect(world, 0, {})


def test_a_writer_is_the_same_by_id_and_by_arn(world):
    lock(world, "--writers", "AROAETLPIPELINE000001")
    expect(world, 0, {})


def test_an_exemption_passes_only_if_it_is_meant(world):
    lock(world, "--allow-direct", "etl")
    said = expect(world, 1, {"direct-writes": "fail", "data-writes": "fail"})
    assert "s3:PutObject by role/etl" in said
    assert "--no-allow-direct" in said
    expect(world, 0, {}, "--allow-direct", "etl")


def test_any_writer_is_not_least_privilege(world):
    lock(world, "--writers", "*")
    expect(world, 1, {"unlisted-writes": "fail"}, "--writers", "*")


def test_coverage_is_the_share_of_manifests_with_a_record(world):
    world.cloud.created = time.time() - 3600
    world.query(ago=7200)  # before the stack
    world.query()  # its event may be on the way
    world.query(ago=600, state="FAILED")
    world.query("SELECT 1", kind="SELECT", ago=600)
    world.results.delete(world.query("INSERT INTO t SELECT 1", kind="INSERT", ago=600).key, "no rows")
    expect(world, 0, {})
    missed = world.query(ago=600)
    said = expect(world, 1, {"coverage": "fail"})
    assert "1 of 2 queries (50%)" in said
    assert missed.key in said


def test_coverage_counts_select_results(world):
    seen = world.select(ago=600)
    world.select("SHOW TABLES", kind="SHOW_TABLES", ago=600)
    world.drain()
    world.reuse(seen, ago=500)
    world.select("MERGE INTO t", kind="MERGE", body=None, ago=600)
    world.select("DROP TABLE t", kind="DROP_TABLE", body=None, ago=600)
    expect(world, 0, {})
    missed = world.select(ago=600)
    said = expect(world, 1, {"coverage": "fail"})
    assert "3 of 4 queries (75%)" in said
    assert missed.key in said
    assert not [call for call in world.cloud.calls if call.key == missed.key]


def test_coverage_counts_a_select_that_its_client_sent_elsewhere(world):
    world.select(ago=600, folder="elsewhere/")
    assert "is not watched" in expect(world, 1, {"coverage": "fail"})


def test_coverage_starts_again_with_an_update_of_the_stack(world):
    world.cloud.updated = time.time() - 400
    world.select(ago=300)
    world.drain()
    world.select(ago=500)
    expect(world, 0, {})


def test_coverage_pages_through_history_up_to_its_limit(world):
    for _ in range(120):
        world.query(ago=300, names=())
    assert "1 of 121 queries" in expect(world, 1, {"coverage": "fail"})
    assert "0 of 70 queries" in expect(world, 1, {"coverage": "fail"}, "--queries", "70")
    expect(world, 0, {"coverage": "unknown"}, "--since", "1m")


@pytest.mark.parametrize(
    ("call", "permission", "controls"),
    [
        ("GetBucketNotification", "s3:GetBucketNotification", "notification"),
        ("GetBucketPolicy", "s3:GetBucketPolicy", "unlisted-writes direct-writes data-writes no-lockout"),
        ("GetBucketVersioning", "s3:GetBucketVersioning", "versioning provable-files"),
        ("GetBucketOwnershipControls", "s3:GetBucketOwnershipControls", "ownership"),
        ("GetBucketEncryption", "s3:GetEncryptionConfiguration", "encryption"),
        ("GetBucketPublicAccessBlock", "s3:GetBucketPublicAccessBlock", "public-access"),
        ("GetBucketTagging", "s3:GetBucketTagging", "classification"),
        ("GetBucketLifecycle", "s3:GetLifecycleConfiguration", "retention"),
        ("ListWorkGroups", "athena:ListWorkGroups", "workgroups left-out coverage"),
        ("ListEventSourceMappings", "lambda:ListEventSourceMappings", "guard"),
        ("GetFunctionConcurrency", "lambda:GetFunctionConcurrency", "guard"),
        ("GetQueueAttributes", "sqs:GetQueueAttributes", "backlog"),
        ("ListSubscriptionsByTopic", "sns:ListSubscriptionsByTopic", "alerts"),
        ("GetWorkGroup", "athena:GetWorkGroup", "workgroups"),
        ("ListQueryExecutions", "athena:ListQueryExecutions", "coverage"),
        ("BatchGetQueryExecution", "athena:BatchGetQueryExecution", "coverage"),
        ("HeadObject", "s3:GetObject", "coverage"),
    ],
)
def test_a_denial_is_unknown_and_names_the_permission(world, call, permission, controls):
    world.cloud.deny(call)
    assert f"grant {permission}" in expect(world, 2, dict.fromkeys(controls.split(), "unknown"))


def test_the_reads_are_concurrent(world):
    """None of the 15 first reads is answered before all of them have been asked."""
    held, everyone = [], asyncio.Event()

    def hold(call):
        if call.name.startswith("GetBucket") or call.name == "ListWorkGroups":
            held.append(call)
            if len(held) == 15:
                everyone.set()
            return everyone.wait()
        return None

    world.cloud.before = hold
    expect(world, 0, {})
    assert len(held) == 15
