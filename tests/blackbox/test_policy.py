"""`manifest-guard policy`: merging, applying and removing. tests/policy has whom the statements deny."""

import json
from pathlib import Path

import pytest

from standin.cloud import json_response
from standin.posture import Account, denial, role, workgroup
from standin.world import ANALYST, ETL, STRANGER

THEIRS = {
    "Sid": "OnlyTls",
    "Effect": "Deny",
    "Principal": "*",
    "Action": "s3:*",
    "Resource": "arn:aws:s3:::results/*",
    "Condition": {"Bool": {"aws:SecureTransport": "false"}},
}
PRESENT = json.dumps({"Version": "2012-10-17", "Id": "theirs", "Statement": [THEIRS]})


class Querying(Account):
    """Runs queries that write nothing. `fails(sql, is_locked)` says which of them fail."""

    def __init__(self):
        super().__init__()
        self.ran, self.fails, self.world = [], lambda sql, is_locked: False, None

    def StartQueryExecution(self, args):
        sql, is_locked = args["QueryString"], "ManifestGuard" in self.s3.policies.get("results", "")
        self.ran.append((sql.split()[0], is_locked, args["WorkGroup"]))
        state = "FAILED" if self.fails(sql, is_locked) else "SUCCEEDED"
        return json_response({"QueryExecutionId": self.world.select(sql, body=None, metadata=None, state=state).id})


@pytest.fixture
def writer(world):
    """The caller is the listed writer. Gives the flags that apply the lock without a pause."""
    world.cloud.identity, world.cloud.world = ETL, world
    return "--apply", "--yes", "--query-delay", "0"


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cloud = Querying()
    cloud.s3.policies["results"] = PRESENT
    return cloud


def policy(world, *flags, status=0, stdin=""):
    done = world.cli("policy", "--stack", "guard", *flags, stdin=stdin)
    assert done.returncode == status, done.stderr
    return done


def stored(world):
    return json.loads(world.cloud.s3.policies["results"])


def expect_untouched(world):
    assert world.cloud.s3.policies["results"] == PRESENT


def test_it_prints_the_merged_policy_and_changes_nothing(world):
    printed = json.loads(policy(world).stdout)
    assert (printed["Id"], printed["Statement"][0], len(printed["Statement"])) == ("theirs", THEIRS, 4)
    expect_untouched(world)


def test_a_lone_statement_need_not_be_in_a_list(world):
    world.cloud.s3.policies["results"] = json.dumps({"Version": "2012-10-17", "Statement": THEIRS})
    assert json.loads(policy(world).stdout)["Statement"][0] == THEIRS


def test_apply_shows_the_difference_asks_and_saves_the_old_policy(world):
    printed = policy(world).stdout
    done = policy(world, "--apply", stdin="y\n")
    assert '+      "Sid": "ManifestGuard' in done.stdout
    assert "[y/N]" in done.stderr
    assert stored(world) == json.loads(printed)
    [saved] = Path().iterdir()
    assert saved.read_text() == PRESENT
    assert f"file://{saved.name}" in done.stdout
    assert policy(world).stdout == printed


def test_a_second_run_changes_nothing_however_s3_reorders_the_policy(world):
    policy(world, "--apply", "--yes")
    reordered = stored(world)
    reordered["Statement"][1]["Action"].reverse()
    reordered["Statement"][2]["Resource"] = [reordered["Statement"][2]["Resource"]]
    world.cloud.s3.policies["results"] = json.dumps(reordered, sort_keys=True)
    assert "needs no change" in policy(world, "--apply").stdout
    assert sum(call.name == "PutBucketPolicy" for call in world.cloud.calls) == 1


@pytest.mark.parametrize(("answer", "status"), [("n\n", 1), ("\n", 1), ("", 2)])
def test_without_a_yes_nothing_is_changed(world, answer, status):
    policy(world, "--apply", stdin=answer, status=status)
    expect_untouched(world)
    assert not list(Path().iterdir())


def test_nothing_is_applied_unless_the_old_policy_is_saved(world):
    Path("taken.json").write_text("mine")
    assert "cannot be saved" in policy(world, "--apply", "--yes", "--backup", "taken.json", status=2).stderr
    assert Path("taken.json").read_text() == "mine"
    expect_untouched(world)


