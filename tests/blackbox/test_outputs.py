"""Where a query writes and which files are its own."""

import uuid

import pytest
from steps import INSERT, calls, checks, evidence, on

from standin import s3
from standin.scenes import EVIL, EXTERNAL, TWO_PARTITIONS, forge_unseen, sealed, verify
from standin.wire import Response
from standin.world import ANALYST, ETL, STRANGER, engine_id, lines

SALES = "s3://lake/sales/"
THERE = f"external_location = '{SALES}'"
ELSEWHERE = "external_location = 's3://other/x/'"
UNLOAD = f"UNLOAD (SELECT 1) TO '{SALES}' WITH (format = 'PARQUET'"


@pytest.mark.parametrize(
    "sql",
    [
        f"/* WITH ({ELSEWHERE}) AS */ -- it's {ELSEWHERE}\nCREATE/**/TABLE t WITH /* ( */ ({THERE}) AS SELECT 1",
        f"create table\"t\"with(EXTERNAL_LOCATION='{SALES[:-1]}')as(select 1);",
        f"CREATE TABLE IF NOT EXISTS db.\"as\" (a, b) COMMENT 'WITH (it''s) AS' WITH ({THERE}) AS VALUES (1, 2)",
        f"CREATE TABLE t WITH (partitioned_by = ARRAY['a', 'b'], field_delimiter = '\\', {THERE}) AS SELECT 1",
        f"CREATE TABLE t WITH ({THERE}) AS WITH x AS (SELECT {ELSEWHERE}) SELECT * FROM x WITH DATA",
        f"CREATE TABLE t WITH ({THERE}) AS SELECT \"$path\", U&'\\+01F600', X'0A', x -> 1e3, ?, '$$' FROM \"a'b\"",
        f"CREATE TABLE t WITH (location = '{SALES}') AS SELECT 1",
        "CREATE TABLE t WITH (external_location = 's3://lake//sales//') AS SELECT 1",
        "CREATE TABLE t WITH (external_location = 's3a://lake/sales/') AS SELECT 1",
        f"-- a\r\nCREATE TABLE t\r\nWITH (\r\n\t{THERE} -- b\r\n)\r\nAS SELECT 'ü'",
        f"unload(select 1 as \"to\")/* TO 's3://other/' */to'{SALES[:-1]}'with(format='JSON');",
    ],
    ids=range(11),
)
def test_the_location_is_read_from_sql_as_people_write_it(world, sql):
    query = sealed(world, sql, into=SALES, kind="UNLOAD" if sql.startswith("unload") else "CREATE_TABLE_AS_SELECT")
    assert world.expect(query.key, "trusted")["not_checked"] == []


@pytest.mark.parametrize("sql", ["EXECUTE nightly USING 1", "CREATE TABLE t WITH (external_location = ?) AS SELECT 1"])
def test_a_location_that_the_sql_does_not_give_is_taken_as_shared(world, sql):
    query = sealed(world, sql, into=SALES)
    assert world.expect(query.key, "trusted")["not_checked"] == ["completeness"]


def test_a_workgroup_may_override_the_external_location(world):
    sealed(world, EXTERNAL)


def test_a_manifest_may_sit_inside_its_unloads_destination(world):
    into = "s3://results/athena/out/"
    query = world.query(f"UNLOAD (SELECT 1) TO '{into}'", kind="UNLOAD", into=into, folder="athena/out/")
    world.write(f"{into}{query.id}.metadata", b"columns", ETL, at=query.completed - 1)
    world.drain()
    world.expect_trusted(query)


def test_a_partitioned_unload_shares_its_location(world):
    details = {"kind": "UNLOAD", "into": SALES, "names": ["p=a/{engine}_{uuid}"]}
    world.query(UNLOAD + ", partitioned_by = ARRAY['p'])", **details, ago=62)
    query = sealed(world, UNLOAD + ", partitioned_by = ARRAY['p'])", **details)
    assert world.expect(query.key, "trusted")["not_checked"] == ["completeness"]


@pytest.mark.parametrize(
    "folder", ["athena/a//b/", "athena/../x/./", "athena/50%25 ?#&/", f"athena/{uuid.UUID(int=1)}/"]
)
def test_an_awkward_key_is_sealed_and_restored(world, folder):
    world.results.versioned = True
    query = sealed(world, **INSERT, folder=folder)
    world.results.put(query.key, EVIL * 2, STRANGER)
    world.results.put(query.key, EVIL, STRANGER)
    world.drain()
    world.expect_forged(query.key, EVIL, restored=query)
    assert evidence(world, world.expect(query.key, "untrusted")) == EVIL * 2


