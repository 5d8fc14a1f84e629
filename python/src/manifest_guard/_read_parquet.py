"""`read_parquet`: verified files through `awswrangler.s3.read_parquet`, with all of its options.

awswrangler cannot send an ETag for each file, so it is handed a session whose S3 clients do.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast, overload

import awswrangler as wr
import pandas as pd
from boto3 import Session
from botocore.config import Config

from ._clients import session_or_default
from ._errors import Error
from ._files import File, checked
from ._pinning import pin_reads

# Reads wait on the network, so the number of cores, which awswrangler goes by, is too few on a small machine.
_THREADS = max(os.cpu_count() or 1, 8)
_CONNECTIONS = 64


class _PinnedSession:
    """Stands in for a boto3 session. Its S3 clients read the given files, with `If-Match`, and no others."""

    def __init__(self, session: Session, files: Iterable[File]) -> None:
        self._session = session
        self._files = {file.uri: file for file in files}
        self._used = False

    def client(self, service_name: Literal["s3"], config: Config | None = None, **kwargs: Any) -> Any:
        config = (config or Config()).merge(Config(max_pool_connections=_CONNECTIONS))
        client = self._session.client(service_name, config=config, **kwargs)
        pin_reads(client, self._files.get)
        client.meta.events.register("after-call.s3.GetObject", self._note_use)
        return client

    def vouch_for(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Fails if awswrangler found its own way to S3, as a later version might."""
        if not self._used:
            raise Error(f"awswrangler {wr.__version__} read the files without If-Match")
        return frame

    def _note_use(self, **_: Any) -> None:
        self._used = True


@overload
def read_parquet(files: Iterable[File], *, chunked: None = None, **options: Any) -> pd.DataFrame: ...


@overload
def read_parquet(files: Iterable[File], *, chunked: int, **options: Any) -> Iterator[pd.DataFrame]: ...


def read_parquet(
    files: Iterable[File],
    *,
    chunked: int | None = None,
    use_threads: bool | int = True,
    boto3_session: Session | None = None,
    **options: Any,
) -> pd.DataFrame | Iterator[pd.DataFrame]:
    """Reads what `verify` returned, or raises `FileChanged` or `FileMissing`.

    `options` are those of `awswrangler.s3.read_parquet`, such as `columns` and, for the partition columns
    of a partitioned table, `path_root`. No files give a DataFrame with no columns, or no chunks.
    """
    files = checked(files)
    if not files:
        return iter(()) if chunked else pd.DataFrame()
    pinned = _PinnedSession(session_or_default(boto3_session), files)
    frames = wr.s3.read_parquet(
        [file.uri for file in files],
        chunked=chunked or False,
        use_threads=_THREADS if use_threads is True else use_threads,
        boto3_session=cast(Session, pinned),
        **options,
    )
    return pinned.vouch_for(frames) if isinstance(frames, pd.DataFrame) else map(pinned.vouch_for, frames)
