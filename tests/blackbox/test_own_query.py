"""`verify --own-query`: the reader says that it started the query."""

import asyncio
import time

import pytest
from steps import IN_THE_LAKE, INSERT, as_stored, copy_in_place, denial, exit_status, on

from standin.cloud import USERS
from standin.scenes import EVIL, keep_versions, list_the_analyst, sealed, verify
from standin.world import ANALYST, ETL, STRANGER, lines

OWN = ("--own-query",)
UNLOAD = {
    "sql": "UNLOAD (SELECT 1) TO 's3://results/athena/out/'",
    "kind": "UNLOAD",
    "into": "s3://results/athena/out/",
}


@pytest.fixture(autouse=True)
def the_reader_is_etl(world):
    world.cloud.identity = ETL


def run(world, statement, **details):
    return world.select(**details) if statement == "SELECT" else world.query(**details)


def result_of(query):
    return query.files or [query.uri]


@pytest.mark.parametrize("statement", ["SELECT", "CTAS"])
@pytest.mark.parametrize("caller", [ANALYST, ETL + "-2"], ids=["another role", "another session"])
@pytest.mark.parametrize("keeps_versions", [False, True])
def test_a_result_that_another_listed_writer_wrote_is_not_the_readers(world, statement, caller, keeps_versions):
    list_the_analyst(world)
    if keeps_versions:
        keep_versions(world)
    own, other = run(world, statement, ago=60), run(world, statement, by=caller, ago=60)
    world.drain()
    verify(world, own.id, "trusted", flags=OWN)
    verify(world, other.id, "trusted")
    verify(world, other.id, "untrusted", flags=OWN)


def test_an_iam_user_can_be_the_reader(world):
    world.environment["GUARD_WRITERS"] = "arn:aws:iam::111122223333:user/alice"
    world.cloud.identity = alice = f"AWS:{USERS['alice']}"
    verify(world, sealed(world, by=alice).id, "trusted", flags=OWN)


@pytest.mark.parametrize("statement", ["SELECT", "CTAS"])
def test_the_reader_must_be_a_listed_writer(world, statement):
    keep_versions(world)
    world.cloud.identity = ANALYST
    verify(world, run(world, statement, by=ANALYST).id, "untrusted", "unlisted-writer", flags=OWN)


def test_it_has_no_effect_on_a_reused_result(world):
    list_the_analyst(world)
    keep_versions(world)
    query = world.reuse(world.select(by=ANALYST, ago=600))
    assert exit_status(world, query.id, *OWN) == 75
    world.drain()
    verify(world, query.id, "trusted", flags=OWN)


@pytest.mark.parametrize("statement", ["SELECT", "CTAS", "UNLOAD"])
def test_where_every_version_is_kept_it_needs_no_event(world, statement):
    keep_versions(world)
    query = world.query(**UNLOAD) if statement == "UNLOAD" else run(world, statement)
    assert exit_status(world, query.id) == 75
    report = verify(world, query.id, "trusted", flags=OWN)
    assert (report["files"], report["seal"]) == (as_stored(world, result_of(query)), None)
    assert "file-writers" not in report["not_checked"] and not world.vault.keys()


@pytest.mark.parametrize(
    "form",
    [
        {"Principal": {"AWS": "*"}},
        {"Action": ["s3:PutBucketVersioning", "S3:deleteobject*"]},
        {"Resource": ["arn:aws:s3:::results", "arn:aws:s3:::results/*"]},
    ],
    ids=str,
)
def test_the_deny_may_be_written_in_any_of_iams_ways(world, form):
    keep_versions(world, **form)
    verify(world, world.query().id, "trusted", flags=OWN)


@pytest.mark.parametrize(
    "gap",
    [
        {"Effect": "Allow"},
        {"Principal": {"AWS": "arn:aws:iam::111122223333:role/analyst"}},
        {"Principal": {"Service": "*"}},
        {"Action": "s3:DeleteObject"},
        {"Action": "s3:DeleteObjectVersionTagging"},
        {"Resource": "arn:aws:s3:::results/athena/*-manifest.csv"},
        {"Resource": "arn:aws:s3:::results/athena/tables/*/*"},
        {"Resource": "arn:aws:s3:::results/ATHENA/*"},
        {"Resource": "arn:aws:s3:::results"},
        {"Condition": {"ArnNotLike": {"aws:PrincipalArn": "arn:aws:iam::111122223333:role/admin"}}},
    ],
    ids=str,
)
def test_a_deny_that_leaves_any_version_deletable_is_not_enough(world, gap):
    keep_versions(world, **gap)
    assert exit_status(world, world.query().id, *OWN) == 75


