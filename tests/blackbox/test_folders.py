"""`verify s3://folder/` and `verify --table`: every file that a reader of the folder would take."""

import json
import os
import subprocess
import time
import uuid

import pytest
from steps import IN_THE_LAKE, INSERT, UNPROVEN, as_stored, calls, copy_in_place, denial, exit_status, finding, on

from standin.cloud import outage
from standin.glue import Catalog
from standin.scenes import EVIL, TWO_PARTITIONS, sealed, verify
from standin.world import ANALYST, BINARIES, ETL, STRANGER, engine_id

SALES = "s3://lake/sales/"


@pytest.fixture
def cloud():
    return Catalog()


def a_table(world):
    """A CTAS and a later INSERT, from long enough ago that no seal is still to come."""
    return sealed(world, **IN_THE_LAKE, ago=9000), sealed(world, **TWO_PARTITIONS, ago=7200)


def files_of(world, *queries):
    return as_stored(world, sorted(uri for query in queries for uri in query.files))


def by_uri(report):
    return sorted(report["files"], key=lambda file: file["uri"])


def test_a_folder_of_sealed_files_is_trusted_with_no_call_to_athena(world):
    queries = a_table(world)
    for query in queries:
        world.remove(query.uri, ETL)  # manifests expire long before tables do
    for hidden in ("_SUCCESS", ".staging/x", "p=a/_tmp/x", "p=a/"):
        world.write(SALES + hidden, b"", STRANGER)
    world.write("s3://lake/sales-2/x", b"rows", STRANGER)
    world.drain()
    world.cloud.calls.clear()
    report = verify(world, SALES, "trusted")
    assert (by_uri(report), report["not_checked"]) == (files_of(world, *queries), ["completeness"])
    assert not calls(world, "GetQueryExecution") + calls(world, "BatchGetQueryExecution")


def test_a_folder_under_the_watch_is_proven_by_receipts(world):
    query = world.query(ago=60)
    folder, slow = query.files[0].rpartition("/")[0] + "/", world.hold(query.files[0][-36:])
    world.drain()
    assert exit_status(world, folder) == 75
    world.release(slow)
    assert by_uri(verify(world, folder, "trusted")) == files_of(world, query)


@pytest.mark.parametrize(
    "name", ["planted.parquet", "p=a/{old}_x", "p=z/{sealed}_x", "p=a/{future}_x", "x-manifest.csv"]
)
def test_a_planted_file_is_a_stray_file_whatever_it_is_named(world, name):
    query, now = a_table(world)[1], time.time()
    ids = {
        "old": engine_id(now - 3700),
        "sealed": query.files[0].rpartition("/")[2][:27],
        "future": engine_id(now + 86_400),
    }
    world.write(planted := SALES + name.format(**ids), b"rows", ETL)
    assert finding(verify(world, SALES, "untrusted", flags=UNPROVEN), "stray-file")["examples"] == [planted]


def test_a_new_querys_files_are_waited_for(world):
    a_table(world)
    world.query(**INSERT, ago=60)
    assert exit_status(world, SALES) == 75
    world.drain()
    verify(world, SALES, "trusted")


def test_a_swapped_file_is_a_changed_file(world):
    query = a_table(world)[0]
    world.write(query.files[0], b"16 other bytes..", STRANGER, at=query.completed - 1)
    verify(world, SALES, "untrusted", "changed-file", flags=UNPROVEN)


def test_an_old_file_that_was_copied_back_is_a_stray_file(world):
    query = a_table(world)[1]
    copy_in_place(world, query.files[0], STRANGER)
    verify(world, SALES, "untrusted", "stray-file")


def test_a_dropped_partition_passes_and_a_file_missing_beside_its_siblings_does_not(world):
    ctas, insert = a_table(world)
    world.remove(insert.files[0], ETL)
    verify(world, SALES, "trusted")
    world.remove(ctas.files[0], ETL)
    assert finding(verify(world, SALES, "unusable"), "missing-file")["examples"] == [ctas.files[0]]