def test_a_change_made_while_it_asks_is_not_overwritten(world):
    newer = PRESENT.replace("OnlyTls", "Newer")
    world.cloud.after = lambda call: world.cloud.s3.policies.update(results=newer) if call.bucket == "results" else None
    assert "has changed" in policy(world, "--apply", "--yes", status=2).stderr
    assert world.cloud.s3.policies["results"] == newer


def test_apply_names_the_writers_whose_queries_would_fail(world):
    for writer in (ANALYST, ANALYST, STRANGER):
        world.query(by=writer, data_events=False)
    world.query()
    world.drain()

    def named(*flags):
        shown = policy(world, "--apply", *flags, stdin="n\n", status=1).stdout
        return dict(line.split()[:2] for line in shown.partition("WRITER")[2].splitlines()[1:] if line)

    assert named() == {role("analyst"): "2", "AROASTRANGER000000009": "1"}
    assert named("--allow-direct", "analyst") == {"AROASTRANGER000000009": "1"}
    assert named("--writers", f"{role('analyst')},AROASTRANGER000000009") == {role("etl"): "1"}


def receipts_named(world, *flags):
    shown = policy(world, "--apply", *flags, stdin="n\n", status=1).stdout
    rows = (line.split() for line in shown.partition("WRITER")[2].splitlines()[1:] if line)
    return {row[0]: int(row[2]) for row in rows}


def test_scope_all_names_whoever_only_runs_selects(world):
    for writer in [ANALYST] * 20 + [STRANGER, ETL]:
        world.select(by=writer, metadata=None)
    world.select(by="AWS:AIDAALICE000000000004", ago=8 * 86400)
    world.drain()
    world.cloud.s3.page_size = 2
    assert receipts_named(world) == {}
    assert receipts_named(world, "--scope", "all") == {role("analyst"): 20, "AROASTRANGER000000009": 1}
    assert receipts_named(world, "--scope", "all", "--allow-direct", "analyst") == {"AROASTRANGER000000009": 1}


def test_the_default_names_whoever_writes_athenas_names_with_no_manifest(world):
    for writer in (ANALYST, ETL):
        world.query(by=writer, into="s3://results/athena/trino/", manifest=False)
    world.drain()
    assert receipts_named(world) == {role("analyst"): 3}
    assert receipts_named(world, "--scope", "manifests") == {}


def test_it_says_when_it_read_only_some_of_the_receipts(world):
    world.query(into="s3://results/athena/big/", names=["{engine}_{uuid}"] * 40)
    world.drain()
    assert "too many receipts" not in policy(world, "--apply", stdin="n\n", status=1).stderr
    world.cloud.s3.page_size = 1
    assert "too many receipts" in policy(world, "--apply", stdin="n\n", status=1).stderr


def test_keep_versions_lets_a_readers_own_query_answer_with_no_event(world):
    world.results.versioned, world.cloud.identity = True, ETL
    queries = [world.query(), world.select()]
    for flags, status in (((), 75), (("--keep-versions",), 0)):
        world.cloud.s3.policies["results"] = policy(world, *flags).stdout
        assert [world.cli("verify", it.id, "--own-query", "--wait", "0").returncode for it in queries] == [status] * 2


@pytest.mark.parametrize("location", ["s3://results/athena/sso/", "s3://results/"])
def test_apply_refuses_to_break_an_identity_center_workgroup(world, location):
    settings = {"IdentityCenterConfiguration": {"EnableIdentityCenter": True}}
    world.cloud.workgroups["elsewhere"] = workgroup("s3://results/sso/", **settings)
    world.cloud.workgroups["sso"] = workgroup(location, **settings)
    assert "the workgroup sso. It uses IAM Identity Center" in policy(world, "--apply", "--yes", status=2).stderr
    expect_untouched(world)
    policy(world, "--apply", "--yes", "--scope", "none", "--keep-versions")
    policy(world, "--apply", "--yes", "--scope", "athena", "--allow-direct", "analyst", "--skip-workgroups")


def test_apply_runs_a_select_and_a_ctas_before_and_after(world, writer):
    assert "A SELECT and a CTAS still ran" in policy(world, *writer).stdout
    statements = ["SELECT", "CREATE", "DROP"]
    assert world.cloud.ran == [(it, is_locked, "primary") for is_locked in (False, True) for it in statements]


