"""Checks on the containers of WebP, AVIF and HEIC, whose decoders do not say what went wrong."""

import re

from . import rejects

_IMAGE_SIZE = re.compile(rb"\0\0\0\x14ispe\0\0\0\0(....)(....)", re.DOTALL)


def check_riff(data: bytes) -> None:
    if 8 + int.from_bytes(data[4:8], "little") > len(data):
        raise rejects.truncated("webp")


def check_boxes(data: bytes, kind: str, max_pixels: int) -> None:
    start = 0
    while start + 8 <= len(data):
        size, name = int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        if size == 1:
            size = int.from_bytes(data[start + 8 : start + 16])
        if size < 8:
            return  # the box runs to the end of the file
        # Anything else may be a trailer that a phone appended.
        if start + size > len(data) and name in (b"ftyp", b"meta", b"moov", b"mdat"):
            raise rejects.truncated(kind)
        if name == b"meta":
            for width, height in _IMAGE_SIZE.findall(data, start, start + size):
                rejects.check_size(kind, int.from_bytes(height), int.from_bytes(width), max_pixels)
        start += size
