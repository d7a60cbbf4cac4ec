"""Read PGM and PPM. Pillow stretches their values to its own range, so it reads only PBM."""

import re

import numpy as np

from . import budget, rejects
from .picture import Samples

BITMAPS = (b"P1", b"P4")
_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_HEADER = re.compile(rb"P([2356])" + 3 * _NUMBER + rb"(?:#[^\r\n]*+)?\s")


def read(data: bytes, max_pixels: int) -> Samples:
    header = _HEADER.match(data)
    if header is None:
        raise rejects.corrupt("ppm", "its header is not complete")
    form, width, height, white = map(int, header.groups())
    if not 0 < white < 65536:
        raise rejects.corrupt("ppm", f"its header gives {white} as the greatest value")
    budget.admit("ppm", height, width, max_pixels)
    bands, dtype = 3 if form in (3, 6) else 1, np.dtype(">u2" if white > 255 else "u1")
    count = height * width * bands
    if form in (5, 6):
        present = (len(data) - header.end()) // dtype.itemsize
        values = np.frombuffer(data, dtype, min(count, present), header.end())
    else:
        words = re.sub(rb"#[^\r\n]*", b"", data[header.end() :]).split(maxsplit=count)[:count]
        if not all(word.isdigit() and len(word) < 10 for word in words):
            raise rejects.undecodable("ppm")
        values = np.fromiter(map(int, words), np.int64, len(words))
    if len(values) < count:
        raise rejects.truncated("ppm")
    if values.max() > white:
        raise rejects.corrupt("ppm", f"it has values above {white}, the greatest that it declares")
    pixels = values.astype(dtype.newbyteorder("=")).reshape(height, width, bands)
    return Samples(pixels, full_range=(0, white), is_rgb=bands == 3)