@pytest.mark.parametrize("broken", ["SELECT 1", "CREATE"])
@pytest.mark.parametrize("present", [{"results": PRESENT}, {}])
def test_a_lock_that_breaks_a_query_is_taken_back_from_every_bucket(world, writer, broken, present):
    world.cloud.s3.policies = dict(present)
    world.cloud.outputs["GuardWatch"] += ",s3://lake/q/"
    world.cloud.fails = lambda sql, is_locked: is_locked and sql.startswith(broken)
    said = policy(world, *writer, status=1).stderr
    assert "ran before the lock, and fails under it" in said
    assert "The old policy is back on the buckets lake, results" in said
    assert world.cloud.s3.policies == present


def test_a_policy_that_somebody_changed_meanwhile_is_not_taken_back(world, writer):
    newer = PRESENT.replace("OnlyTls", "Newer")
    world.cloud.fails = lambda sql, is_locked: is_locked and not world.cloud.s3.policies.update(results=newer)
    assert "could NOT be put back on results" in policy(world, *writer, status=2).stderr
    assert world.cloud.s3.policies["results"] == newer


def test_a_query_that_the_caller_cannot_run_anyway_does_not_count(world, writer):
    world.cloud.fails = lambda sql, _: sql.startswith("CREATE")
    done = policy(world, *writer)
    assert "your CTAS fails under the old policy too" in done.stderr
    assert "A SELECT still ran" in done.stdout


def test_a_caller_who_may_not_query_is_told_that_nothing_was_tried(world, writer):
    world.cloud.deny("StartQueryExecution")
    said = policy(world, *writer).stderr
    assert "will not be tried" in said
    assert "athena:StartQueryExecution" in said
    assert len(stored(world)["Statement"]) == 4


@pytest.mark.parametrize(
    ("caller", "flags", "statements"),
    [
        (ANALYST, (), {"SELECT"}),
        (ANALYST, ("--scope", "all"), set()),
        (ETL, ("--allow-direct", "etl"), set()),
        (ETL, ("--skip-queries",), set()),
    ],
)
def test_only_queries_that_the_lock_should_let_through_are_tried(world, writer, caller, flags, statements):
    world.cloud.identity = caller
    policy(world, *writer, *flags)
    assert {statement for statement, *_ in world.cloud.ran} == statements


def test_the_queries_run_in_a_workgroup_that_writes_under_the_lock(world, writer):
    world.cloud.workgroups = {"adhoc": workgroup("s3://lake/adhoc/"), "etl": workgroup("s3://results/athena/etl/")}
    policy(world, *writer)
    assert {name for *_, name in world.cloud.ran} == {"etl"}


@pytest.mark.parametrize(
    ("options", "undo"),
    [
        (("--scope", "all"), ("--scope", "athena")),
        (("--scope", "manifests"), ("--scope", "athena")),
        (("--scope", "none", "--keep-versions"), ("--scope", "athena", "--no-keep-versions")),
        (("--keep-versions",), ("--no-keep-versions",)),
        (("--readers", f"{role('bi')},AROAPARTNER0000000007"), ("--no-readers",)),
        (("--allow-direct", "analyst,AROAPARTNER0000000007"), ("--no-allow-direct",)),
        (
            ("--scope", "all", "--keep-versions", "--readers", "alice", "--allow-direct", "analyst"),
            ("--scope", "athena", "--no-keep-versions", "--no-readers", "--no-allow-direct"),
        ),
    ],
)
def test_a_lock_keeps_its_options_until_it_is_told_otherwise(world, options, undo):
    default, chosen = policy(world).stdout, policy(world, *options).stdout
    policy(world, "--apply", "--yes", *options, "--writers", role("former"))
    plain = policy(world)
    assert plain.stdout == chosen != default
    assert f"Kept from the present lock on s3://results/athena/: {options[0]}" in plain.stderr
    assert policy(world, *undo).stdout == default


def test_readers_of_single_folders_must_be_given_again(world):
    policy(world, "--apply", "--yes", "--readers", f"s3://results/athena/bi/={role('bi')}")
    assert "pass --readers again" in policy(world, status=2).stderr


def test_a_lock_from_before_the_default_scope_is_widened(world):
    default = json.loads(policy(world).stdout)
    only_manifests = [it for it in default["Statement"] if "DirectResultPut" not in it["Sid"]]
    world.cloud.s3.policies["results"] = json.dumps({**default, "Statement": only_manifests})
    assert json.loads(policy(world).stdout) == default


