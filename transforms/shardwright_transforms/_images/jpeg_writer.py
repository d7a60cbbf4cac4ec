"""Encode JPEG with the accurate DCT, outside the GIL.

simplejpeg takes the fast, inexact DCT below quality 96, whatever it is told. Pillow's is accurate,
but Pillow lets go of the GIL only when it writes to a file descriptor. So it gets one, in memory.
"""

import io
import os
import threading
import weakref
from typing import IO

import numpy as np
from PIL import Image

from .._errors import BadInput
from .colour import with_channels
from .jpeg import LONGEST_SIDE
from .picture import Pixels
from .scratch import view

_LARGEST_KEPT = 4 << 20
_thread = threading.local()


def encode(pixels: Pixels, channels: int, quality: int) -> bytes:
    height, width = pixels.shape[:2]
    if max(height, width) > LONGEST_SIDE:
        raise BadInput(
            "too-large",
            f"{height}x{width} pixels do not fit in a JPEG, whose sides end at "
            f"{LONGEST_SIDE:,}; give a size, or use the png encoding",
        )
    mode = "L" if channels == 1 else "RGBX"
    pixels = np.ascontiguousarray(with_channels(pixels, len(mode)))
    image = view(pixels, mode)
    file = _memory_file()
    file.seek(0)
    # The plugin that `image.save` would call, after a search that costs a tenth of the encoding.
    image.encoderinfo = {"quality": quality, "subsampling": "4:4:4" if channels == 1 else "4:2:0"}
    Image.SAVE["JPEG"](image, file, "")
    if isinstance(file, io.BytesIO):
        return file.getvalue()
    encoded = os.pread(file.fileno(), file.tell(), 0)
    if len(encoded) > _LARGEST_KEPT:
        file.truncate(0)
    return encoded


def _memory_file() -> IO[bytes]:
    # A forked child inherits the descriptor, and must not write where its parent does.
    if getattr(_thread, "process", None) != os.getpid():
        try:
            descriptor = os.memfd_create("jpeg")
        except (AttributeError, OSError):  # only Linux has it
            return io.BytesIO()
        _thread.file, _thread.process = io.FileIO(descriptor, "w", closefd=False), os.getpid()
        weakref.finalize(_thread.file, os.close, descriptor)
    file: IO[bytes] = _thread.file
    return file
