"""Many ranges of one file, in few reads."""

import numpy as np
from numpy.typing import NDArray

from .. import _storage as storage

# Reading across a gap this wide costs less than another request.
_LOCAL_GAP = 1 << 12
_REMOTE_GAP = 1 << 18
_WIDEST_GAP = 1 << 16  # for long ranges


def read_spans(
    path: str, offsets: NDArray[np.int64], lengths: NDArray[np.int64]
) -> list[memoryview]:
    """The bytes of each range, in the order given. One that passes the file's end is short."""
    if not len(offsets):
        return []
    reads, which, starts = read_around(path, offsets, lengths)
    places = zip(which.tolist(), starts.tolist(), lengths.tolist(), strict=True)
    return [reads[number][start : start + length] for number, start, length in places]


def read_around(
    path: str, offsets: NDArray[np.int64], lengths: NDArray[np.int64]
) -> tuple[list[memoryview], NDArray[np.int64], NDArray[np.int64]]:
    """Stretches of the file that hold the ranges, and for each range its stretch and start."""
    order = np.argsort(offsets, kind="stable")
    starts, stops = offsets[order], np.maximum.accumulate((offsets + lengths)[order])
    gap = _REMOTE_GAP if storage.is_remote(path) else _LOCAL_GAP
    gap = max(gap, min(2 * int(lengths.mean()), _WIDEST_GAP))  # at most triples what is read
    opens = np.append(True, starts[1:] > stops[:-1] + gap)
    begins, ends = starts[opens], stops[np.append(opens[1:], True)]

    def read(bounds: tuple[int, int]) -> memoryview:
        return memoryview(storage.read(path, bounds[0], bounds[1] - bounds[0]))

    bounds = zip(begins.tolist(), ends.tolist(), strict=True)
    reads = list(storage.overlapped(read, bounds, near=path))
    which = np.searchsorted(begins, offsets, side="right") - 1
    return reads, which, offsets - begins[which]
