"""TFRecord files, plain or compressed. Compression is known by content, never by name."""

import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal, cast

from .. import _storage as storage
from .._errors import DataError
from .framing import HEADER_BYTES, RecordBatch, read_batches, starts_with_record

Compression = Literal["gzip", "zlib"]
SUFFIXES: dict[Compression | None, str] = {None: "", "gzip": ".gz", "zlib": ".zz"}

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_PIECE_BYTES = 1 << 20


def detect_compression(head: bytes) -> Compression | None:
    # A plain file can begin with either signature, so a valid record header decides first.
    if starts_with_record(head) or len(head) < 2:
        return None
    if head.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    if head[0] == 0x78 and head[1] in (0x01, 0x5E, 0x9C, 0xDA):
        return "zlib"
    if head[0] & 0x8F == 0x08 and int.from_bytes(head[:2]) % 31 == 0 and any(head[4:8]):
        return "zlib"
    return None


def compressor(compression: Compression) -> "zlib._Compress":
    """zlib's own gzip header has no time or name in it, so the bytes are reproducible."""
    return zlib.compressobj(6, zlib.DEFLATED, _WINDOW_BITS[compression])


def inflate(stream: BinaryIO, compression: Compression) -> BinaryIO:
    """The uncompressed stream. Its `read` raises `DataError` on damage."""
    return cast(BinaryIO, _Inflated(stream, compression))


def read_file(path: str, name: str | None = None) -> Iterator[RecordBatch]:
    """Every record of a file, with both CRCs checked. Errors call the file `name`."""
    with storage.open_read(path) as stream:
        yield from read_stream(stream, name or path)


def read_stream(stream: BinaryIO, name: str) -> Iterator[RecordBatch]:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    compression = detect_compression(stream.read(HEADER_BYTES))
    stream.seek(0)
    if compression is None:
        return read_batches(stream, name, size)
    return read_batches(inflate(stream, compression), name)


class _Inflated(io.RawIOBase):
    def __init__(self, stream: BinaryIO, compression: Compression) -> None:
        self._stream = stream
        self._compression = compression
        self._state = zlib.decompressobj(_WINDOW_BITS[compression])
        self._input = b""

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def read(self, size: int = -1, /) -> bytes:
        if size <= 0:
            return self.readall() if size else b""
        while True:
            self._input = self._input or self._stream.read(_PIECE_BYTES)
            exhausted = not self._input
            if self._state.eof:
                if exhausted:
                    return b""
                # Files joined with `cat` are several streams in a row.
                self._state = zlib.decompressobj(_WINDOW_BITS[self._compression])
            try:
                data = self._state.decompress(self._input, size)
            except zlib.error as error:
                raise DataError(f"the {self._compression} stream is damaged ({error})") from None
            state = self._state
            self._input = state.unused_data if state.eof else state.unconsumed_tail
            if data:
                return data
            if exhausted and not state.eof:
                raise DataError(f"the {self._compression} stream is cut off")
