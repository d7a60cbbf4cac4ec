"""An idx file: two zero bytes, the type, the rank, each axis, and the values, all big-endian."""

import math
import struct

import numpy as np

from ..._errors import BadInput
from ..arrays.files import Array, ArrayPath, located, opened

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def header(path: str) -> Array:
    place = ArrayPath(path)
    with opened(place) as file:
        magic = file.read(4)
        if len(magic) < 4:
            raise EOFError
        if magic[:2] != b"\0\0" or magic[2] not in _DTYPES or not 0 < magic[3] <= 32:
            detail = f"{path} is no idx file: it starts with {magic!r}; download it again"
            raise BadInput("not-an-array", detail)
        shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
        if math.prod(filter(None, shape)) >= 2**60:
            raise BadInput("corrupt", f"{path} claims the shape {shape}; download it again")
        dtype = np.dtype(_DTYPES[magic[2]])
        return located(Array(place, dtype, shape, False, file.tell(), None), file)


def is_idx(path: str) -> bool:
    try:
        header(path)
    except BadInput:
        return False
    return True
