"""The worker of state-machine.asl.json: a Lambda function that reads each file only if it has the verified ETag."""

from typing import Any

import manifest_guard


def handler(event: dict[str, Any], _context: object) -> dict[str, int]:
    """`FileChanged` and `FileMissing` fail the execution. For Parquet, use `manifest_guard.read_arrow(files)`."""
    files = [manifest_guard.File(item["uri"], item["etag"], item["size"]) for item in event["Items"]]
    return {"bytes": sum(len(file.open().read()) for file in files)}
