"""A text file as blocks of UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError
from ..._model.text_encodings import TextEncoding, detect_encoding

_PACKED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook"}
_MAX_OVERRUN = 1 << 16


class Text:
    """Iterates over a text file's blocks, as UTF-8.

    `offset` is where the blocks start in the file, or None once they differ from its own bytes.
    """

    def __init__(self, path: str, encoding: str | None, block_bytes: int) -> None:
        self.path = path
        self.offset: int | None = 0
        self.encoding = TextEncoding(encoding) if encoding else None
        self._block_bytes = block_bytes + -block_bytes % 4

    def __iter__(self) -> Iterator[bytes]:
        for number, block in enumerate(self._decoded()):
            if not number and block.startswith(codecs.BOM_UTF8):
                self.offset = None if self.offset is None else len(codecs.BOM_UTF8)
                block = block.removeprefix(codecs.BOM_UTF8)
            if not number and len(re.findall(rb"[\0-\x08]", block[:1000])) > 20:
                raise DataError(
                    f"{self.path} is not a text file. Check that it is a table, and if so name "
                    "its encoding with --text-encoding."
                )
            yield block

    def _decoded(self) -> Iterator[bytes]:
        decoder = None
        for number, block in enumerate(self._blocks()):
            if not number:
                self._refuse_archives(block)
            if not number or not self.encoding:
                self._settle_encoding(block)
            if not self.encoding or codecs.lookup(self.encoding.name).name == "utf-8":
                yield block
                continue
            self.offset = None
            decoder = decoder or codecs.getincrementaldecoder(self.encoding.name)()
            try:
                block = decoder.decode(block, final=not block).encode()
            except UnicodeError as error:
                raise DataError(
                    f"{self.path} is not {self.encoding.name} text throughout, or is cut off "
                    f"({getattr(error, 'reason', error)}). Name its encoding with --text-encoding."
                ) from None
            yield block

    def _settle_encoding(self, block: bytes) -> None:
        """A byte order mark overrides --text-encoding. An ASCII block leaves the choice open."""
        found = detect_encoding(block)
        if self.encoding and not (found and found.has_bom):
            return
        if found is None:
            raise DataError(
                f"{self.path} does not read as UTF-8, UTF-16 or Windows-1252 text. Name its "
                "encoding, as in --text-encoding cp1252, cp1251, gbk or shift_jis. If it is "
                "damaged or cut off, --text-encoding utf-8 or utf-16 shows where."
            )
        self.encoding = None if found.name == "ascii" else found

    def _blocks(self) -> Iterator[bytes]:
        """The file's decompressed bytes in blocks, the last of which is empty."""
        with ExitStack() as stack:
            file = stack.enter_context(storage.open_read(self.path))
            head = file.read(8)
            file.seek(0)
            packed = next((opens for sign, opens in _PACKED.items() if head.startswith(sign)), None)
            if packed:
                self.offset, file = None, stack.enter_context(packed(file))
            try:
                while block := file.read(self._block_bytes):
                    yield block + _rest_of_character(block, file)
            except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
                if not packed or getattr(error, "errno", None):
                    raise
                raise DataError(
                    f"{self.path} is cut off or damaged ({error}). Copy or download it again."
                ) from None
        yield b""

    def _refuse_archives(self, block: bytes) -> None:
        for sign, what in _NOT_TEXT.items():
            if block.startswith(sign):
                raise DataError(f"{self.path} is {what}, not text. Unpack it, or save it as CSV.")


def _rest_of_character(block: bytes, file: Any) -> bytes:
    """The bytes to add so that a block does not end inside a UTF-8 or UTF-16 character."""
    rest, last = bytearray(), block
    while not last[-2:].isascii() and len(rest) < _MAX_OVERRUN:
        last = file.read(4)
        rest += last
    return bytes(rest)


def _is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    try:
        pa.array([data], pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def repair_utf8(data: bytes) -> tuple[bytes, list[int]]:
    """Replace invalid UTF-8. Also return the lines, from 0, that were changed."""
    if _is_utf8(data):
        return data, []
    lines = data.splitlines(keepends=True)
    valid = [line.decode(errors="replace").encode() for line in lines]
    return b"".join(valid), [n for n, line in enumerate(lines) if line != valid[n]]
