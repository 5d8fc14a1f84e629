"""Totals a verified result in DuckDB, a batch at a time. Its `read_parquet` would ignore the ETags."""

import duckdb

import manifest_guard

orders = manifest_guard.stream_sql_arrow("SELECT city, units FROM orders", "sales")

totals = duckdb.from_arrow(orders).filter("city IS NOT NULL").aggregate("city, sum(units)").order("city")
for city, units in totals.fetchall():
    print(city, units)
