"""Zip archives. Their directory tells where each member is."""

import shutil
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

from ... import _storage as storage
from ..._errors import DataError
from ..._storage.members import Location
from ..._storage.mounts import Member
from ..tables.files import is_image
from .containers import UNPACK, check_size, container_of, damaged

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
# Tables and arrays are read in ranges, and a compressed member only from its start.
_MOST_BYTES_IN_PLACE = 16 << 20
_STEP = 1 << 20
_DEFLATE64 = 9  # which Windows uses for large files
_ENCRYPTED = 0x1
_FILE_TYPE, _REGULAR = 0o170000, (0, 0o100000, 0o010000)  # `zip -` records its input as a pipe


def members(path: str, copy: str | None) -> Iterator[Member]:
    with storage.open_read(path) as file:
        size = file.seek(0, 2)
        archive = _opened(path, file)
        # A member ends where the next one, or the directory, begins.
        starts = sorted([*(info.header_offset for info in archive.infolist()), archive.start_dir])
        ends = dict(pairwise(starts))
        infos = [(info.filename.replace("\\", "/"), info) for info in archive.infolist()]
        infos = [(name, info) for name, info in infos if name and not name.endswith("/")]
        for name, info in infos:  # before anything is unpacked
            _check(path, name, info)
            check_size(path, size, name, info.file_size)
        for number, (name, info) in enumerate(infos):
            if (info.external_attr >> 16) & _FILE_TYPE not in _REGULAR:
                yield Member(name, problem="a link or a device")
                continue
            start, form = info.header_offset, info.compress_type
            length = ends.get(start, start) - start
            location = Location(path, start, length, info.file_size, form, info.CRC)
            in_ranges = container_of(name) or info.file_size > _MOST_BYTES_IN_PLACE
            if copy and in_ranges and not is_image(name):
                location = _plain(location, file, f"{copy}-{number}")
            yield Member(name, location, info.CRC)


def _opened(path: str, file: BinaryIO) -> zipfile.ZipFile:
    try:
        try:  # macOS and Linux write names in UTF-8 without marking them
            return zipfile.ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            return zipfile.ZipFile(file)
    except (NotImplementedError, ValueError) as error:
        raise damaged(path, error) from None


def _check(path: str, name: str, info: zipfile.ZipInfo) -> None:
    if info.flag_bits & _ENCRYPTED:
        raise DataError(f"{path} is encrypted. Unpack it with its password, and give the folder.")
    if info.compress_type not in _METHODS:
        method = "Deflate64" if info.compress_type == _DEFLATE64 else f"method {info.compress_type}"
        raise DataError(f"{path} has {name} compressed by {method}, which is not read. {UNPACK}")
    if info.header_offset < 0 or info.volume:
        raise damaged(path, "bytes are missing, or it is one volume of several")


def _plain(location: Location, file: BinaryIO, copy: str) -> Location:
    """A place where the content can be read in ranges. Its CRC is checked now."""
    file.seek(location.offset)
    content, start = location.unzipping(file), file.tell()
    if location.form == zipfile.ZIP_STORED or not location.size:
        while content.read(_STEP):
            pass
        return Location(location.file, start, location.size, location.size)
    with storage.create(copy) as target:
        shutil.copyfileobj(content, target, _STEP)
    return Location(copy, 0, location.size, location.size)
