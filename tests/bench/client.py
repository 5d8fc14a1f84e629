"""A pipeline's process: it verifies the query id on each line, and answers with the number of files.

It is a process of its own so that it does not share an interpreter lock with the stand-in.
"""

import sys

import boto3

import manifest_guard

SESSION = boto3.Session()

for line in sys.stdin:
    print(len(manifest_guard.verify(line.strip(), boto3_session=SESSION)), flush=True)
