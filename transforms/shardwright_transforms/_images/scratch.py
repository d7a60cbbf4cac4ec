"""The memory that each thread decodes into.

A fresh buffer for every photo comes straight from the kernel, at a page fault every 4 KB.
"""

import threading

import numpy as np
from PIL import Image

from .picture import Pixels

# Larger images get memory of their own, so that one panorama is not held for the whole job.
_LARGEST = 16 << 20
_MOST_VIEWS = 256

_thread = threading.local()


def borrow(size: int) -> Pixels:
    """At least `size` uninitialised bytes, valid until this thread borrows again."""
    if size > _LARGEST:
        return np.empty(size, np.uint8)
    if len(getattr(_thread, "buffer", ())) < size:
        _thread.buffer = np.empty(min(2 * size, _LARGEST), np.uint8)
        reuse("decoded", _thread.buffer)
    buffer: Pixels = _thread.buffer
    return buffer


def reuse(purpose: str, memory: Pixels) -> None:
    """Say that this thread fills `memory` again and again, so that its views are worth keeping."""
    _thread.homes = getattr(_thread, "homes", {}) | {purpose: memory}
    _thread.views = {_address(home): {} for home in _thread.homes.values()}


def view(pixels: Pixels, mode: str) -> Image.Image:
    """Contiguous pixels as a Pillow image, without a copy."""
    kept: dict[object, Image.Image] = getattr(_thread, "views", {}).get(_address(pixels), {})
    key = pixels.shape, mode
    if key not in kept:
        if len(kept) >= _MOST_VIEWS:
            kept.clear()
        kept[key] = Image.frombuffer(
            mode, (pixels.shape[1], pixels.shape[0]), pixels, "raw", mode, 0, 1
        )
    return kept[key]


def _address(pixels: Pixels) -> int:
    return int(pixels.__array_interface__["data"][0])
