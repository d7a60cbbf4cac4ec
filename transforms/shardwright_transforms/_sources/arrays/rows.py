"""Read ranges of an array's rows in bounded memory.

Files are not memory-mapped, because mapped pages count towards a worker's memory.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _storage as storage
from ..._errors import BadInput
from .files import Array, ArrayPath, check_end, opened, read_exactly, reading

# A Fortran-ordered array is read in windows of rows. Each costs a pass over the file, so they are
# large.
_WINDOW_BYTES = 128 << 20
_SLAB_BYTES = 8 << 20
_GAP_BYTES = 16 << 10


def read_rows(array: Array, start: int, stop: int) -> bytes:
    """The bytes of some rows of an addressable array."""
    assert array.offset is not None
    length = (stop - start) * array.row_bytes
    with reading(array.place):
        data = storage.read(array.place.path, array.offset + start * array.row_bytes, length)
    if len(data) < length:
        raise changed(array.place.path)
    return data


def changed(path: str) -> BadInput:
    return BadInput("changed", f"{path} changed during the build; build again once it is complete")


def stream_rows(array: Array, bounds: Sequence[int]) -> Iterator[Any]:
    """Yield the bytes of each range of rows in C order, for an array that is not addressable."""
    if array.fortran:
        yield from _transposed(array, bounds)
        return
    with opened(array.place) as file:
        file.seek(array.start)
        for start, stop in pairwise(bounds):
            data = read_exactly(file, (stop - start) * array.row_bytes, array)
            if stop == bounds[-1]:
                check_end(file, array)
            yield data


def verify(array: Array) -> None:
    """Verify an .npz member's checksum, which reading its bytes by offset would skip."""
    if array.place.member:
        with opened(array.place) as file:
            check_end(file, array)


def _transposed(array: Array, bounds: Sequence[int]) -> Iterator[Any]:
    if array.offset is None:
        with opened(array.place) as file:
            check_end(file, array)
    first, last, window = 0, 0, np.empty(0)
    for start, stop in pairwise(bounds):
        if stop > last or not start:
            del window
            first = start
            last = min(array.shape[0], max(stop, start + _WINDOW_BYTES // array.row_bytes))
            window = _window(array, first, last)
        yield window[start - first : stop - first].tobytes()


def _window(array: Array, first: int, last: int) -> NDArray[Any]:
    """Read some rows of a Fortran-ordered array.

    The file has the first value of every row, then the second of every row, and so on.
    """
    rows, size = array.shape[0], array.dtype.itemsize
    lines = np.empty((math.prod(array.shape[1:]), last - first), array.dtype)
    gap = (rows - (last - first)) * size
    together = max(1, _SLAB_BYTES // (rows * size)) if gap <= _GAP_BYTES else 1
    place = array.place if array.offset is None else ArrayPath(array.place.path)
    origin = array.start if array.offset is None else array.offset
    with opened(place) as file:
        for line in range(0, len(lines), together):
            some = lines[line : line + together]
            file.seek(origin + (line * rows + first) * size)
            data = read_exactly(file, len(some) * rows * size - gap, array)
            some[...] = np.ndarray(some.shape, array.dtype, data, strides=(rows * size, size))
    return lines.reshape(*array.shape[:0:-1], last - first).T
