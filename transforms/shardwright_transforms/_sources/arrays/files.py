"""Read the headers and values of .npy and .npz files. Nothing is unpickled."""

import gzip
import io
import lzma
import math
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ... import _storage as storage
from ..._errors import BadInput

FROM_MEMORY = "in-memory.npz"  # a copy of in-memory arrays; messages leave out its path

_GZIP = b"\x1f\x8b"
_ZIP = b"PK"
_MOST_BYTES = 1 << 30  # the limit for one example, since a record cannot pass 2 GiB
_STEP = 1 << 22
_MAX_HEADER_BYTES = 1 << 16  # NumPy refuses a long header too, but only after reading it
_MAX_DEFLATE_RATIO = 1032
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, struct.error)


@dataclass(frozen=True)
class ArrayPath:
    """A file, or one member of an .npz file."""

    path: str
    member: str | None = None

    def __str__(self) -> str:
        name = (self.member or "").removesuffix(".npy")
        if name and storage.basename(self.path) == FROM_MEMORY:
            return name
        return f"{self.path}[{name}]" if name else self.path


@dataclass(frozen=True)
class Array:
    place: ArrayPath
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool
    start: int  # where the values begin in the stream that `opened` gives
    offset: int | None  # where they begin in the file itself; None if they are compressed

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def addressable(self) -> bool:
        """Whether any row can be read on its own, as one byte range of the file."""
        return self.offset is not None and not self.fortran


@contextmanager
def reading(place: ArrayPath) -> Iterator[None]:
    """Turn the ways in which a file can be damaged into `BadInput`."""
    try:
        yield
    except FileNotFoundError:
        raise BadInput("missing", f"{place} is gone; restore it") from None
    except PermissionError:
        if storage.is_remote(place.path):
            raise
        raise BadInput("unreadable", f"{place}: permission denied; grant read access") from None
    except EOFError:
        raise BadInput("truncated", f"{place} is cut off; copy or download it again") from None
    except _DAMAGE as error:
        detail = f"{place} is cut off or damaged ({error}); copy or download it again"
        raise BadInput("corrupt", detail) from None


@contextmanager
def opened(place: ArrayPath) -> Iterator[IO[bytes]]:
    """Open the uncompressed bytes. A checksum is verified only when they are read to the end."""
    if place.member:
        with archive_of(place.path) as archive, unpacked(archive, place) as member:
            yield member
        return
    with reading(place), storage.open_read(place.path) as file:
        plain: Any = gzip.GzipFile(fileobj=file) if _starts_with(file, _GZIP) else file
        yield plain


@contextmanager
def archive_of(path: str) -> Iterator[zipfile.ZipFile]:
    with reading(ArrayPath(path)), storage.open_read(path) as file:
        try:
            archive = zipfile.ZipFile(file)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(error) from None
        with archive:
            yield archive


@contextmanager
def unpacked(archive: zipfile.ZipFile, place: ArrayPath) -> Iterator[IO[bytes]]:
    assert place.member is not None
    try:
        if archive.getinfo(place.member).header_offset < 0:
            raise zipfile.BadZipFile("bytes are missing")
        member = archive.open(place.member)
    except (KeyError, RuntimeError, ValueError) as error:
        detail = f"{place} cannot be unpacked ({error}); save it again with numpy.savez"
        raise BadInput("corrupt", detail) from None
    with reading(place), member:
        yield member


