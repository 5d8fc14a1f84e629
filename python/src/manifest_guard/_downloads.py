"""Parallel downloads with `If-Match` and bounded memory, some of them begun before the verdict."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from ._errors import InvalidInput
from ._files import File, download

T = TypeVar("T")
R = TypeVar("R")

_PART = 4 << 20
_THREADS = 32
# How far downloads run ahead of the parser. It is also the most that is fetched before the verdict.
_READ_AHEAD = 256 << 20
_READ_AHEAD_IN_CHUNKS = 32 << 20
_PARTS_AHEAD = 1000


class Span(NamedTuple):
    """The bytes of `file` from `start` up to `end`."""

    file: File
    start: int
    end: int

    @classmethod
    def whole(cls, file: File) -> Span:
        return cls(file, 0, file.size)

    @property
    def size(self) -> int:
        return self.end - self.start

    def parts(self) -> Iterator[Span]:
        """Cuts the span into the ranges that are requested."""
        return (Span(self.file, at, min(at + _PART, self.end)) for at in range(self.start, self.end, _PART))


class Downloads:
    """The threads that download and parse one result. `use_threads` is as in awswrangler."""

    def __init__(self, s3: Any, use_threads: bool | int = True, in_chunks: bool = False) -> None:
        if not isinstance(use_threads, int):
            raise InvalidInput(f"use_threads must be True, False or a number, not {use_threads!r}")
        self.s3 = s3
        threads = _THREADS if use_threads is True else max(1, use_threads)
        self.has_threads = threads > 1
        self._parser_count = min(threads, 2 if in_chunks else os.cpu_count() or 1)
        self._network = ThreadPoolExecutor(threads, "manifest-guard-download")
        self._parsers = ThreadPoolExecutor(self._parser_count, "manifest-guard-parse")
        self._budget = _READ_AHEAD_IN_CHUNKS if in_chunks else _READ_AHEAD
        self._early: dict[Span, Future[bytes]] = {}

    def close(self) -> None:
        self._early.clear()
        for pool in (self._network, self._parsers):
            pool.shutdown(wait=False, cancel_futures=True)

    def start_early(self, unverified: Iterable[File]) -> None:
        """Starts on files that may turn out to be the result.

        Their bytes are hostile. They leave this class only when `parts` is asked for the same URI, ETag and size.
        """
        room = self._budget
        for part in (part for file in unverified for part in Span.whole(file).parts()):
            room -= part.size
            if room < 0:
                return
            self._early[part] = self._network.submit(download, self.s3, *part)

    def parts(self, spans: Iterable[Span]) -> Iterator[bytes]:
        """Gives the bytes of verified spans in order, a part at a time."""
        ahead: deque[tuple[Span, Future[bytes], bool]] = deque()
        bytes_ahead = 0

        def take() -> bytes:
            nonlocal bytes_ahead
            part, future, was_early = ahead.popleft()
            bytes_ahead -= part.size
            if was_early and future.exception():  # The reason may have passed, and a read now says whether it has.
                return download(self.s3, *part)
            return future.result()

        for part in (part for span in spans for part in span.parts()):
            while ahead and (bytes_ahead + part.size > self._budget or len(ahead) >= _PARTS_AHEAD):
                yield take()
            early = self._early.pop(part, None)
            ahead.append((part, early or self._network.submit(download, self.s3, *part), bool(early)))
            bytes_ahead += part.size
        while ahead:
            yield take()

    def read(self, spans: list[Span]) -> Iterator[bytes]:
        """Gives the bytes of each verified span, whole and in order."""
        parts = self.parts(spans)
        for span in spans:
            yield b"".join([next(parts) for _ in span.parts()])

    def parse(self, parser: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        """Is `map` on the parser's threads. Unlike `Executor.map`, it takes few inputs ahead of its results."""
        ahead: deque[Future[R]] = deque()
        for item in inputs:
            ahead.append(self._parsers.submit(parser, item))
            if len(ahead) > self._parser_count:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
