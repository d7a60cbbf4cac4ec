"""Tar archives. A compressed one cannot be sought in, so it is read once, into a plain copy."""

import bz2
import gzip
import lzma
import re
import tarfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError
from ..._storage.members import TAR, TAR_HEADER_BYTES, Location
from ..._storage.mounts import Member
from .containers import UNPACK, damaged

# By the first bytes, since a browser may decompress a download and leave its name.
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_STEP = 1 << 16


class _Copying:
    """A stream that writes down what is read from it."""

    def __init__(self, source: BinaryIO, target: BinaryIO) -> None:
        self._source, self._target = source, target

    def read(self, count: int) -> bytes:
        data = self._source.read(count)
        self._target.write(data)
        return data


def members(path: str, copy: str | None) -> Iterator[Member]:
    # Headers may all have one fixed time, so only the archive's own shows a change.
    found = storage.stat(path)
    with ExitStack() as stack:
        file: Any = stack.enter_context(storage.open_read(path))
        head, plain = file.read(10), path
        file.seek(0)
        opens = next((o for sign, o in _DECOMPRESSORS.items() if re.match(sign, head)), None)
        if opens:
            file = stack.enter_context(opens(file))
        if opens and copy:
            file, plain = _Copying(file, stack.enter_context(storage.create(copy))), copy
        end = yield from _listed(path, plain, file, bool(opens), found.mtime if found else 0)
        while opens and file.read(_STEP):  # the checksum is at the very end
            pass
    if copy or not opens:
        _check_end(path, plain, end)


def _listed(
    path: str, plain: str, file: Any, is_stream: bool, version: int
) -> Generator[Member, None, int]:
    """It returns the offset at which the headers end."""
    mode: Any = "r|" if is_stream else "r:"
    try:
        with tarfile.open(mode=mode, fileobj=file, bufsize=_STEP, encoding="utf-8") as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
                if info.issparse():
                    raise DataError(f"{path} has {info.name} as a sparse file. {UNPACK}")
                if info.isreg():
                    start, size = info.offset_data - TAR_HEADER_BYTES, info.size
                    place = Location(plain, start, TAR_HEADER_BYTES + size, size, TAR, info.chksum)
                    yield Member(info.name, place, version)
                elif not info.isdir():
                    yield Member(info.name, problem="a link or a device")
            return archive.offset
    except tarfile.TarError as error:
        raise damaged(path, error) from None


def _check_end(path: str, plain: str, end: int) -> None:
    """`tarfile` takes a damaged or missing header for the end, where only zeros should follow."""
    with storage.open_read(plain) as file:
        if file.seek(0, 2) < end + TAR_HEADER_BYTES:
            raise damaged(path, "it has no end mark")
        file.seek(end)
        while data := file.read(_STEP):
            if data.strip(b"\0"):
                raise damaged(path, f"no valid header at byte {end:,}, but more data")
