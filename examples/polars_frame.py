"""Totals a verified result in Polars. `polars.read_parquet` would read the files without their ETags."""

import polars as pl

import manifest_guard

orders = pl.DataFrame(manifest_guard.read_sql_arrow("SELECT city, units FROM orders", "sales"))

for city, units in orders.drop_nulls("city").group_by("city").agg(pl.sum("units")).sort("city").rows():
    print(city, units)
