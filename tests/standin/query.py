"""A query as Athena describes it, and the names that Athena gives its files."""

import random
import time
from dataclasses import dataclass

from .bucket import KMS_KEY

ENGINE = "Athena engine version 3"
DML = ("SELECT", "INSERT", "UNLOAD", "UPDATE", "DELETE", "MERGE", "VACUUM_TABLE", "EXPLAIN")


def engine_id(at):
    cluster = "".join(random.choices("abcdefghijkmnpq23456789", k=5))
    return f"{time.strftime('%Y%m%d_%H%M%S', time.gmtime(at))}_{random.randrange(99999):05}_{cluster}"


def lines(uris):
    return "".join(uri + "\n" for uri in uris).encode()


@dataclass
class Query:
    id: str
    sql: str
    kind: str  # its SubstatementType
    key: str  # of the manifest, or of the result of a statement that names no manifest
    files: list  # as s3:// URIs
    submitted: float
    completed: float
    state: str
    workgroup: str
    encryption: str | None
    kms_key: str = KMS_KEY
    bucket: str = "results"
    engine: str = ENGINE
    reused: bool = False

    @property
    def uri(self):
        return f"s3://{self.bucket}/{self.key}"

    @property
    def metadata_key(self):
        return self.key.removesuffix("-manifest.csv") + ".metadata"

    def describe(self):
        """Field for field what GetQueryExecution gives for such a query."""
        done = time.time() >= self.completed
        names_a_manifest = self.key.endswith("-manifest.csv") and self.kind != "SELECT"
        encryption = (
            {"EncryptionConfiguration": {"EncryptionOption": self.encryption, "KmsKey": self.kms_key}}
            if self.encryption
            else {}
        )
        output = self.uri.replace("-manifest.csv", "" if names_a_manifest else ".csv")
        is_utility = self.kind.startswith(("SHOW", "DESCRIBE"))
        return {
            "QueryExecutionId": self.id,
            "Query": self.sql,
            "WorkGroup": self.workgroup,
            "SubstatementType": self.kind,
            "StatementType": "DML" if self.kind in DML else "UTILITY" if is_utility else "DDL",
            "EngineVersion": {"SelectedEngineVersion": "AUTO", "EffectiveEngineVersion": self.engine},
            "ResultConfiguration": {"OutputLocation": output, **encryption},
            "QueryExecutionContext": {"Database": "sales", "Catalog": "awsdatacatalog"},
            "Status": {
                "State": self.state if done else "RUNNING",
                "SubmissionDateTime": self.submitted,
                **({"CompletionDateTime": self.completed} if done else {}),
            },
            "Statistics": {
                **({"DataManifestLocation": self.uri} if names_a_manifest else {}),
                "QueryQueueTimeInMillis": 43,
                "ServicePreProcessingTimeInMillis": 72,
                "ResultReuseInformation": {"ReusedPreviousResult": self.reused},
            },
        }
