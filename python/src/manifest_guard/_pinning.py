"""Makes another library's boto3 S3 client read verified bytes only."""

from collections.abc import Callable
from typing import Any

from ._errors import Untrusted
from ._files import File, raise_if_stale


def pin_reads(s3: Any, find: Callable[[str], File | None]) -> None:
    """From now on `s3` gets only the URIs that `find` knows, and sends `If-Match` with each GET and HEAD of them."""

    def pin(params: dict[str, Any], context: dict[str, Any], model: Any, **_: Any) -> None:
        uri = f"s3://{params['Bucket']}/{params['Key']}"
        if file := find(uri):
            params["IfMatch"], context["verified_file"] = file.if_match, file
        elif model.name == "GetObject":
            raise Untrusted(f"{uri} is not among the verified files")

    def explain(http_response: Any, context: dict[str, Any], **_: Any) -> None:
        if file := context.get("verified_file"):
            raise_if_stale(file, http_response.status_code)

    for operation in ("HeadObject", "GetObject"):
        s3.meta.events.register(f"before-parameter-build.s3.{operation}", pin)
        s3.meta.events.register(f"after-call.s3.{operation}", explain)
