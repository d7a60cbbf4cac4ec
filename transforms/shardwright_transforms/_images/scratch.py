"""Pixel buffers that each thread reuses.

A fresh buffer for every image comes straight from the kernel, page by page, and that cost a
fifth of the time of converting a photo.
"""

import threading
from typing import Literal

import numpy as np

from .picture import Pixels

# Larger images get memory of their own, so that one panorama is not held for the whole job.
_LARGEST = 16 << 20

_thread = threading.local()


def borrow(purpose: Literal["decoded", "resized"], shape: tuple[int, int, int]) -> Pixels:
    """Uninitialised pixels, valid until this thread borrows again for the same purpose."""
    size = shape[0] * shape[1] * shape[2]
    if size > _LARGEST:
        return np.empty(shape, np.uint8)
    buffer: Pixels | None = getattr(_thread, purpose, None)
    if buffer is None or len(buffer) < size:
        buffer = np.empty(1 << size.bit_length(), np.uint8)
        setattr(_thread, purpose, buffer)
    return buffer[:size].reshape(shape)
