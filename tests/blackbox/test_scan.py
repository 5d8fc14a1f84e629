"""`manifest-guard scan` over what is already in a bucket."""

import json
import time
import uuid

import pytest

from standin import s3
from standin.cloud import json_response, outage
from standin.posture import Account, workgroup
from standin.scenes import EVIL, EXTERNAL, sealed
from standin.world import ANALYST, ETL, engine_id, lines

DAY = 86_400


@pytest.fixture
def cloud():
    return Account()


@pytest.fixture
def newcomer(world):
    """Nothing is deployed, and no setting is made."""
    for name in [name for name in world.environment if name.startswith("GUARD_")]:
        del world.environment[name]
    return world


def scan(world, *arguments, status):
    before = len(world.cloud.calls)
    done = world.cli("scan", "--json", *arguments)
    assert done.returncode == status, done.stderr
    assert all(call.name.startswith(("Get", "Head", "List", "BatchGet")) for call in world.cloud.calls[before:])
    *reports, last = map(json.loads, done.stdout.splitlines())
    return {report["object"]["key"]: report for report in reports}, last["summary"]


def calls(world, name):
    return [call for call in world.cloud.calls if call.name == name]


def test_a_newcomer_finds_an_old_forgery(newcomer):
    genuine = newcomer.query(EXTERNAL, into="s3://lake/sales/", ago=DAY, by=ANALYST)
    cleaned, forged = newcomer.query(ago=DAY), newcomer.query(ago=DAY)
    newcomer.query(ago=8 * DAY)
    newcomer.remove(cleaned.files[0], ETL)
    newcomer.results.put(forged.key, lines(forged.files[1:]), ETL)

    reports, summary = scan(newcomer, "s3://results/athena", status=1)

    verdicts = {key: report["verdict"] for key, report in reports.items()}
    assert verdicts == {genuine.key: "trusted", cleaned.key: "unusable", forged.key: "forged"}
    assert summary["checks"] == {"late-write": 1, "omitted-file": 1, "missing-file": 1}
    assert summary["writer_not_checked"] == 3
    text = newcomer.cli("scan", "results/athena").stdout
    assert f"forged     s3://results/{forged.key}  late-write, omitted-file" in text
    assert "Writers were not checked" in text


def test_with_no_prefix_it_looks_where_the_workgroups_write(newcomer):
    query = newcomer.query(ago=DAY)
    newcomer.cloud.workgroups |= {"closed": workgroup("s3://lake/closed/"), "unset": workgroup(None)}
    newcomer.cloud.before = lambda call: call.bucket == "lake" and s3.error(403, "AccessDenied")
    assert list(scan(newcomer, status=0)[0]) == [query.key]
    assert "skipped: denied: grant s3:ListBucket on s3://lake/closed/," in newcomer.cli("scan").stderr

    del newcomer.cloud.workgroups["primary"]
    assert newcomer.cli("scan").returncode == 2


def test_what_athena_has_forgotten_is_no_suspect(newcomer):
    old = newcomer.query(ago=60 * DAY)
    del newcomer.cloud.queries[old.id]
    reports, summary = scan(newcomer, "s3://results/athena/", "--since", "90d", status=0)
    assert (reports, summary["too_old"], summary["verdicts"]) == ({}, 1, {})

    planted = f"athena/{uuid.uuid4()}-manifest.csv"
    newcomer.results.put(planted, EVIL, ANALYST)
    reports, _ = scan(newcomer, "s3://results/athena/", "--since", "90d", status=1)
    assert [finding["check"] for finding in reports[planted]["findings"]] == ["unknown-query"]


def test_with_a_vault_writers_are_checked_where_they_are_on_record(world):
    earlier = world.query(ago=DAY, by=ANALYST)
    world.queue.clear()
    good, bad = sealed(world), world.query(by=ANALYST, data_events=False)
    world.drain()
    reports, summary = scan(world, status=1)
    assert (reports[good.key]["verdict"], reports[good.key]["not_checked"]) == ("trusted", [])
    assert (reports[earlier.key]["verdict"], reports[earlier.key]["not_checked"]) == (
        "trusted",
        ["writer", "file-writers"],
    )
    assert summary["checks"] == {"unlisted-writer": 1}
    assert reports[bad.key]["verdict"] == "untrusted"


def test_a_running_query_is_counted_apart(newcomer):
    newcomer.query(ago=-600, took=610)
    assert scan(newcomer, "s3://results/athena/", status=0)[1]["still_running"] == 1


def test_a_manifest_that_aws_would_not_give_is_no_clean_bill(newcomer):
    unread, _ = newcomer.query(ago=DAY), newcomer.query(ago=DAY)
    newcomer.cloud.before = lambda call: call.key == unread.key and s3.error(503, "SlowDown")
    summary = scan(newcomer, "s3://results/athena/", status=75)[1]
    assert (summary["no_answer"], summary["verdicts"]) == (1, {"trusted": 1})


