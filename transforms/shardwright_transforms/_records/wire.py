"""The two protocol buffer primitives that records are made of."""

import numpy as np
from numpy.typing import NDArray

_LIMITS = np.array([1 << 7 * n for n in range(1, 10)], np.uint64)


def varint(value: int) -> bytes:
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def prefix(field: int, length: int) -> bytes:
    """What comes before `length` bytes of a length-delimited field."""
    return bytes((field << 3 | 2,)) + varint(length)


def varints(values: NDArray[np.uint64]) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """The values' bytes, and how many each takes: None when all take one."""
    width = len(varint(int(values.max(initial=0))))
    if width == 1:
        return values.astype(np.uint8), None
    digits = np.empty((len(values), width), np.uint8)
    used = np.ones((len(values), width), np.bool_)
    sizes = np.ones(len(values), np.uint8)
    for place in range(width):
        digit = (values >> np.uint64(7 * place)).astype(np.uint8) & 0x7F
        if place + 1 < width:
            more = values >= _LIMITS[place]
            used[:, place + 1] = more
            sizes += more
            digit |= more.view(np.uint8) << 7
        digits[:, place] = digit
    return digits[used], sizes


def parse_varints(data: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The values in `data`, which holds whole varints and nothing else."""
    last = data < 0x80
    if last.all():
        return data.astype(np.int64)
    stops = np.flatnonzero(last) + 1
    starts = np.concatenate(([0], stops[:-1]))
    places = np.arange(len(data)) - np.repeat(starts, stops - starts)
    digits = (data & 0x7F).astype(np.uint64) << (7 * places).astype(np.uint64)
    return np.add.reduceat(digits, starts).view(np.int64)
