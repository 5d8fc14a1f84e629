"""The shell pipeline, PyAthena, Polars, DuckDB and Airflow."""

import json
import re

import pytest

from sample_orders import orders
from sample_results import Rows
from standin.world import ANALYST, ETL

UNLOAD = "UNLOAD (SELECT 1) TO 's3://lake/my exports, \"ü\" $HOME/' WITH (format = 'PARQUET')"


def test_the_shell_pipeline_passes_shellcheck(run, examples):
    assert run("shellcheck", examples / "download.sh").returncode == 0


@pytest.mark.parametrize("count", [0, 2])
def test_the_shell_pipeline_downloads_the_files(world, run, examples, tmp_path, count):
    del world.cloud.bodies[count:]
    assert run(examples / "download.sh", UNLOAD, "orders/").returncode == 0
    assert [file.read_bytes() for file in sorted((tmp_path / "orders").iterdir())] == world.cloud.bodies


def test_the_shell_pipeline_downloads_a_selects_result(world, run, examples, tmp_path):
    world.cloud.csv = b'"id"\n"1"\n'
    assert run(examples / "download.sh", "SELECT 1", "orders").returncode == 0
    assert [file.read_bytes() for file in (tmp_path / "orders").iterdir()] == [world.cloud.csv]


@pytest.mark.parametrize("scheme", ["file", "fileb"])
def test_the_shell_pipeline_takes_a_key_that_names_a_local_file_as_text(world, run, examples, tmp_path, scheme):
    """No query can be made to end in such a key, so a script answers in the place of `verify`."""
    (tmp_path / "private").write_text("private text")
    key = f"{scheme}://{tmp_path}/private"
    report = {"files": [{"uri": f"s3://lake/{key}", "etag": world.lake.put(key, b"rows", ETL).etag}]}
    verify = tmp_path / "bin/manifest-guard"
    verify.parent.mkdir()
    verify.write_text(f"#!/bin/sh\necho '{json.dumps(report)}'\n")
    verify.chmod(0o755)
    command = f'PATH={verify.parent}:$PATH {examples}/download.sh "SELECT 1" orders'
    assert run("sh", "-c", command).returncode == 0
    assert (tmp_path / "orders/part-0").read_bytes() == b"rows"
    assert [call.key for call in world.cloud.calls if call.bucket == "lake"] == [key]


def test_the_shell_pipeline_refuses_a_forgery(world, run, examples, tmp_path):
    world.forge_manifests(orders(666))
    done = run(examples / "download.sh", UNLOAD, "orders")
    assert done.returncode == 1
    assert "foreign-entry" in [finding["check"] for finding in json.loads(done.stderr)["findings"]]
    assert not list(tmp_path.glob("orders*"))


def test_the_shell_pipeline_keeps_nothing_if_a_file_is_swapped(world, run, examples, tmp_path):
    def swap(call):
        if call.name == "GetObject" and f"s3://lake/{call.key}" == world.last_query.files[-1]:
            world.lake.put(call.key, orders(666), ETL)

    world.cloud.before = swap
    done = run(examples / "download.sh", UNLOAD, "orders")
    assert done.returncode != 0 and "PreconditionFailed" in done.stderr
    assert not list(tmp_path.glob("orders*"))


def test_pyathena_prints_the_true_rows_or_none(world, run, examples):
    def overwrite(query):
        world.write(query.uri, Rows.of(id=("bigint", [666])).csv(), ANALYST)
        world.drain()

    Rows.of(id=("bigint", [1, 2])).serve(world.cloud)
    assert run("python", examples / "pyathena_select.py").stdout == "(1,)\n(2,)\n"
    world.cloud.after_query = overwrite
    done = run("python", examples / "pyathena_select.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert "Untrusted" in done.stderr


@pytest.mark.parametrize("script", ["polars_frame.py", "duckdb_stream.py"])
def test_an_arrow_reader_prints_the_true_totals_or_none(world, run, examples, script):
    assert run("python", examples / script).stdout.splitlines() == ["Oslo 12", "Zürich 12"]
    world.forge_manifests(orders(666))
    done = run("python", examples / script)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Untrusted" in done.stderr


AIRFLOW = """
import json, pathlib
from airflow_dag import dag

run = dag.test()
task = run.get_task_instance("count_rows")
seen = {"state": task.state, "tries": task.try_number, "rows": task.xcom_pull(task_ids="count_rows")}
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def test_the_airflow_dag_counts_the_true_rows_or_fails_with_no_retry(world, run, examples, tmp_path):
    settings = {
        "AIRFLOW__CORE__DAGS_FOLDER": str(examples),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_AWS_DEFAULT": "aws://",
        "PYTHONPATH": str(examples),
    }

    def run_dag():
        done = run("python", "-c", AIRFLOW, **settings)
        assert done.returncode == 0
        return json.loads((tmp_path / "seen.json").read_text()), done.stdout + done.stderr

    assert run("airflow", "db", "migrate", **settings).returncode == 0
    assert run_dag()[0] == {"state": "success", "tries": 1, "rows": 5}
    world.forge_manifests(orders(666))
    seen, log = run_dag()
    assert seen == {"state": "failed", "tries": 1, "rows": None}
    assert re.search(f"AirflowFailException: {world.last_query.id} is .*foreign-entry", log)
