"""The least time that a job can take, in ms: the stand-in's delays for the calls that must be in a row.

Each term is one round trip, and calls that can share a round count as the slowest of them. A listing counts as one full
page, however many it has, because all of them can be asked for at once.
"""

from standin.cloud import DELAYS, OTHER_DELAY

MS_A_KEY, PAGE_KEYS = 0.05, 1000
ATHENA_BATCH, BATCHES_A_SECOND = 50, 10


def trip(*calls):
    return max(DELAYS.get(call, OTHER_DELAY) for call in calls) * 1000


def page(keys):
    return trip("ListObjectsV2", "ListObjectVersions") + min(keys, PAGE_KEYS) * MS_A_KEY


GET, PUT, ATHENA, INVOKE = trip("GetObject"), trip("PutObject"), trip("GetQueryExecution"), trip("Invoke")
PUBLISH = trip("Publish", "PutObject")

# A record may name only what is stored, and a report only what is on record: seal objects, then record, then publish.
SAVE_AND_PUBLISH = PUT + PUT + PUBLISH
# The record has the query's facts by then, so Athena is not awaited. The evidence and the intent, then the restore.
UNDO = GET + PUT + PUT
REDELIVERY = GET + PUBLISH
# The receipt is put before the key's receipts are listed, so that of two instances one sees both writes.
RECEIPT = PUT + page(1)

# The days, then their reports.
COUNT_REPORTS = page(0) + page(PAGE_KEYS)
READ_REPORTS = page(0) + page(0) + GET


def _read_default_folder(keys):
    """The first pages of files and receipts go with the manifest. The others are split at its entries."""
    return max(GET, page(keys)) if keys <= PAGE_KEYS else GET + page(keys)


def seal(keys):
    """A CTAS in its default folder, which the manifest's key names, so Athena is asked meanwhile."""
    return max(ATHENA, _read_default_folder(keys)) + SAVE_AND_PUBLISH


def seal_elsewhere(keys):
    """Only Athena can say where to list."""
    return ATHENA + page(keys) + SAVE_AND_PUBLISH


def verify(keys):
    """Given a query id, only Athena can say where the manifest is."""
    return ATHENA + _read_default_folder(keys)


def verify_elsewhere(keys):
    return ATHENA + GET + page(keys)


# Athena names the result. Its versions, its receipts and the bucket's policy are then read together.
VERIFY_SELECT = ATHENA + page(1)
VERIFY_REUSED = ATHENA + VERIFY_SELECT
# The files; the index of each engine id in their names; the records that it leads to; who wrote their manifests.
VERIFY_FOLDER = page(PAGE_KEYS) + page(1) + GET + page(1)
VERIFY_TABLE = trip("GetTable", "GetPartitions") + VERIFY_FOLDER


def _in_batches(queries, in_a_row):
    """Athena's quota sets a floor of its own."""
    return max(in_a_row + trip("BatchGetQueryExecution"), queries / ATHENA_BATCH / BATCHES_A_SECOND * 1000)


def verify_many(queries):
    return _in_batches(queries, _read_default_folder(3))


def scan(manifests):
    """The prefix; `tables/`; Athena, beside the manifests and their folders."""
    return _in_batches(manifests, page(0) + page(manifests))


def audit(queries):
    """The workgroups; their queries' ids; Athena; the records."""
    return _in_batches(queries, trip("ListWorkGroups") + trip("ListQueryExecutions") + GET)
