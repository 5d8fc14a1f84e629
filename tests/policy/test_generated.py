"""Whom the policies that the real CLI prints allow and deny, according to iam-simulate."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from standin.posture import Account, role
from standin.s3 import ACCOUNT
from standin.world import World

QUERY = "c9642f1e-5b1a-4c0e-9d3b-7a8e6f2d4c10"
MANIFEST = f"athena/tables/{QUERY}-manifest.csv"
DATA = f"athena/tables/{QUERY}/20270101_080000_00001_abcde_0"
PUT, GET, DELETE = "s3:PutObject", "s3:GetObject", "s3:DeleteObject"
ETL, ANALYST, GUARD, VERIFY, CANARY = map(role, ("etl", "analyst", "manifest-guard", "guard-verify", "guard-canary"))
ENGINE = "20270101_080000_00001_abcde"
# Every name but a manifest's that Athena gives, as it comes from the API, the console, an UNLOAD or a bucketed table.
OTHER_NAMES = [
    DATA,
    f"athena/{ENGINE}_{QUERY}.gz",
    f"athena/unload/20270101/{QUERY}/day=1/000000_0_{QUERY}_{ENGINE}",
    f"athena/tables/{QUERY}.metadata",
    *(
        f"athena/{folder}{QUERY}{suffix}"
        for folder in ("", "Unsaved/2027/01/01/")
        for suffix in (".csv", ".txt", ".csv.metadata", ".txt.metadata", ".metadata")
    ),
]
# What dbt, awswrangler, PyAthena, Spark, Hadoop and Iceberg upload.
UPLOADS = [
    f"athena/tables/sales/countries/{QUERY}/countries.csv",
    f"athena/tables/{QUERY}/country_region_codes_large.csv",
    f"athena/uploads/{QUERY.replace('-', '')}.csv",
    f"athena/uploads/{QUERY.replace('-', '')}.snappy.parquet",
    f"athena/to_sql/{QUERY}",
    f"athena/spark/part-00000-{QUERY}-c000.csv",
    f"athena/hadoop/part-r-00000-{QUERY}.csv",
    f"athena/iceberg/metadata/00001-{QUERY}.metadata.json",
    "athena/_manifest-guard/canary",
]
ROOT = f"arn:aws:iam::{ACCOUNT}:root"


@dataclass
class Policy:
    document: dict
    evaluator: subprocess.Popen
    bucket: str

    def allows(self, who, action, key, via=None, user_id="AROAUNRELATED00000000:session"):
        context = {"aws:PrincipalArn": who, "aws:userid": user_id, **({"aws:CalledVia": via} if via else {})}
        resource = {"resource": f"arn:aws:s3:::{self.bucket}/{key}".rstrip("/"), "accountId": ACCOUNT}
        request = {"principal": who, "action": action, "resource": resource, "contextVariables": context}
        print(json.dumps({"policy": self.document, "request": request}), file=self.evaluator.stdin, flush=True)
        answer = json.loads(self.evaluator.stdout.readline())
        assert answer in ("Allowed", "ExplicitlyDenied"), answer
        return answer == "Allowed"

    def can_query(self, who, key=MANIFEST, **context):
        return self.allows(who, PUT, key, ["athena.amazonaws.com"], **context)

    def rights(self, who, key=MANIFEST, **context):
        direct = {"put": PUT, "delete": DELETE, "read": GET}
        granted = {name for name, action in direct.items() if self.allows(who, action, key, **context)}
        return granted | ({"query"} if self.can_query(who, key, **context) else set())


ALL, WRITER, READER = {"query", "put", "delete", "read"}, {"query", "delete", "read"}, {"read"}


@pytest.fixture(scope="module")
def generate():
    command = ["node", str(Path(__file__).with_name("simulate.mjs"))]
    with (
        World(cloud=Account()) as world,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as evaluator,
    ):

        def run(*flags):
            done = world.cli("policy", "--stack", "guard", *flags)
            assert done.returncode == 0, done.stderr
            return Policy(json.loads(done.stdout), evaluator, "lake" if "--data" in flags else "results")

        yield run


@pytest.mark.parametrize("key", [MANIFEST, f"athena/{QUERY}-manifest.csv", f"athena/Unsaved/1/{QUERY}-manifest.csv"])
def test_only_a_writers_queries_and_the_guard_can_put_a_manifest(generate, key):
    policy = generate()
    rights = {who: policy.rights(who, key) for who in (ETL, ANALYST, ROOT, GUARD, VERIFY, CANARY)}
    assert rights == {ETL: WRITER, ANALYST: READER, ROOT: READER, GUARD: ALL, VERIFY: READER, CANARY: READER}


@pytest.mark.parametrize("action", ["s3:DeleteObjectVersion", "s3:ReplicateObject", "s3:ReplicateDelete"])
def test_a_stranger_has_no_side_door(generate, action):
    assert not generate().allows(ANALYST, action, MANIFEST)


def test_another_service_is_not_athena_but_may_call_it(generate):
    policy = generate()
    assert not policy.allows(ETL, PUT, MANIFEST, ["cloudformation.amazonaws.com"])
    assert policy.allows(ETL, PUT, MANIFEST, ["cloudformation.amazonaws.com", "athena.amazonaws.com"])


def test_anyone_can_run_a_select_and_nobody_can_put_what_athena_names(generate):
    policy = generate()
    for key in OTHER_NAMES:
        assert policy.rights(ETL, key) == policy.rights(ANALYST, key) == WRITER, key
        assert not policy.allows(ETL, "s3:ReplicateObject", key), key


def test_the_default_leaves_uploads_and_the_rest_of_the_bucket_alone(generate):
    policy = generate()
    for key in (*UPLOADS, f"athena2/{QUERY}-manifest.csv", f"athena2/{QUERY}.csv", f"{ENGINE}_0", "photos/cat.jpg"):
        assert policy.rights(ANALYST, key) == ALL, key


def test_scope_manifests_leaves_the_other_names_alone(generate):
    policy = generate("--scope", "manifests")
    assert (policy.rights(ETL), policy.rights(ANALYST, DATA)) == (WRITER, ALL)


@pytest.mark.parametrize("flags", [(), ("--scope", "all", "--keep-versions", "--readers", role("bi"))])
def test_the_guard_can_restore_a_manifest_wherever_it_is(generate, flags):
    policy = generate(*flags)
    for key in (MANIFEST, f"athena/{ENGINE}/{QUERY}-manifest.csv"):
        assert all(policy.allows(GUARD, action, key) for action in (GET, PUT, "s3:PutObjectAcl", DELETE)), key


@pytest.mark.parametrize("scope", ["none", "manifests", "athena", "all"])
def test_keep_versions_spares_nobody_and_stops_no_plain_delete(generate, scope):
    policy = generate("--keep-versions", "--scope", scope, "--allow-direct", "analyst")
    for key in (MANIFEST, *OTHER_NAMES):
        assert not any(policy.allows(who, "s3:DeleteObjectVersion", key) for who in (ETL, ANALYST, GUARD)), key
        assert policy.allows(ETL, DELETE, key), key
    assert policy.allows(ETL, "s3:DeleteObjectVersion", UPLOADS[0]) == (scope != "all")


def test_a_locked_data_location_takes_athenas_names_only_from_athena(generate):
    policy, key = generate("--data", "--allow-direct", "analyst", "--keep-versions"), f"sales/day=1/{ENGINE}_{QUERY}"
    assert (policy.rights(ETL, key), policy.rights(ANALYST, key)) == (WRITER, ALL)
    assert policy.rights(ETL, f"sales/part-00000-{QUERY}.parquet") == ALL
    assert not policy.allows(ANALYST, "s3:DeleteObjectVersion", key)


def test_the_writer_of_one_result_folder_can_write_to_a_data_location(generate):
    policy = generate("--data", "--scope", "all", "--writers", f"s3://results/athena/adhoc/={ANALYST}")
    assert (policy.rights(ANALYST, "sales/file"), policy.rights(ETL, "sales/file")) == (WRITER, READER)


def test_awswrangler_can_run_a_ctas_read_it_and_clean_up(generate):
    policy = generate()
    for key in (f"athena/temp_table_5f3a/{QUERY}", MANIFEST, f"athena/tables/{QUERY}.metadata"):
        assert policy.rights(ETL, key) >= WRITER, key


def test_dbt_can_upload_seeds_and_clear_tables(generate):
    policy = generate()
    assert policy.allows(ETL, PUT, f"athena/tables/sales/countries/{QUERY}/countries.csv")
    for key in (f"athena/tables/sales/orders/{QUERY}/day=1/file", DATA, MANIFEST):
        assert policy.rights(ETL, key) >= WRITER, key


def test_scope_all_covers_data_and_spares_the_canary_only_there(generate):
    policy = generate("--scope", "all")
    assert (policy.rights(ETL, DATA), policy.rights(ANALYST, DATA)) == (WRITER, READER)
    assert policy.rights(ANALYST, "photos/cat.jpg") == ALL
    assert policy.allows(CANARY, PUT, "athena/_manifest-guard/canary")
    assert (policy.rights(CANARY), policy.rights(GUARD)) == (READER, ALL)


def test_allow_direct_exempts_one_role(generate):
    policy = generate("--scope", "all", "--readers", role("bi"), "--allow-direct", "analyst")
    assert (policy.rights(ANALYST, DATA), policy.rights(ANALYST), policy.rights(ETL, DATA)) == (ALL, ALL, WRITER)


@pytest.mark.parametrize(("scope", "reads_data"), [("athena", True), ("all", False)])
def test_readers_limit_reads(generate, scope, reads_data):
    policy = generate("--readers", role("bi"), "--scope", scope)
    rights = {who: policy.rights(who) for who in (role("bi"), ETL, ANALYST, GUARD, VERIFY)}
    assert rights == {role("bi"): READER, ETL: WRITER, ANALYST: set(), GUARD: ALL, VERIFY: READER}
    assert not policy.allows(ANALYST, "s3:GetObjectVersion", MANIFEST)
    assert policy.allows(ANALYST, GET, DATA) == reads_data
    assert policy.allows(GUARD, GET, "athena/_manifest-guard/canary")


@pytest.mark.parametrize(
    "action", ["s3:GetBucketPolicy", "s3:PutBucketPolicy", "s3:DeleteBucketPolicy", "s3:ListBucket"]
)
def test_the_widest_lock_leaves_the_bucket_to_its_owner(generate, action):
    policy = generate("--watch", "s3://results/", "--scope", "all", "--readers", role("bi"))
    assert policy.allows(role("admin"), action, "")


def test_unique_ids_go_by_user_id_and_never_by_the_session_name(generate):
    partner, user = "AROAPARTNER0000000007", "AIDAALICE000000000004"
    policy = generate("--writers", f"{partner},{user},{ETL}")
    assert policy.rights(role("partner"), user_id=f"{partner}:any") == WRITER
    assert policy.rights(f"arn:aws:iam::{ACCOUNT}:user/alice", user_id=user) == WRITER
    assert policy.rights(ETL) == WRITER
    assert policy.rights(ANALYST, user_id=f"AROAANALYST0000000002:{partner}") == READER


def test_a_wildcard_takes_an_sso_role(generate):
    sso = role("aws-reserved/sso.amazonaws.com/")
    policy = generate("--writers", f"{sso}*AWSReservedSSO_Data_*")
    assert policy.can_query(f"{sso}eu-west-1/AWSReservedSSO_Data_0123")
    assert not policy.can_query(f"{sso}eu-west-1/AWSReservedSSO_Sales_0123")


def test_with_any_writer_a_put_must_still_come_through_athena(generate):
    assert generate("--writers", "*").rights(ANALYST) == WRITER


@pytest.mark.parametrize("scope", ["athena", "all"])
def test_a_scoped_writer_keeps_to_its_folder(generate, scope):
    writers = f"{ETL},s3://results/athena/adhoc/={ANALYST},s3://results/athena/bi/={role('bi')},s3://lake/={role('x')}"
    policy = generate("--writers", writers, "--scope", scope)

    def writers_of(key):
        return {name for name in ("etl", "analyst", "bi", "x") if policy.can_query(role(name), f"athena/{key}")}

    for place in ("", "tables/"):
        name = f"{place}{QUERY}-manifest.csv"
        assert writers_of(name) == {"etl"}
        assert writers_of(f"adhoc/{name}") == {"etl", "analyst"}
        assert writers_of(f"bi/{name}") == {"etl", "bi"}
    assert writers_of(f"adhoc/tables/{QUERY}/file") >= {"etl", "analyst"}
    assert policy.can_query(ANALYST, DATA) == (scope == "athena")


def test_a_folder_that_is_open_to_anyone_does_not_open_the_prefix(generate):
    policy = generate("--writers", f"{ETL},s3://results/athena/adhoc/=*")
    assert policy.can_query(ANALYST, f"athena/adhoc/tables/{QUERY}-manifest.csv")
    assert (policy.rights(ANALYST), policy.rights(ETL)) == (READER, WRITER)


@pytest.mark.parametrize(("prefix", "other"), [("a?b/", "axb/"), ("${aws:userid}/", "AIDAALICE000000000004/")])
def test_a_prefix_stays_text(generate, prefix, other):
    policy, name = generate("--watch", f"s3://results/{prefix}"), f"{QUERY}-manifest.csv"
    assert not policy.can_query(ANALYST, prefix + name, user_id="AIDAALICE000000000004")
    assert policy.can_query(ANALYST, other + name, user_id="AIDAALICE000000000004")