@pytest.mark.parametrize("name", ["000000_0_{uuid}_{engine}", "{engine}_bucket-{uuid}.gz"])
@pytest.mark.parametrize("statement", [{"sql": EXTERNAL, "into": SALES}, INSERT], ids=["ctas", "insert"])
def test_a_bucketed_file_is_known_as_the_querys(world, statement, name):
    world.query(**INSERT, names=[name], ago=900)
    sealed(world, **statement, names=[name] * 2, ago=300)
    query = world.query(**statement, names=[name] * 2, ago=60)
    world.expect_forged(query.key, forge_unseen(world, query, lines(query.files[1:])), "omitted-file")


def test_another_engines_names_with_no_engine_id_are_judged_by_their_times(world):
    query = world.query(EXTERNAL, into=SALES, names=["data_{uuid}.parquet"] * 2, ago=60, engine="DuckDB")
    world.write(SALES + "later.parquet", b"rows", ETL)
    world.write(SALES + "earlier.parquet", b"rows", ETL, at=query.submitted - 60)
    world.drain()
    world.expect_trusted(query)


def test_hidden_files_and_folder_markers_are_not_stray(world):
    query = world.query(EXTERNAL, into=SALES, ago=60)
    for name in ("", "p=a/", "p=a_$folder$", "_SUCCESS", "p=a/.crc", "x.metadata"):
        world.write(SALES + name, b"", ETL, at=query.completed - 2)
    world.drain()
    world.expect_trusted(query)


def test_the_next_querys_file_in_the_second_of_completion_is_not_stray(world):
    query = world.query(EXTERNAL, into=SALES, ago=60)
    world.write(f"{SALES}{engine_id(query.completed)}_next", b"rows", ETL, at=query.completed)
    world.drain()
    world.expect_trusted(query)


def test_what_a_retry_left_behind_is_stray(world):
    query = world.query(EXTERNAL, into=SALES, ago=60)
    world.write(f"{SALES}{engine_id(query.submitted)}_first", b"rows", ETL, at=query.completed - 4)
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"stray-file"}


@pytest.mark.parametrize("statement", [{"sql": EXTERNAL, "into": SALES}, INSERT], ids=["ctas", "insert"])
def test_a_well_named_file_planted_afterwards_cannot_get_athenas_manifest_removed(world, statement):
    query = world.query(**statement, ago=60, by=ANALYST)
    world.write(query.files[0] + "-2", b"rows", ETL)
    forge_unseen(world, query, lines(query.files), ANALYST, at=query.completed + 0.2)
    assert checks(world.expect(query.key, "untrusted")) == {"unlisted-writer", "stray-file"}
    world.expect_genuine(query)


def test_an_insert_lists_only_its_own_files(world):
    query = sealed(world, **TWO_PARTITIONS)
    listings = [*calls(world, "ListObjectsV2"), *calls(world, "ListObjectVersions")]
    prefixes = {f"s3://{call.bucket}/{call.request.query['prefix']}" for call in listings if call.bucket != "vault"}
    assert prefixes == {uri.rpartition("_")[0] for uri in query.files}


def test_an_emptied_insert_is_forged(world):
    query = world.query(**INSERT, ago=60)
    world.expect_forged(query.key, forge_unseen(world, query, b"\n"), "omitted-file")


def test_an_insert_with_a_neighbours_file_is_forged(world):
    neighbour, query = world.query(**INSERT, ago=61), world.query(**INSERT, ago=60)
    body = lines([*query.files, neighbour.files[0]])
    world.expect_forged(query.key, forge_unseen(world, query, body), "foreign-entry")


def test_an_entry_out_of_reach_is_not_contacted(world):
    query = world.query(**{**INSERT, "into": "s3://other/sales/"})
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"cannot-verify"}


def test_a_file_dated_before_the_run_has_changed(world):
    query = world.query(ago=60)
    world.write(query.files[0], b"rows", ETL, at=query.submitted - 3, how="CompleteMultipartUpload")
    world.drain()
    assert checks(world.expect(query.key, "untrusted")) == {"changed-file"}


def test_a_table_that_was_cleared_and_built_again_is_routine(world):
    query = world.query(EXTERNAL, into=SALES, ago=60)
    for uri in query.files:
        world.remove(uri, ETL)
    sealed(world, EXTERNAL, into=SALES, ago=30)
    assert checks(world.expect(query.key, "unusable")) == {"missing-file"}


def test_a_cancelled_query_is_routine(world):
    query = world.query(**INSERT, state="CANCELLED", names=[])
    world.drain()
    assert checks(world.expect(query.key, "unusable")) == {"failed-query"}
    world.expect_quiet()


def test_a_data_bucket_may_be_in_another_region(world):
    def redirect(call):
        if "/eu-west-1/" not in call.request.headers["authorization"]:
            return Response(301, s3.error(301, "PermanentRedirect").body, {"x-amz-bucket-region": "eu-west-1"})

    world.cloud.before = on("ListObjectsV2 lake/", redirect)
    verify(world, sealed(world, EXTERNAL, into=SALES).id, "trusted")
