"""`manifest-guard verify` in a script: many ids, standard input, `--files` and `--allow-no-manifest`."""

import json

import pytest
from steps import exit_status

from standin.scenes import EVIL, TWO_PARTITIONS, sealed
from standin.world import ANALYST, ETL, lines

NO_ROWS = {"sql": "INSERT INTO t SELECT 1 WHERE false", "kind": "INSERT", "names": [], "manifest": False}


def forged(world):
    query = sealed(world)
    world.results.put(query.key, EVIL, ANALYST)
    return query


def test_many_ids_give_one_json_line_each_in_their_order(world):
    queries = [world.query(names=[]) for _ in range(25)]
    world.drain()
    done = world.cli("verify", "--json", *(query.id for query in queries))
    assert done.returncode == 0
    assert [json.loads(line)["query"]["id"] for line in done.stdout.splitlines()] == [query.id for query in queries]


def test_the_exit_status_is_that_of_the_worst_in_any_order(world):
    good, bad = sealed(world).id, forged(world).id
    failed, pending = world.query(state="FAILED").id, world.query().id
    for ids, wanted in (((good, bad), 1), ((good, failed), 3), ((good, pending), 75), ((failed, bad, pending), 1)):
        assert exit_status(world, *ids) == exit_status(world, *reversed(ids)) == wanted


@pytest.mark.parametrize("form", ["{}\n{}\n", "{}\n{}", "\ufeff{}\r\n\r\n  {}  \r\n"], ids=repr)
def test_ids_from_standard_input_as_people_save_them(world, form):
    first, second = sealed(world), sealed(world, folder="athena/Q1 report/tables/")
    done = world.cli("verify", "-", "--files", stdin=form.format(first.id, f"s3://results/{second.key}"))
    assert (done.returncode, done.stdout) == (0, lines(first.files + second.files).decode()), done.stderr


def test_no_ids_on_standard_input_is_no_success(world):
    done = world.cli("verify", "-", stdin="\n")
    assert (done.returncode, done.stdout) == (2, "")


def test_a_bad_id_is_named(world):
    done = world.cli("verify", "-", "--files", stdin=f"{sealed(world).id}\nNone\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert "None" in done.stderr


def test_files_prints_the_uris_exactly(world):
    query = sealed(world, names=[f"p={value}/{{engine}}_{{uuid}}" for value in ("New York", "a+b%3A", "Süd")])
    assert world.cli("verify", query.id, "--files").stdout == lines(query.files).decode()


def test_files_prints_nothing_unless_all_are_trusted(world):
    good, bad = sealed(world), forged(world)
    for ids in ([bad.id], [good.id, bad.id]):
        done = world.cli("verify", "--files", *ids)
        assert (done.returncode, done.stdout) == (1, "")
        assert "foreign-entry" in done.stderr


def test_the_readable_form_keeps_a_strangers_key_from_the_terminal(world):
    query = sealed(world, folder="athena/\x1b[2Jevil/")
    world.results.put(query.key, b"s3://other/\x1b[2Jevil\n", ANALYST)
    done = world.cli("verify", query.id)
    assert "forged" in done.stdout and "evil" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_allow_no_manifest_passes_statements_that_write_none(world):
    iceberg = "CREATE TABLE t WITH (table_type = 'ICEBERG', location = 's3://lake/t/') AS SELECT 1"
    merge = world.select("MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", kind="MERGE", body=None)
    queries = (merge, world.query(**NO_ROWS), world.query(iceberg, names=[], manifest=False))
    world.drain()
    for query in queries:
        assert exit_status(world, query.id) != 0, query.sql
        done = world.cli("verify", query.id, "--allow-no-manifest", "--files", "--wait", "1")
        assert (done.returncode, done.stdout) == (0, ""), query.sql


@pytest.mark.parametrize("statement", [{}, TWO_PARTITIONS], ids=["CTAS", "INSERT"])
def test_allow_no_manifest_does_not_pass_a_deleted_manifest(world, statement):
    query = sealed(world, **statement)
    world.results.delete(query.key, ETL)
    assert exit_status(world, query.id, "--allow-no-manifest") == 3


def test_allow_no_manifest_does_not_pass_a_ctas_whose_manifest_went_unseen(world):
    assert exit_status(world, world.query(manifest=False).id, "--allow-no-manifest") != 0


def test_allow_no_manifest_needs_the_vault_for_an_insert(world):
    del world.environment["GUARD_VAULT"]
    assert exit_status(world, world.query(**NO_ROWS).id, "--allow-no-manifest", "--writers", "*") != 0


def test_allow_no_manifest_passes_no_failure_and_no_forgery(world):
    bad, failed = forged(world), world.select(state="FAILED")
    assert exit_status(world, bad.id, "--allow-no-manifest") == 1
    assert exit_status(world, failed.id, "--allow-no-manifest") == 3


def test_a_finding_ends_the_wait(world):
    query = world.query(by=ANALYST)
    world.drain()
    assert world.cli("verify", query.id, "--wait", "3600").returncode == 1


@pytest.mark.parametrize("flags", [("--wait", "-1"), ("--wait", "soon"), ("--files", "--json")], ids=" ".join)
def test_a_usage_error_exits_with_2(world, flags):
    assert world.cli("verify", world.query().id, *flags).returncode == 2
