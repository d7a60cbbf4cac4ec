"""Read the TIFF layouts that scientific tools write and Pillow has no mode for.

These are arrays more than pictures: doubles, floats in colour, 16-bit grey with alpha.
"""

import zlib
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base as Tag

from . import rejects

SEPARATE_PLANES = 2
_UNCOMPRESSED, _DEFLATE = 1, (8, 32946)
_NUMBERS = {1: "u", 2: "i", 3: "f"}
_NO_PREDICTOR, _DIFFERENCES = 1, 2
_COLOUR_SAMPLES = {0: 1, 1: 1, 2: 3}  # by photometric interpretation: grey, grey, RGB
_STRAIGHT_ALPHA = 2


def read(data: bytes, tags: Mapping[int, Any]) -> NDArray[Any]:
    """Height x width x samples, in the file's own number type."""
    dtype, samples = _layout(data, tags)
    height, width = tags[Tag.ImageLength], tags[Tag.ImageWidth]
    rows = tags.get(Tag.TileLength) or min(tags.get(Tag.RowsPerStrip, height), height)
    columns = tags.get(Tag.TileWidth, width)
    together = 1 if tags.get(Tag.PlanarConfiguration) == SEPARATE_PLANES else samples
    starts = range(0, samples, together), range(0, height, rows), range(0, width, columns)
    spans = blocks(tags)
    if len(spans) < len(starts[0]) * len(starts[1]) * len(starts[2]):
        raise rejects.data_missing("tiff")

    result = np.empty((height, width, samples), dtype.newbyteorder("="))
    for (plane, top, left), (start, length) in zip(product(*starts), spans, strict=False):
        shape = (min(rows, height - top), columns, together)
        row_bytes = columns * together * dtype.itemsize
        content = data[start : start + length]
        if tags.get(Tag.Compression) in _DEFLATE:
            # One byte more than a block holds, so that zlib reaches its checksum.
            content = zlib.decompressobj().decompress(content, rows * row_bytes + 1)
        if len(content) < shape[0] * row_bytes:
            raise rejects.data_missing("tiff")
        block: NDArray[Any] = np.ndarray(shape, dtype, content)
        if tags.get(Tag.Predictor) == _DIFFERENCES:
            block = block.cumsum(axis=1, dtype=result.dtype)
        target = result[top : top + rows, left : left + columns, plane : plane + together]
        target[:] = block[:, : target.shape[1]]
    return result


def blocks(tags: Mapping[int, Any]) -> list[tuple[int, int]]:
    """The offset and length of each strip or tile."""
    offsets = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
    return list(zip(offsets, lengths, strict=False))


def _layout(data: bytes, tags: Mapping[int, Any]) -> tuple[np.dtype[Any], int]:
    depths, samples = set(tags.get(Tag.BitsPerSample, (1,))), tags.get(Tag.SamplesPerPixel, 1)
    number = _NUMBERS.get(tags.get(Tag.SampleFormat, (1,))[0])
    bits = max(depths)
    colours = _COLOUR_SAMPLES.get(tags.get(Tag.PhotometricInterpretation, 1))
    if colours is None:
        raise rejects.unsupported("tiff", f"this colour model at {bits} bits")
    if samples != colours + (tags.get(Tag.ExtraSamples) == (_STRAIGHT_ALPHA,)):
        raise rejects.unsupported("tiff", f"{samples} bands of {bits} bits")
    if number is None or len(depths) > 1 or bits not in (8, 16, 32, 64):
        raise rejects.unsupported("tiff", f"this kind of {bits}-bit sample")
    predictors = (_NO_PREDICTOR,) if number == "f" else (_NO_PREDICTOR, _DIFFERENCES)
    if (
        tags.get(Tag.Compression, _UNCOMPRESSED) not in (_UNCOMPRESSED, *_DEFLATE)
        or tags.get(Tag.Predictor, _NO_PREDICTOR) not in predictors
    ):
        raise rejects.unsupported("tiff", f"{samples}x{bits}-bit pixels in this compression")
    return np.dtype(f"{'<' if data[:2] == b'II' else '>'}{number}{bits // 8}"), samples