@pytest.mark.parametrize("lack", ["no policy", "the policy is denied", "no versioning"])
def test_without_the_policy_and_versioning_it_takes_the_usual_path(world, lack):
    keep_versions(world)
    if lack == "no policy":
        world.cloud.s3.policies.clear()
    world.cloud.before = on("GetBucketPolicy", denial if lack == "the policy is denied" else lambda _: None)
    world.results.versioned = lack != "no versioning"
    query = world.query()
    assert exit_status(world, query.id, *OWN) == 75
    world.drain()
    verify(world, query.id, "trusted", flags=OWN)


def test_files_in_a_data_location_need_that_buckets_policy(world):
    keep_versions(world, Resource="*")
    query = world.query(**IN_THE_LAKE)
    assert exit_status(world, query.id, *OWN) == 75
    world.cloud.s3.policies["lake"] = world.cloud.s3.policies["results"]
    verify(world, query.id, "trusted", flags=OWN)


@pytest.mark.parametrize("target", ["the SELECT's result", "the manifest", "a data file"])
@pytest.mark.parametrize("change", ["other bytes", "the same bytes", "deleted and written again"])
def test_a_second_version_of_any_object_ends_the_shortcut(world, target, change):
    keep_versions(world)
    query = run(world, "SELECT" if "SELECT" in target else "CTAS", ago=60)
    uri, at = query.files[0] if target == "a data file" else query.uri, query.completed - 0.01
    if change == "deleted and written again":
        world.remove(uri, STRANGER)
    if change == "the same bytes":
        copy_in_place(world, uri, STRANGER, at=at)
    else:
        world.write(uri, lines(reversed(query.files)) + b"\n", STRANGER, at=at)
    assert exit_status(world, query.id, *OWN) in (1, 75)


@pytest.mark.parametrize("statement", ["SELECT", "CTAS"])
def test_a_version_that_was_alone_while_the_query_ran_is_not_taken_for_athenas(world, statement):
    keep_versions(world)
    query = (
        world.select(body=None, ago=-600, took=610)
        if statement == "SELECT"
        else world.query(ago=-600, took=610, manifest=False)
    )
    genuine = lines(query.files) or b"rows"
    world.write(query.uri, lines(reversed(query.files)) + b"\n", STRANGER)

    async def complete():
        await asyncio.sleep(0.3)  # any read that began beside this call sees the stranger's version alone
        world.write(query.uri, genuine, ETL)
        query.completed = time.time()

    world.cloud.before = on("GetQueryExecution", lambda _: complete(), times=1)
    assert exit_status(world, query.id, *OWN) in (1, 75)


def test_a_manifest_that_is_replaced_between_the_listing_and_the_read_is_not_taken(world):
    keep_versions(world)
    query = world.query(ago=60)
    athenas = world.results.current(query.key).etag

    def replace(_):
        world.write(query.uri, lines(reversed(query.files)), STRANGER, at=query.completed - 0.01)

    world.cloud.after = on("ListObjectVersions", replace, times=1)
    done = world.cli("verify", query.id, "--wait", "0", "--json", *OWN)
    assert done.returncode in (1, 75) or athenas in done.stdout


@pytest.mark.parametrize(
    "statement",
    [
        {**INSERT, "into": "s3://results/athena/sales/"},
        {"ago": 3700},
        {"sql": "OPTIMIZE t REWRITE DATA USING BIN_PACK"},
    ],
    ids=["INSERT", "over an hour ago", "OPTIMIZE"],
)
def test_other_queries_have_no_shortcut(world, statement):
    keep_versions(world)
    assert exit_status(world, world.query(**statement).id, *OWN) in (1, 75)


def test_a_result_planted_for_a_statement_that_writes_none_is_not_the_readers(world):
    keep_versions(world)
    query = world.select("MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", kind="MERGE", body=None)
    world.write(query.uri, EVIL, STRANGER, at=query.completed - 0.05)
    assert exit_status(world, query.id, *OWN) != 0


def test_every_other_check_still_runs(world):
    keep_versions(world)
    beside_a_stray, failed, query = world.query(ago=60), world.query(state="FAILED"), world.query()
    world.write(beside_a_stray.files[0] + ".bak", b"rows", STRANGER, at=beside_a_stray.completed - 1)
    verify(world, beside_a_stray.id, "untrusted", "omitted-file", flags=OWN)
    verify(world, failed.id, "unusable", "failed-query", flags=OWN)
    verify(world, query.id, "untrusted", "unlisted-workgroup", flags=(*OWN, "--workgroups", "etl"))
