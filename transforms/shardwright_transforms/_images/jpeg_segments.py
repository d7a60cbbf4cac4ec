"""The structure of a JPEG file: marker segments, each scan followed by its coded data."""

import re
import struct
from collections.abc import Container, Iterator
from typing import NamedTuple

from . import rejects
from .orientation import read_orientation

SEQUENTIAL, PROGRESSIVE, LOSSLESS, ARITHMETIC = (0xC0, 0xC1), 0xC2, 0xC3, (0xC9, 0xCA)
HUFFMAN_TABLES, END, SCAN, RESTART_INTERVAL = 0xC4, 0xD9, 0xDA, 0xDD
JFIF, EXIF, ICC, ADOBE = 0xE0, 0xE1, 0xE2, 0xEE
FRAMES = frozenset(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}

# Not a stuffed zero, a restart or a fill byte, all of which belong to the coded data.
_MARKERS = frozenset(range(0x02, 0xFF)) - frozenset(range(0xD0, 0xD9))
_MARKER = re.compile(rb"\xff[%s]" % re.escape(bytes(sorted(_MARKERS))))
_IN_HEADER = FRAMES | {EXIF, ICC, SCAN}
_PROFILE = b"ICC_PROFILE\0"


class Header(NamedTuple):
    process: int
    bits: int
    height: int
    width: int
    components: int
    orientation: int
    has_profile: bool = False


def segments(data: bytes, wanted: Container[int] = range(256)) -> Iterator[tuple[int, int, int]]:
    """The `wanted` segments' markers and the spans of their content, and then the end marker."""
    end, size = 2, len(data)
    while True:
        # Most segments follow the one before directly, and a search costs more than this test.
        if end + 1 < size and data[end] == 0xFF and data[end + 1] in _MARKERS:
            start = end + 2
        elif match := _MARKER.search(data, end):
            start = match.end()
        else:
            break
        marker = data[start - 1]
        if marker == END:
            yield marker, start, start
            return
        if start + 2 > size or (end := start + (data[start] << 8 | data[start + 1])) > size:
            break
        if end < start + 2:
            end = start + 2
        if marker in wanted:
            yield marker, start + 2, end
    if data.endswith(b"\xff\xd9"):
        raise rejects.corrupt("jpeg", "a segment has the wrong length")
    raise rejects.truncated("jpeg")


def read_header(data: bytes) -> Header:
    frame = None
    orientation, has_profile = 0, False
    for marker, start, end in segments(data, _IN_HEADER):
        if marker == SCAN:
            break
        if marker in FRAMES and frame is None and end - start >= 6:
            frame = (marker, *struct.unpack_from(">BHHB", data, start))
        elif marker == EXIF and not orientation and data.startswith(b"Exif\0", start):
            orientation = read_orientation(data[start + 6 : end])
        elif marker == ICC:
            has_profile |= data.startswith(_PROFILE, start)
    if frame is None:
        raise rejects.corrupt("jpeg", "it has no frame header")
    process, bits, height, width, components = frame
    return Header(process, bits, height, width, components, orientation or 1, has_profile)


def read_profile(data: bytes) -> bytes:
    """The ICC profile. Each of its pieces starts with its own number and the count."""
    pieces = []
    for marker, start, end in segments(data, (ICC, SCAN)):
        if marker != ICC:
            break
        if data.startswith(_PROFILE, start):
            pieces.append(data[start + len(_PROFILE) : end])
    return b"".join(piece[2:] for piece in sorted(pieces))
