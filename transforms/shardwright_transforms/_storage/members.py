"""The bytes of one member of an archive, given where they are. It takes one ranged read."""

import io
import lzma
import re
import struct
import zipfile
import zlib
from typing import Any, BinaryIO, NamedTuple

from .. import _storage as storage
from .._errors import BadInput, DataError
from .streams import Reader

# Values of `Location.form`. Any other is the number of a zip compression method.
PLAIN, TAR = -1, -2
TAR_HEADER_BYTES = 512
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError)

_ZIP_HEADER = struct.Struct("<4s22xHH")
_AS_PATH = re.compile(r"(.*)::@([-0-9,]+)", re.DOTALL)


class Location(NamedTuple):
    file: str
    offset: int  # of the member's header, unless the form is PLAIN
    length: int  # in the file, with that header
    size: int  # once unpacked
    form: int = PLAIN
    checksum: int = 0  # of a zip member's content, or of a tar member's header

    @classmethod
    def parse(cls, path: str) -> "Location | None":
        match = _AS_PATH.fullmatch(path)
        return cls(match[1], *map(int, match[2].split(","))) if match else None

    def as_path(self) -> str:
        """A path that `storage.read` can read in any process, without the archive's index."""
        return f"{self.file}::@{','.join(map(str, self[1:]))}"

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        stop = self.size if length is None else min(self.size, offset + length)
        if offset >= stop:
            return b""
        if self.form >= 0:
            return self._unzip(stop)[offset:]
        if self.form == TAR and not offset:
            data = self._range(0, TAR_HEADER_BYTES + stop)
            stored = data[148:156].strip(b" \0").lstrip(b"0")
            if stored != b"%o" % self.checksum:
                raise self._changed()
            return data[TAR_HEADER_BYTES:]
        return self._range(self.length - self.size + offset, stop - offset)

    def open(self) -> BinaryIO:
        if self.form >= 0:
            return io.BytesIO(self.read())
        return io.BufferedReader(Reader(self.file, self.size, lambda a, b: self.read(a, b - a)))

    def unzipping(self, file: Any) -> zipfile.ZipExtFile:
        """The content, from a stream that is at the member's header. It checks the CRC."""
        sign, *lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        if sign != b"PK\3\4":
            raise zipfile.BadZipFile("a member has no header")
        file.read(sum(lengths))
        info = zipfile.ZipInfo("the member")
        info.compress_type, info.CRC, info.file_size = self.form, self.checksum, self.size
        info.compress_size = self.length - _ZIP_HEADER.size - sum(lengths)
        return zipfile.ZipExtFile(file, "r", info)

    def _unzip(self, count: int) -> bytes:
        packed = io.BytesIO(self._range(0, self.length))
        try:
            return self.unzipping(packed).read(count)
        except (*DAMAGE, OSError) as error:
            detail = f"{self.file} is damaged ({error}); copy or download it again"
            raise BadInput("unreadable", detail) from None

    def _range(self, start: int, length: int) -> bytes:
        try:
            data = storage.read(self.file, self.offset + start, length)
        except FileNotFoundError:
            raise self._changed() from None
        if len(data) < length:
            raise self._changed()
        return data

    def _changed(self) -> DataError:
        return DataError(f"{self.file} changed while it was being read. Run the command again.")