def test_keep_versions_is_one_denial_with_no_condition(world):
    statement = json.loads(policy(world, "--keep-versions", "--allow-direct", "etl").stdout)["Statement"][-1]
    del statement["Sid"], statement["Resource"]
    assert statement == {"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObjectVersion"}


def test_a_writer_can_be_given_by_name(world):
    assert policy(world, "--writers", "etl").stdout == policy(world).stdout


def test_data_locations_are_locked_only_when_asked_for(world):
    world.cloud.outputs["GuardDataLocations"] = "s3://lake/,s3://partner/=444455556666"
    policy(world, "--apply", "--yes")
    locked = dict(world.cloud.s3.policies)
    assert list(locked) == ["results"]
    said = policy(world, "--apply", "--yes", "--data").stderr
    assert all(words in said for words in ("Trino", "s3://partner/ is left out"))
    assert world.cloud.s3.policies["results"] == locked["results"]
    assert len(json.loads(world.cloud.s3.policies["lake"])["Statement"]) == 1
    policy(world, "--apply", "--yes", "--data", "--remove")
    assert world.cloud.s3.policies == locked


def test_one_run_locks_every_location_of_every_bucket(world):
    world.cloud.outputs["GuardWatch"] += ",s3://lake/q/,s3://results/bi/"
    printed = {name: json.loads(policy(world, "--bucket", name).stdout) for name in ("lake", "results")}
    assert policy(world, "--apply", stdin="y\n").stderr.count("[y/N]") == 1
    assert {name: json.loads(text) for name, text in world.cloud.s3.policies.items()} == printed
    assert [len(it["Statement"]) for it in printed.values()] == [3, 7]


def test_a_bucket_that_refuses_the_policy_leaves_the_others_as_they_were(world):
    world.cloud.outputs["GuardWatch"] += ",s3://lake/q/"
    world.cloud.before = lambda call: (
        denial(call) if (call.name, call.bucket) == ("PutBucketPolicy", "results") else None
    )
    assert "nothing was applied" in policy(world, "--apply", "--yes", status=2).stderr
    assert world.cloud.s3.policies == {"results": PRESENT}


def test_the_lock_of_another_stack_is_left_alone(world):
    ours = dict(world.cloud.outputs)
    world.cloud.outputs |= {"GuardWatch": "s3://results/team/", "GuardRoleArn": role("their-guard")}
    policy(world, "--apply", "--yes")
    theirs, world.cloud.outputs = stored(world)["Statement"], ours
    assert "remove" not in policy(world, "--apply", "--yes").stderr
    assert stored(world)["Statement"][:4] == theirs


OFFLINE = ("policy", "--offline", "--region", "us-east-1", "--watch", "s3://results/athena/,s3://lake/q/")
OFFLINE += ("--writers", role("etl"))


def test_offline_gives_the_same_statements_with_no_call_and_no_credentials(world):
    online = json.loads(policy(world, "--keep-versions").stdout)["Statement"][1:]
    world.cloud.calls.clear()
    del world.environment["AWS_ACCESS_KEY_ID"], world.environment["AWS_SECRET_ACCESS_KEY"]
    empty = ("--readers", "", "--allow-direct", "", "--canary-role", "")
    printed = json.loads(world.cli(*OFFLINE, "--keep-versions", "--guard-role", role("manifest-guard"), *empty).stdout)
    assert list(printed) == ["lake", "results"]
    assert json.loads(printed["results"]) == {"Version": "2012-10-17", "Statement": online}
    assert not world.cloud.calls


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "pass --guard-role"),
        (("--guard-role", "*"), "one role"),
        (("--guard-role", "guard"), "--guard-role"),
        (("--guard-role", role("guard"), "--scope", "all"), "pass --canary-role"),
        (("--stack", "guard"), "cannot read a stack"),
    ],
)
def test_offline_names_what_it_lacks(world, flags, cause):
    done = world.cli(*OFFLINE, *flags)
    assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True), done.stderr


