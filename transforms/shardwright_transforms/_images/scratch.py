"""The memory that each thread decodes into.

A fresh buffer for every photo comes straight from the kernel, at a page fault every 4 KB.
"""

import threading

import numpy as np

from .picture import Pixels

# Larger images get memory of their own, so that one panorama is not held for the whole job.
_LARGEST = 16 << 20

_thread = threading.local()


def borrow(size: int) -> Pixels:
    """At least `size` uninitialised bytes, valid until this thread borrows again."""
    if size > _LARGEST:
        return np.empty(size, np.uint8)
    if len(getattr(_thread, "buffer", ())) < size:
        _thread.buffer = np.empty(min(2 * size, _LARGEST), np.uint8)
    buffer: Pixels = _thread.buffer
    return buffer
