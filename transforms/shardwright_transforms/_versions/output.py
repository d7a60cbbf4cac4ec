"""Files that know their own checksum."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import xxhash

from .. import _storage as storage
from .._records.files import Compression, compressor
from .._storage.local import start_flushing

_READ_BYTES = 1 << 20


class Output:
    closed = False

    def __init__(self, file: BinaryIO, compression: Compression | None) -> None:
        self._file = file
        self._compressor = compressor(compression) if compression else None
        self._hash = xxhash.xxh3_128()
        self.bytes = 0

    def write(self, data: Any) -> None:
        self._store(self._compressor.compress(data) if self._compressor else data)

    def finish(self) -> None:
        if self._compressor:
            self._store(self._compressor.flush())

    @property
    def checksum(self) -> str:
        return spelled(self._hash)

    def _store(self, data: Any) -> None:
        self._file.write(data)
        self._hash.update(data)
        self.bytes += memoryview(data).nbytes


@contextmanager
def create(
    path: str, compression: Compression | None = None, *, lasting: bool = True
) -> Iterator[Output]:
    """A `lasting` file goes to the disk while it is validated. Publishing waits for it."""
    with storage.create(path) as file:
        output = Output(file, compression)
        yield output
        output.finish()
    if lasting and not storage.is_remote(path):
        start_flushing(path)


def spelled(state: xxhash.xxh3_128) -> str:
    return f"xxh3-128:{state.hexdigest()}"


def checksum_of(path: str) -> str:
    state = xxhash.xxh3_128()
    with storage.open_read(path) as file:
        while data := file.read(_READ_BYTES):
            state.update(data)
    return spelled(state)
