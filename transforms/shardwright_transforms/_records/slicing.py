"""A buffer's values one by one, for a hash function that takes one at a time."""

import io
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

# Below this mean size, copying a value costs less than a step of Python does.
SMALL_VALUE_BYTES = 2048


def slices(buffer: bytes | memoryview, offsets: NDArray[np.int64]) -> Iterator[bytes | memoryview]:
    """The bytes between each two neighbouring offsets, which ascend."""
    view, count = memoryview(buffer), len(offsets) - 1
    if count > 0 and offsets[-1] - offsets[0] < SMALL_VALUE_BYTES * count:
        return map(io.BytesIO(view[offsets[0] : offsets[-1]]).read, np.diff(offsets).tolist())
    bounds = offsets.tolist()
    return map(view.__getitem__, map(slice, bounds, bounds[1:]))
