"""Objects as files."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .service import Upload

_FIRST_READ = 256 << 10
_LONGEST_READ = 8 << 20
_PART_BYTES = 8 << 20
# S3 takes 10,000 parts, so they double in size after each so many.
_PARTS_OF_A_SIZE = 1000


class Reader(io.RawIOBase):
    """It reads further ahead for as long as the reading goes straight on."""

    def __init__(self, name: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.name = name
        self._size = size
        self._fetch = fetch
        self._position = self._start = 0
        self._window = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"{self.name}: cannot seek to {position}")
        self._position = position
        return position

    def readinto(self, target: Any, /) -> int:
        data = self._next(len(target))
        target[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join([self._next(self._size), self._next(self._size)])

    def _next(self, length: int) -> memoryview:
        if self._position >= self._size:
            return memoryview(b"")
        offset = self._position - self._start
        if not 0 <= offset < len(self._window):
            ahead = min(4 * offset, _LONGEST_READ) if offset == len(self._window) else 0
            stop = min(self._size, self._position + max(length, ahead, _FIRST_READ))
            self._window = memoryview(self._fetch(self._position, stop))
            self._start, offset = self._position, 0
        data = self._window[offset : offset + length]
        self._position += len(data)
        return data


class Writer(io.BufferedIOBase):
    """A small file is one request and a large one goes in parts. Closing it publishes nothing."""

    def __init__(
        self, put: Callable[[bytes], None], begin: Callable[[], Upload], attempt: Callable[..., Any]
    ) -> None:
        self._put = put
        self._begin = begin
        self._attempt = attempt
        self._upload: Upload | None = None
        self._held = bytearray()
        self._written = self._parts = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any, /) -> int:
        view = memoryview(data)
        rest = view.cast("B") if view.nbytes else memoryview(b"")
        while rest:
            room = (_PART_BYTES << self._parts // _PARTS_OF_A_SIZE) - len(self._held)
            if room:
                self._held += rest[:room]
                rest = rest[room:]
            else:
                self._send()
        self._written += view.nbytes
        return view.nbytes

    def finish(self) -> None:
        if self._upload is None:
            self._put(bytes(self._held))
        else:
            self._send()
            self._attempt(self._upload.finish)

    def abort(self) -> None:
        if self._upload is not None:
            with suppress(Exception):  # the error that led here is the one to report
                self._upload.abort()

    def _send(self) -> None:
        self._upload = self._upload or self._begin()
        data, self._held = bytes(self._held), bytearray()
        self._attempt(self._upload.add, data)
        self._parts += 1
