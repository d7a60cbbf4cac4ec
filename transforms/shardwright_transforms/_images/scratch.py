"""The memory that each thread decodes into.

A fresh buffer for every photo comes straight from the kernel, at a page fault every 4 KB.
"""

import threading

import numpy as np
import PIL
from PIL import Image

from .picture import Pixels

# Larger images get memory of their own, so that one panorama is not held for the whole job.
LARGEST = 16 << 20
# The releases whose inner workings are tested. With any other, slower ways give the same bytes.
KNOWN_PILLOW = PIL.__version__.split(".")[0] in ("12", "13")

_thread = threading.local()


def borrow(size: int) -> Pixels:
    """At least `size` uninitialised bytes, valid until this thread borrows again."""
    if size > LARGEST:
        return np.empty(size, np.uint8)
    if len(getattr(_thread, "buffer", ())) < size:
        _thread.buffer = np.empty(min(2 * size, LARGEST), np.uint8)
    buffer: Pixels = _thread.buffer
    return buffer


def view(pixels: Pixels, mode: str) -> Image.Image:
    """Contiguous pixels as a Pillow image, without a copy."""
    return Image.frombuffer(mode, (pixels.shape[1], pixels.shape[0]), pixels, "raw", mode, 0, 1)
