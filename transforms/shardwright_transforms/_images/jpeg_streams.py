"""Take a flawed JPEG apart, and put it together again without the harmless flaws.

libjpeg reports only its first warning. Until spare bytes and odd metadata are gone, their
warnings hide the ones about lost data.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from . import jpeg_segments as markers
from . import rejects
from .jpeg_segments import Header

_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_PADDING = bytes(range(0x5A, 0x7A))


class Part(NamedTuple):
    marker: int
    content: bytes
    # After a scan header: the coded data, cut at its restart markers.
    intervals: list[bytes]


def essential_parts(data: bytes, header: Header) -> list[Part]:
    """The segments that decide the pixels, without what lies between them."""
    parts = []
    for (marker, start, end), (following, after, _) in pairwise(markers.segments(data)):
        content, intervals = data[start:end], []
        if marker == markers.JFIF and content.startswith(b"JFIF\0"):
            content = b"JFIF\0\1\1" + content[7:]  # an unknown version draws a warning
        elif marker >= markers.JFIF and marker != markers.ADOBE:
            continue
        elif marker == markers.SCAN:
            if header.process in markers.SEQUENTIAL:
                content = content[:-3] + b"\0\x3f\0"  # unused here, and some phones write zeros
            intervals = _intervals(data[end : after - (2 if following == markers.END else 4)])
        parts.append(Part(marker, content, intervals))
    return parts


def join(parts: list[Part], padded: bool = False) -> bytes:
    """The parts as a file. Padding changes its pixels only if the decoder runs out of data."""
    pieces = [b"\xff\xd8"]
    for marker, content, intervals in parts:
        pieces += [bytes([0xFF, marker]), (len(content) + 2).to_bytes(2), content]
        for number, interval in enumerate(intervals):
            if number:
                pieces.append(bytes([0xFF, 0xD0 + (number - 1) % 8]))
            pieces += [interval, _PADDING if padded else b""]
    return b"".join([*pieces, b"\xff\xd9"])


def without_filler(parts: list[Part]) -> list[Part]:
    """Drop runs of one byte from the end of the coded data, where cameras pad to a block size."""
    return [part._replace(intervals=list(map(_trim, part.intervals))) for part in parts]


def _trim(interval: bytes) -> bytes:
    if not interval.endswith((b"\0", interval[-1:] * 4)):
        return interval
    trimmed = interval.rstrip(interval[-1:])
    return trimmed + b"\0" if trimmed.endswith(b"\xff") else trimmed  # that zero was stuffing


def _intervals(coded: bytes) -> list[bytes]:
    pieces = _RESTART.split(coded)
    if any(marker[0] != 0xD0 + number % 8 for number, marker in enumerate(pieces[1::2])):
        raise rejects.corrupt("jpeg", "a restart marker is missing")
    return [interval.rstrip(b"\xff") for interval in pieces[::2]]