def members(path: str) -> list[str] | None:
    """What an .npz file holds, or None if the file is no archive."""
    with reading(ArrayPath(path)):
        if storage.read(path, 0, len(_ZIP)) != _ZIP:
            return None
    with archive_of(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
    if not names or len(set(names)) < len(names):
        problem = "two arrays of one name" if names else "no arrays"
        raise BadInput("corrupt", f"{path} holds {problem}; save it again with numpy.savez")
    return names


def is_numpy(path: str) -> bool:
    """Whether a file of any name is an .npy or .npz file."""
    try:
        inside = members(path)
        with opened(ArrayPath(path, inside[0] if inside else None)) as file:
            return file.read(6) == npy.MAGIC_PREFIX
    except BadInput:
        return False


def header(place: ArrayPath) -> Array:
    if not place.member:
        with opened(place) as file:
            return located(parse_header(file, place), file)
    with archive_of(place.path) as archive, unpacked(archive, place) as file:
        array, entry = parse_header(file, place), archive.getinfo(place.member)
        _check_length(array, entry.file_size - array.start)
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            _check_claim(array, place.path)
        if entry.compress_type != zipfile.ZIP_STORED:
            return array
        name_and_extra = struct.unpack("<HH", storage.read(place.path, entry.header_offset + 26, 4))
        return replace(array, offset=entry.header_offset + 30 + sum(name_and_extra) + array.start)


def located(array: Array, file: IO[bytes]) -> Array:
    """Check the length of an array that fills a whole file, and set its `offset`.

    A gzip file has no offset, and its length is unknown until it has been read.
    """
    if isinstance(file, gzip.GzipFile):
        _check_claim(array, array.place.path)
        return array
    _check_length(array, file.seek(0, 2) - array.start)
    return replace(array, offset=array.start)


def load(array: Array) -> NDArray[Any]:
    with opened(array.place) as file:
        file.seek(array.start)
        return read_values(file, array)


def read_values(file: IO[bytes], array: Array) -> NDArray[Any]:
    check_example_size(array, max(array.nbytes, math.prod(array.shape)))
    with reading(array.place):
        data = read_exactly(file, array.nbytes, array)
        check_end(file, array)
    return np.ndarray(array.shape, array.dtype, data, order="F" if array.fortran else "C")


def read_exactly(file: IO[bytes], count: int, array: Array) -> bytes:
    data = file.read(count)
    if len(data) < count:
        _check_length(array, min(file.tell() - array.start, array.nbytes - 1))
    return data


def check_end(file: IO[bytes], array: Array) -> None:
    """Read on to the end, which is where a compressed stream or a member checks its checksum."""
    while file.read(_STEP):
        pass
    _check_length(array, file.tell() - array.start)


def check_example_size(array: Array, size: int) -> None:
    if size > _MOST_BYTES:
        raise BadInput(
            "too-large",
            f"{array.place} has an example of {size:,} bytes, and the limit is {_MOST_BYTES:,}; "
            "cut it into smaller examples",
        )


def dtype_problem(dtype: np.dtype[Any]) -> str | None:
    """Why values of this type cannot be stored, and what to do."""
    if dtype.names:
        return "has named fields; pass pandas.DataFrame(array), or an array for each field"
    if dtype.kind in "biuSU" or (dtype.kind, dtype.itemsize <= 8) == ("f", True):
        return None
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return None
    fix = {"f": "float64", "c": "complex128"}.get(dtype.kind, "int64")
    return f"is {dtype.name}, which TensorFlow has no type for; convert it with .astype({fix!r})"


def parse_header(file: IO[bytes], place: ArrayPath) -> Array:
    magic = file.read(8)
    if npy.MAGIC_PREFIX.startswith(magic[:6]) and len(magic) < 8:
        what = "cut off" if magic else "empty"
        raise BadInput("truncated" if magic else "empty", f"{place} is {what}; save it again")
    if magic[:6] != npy.MAGIC_PREFIX or magic[6] not in (1, 2, 3):
        what = "a pickle, which is never loaded" if magic[0] == 0x80 else "not in NumPy's format"
        raise BadInput("not-an-array", f"{place} is {what}; save it with numpy.save")
    read = npy.read_array_header_1_0 if magic[6] == 1 else npy.read_array_header_2_0
    length = file.read(2 if magic[6] == 1 else 4)
    text = file.read(min(int.from_bytes(length, "little"), _MAX_HEADER_BYTES))
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns about files from Python 2
            shape, fortran, dtype = read(io.BytesIO(length + text))
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60 or dtype.shape:
            raise ValueError(shape)
    except (ValueError, SyntaxError, TypeError, TokenError, RecursionError):
        detail = f"the header of {place} is cut off or damaged; copy or save it again"
        raise BadInput("corrupt", detail) from None
    if dtype.hasobject:
        raise BadInput(
            "pickled",
            f"{place} holds pickled Python objects, which are never loaded because they can run "
            "code; if you trust the file, load it yourself and pass it to shardwright.build",
        )
    if problem := dtype_problem(dtype):
        raise BadInput("bad-dtype", f"{place} {problem}")
    strided = fortran and sum(side > 1 for side in shape) > 1 and 0 not in shape
    return Array(place, dtype, shape, strided and dtype.itemsize > 0, file.tell(), None)


def _check_claim(array: Array, path: str) -> None:
    """Refuse a shape that a compressed file of this size cannot hold, before work is planned."""
    found = storage.stat(path) if array.nbytes > _MOST_BYTES else None
    if found and array.nbytes > found.size * _MAX_DEFLATE_RATIO:
        raise BadInput(
            "truncated",
            f"{array.place} is cut off or damaged: {array.dtype.name} of shape {array.shape} "
            f"cannot fit a file of {found.size:,} bytes; copy or download it again",
        )


def _check_length(array: Array, found: int) -> None:
    facts = f"{array.dtype.name} of shape {array.shape} takes {array.nbytes:,} bytes"
    if found < array.nbytes:
        raise BadInput(
            "truncated",
            f"{array.place} is cut off: {facts}, but it has {max(found, 0):,}; copy or download "
            "it again",
        )
    if found > array.nbytes:
        raise BadInput(
            "corrupt",
            f"{array.place} is too long: {facts}, but it has {found:,}; if several arrays were "
            "saved into it, give each its own file",
        )


def _starts_with(file: IO[bytes], magic: bytes) -> bool:
    found = file.read(len(magic))
    file.seek(0)
    return found == magic
