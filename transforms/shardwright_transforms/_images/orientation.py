"""EXIF orientation: read the tag, and turn pixels upright."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TAG = 0x0112
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}

# Each orientation is undone by flipping stored rows and columns, then perhaps swapping the axes.
FLIPS_ROWS = frozenset({3, 4, 6, 7})
FLIPS_COLUMNS = frozenset({2, 3, 7, 8})
SWAPS_AXES = frozenset({5, 6, 7, 8})


def read_orientation(exif: bytes) -> int:
    """The orientation, 1 to 8. Broken metadata gives 1, as it does in image viewers."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif[:2] == b"II" else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == _TAG and kind in _INTEGER_TYPES:
                value: int = struct.unpack_from(order + _INTEGER_TYPES[kind], exif, entry + 8)[0]
                return value if 1 <= value <= 8 else 1
    except struct.error:
        return 1
    return 1


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation == 1:
        return pixels
    # Moving whole pixels is several times faster than moving their bytes.
    whole = np.ascontiguousarray(pixels).view(
        np.uint32 if pixels[0, 0].nbytes == 4 else pixels.dtype
    )
    if orientation in FLIPS_ROWS:
        whole = whole[::-1]
    if orientation in FLIPS_COLUMNS:
        whole = whole[:, ::-1]
    if orientation in SWAPS_AXES:
        whole = whole.swapaxes(0, 1)
    return whole.copy().view(pixels.dtype)