def test_files_of_a_query_that_was_refused_or_whose_seal_is_void_are_not_trusted(world):
    world.query(**INSERT, by=ANALYST, ago=7200)
    voided = world.query(**INSERT | {"into": "s3://lake/other/"}, ago=7200)
    athenas = world.hold(f"{voided.id}-manifest")
    world.write(voided.uri, f"{voided.files[0]}\n".encode(), ETL, at=voided.completed - 0.01)
    world.drain()
    world.release(athenas)
    assert exit_status(world, SALES) == exit_status(world, "s3://lake/other/") == 1


def test_a_forged_manifest_does_not_change_the_answer_for_the_folder(world):
    world.environment["GUARD_MODE"] = "alert"
    query = a_table(world)[0]
    world.write(query.uri, EVIL, STRANGER)
    world.drain()
    verify(world, SALES, "trusted")


def test_todays_writers_and_workgroups_count(world):
    a_table(world)
    assert exit_status(world, SALES, "--writers", "arn:aws:iam::111122223333:role/analyst") == 1
    assert exit_status(world, SALES, "--workgroups", "etl") == 1


def test_unproven_files_are_refused_unless_the_reader_allows_them(world):
    world.lake.versioned = False
    a_table(world)
    verify(world, SALES, "untrusted", "cannot-verify")
    assert "file-writers" in verify(world, SALES, "trusted", flags=UNPROVEN)["not_checked"]


def test_an_empty_folder_is_unusable(world):
    verify(world, SALES, "unusable")


def test_a_folder_outside_the_settings_is_not_contacted(world):
    verify(world, "s3://other/sales/", "untrusted", "cannot-verify")


def test_since_takes_older_files_as_they_are_and_no_newer_ones(world):
    a_table(world)
    world.write(old := f"{SALES}{uuid.uuid4()}.parquet", b"rows", ETL, at=time.time() - 10 * 86_400)
    assert exit_status(world, SALES) == 1
    assert old in [file["uri"] for file in verify(world, SALES, "trusted", flags=("--since", "7d"))["files"]]
    world.write(f"{SALES}{engine_id(time.time() - 10 * 86_400)}_x", b"rows", STRANGER)
    verify(world, SALES, "untrusted", "stray-file", flags=("--since", "7d"))


def test_a_table_is_its_location_and_those_of_its_partitions(world):
    queries = (*a_table(world), sealed(world, **INSERT | {"into": "s3://lake/moved/p=c/"}, ago=7200))
    world.cloud.PAGE = 1
    world.cloud.add_table("db.sales", "s3://lake/sales", [f"{SALES}p=a", f"{SALES}p=b/", "s3://lake/moved/p=c"])
    done = world.cli("verify", "--table", "db.sales", "--json")
    assert done.returncode == 0, done.stderr
    assert by_uri(json.loads(done.stdout)) == files_of(world, *queries)
    world.write("s3://lake/moved/p=c/planted", b"rows", STRANGER)
    assert exit_status(world, "--table", "db.sales") == 1


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"Parameters": {"table_type": "iceberg"}}, "Iceberg"), ({"TableType": "VIRTUAL_VIEW"}, "view")],
    ids=["Iceberg", "view"],
)
def test_a_table_that_is_not_covered_is_never_trusted(world, fields, named):
    a_table(world)
    world.cloud.add_table("db.sales", SALES, **fields)
    done = world.cli("verify", "--table", "db.sales")
    assert done.returncode != 0 and named in done.stdout + done.stderr


