"""Encode PNG. Pillow is slow at it, and holds the GIL for as long as it compresses."""

import struct
import zlib
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from .picture import Pixels

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PAETH = 4
# Rows are filtered about this many bytes at a time, to keep the temporaries in the cache.
_BAND_BYTES = 1 << 15
# Kornia's encoder has one fixed Huffman table, made for photos. That is four times as fast as zlib,
# and 6% larger. On thumbnails, and on drawings that shrink to less than this share, it wastes more.
_FIXED_TABLE_BYTES = range(1 << 14, 1 << 24)  # it also holds the GIL, and a copy of the pixels
_FIXED_TABLE_LEAST_SHARE = 0.4


def encode(pixels: NDArray[Any]) -> bytes:
    """From uint8 or uint16. The bytes depend on the pixels alone, and not on the processor."""
    if pixels.dtype == np.uint8 and pixels.nbytes in _FIXED_TABLE_BYTES:
        from kornia_rs import image

        file = image.Image(np.ascontiguousarray(pixels)).encode("png", compress_level=1)
        if len(file) >= _FIXED_TABLE_LEAST_SHARE * pixels.nbytes:
            return file
    return encode_by_zlib(pixels)


def encode_by_zlib(pixels: NDArray[Any]) -> bytes:
    height, width, channels = pixels.shape
    size = pixels.itemsize
    rows = np.ascontiguousarray(pixels, f">u{size}").view(np.uint8).reshape(height, -1)
    # After filtering there is little to find but runs, and not searching is several times faster.
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    step = max(1, _BAND_BYTES // rows.shape[1])
    pieces = [
        deflater.compress(_filtered(rows, top, step, channels * size).data)
        for top in range(0, height, step)
    ]
    return file_of(height, width, 8 * size, channels, b"".join([*pieces, deflater.flush()]))


def encode_flat(ids: NDArray[np.uint8]) -> bytes:
    """A grey file of a mask, height x width. Its long runs need no filter, which is slow."""
    rows = np.zeros((len(ids), ids.shape[1] + 1), np.uint8)
    rows[:, 1:] = ids
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    return file_of(len(ids), ids.shape[1], 8, 1, deflater.compress(rows.data) + deflater.flush())


def file_of(
    height: int, width: int, bits: int, channels: int, compressed: bytes | bytearray
) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, bits, _COLOUR_TYPES[channels], 0, 0, 0)
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            *_chunk(b"IHDR", header),
            *_chunk(b"IDAT", compressed),
            *_chunk(b"IEND", b""),
        ]
    )


def _filtered(rows: Pixels, top: int, count: int, channels: int) -> Pixels:
    """Each byte less the neighbour that Paeth's rule picks, after a byte that names the rule."""
    band = rows[top : top + count]
    framed = np.zeros((len(band) + 1, band.shape[1] + channels), np.int16)
    framed[1:, channels:] = band
    if top:
        framed[0, channels:] = rows[top - 1]
    corner = framed[:-1, :-channels]
    left, above = framed[1:, :-channels] - corner, framed[:-1, channels:] - corner
    left_error, above_error, corner_error = abs(above), abs(left), abs(left + above)
    take_left = left_error <= np.minimum(above_error, corner_error)
    take_above = (above_error <= corner_error) & ~take_left
    result = np.empty((len(band), band.shape[1] + 1), np.uint8)
    result[:, 0] = _PAETH
    result[:, 1:] = framed[1:, channels:] - corner - left * take_left - above * take_above
    return result


def _chunk(name: bytes, content: bytes | bytearray) -> tuple[bytes | bytearray, ...]:
    return len(content).to_bytes(4), name, content, crc32(content, crc32(name)).to_bytes(4)


def crc32(data: bytes | bytearray | memoryview, start: int = 0) -> int:
    """libdeflate's is eight times as fast, but lets go of the GIL even for a few bytes."""
    return zlib.crc32(data, start) if len(data) < 4096 else imagecodecs.deflate_crc32(data, start)
