"""Prints the rows of a SELECT through a PyAthena connection that verifies every query."""

import pyathena

import manifest_guard

connection = manifest_guard.protect(pyathena.connect(work_group="primary", schema_name="sales"))

with connection.cursor() as cursor:
    for row in cursor.execute("SELECT * FROM orders"):
        print(row)
