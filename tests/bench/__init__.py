"""`make bench`: the release binaries on simulated AWS, with the stand-in's delays on every call.

rig       a World that times what runs in it
floor     the delays of the calls that must be in a row
rows      what a row is, and how its figure is taken
shapes    the queries and tables that the rows use
guard     the rows of the guard function
readers   the rows of `verify`, through each way in
folders   the rows of `verify` for a folder and a table
commands  the rows of the other commands
cost      the calls of one query, and their price
page      the figures as text, and their place in docs/performance.md
reads     the time from a query to a DataFrame, which is `make bench-reads`
client    a process that uses the Python package
"""
