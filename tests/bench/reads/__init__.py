"""The read benchmark: from a query's completion to the DataFrame, beside awswrangler.

shapes    the results that are read, and the goals
account   simulated AWS in which queries, events and downloads take time
reader    a pipeline's process
__main__  the measurements and their tables
"""
