"""The rows of `verify`: through the CLI, the function and Python."""

import json
from dataclasses import dataclass, field
from functools import partial

from standin.scenes import keep_versions
from standin.world import ETL, require

from . import floor
from .guard import FUNCTION_MS
from .rows import Job, Row
from .shapes import big_table, external, insert, partitioned, scaled


@dataclass
class Question:
    """What a reader asks, and the files that the answer must give."""

    query_id: str
    files: list
    flags: tuple = ()
    request: dict = field(default_factory=dict)  # the same flags, as the function takes them


# Each of these runs a query, and gives the Question.


def sealed(rig, shape, *size):
    query = rig.sealed(**shape(*size))
    rig.lists_the_lake = True
    return Question(query.id, query.files)


def an_insert(rig):
    big_table(rig)
    return sealed(rig, insert, 3000, 100)


def unproven(rig):
    rig.lake.versioned = False
    query = rig.sealed(**external(3))
    return Question(query.id, query.files, ("--allow-unproven-files",), {"allow_unproven_files": True})


def a_select(rig, is_reused=False):
    query = rig.select(ago=30)
    rig.drain()
    return Question(rig.reuse(query).id if is_reused else query.id, [query.uri])


def own(rig, is_select):
    """No event is delivered, so only the bucket's versions can give the answer."""
    keep_versions(rig)
    rig.cloud.identity = ETL
    query = rig.select() if is_select else rig.query()
    return Question(query.id, query.files or [query.uri], ("--own-query",), {"own_query": ETL.removeprefix("AWS:")})


# Each way in has a step that prepares it, and one that is timed.


def with_cli(rig, ask):
    return (ask(rig),)


def by_cli(rig, question):
    sample, output = rig.timed_command("verify", question.query_id, "--json", *question.flags)
    require([file["uri"] for file in json.loads(output)["files"]] == question.files, "verify gave other files")
    return sample


def with_function(rig, ask):
    """A warm `verify` function. The guard is stopped, so that its memory is not counted."""
    verifier = rig.deploy("verify", timeout=120)
    verifier.invoke({"query_id": rig.sealed().id})
    question = ask(rig)
    rig.function.stop()
    return question, verifier


def by_function(rig, question, verifier):
    with rig.timing() as sample:
        report, error = verifier.call({"query_id": question.query_id, **question.request})
    require(not error and report["verdict"] == "trusted", f"verify failed: {error}")
    # A list that is too long for the reply is in the seal.
    files = report.get("files") or json.loads(rig.vault.current(report["seal"]["files_key"]).body)
    require([file["uri"] for file in files] == question.files, "verify gave other files")
    return sample


def with_python(rig, ask):
    question, _ = with_function(rig, ask)
    verify = rig.python_client()
    verify(next(iter(rig.cloud.queries)))  # loads boto3
    return question, verify


def by_python(rig, question, verify):
    with rig.timing() as sample:
        files = verify(question.query_id)
    require(files == len(question.files), f"verify gave {files} files")
    return sample


def many_sealed(rig, count):
    queries = [rig.query_with_receipts() for _ in range(scaled(count))]
    rig.drain()
    return (queries,)


def many_by_cli(rig, queries):
    sample, output = rig.timed_command("verify", "--files", *(query.id for query in queries))
    require(output.split() == [file for query in queries for file in query.files], "verify gave other files")
    return sample


SMALL, BY_RECEIPTS, BY_VERSIONS = (
    partial(sealed, shape=partial(shape, files))
    for shape, files in ((partitioned, 3), (partitioned, 100_000), (external, 100_000))
)

# The name of each form, what runs its query, its floor, and how many runs its figure is the median of.
FORMS = [
    ("CTAS", SMALL, floor.verify(3), 5),
    ("CTAS, `--own-query`", partial(own, is_select=False), floor.verify(3), 5),
    ("CTAS, `--allow-unproven-files`", unproven, floor.verify_elsewhere(3), 5),
    ("SELECT", a_select, floor.VERIFY_SELECT, 5),
    ("SELECT, `--own-query`", partial(own, is_select=True), floor.VERIFY_SELECT, 5),
    ("SELECT, reused", partial(a_select, is_reused=True), floor.VERIFY_REUSED, 5),
    ("100,000 files, proven by receipts", BY_RECEIPTS, floor.verify(100_000), 1),
    ("100,000 files, proven by versions", BY_VERSIONS, floor.verify_elsewhere(100_000), 1),
]

CLI = [
    *(Row(name, Job(by_cli, runs, partial(with_cli, ask=ask)), floor=least) for name, ask, least, runs in FORMS),
    Row("INSERT of 100 partitions", Job(by_cli, 1, partial(with_cli, ask=an_insert)), floor=floor.verify_elsewhere(30)),
    Row("1,000 ids", Job(many_by_cli, 1, partial(many_sealed, count=1000)), floor=floor.verify_many(1000)),
]

FUNCTION = [
    *(
        Row(
            name,
            Job(by_function, runs, partial(with_function, ask=ask)),
            floor=least,
            at_most=FUNCTION_MS if runs == 1 else None,
        )
        for name, ask, least, runs in FORMS
    ),
    Row("From Python: CTAS", Job(by_python, 5, partial(with_python, ask=SMALL)), floor=floor.INVOKE + floor.verify(3)),
    # So long a list comes from the vault.
    Row(
        "From Python: 100,000 files, proven by receipts",
        Job(by_python, 1, partial(with_python, ask=BY_RECEIPTS)),
        floor=floor.INVOKE + floor.verify(100_000) + floor.GET,
    ),
]