def test_an_unknown_table_is_named(world):
    done = world.cli("verify", "--table", "db.slaes")
    assert done.returncode != 0 and "db.slaes" in done.stdout + done.stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"Parameters": {"spark.sql.sources.provider": "delta"}},
        {"Parameters": {"projection.enabled": "TRUE", "storage.location.template": "s3://lake/x/${p}"}},
        {"StorageDescriptor": {"Location": SALES, "InputFormat": "org.apache.hadoop.SymlinkTextInputFormat"}},
        {"StorageDescriptor": {"Location": "mydb.public.sales"}},
        {"TargetTable": {"DatabaseName": "other", "Name": "sales"}},
    ],
    ids=["Delta", "projection", "symlinks", "JDBC", "resource link"],
)
def test_nor_is_any_other_whose_rows_are_not_the_files_of_its_folders(world, fields):
    a_table(world)
    world.cloud.add_table("db.sales", SALES, **fields)
    world.cloud.calls.clear()
    done = world.cli("verify", "--table", "db.sales", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"], report["folder"]["not_covered"]) == (3, "unusable", True)
    assert not calls(world, "ListObjectsV2")


def test_a_partition_is_checked_even_if_its_name_would_hide_it(world):
    a_table(world)
    world.write(f"{SALES}_p=a/planted", b"rows", STRANGER)
    world.cloud.add_table("db.sales", SALES, [f"{SALES}_p=a"])
    assert (exit_status(world, SALES), exit_status(world, "--table", "db.sales")) == (0, 1)


@pytest.mark.parametrize("name", ["/x", "x_$folder$", "x_$folder$/y"])
def test_rows_cannot_pass_for_a_folders_marker(world, name):
    a_table(world)
    world.write(SALES + name, b"rows", STRANGER)
    verify(world, SALES, "untrusted", "stray-file")


def test_queries_folders_and_tables_are_answered_in_order(world):
    ctas, _ = a_table(world)
    world.cloud.add_table("db.sales", SALES)
    names = '\ufeff"AwsDataCatalog"."db"."sales"\r\n\r\ndb.gone\r\n'
    done = world.cli("verify", SALES, ctas.id, "--table", "-", stdin=names)
    headlines = [line for line in done.stdout.splitlines() if not line.startswith(" ")]
    assert headlines == [f"trusted: {SALES}", f"trusted: {ctas.uri}", "trusted: db.sales", "unusable: db.gone"]
    assert done.returncode == 3 and done.stdout.count("not for table") == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([SALES[:-1]], "ends in /"),
        (["--table", "sales"], "database.table"),
        (["--table", "-"], "names no table"),
        (["-", "--table", "-"], "only once"),
        ([SALES, "--own-query"], "--writers"),
        ([SALES, "--since", "2999-01-01"], "future"),
        ([str(uuid.UUID(int=1)), "--since", "7d"], "folder or a table"),
        (["--dbt", "/nowhere/run_results.json"], "/nowhere/run_results.json"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(world, arguments, said):
    done = world.cli("verify", *arguments)
    assert done.returncode == 2 and said in done.stderr and not world.cloud.calls, done.stderr


def test_glue_is_asked_again_when_it_throttles_and_its_denial_names_the_right(world):
    a_table(world)
    world.cloud.add_table("db.sales", SALES)
    world.cloud.before = lambda call: call.name == "GetTable" and len(calls(world, "GetTable")) < 3 and outage(call)
    assert exit_status(world, "--table", "db.sales") == 0
    assert "/us-east-1/glue/aws4_request" in calls(world, "GetTable")[0].request.headers["authorization"]
    world.cloud.before = on("GetTable", denial)
    done = world.cli("verify", "--table", "db.sales")
    assert done.returncode == 2 and "grant glue:GetTable on db.sales" in done.stderr


def test_the_function_verifies_a_folder(world):
    queries, function = a_table(world), world.deploy("verify", timeout=120)
    assert by_uri(function.call({"folder": SALES})[0]) == files_of(world, *queries)
    world.write(f"{SALES}old", b"rows", ETL, at=1_600_000_000)
    assert function.call({"folder": SALES})[1]["errorType"] == "Untrusted"
    assert function.call({"folder": SALES, "since": "2021-01-01T00:00:00Z"})[0]["folder"]["older_files"] == 1
    for bad in ({"folder": SALES[:-1]}, {"folder": SALES, "query_id": queries[0].id}, {}):
        assert function.call(bad)[1]["errorType"] == "InvalidInput"


def test_only_a_terminal_gets_a_progress_bar(world):
    a_table(world)
    assert world.cli("verify", SALES).stderr == ""
    screen, terminal = os.openpty()
    command, environment = [BINARIES / "manifest-guard", "verify", SALES], {**world.environment, "TERM": "xterm"}
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=120)
    os.write(terminal, b"end")  # so that the read never waits
    assert b"files listed" in os.read(screen, 1 << 16)
