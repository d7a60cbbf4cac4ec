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

_PACKED: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook"}
_HIGH = bytes(range(128, 256))
_SEQUENCE = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
)


class Text:
    """While `offset` is not None, the blocks are the file's own bytes from there on."""

    def __init__(self, path: str, encoding: str | None, block_bytes: int) -> None:
        self.path = path
        self.offset: int | None = 0
        self.guessed = False  # to be Windows-1252
        self._encoding = encoding
        self._block_bytes = block_bytes

    def __iter__(self) -> Iterator[bytes]:
        decoder = None
        for number, block in enumerate(self._blocks()):
            if not number:
                block = self._start(block)
            # ASCII reads the same either way, so the first other byte decides.
            if self._encoding is None and not block.isascii():
                self._encoding = self._guess(block)
            if self._encoding in (None, "utf-8"):
                yield block
                continue
            assert self._encoding is not None
            self.offset = None
            decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
            try:
                block = decoder.decode(block, final=not block).encode()
            except UnicodeError as error:
                raise DataError(
                    f"{self.path} is not {self._encoding} text throughout, or is cut off "
                    f"({getattr(error, 'reason', error)}). Name its encoding with --text-encoding."
                ) from None
            yield block

    def _blocks(self) -> Iterator[bytes]:
        """The last block is empty."""
        with ExitStack() as stack:
            file = stack.enter_context(storage.open_read(self.path))
            head = file.read(8)
            file.seek(0)
            packed = next((opens for sign, opens in _PACKED.items() if head.startswith(sign)), None)
            if packed:
                self.offset, file = None, stack.enter_context(packed(file))
            try:
                while block := file.read(self._block_bytes):
                    yield block
            except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
                if not packed or getattr(error, "errno", None):
                    raise
                raise DataError(
                    f"{self.path} is cut off or damaged ({error}). Copy or download it again."
                ) from None
        yield b""

    def _start(self, block: bytes) -> bytes:
        for sign, what in _NOT_TEXT.items():
            if block.startswith(sign):
                raise DataError(f"{self.path} is {what}, not text. Unpack it, or save it as CSV.")
        marked = next((name for mark, name in _MARKS.items() if block.startswith(mark)), None)
        self._encoding = marked or self._encoding
        if self._encoding is None:
            even, odd = (block[start:400:2] for start in (0, 1))
            if max(even.count(0), odd.count(0)) > len(even) / 2 > min(even.count(0), odd.count(0)):
                self._encoding = "utf-16-be" if even.count(0) > odd.count(0) else "utf-16-le"
            elif len(re.findall(rb"[\0-\x08]", block[:1000])) > 20:
                raise DataError(f"{self.path} is not a text file. Check that it is a table.")
        if marked == "utf-8":
            self.offset = None if self.offset is None else len(codecs.BOM_UTF8)
            return block[len(codecs.BOM_UTF8) :]
        return block

    def _guess(self, block: bytes) -> str:
        # A block may end within a character.
        block = block.rstrip(_HIGH) if len(block) >= self._block_bytes else block
        if is_utf8(block):
            return "utf-8"
        high = len(block) - len(block.translate(None, _HIGH))
        if 2 * sum(map(len, _SEQUENCE.findall(block))) >= high:
            return "utf-8"  # with damage, which makes rejects of the rows it is in
        # Western text has its accents among plain letters. Other scripts have whole words of them.
        in_words = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", block)))
        if in_words > high / 4 or re.search(rb"[\x81\x8d\x8f\x90\x9d]", block):
            raise DataError(
                f"{self.path} is neither UTF-8 nor Windows-1252 text. Name its encoding, as in "
                "--text-encoding cp1251, gbk or shift_jis, or save it as UTF-8."
            )
        self.guessed = True
        return "cp1252"


def is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    try:
        pa.array([data], pa.large_binary()).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def mended(data: bytes) -> tuple[bytes, list[int]]:
    """Valid UTF-8 with the same lines, and which of them, from 0, had to be changed."""
    if is_utf8(data):
        return data, []
    lines = data.splitlines(keepends=True)
    valid = [line.decode(errors="replace").encode() for line in lines]
    return b"".join(valid), [n for n, line in enumerate(lines) if line != valid[n]]