def test_data_is_passed_over_and_every_manifest_is_found(newcomer):
    engine, put = engine_id(time.time() - DAY), newcomer.results.put
    for n in range(2500):
        put(f"athena/tables/{uuid.uuid4()}/{engine}_{n}", b"", ETL, notify=False)
        put(f"athena/warehouse/sales/day={n}/hour=1/{engine}_{n}", b"", ETL, notify=False)
        put(f"athena/temp_table_{uuid.uuid4().hex}/{engine}_{n}", b"", ETL, notify=False)
    for n in range(20_000):
        put(f"athena/unload/{engine}_{n}", b"", ETL, notify=False)
    folders = ["athena/tables/"] * 60 + ["athena/team=a/tables/", "athena/Q1 + ü/2027/01/01/tables/", "athena/unload/"]
    queries = [newcomer.query(folder=folder, ago=DAY, names=[]) for folder in [*folders, f"athena/{uuid.uuid4()}/"]]

    reports, summary = scan(newcomer, "s3://results/", "s3://results/athena/", status=0)

    assert set(reports) == {query.key for query in queries}
    assert summary["manifests"] == len(queries)
    assert len(calls(newcomer, "ListObjectsV2")) < len(queries) + 45
    assert (len(calls(newcomer, "BatchGetQueryExecution")), calls(newcomer, "GetQueryExecution")) == (2, [])


def test_a_denial_names_the_permission(newcomer):
    newcomer.query(ago=DAY)
    denial = json_response({"__type": "AccessDeniedException", "Message": "no"}, 400)
    newcomer.cloud.before = lambda call: call.name == "BatchGetQueryExecution" and denial
    done = newcomer.cli("scan", "s3://results/athena/")
    assert done.returncode == 2
    assert "athena:BatchGetQueryExecution" in done.stderr


def test_a_hostile_key_stays_text(newcomer):
    newcomer.results.put("athena/\x1b[2J\x9b-manifest.csv", EVIL, ANALYST)
    for flags in ([], ["--json"]):
        done = newcomer.cli("scan", "s3://results/athena/", *flags)
        assert done.returncode == 1
        assert not {"\x1b", "\x9b"} & set(done.stdout)


def test_a_manifest_is_found_among_many_files_in_a_folder_named_like_a_partition(newcomer):
    queries = []
    for day, files in (("2027-01-01", 1200), ("2027-01-02", 3)):
        folder = f"athena/exports/dt={day}/"
        sql, names = f"UNLOAD (SELECT 1) TO 's3://results/{folder}'", ["{engine}_{uuid}"] * files
        queries.append(
            newcomer.query(sql, kind="UNLOAD", into=f"s3://results/{folder}", folder=folder, names=names, ago=DAY)
        )
    reports, _ = scan(newcomer, "s3://results/athena/", status=0)
    assert {key: report["verdict"] for key, report in reports.items()} == {query.key: "trusted" for query in queries}


def test_a_prefix_that_holds_nothing_is_no_clean_bill(newcomer):
    newcomer.query(ago=DAY)
    done = newcomer.cli("scan", "s3://results/athnea/")
    assert done.returncode == 2 and "s3://results/athnea/" in done.stderr


def test_writers_cannot_be_demanded_without_a_vault(newcomer):
    newcomer.query(ago=DAY, by=ANALYST)
    done = newcomer.cli("scan", "s3://results/athena/", "--writers", "arn:aws:iam::111122223333:role/etl")
    assert done.returncode == 2 and "--writers" in done.stderr


def test_a_selects_result_that_was_overwritten_is_found(newcomer):
    genuine, overwritten = newcomer.select(ago=DAY), newcomer.select(ago=DAY)
    newcomer.write(overwritten.uri, b"other rows", ANALYST)
    reports, summary = scan(newcomer, "s3://results/athena/", status=1)
    assert (reports[genuine.key]["verdict"], reports[overwritten.key]["verdict"]) == ("trusted", "untrusted")
    assert summary["checks"] == {"late-write": 1}


def test_anyone_may_run_a_select(world):
    world.select(ago=DAY, by=ANALYST)
    world.drain()
    reports, summary = scan(world, status=0)
    assert (reports, summary["select_results"], summary["unlisted_selects"]) == ({}, 1, 1)


def test_it_soon_gives_up_while_athena_throttles(newcomer):
    newcomer.query(ago=DAY)
    newcomer.cloud.before = lambda call: call.name == "BatchGetQueryExecution" and outage(call)
    done = newcomer.cli("scan", "s3://results/athena/")
    assert done.returncode == 75 and "Throttling" in done.stderr
    assert len(calls(newcomer, "BatchGetQueryExecution")) <= 20


def test_the_output_of_ordinary_ddl_is_no_suspect(newcomer):
    statements = {
        "CREATE EXTERNAL TABLE t (a int) LOCATION 's3://lake/t/'": "CREATE_TABLE",
        "CREATE TABLE t (a int) LOCATION 's3://lake/t/' TBLPROPERTIES ('table_type'='ICEBERG')": "CREATE_TABLE",
        "CREATE OR REPLACE VIEW v AS SELECT 1": "CREATE_VIEW",
        "ALTER TABLE t ADD PARTITION (p = 'a')": "ALTER_TABLE_ADD_PARTITION",
        "MSCK REPAIR TABLE t": "MSCK_REPAIR",
        "SHOW CREATE TABLE t": "SHOW_CREATE_TABLE",
        "EXPLAIN INSERT INTO t SELECT 1": "EXPLAIN",
        "DROP TABLE t": "DROP_TABLE",
    }
    for sql, kind in statements.items():
        newcomer.select(sql, kind=kind, ago=DAY)
    assert scan(newcomer, "s3://results/athena/", status=0)[1]["verdicts"] == {"trusted": len(statements)}
