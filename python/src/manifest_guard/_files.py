"""Verified files, and S3 reads that succeed only while a file still has the ETag that was verified."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ._clients import client
from ._errors import FileChanged, FileMissing, InvalidInput, Report

_BUFFER = 8 << 20
_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class File:
    """A data file, or a SELECT's result, as it was when it was verified."""

    uri: str
    etag: str
    size: int

    @property
    def bucket(self) -> str:
        return self.uri.split("/", 3)[2]

    @property
    def key(self) -> str:
        return self.uri.split("/", 3)[3]

    @property
    def if_match(self) -> str:
        """The value of the `If-Match` header to read it with."""
        return f'"{self.etag}"'

    def open(self, s3: Any = None) -> io.BufferedReader:
        """Opens the verified bytes as a seekable file. `s3` is a boto3 client to reuse.

        This and any later read may raise `FileChanged` or `FileMissing`.
        """
        raw = RangeReader(self.size, functools.partial(download, s3 or client("s3", None), self))
        reader: io.BufferedReader = io.BufferedReader(raw, max(1, min(self.size, _BUFFER)))
        reader.peek()
        return reader


def download(s3: Any, file: File, start: int, end: int) -> bytes:
    """Reads the bytes from `start` up to `end`, with `If-Match`."""
    from botocore.exceptions import ClientError, IncompleteReadError, ReadTimeoutError, ResponseStreamingError

    request = {"Bucket": file.bucket, "Key": file.key, "IfMatch": file.if_match, "Range": f"bytes={start}-{end - 1}"}
    attempts_left = _ATTEMPTS
    while True:
        try:
            body = s3.get_object(**request)["Body"]
        except ClientError as error:
            raise_if_stale(file, error.response["ResponseMetadata"]["HTTPStatusCode"])
            raise
        try:
            return bytes(body.read())
        except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
            # boto3 retries a request, but not a body that breaks off.
            attempts_left -= 1
            if not attempts_left:
                raise


class RangeReader(io.RawIOBase):
    """A seekable file of `size` bytes, which `fetch(start, end)` supplies."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes | memoryview]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(f"cannot seek to {position}, before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, size: int = -1) -> bytes:
        return bytes(self._take(self._size if size < 0 else size))

    def readall(self) -> bytes:
        return self.read()

    def _take(self, count: int) -> bytes | memoryview:
        end = min(self._position + count, self._size)
        data = self._fetch(self._position, end) if end > self._position else b""
        self._position += len(data)
        return data


def raise_if_stale(file: File, status: int) -> None:
    """Explains S3's answer to a read of `file` with `If-Match`."""
    if status == 412:
        raise FileChanged(f"{file.uri} was replaced after it was verified")
    if status == 404:
        raise FileMissing(f"{file.uri} was deleted after it was verified")


class Files(list[File]):
    """The files of one query, with the `report` that vouches for them."""

    def __init__(self, files: Iterable[File], report: Report) -> None:
        super().__init__(files)
        self.report = report


def checked(files: Iterable[File]) -> list[File]:
    """Refuses anything but what `verify` returns. A URI alone has no ETag, so it cannot be read safely."""
    listed: list[Any] = list(files) if isinstance(files, Iterable) and not isinstance(files, str) else [files]
    for file in listed:
        if not isinstance(file, File):
            raise InvalidInput(f"{file!r} has no verified ETag: pass the files that manifest_guard.verify returns")
    return listed
