"""The recipe in docs/tables.md, after real dbt-athena has built a project on simulated AWS."""

import subprocess
import sys
from pathlib import Path

from warehouse import Warehouse

from standin.athena import Pipeline
from standin.world import STRANGER

PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": """
shop:
  target: test
  outputs:
    test:
      type: athena
      database: awsdatacatalog
      schema: shop
      region_name: us-east-1
      work_group: primary
      s3_staging_dir: s3://results/athena/
      poll_interval: 0.05
      num_retries: 0
""",
    "seeds/countries.csv": "id\n1\n2\n",
    "models/orders.sql": "{{ config(materialized='table') }} select id from {{ ref('countries') }}",
    "models/events.sql": """
        {{ config(materialized='incremental', incremental_strategy='append', partitioned_by=['day'],
                  s3_data_dir='s3://lake/dbt/') }}
        select 1 as id, 1 as day""",
    "models/refunds.sql": "{{ config(materialized='table') }} select 1 as id where false",
    "models/recent.sql": "{{ config(materialized='view') }} select id from {{ ref('orders') }}",
    "models/customers.sql": "{{ config(materialized='table', table_type='iceberg') }} select 1 as id",
}
HIVE = {"trusted: shop.countries", "trusted: shop.orders", "trusted: shop.events", "unusable: shop.refunds"}
OTHERS = {"not covered: shop.recent", "not covered: shop.customers"}


def dbt(world, project, *arguments):
    environment = {**world.client, "HOME": str(project), "DO_NOT_TRACK": "1"}
    command = [Path(sys.executable).with_name("dbt"), *arguments]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
    world.drain()


def verify(world, project):
    done = world.cli("verify", "--dbt", str(project / "target/run_results.json"), "--wait", "0")
    print(done.stdout, done.stderr)  # pytest shows them if the test fails
    return done.returncode, {line for line in done.stdout.splitlines() if not line.startswith(" ")}, done.stdout


def files_of(world, table):
    location = world.cloud.tables[table]["StorageDescriptor"]["Location"]
    return [file for query in world.cloud.queries.values() for file in query.files if file.startswith(location)]


def test_a_healthy_run_passes_and_a_planted_or_swapped_file_does_not(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with Pipeline(Warehouse()) as world:
        dbt(world, tmp_path, "build")
        assert verify(world, tmp_path)[:2] == (0, HIVE | OTHERS)

        # The second run replaces each table, and appends to the incremental one.
        dbt(world, tmp_path, "build", "--exclude", "customers")
        assert verify(world, tmp_path)[:2] == (0, HIVE | {"not covered: shop.recent"})
        assert len(files_of(world, "shop.events")) == 4
        world.expect_quiet()

        planted = files_of(world, "shop.orders")[-1].rpartition("/")[0] + "/extra.parquet"
        world.write(planted, b"other rows", STRANGER)
        world.write(swapped := files_of(world, "shop.events")[0], b"other rows", STRANGER)
        status, headlines, text = verify(world, tmp_path)
        assert status == 1 and {"untrusted: shop.orders", "untrusted: shop.events"} <= headlines
        assert all(part in text for part in ("stray-file", planted, "changed-file", swapped))
        world.check_conduct()