def test_remove_takes_out_only_this_locations_statements(world):
    policy(world, "--apply", "--yes", "--watch", "s3://results/team/")
    with_the_team = stored(world)
    assert "The lock on s3://results/team/ is kept" in policy(world, "--apply", "--yes").stderr
    policy(world, "--remove", "--apply", "--yes")
    assert stored(world) == with_the_team
    assert world.cli("policy", "--watch", "results/team", "--remove", "--apply", "--yes").returncode == 0
    assert stored(world) == json.loads(PRESENT)


def test_removing_the_last_statement_deletes_the_policy(world):
    world.cloud.s3.policies.clear()
    policy(world, "--apply", "--yes")
    assert len(stored(world)["Statement"]) == 3
    policy(world, "--remove", "--apply", "--yes")
    assert not world.cloud.s3.policies


def test_a_policy_past_the_limit_is_refused(world):
    writers = ",".join(role(f"pipeline-{number}") for number in range(500))
    assert "S3 allows 20480" in policy(world, "--apply", "--yes", "--writers", writers, status=2).stderr
    expect_untouched(world)


def test_an_old_version_is_raised_only_if_needed_and_harmless(world):
    old = PRESENT.replace("2012", "2008")
    world.cloud.s3.policies["results"] = old
    assert json.loads(policy(world).stdout)["Version"] == "2008-10-17"
    assert json.loads(policy(world, "--watch", "s3://results/a?/").stdout)["Version"] == "2012-10-17"
    world.cloud.s3.policies["results"] = old.replace("results/*", "results/${x}/*")
    assert "would become a variable" in policy(world, "--watch", "s3://results/a?/", status=2).stderr


def test_it_will_not_lock_out_roles_that_it_does_not_know(world):
    assert world.environment["GUARD_SELF"] + ":*" in world.cli("policy").stdout
    assert "canary role" in world.cli("policy", "--scope", "all").stderr
    del world.environment["GUARD_SELF"]
    refused = world.cli("policy", "--apply", "--yes")
    assert (refused.returncode, "lock out the stack's guard role" in refused.stderr) == (2, True)
    assert world.cli("policy", "--no-guard").returncode == 0


def test_readers_with_no_value_are_the_stacks(world):
    world.cloud.outputs["GuardReaders"] = role("bi")
    assert role("bi") in policy(world, "--readers").stdout
    assert role("bi") not in policy(world).stdout


def test_arns_are_in_the_regions_partition(world):
    assert "arn:aws-cn:s3:::results/athena/" in policy(world, "--region", "cn-north-1").stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--watch", "s3://results/a/,s3://lake/b/", "--backup", "old.json"), "choose one with --bucket"),
        (("--bucket", "lake"), "no location is in lake"),
        (("--data", "--scope", "manifests"), "holds no manifests"),
        (("--data", "--data-locations", "s3://results/athena/t/"), "no data location outside"),
        (("--scope", "none", "--readers", role("bi")), "locked for neither"),
        (("--allow-direct", ""), "--no-allow-direct"),
        (("--writers", "nobody"), "no role or user named"),
        (("--watch", "s3://results/a*/"), "wildcard"),
        (("--writers", f"s3://lake/={role('etl')}"), "no writer is listed"),
        (("--writers", "A3NL1KOZZKEXAMPLE"), "cannot name"),
        (("--readers", ""), "names nobody"),
        (("--allow-direct", "*"), "not one role"),
        (("--allow-direct", "nobody"), "no role or user named"),
    ],
)
def test_bad_input_is_named(world, flags, cause):
    assert cause in policy(world, "--apply", "--yes", *flags, status=2).stderr
    expect_untouched(world)


@pytest.mark.parametrize(
    ("call", "permission"),
    [
        ("DescribeStacks", "cloudformation:DescribeStacks"),
        ("GetBucketPolicy", "s3:GetBucketPolicy"),
        ("ListObjectsV2", "s3:ListBucket"),
        ("GetWorkGroup", "athena:GetWorkGroup"),
        ("PutBucketPolicy", "s3:PutBucketPolicy"),
    ],
)
def test_a_denial_names_the_permission(world, call, permission):
    world.cloud.deny(call)
    assert f"grant {permission}" in policy(world, "--apply", "--yes", status=2).stderr
    expect_untouched(world)


def test_the_reports_can_be_skipped(world):
    world.cloud.deny("ListObjectsV2")
    assert "No reports were read" in policy(world, "--apply", "--yes", "--skip-reports").stderr
