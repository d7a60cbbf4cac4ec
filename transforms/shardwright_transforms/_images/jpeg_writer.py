"""Encode JPEG with the accurate DCT, outside the GIL.

simplejpeg takes the fast, inexact DCT below quality 96, whatever it is told. Pillow's is accurate,
but Pillow lets go of the GIL only when it writes to a file descriptor. So it gets one, in memory.
"""

import io
import os
import threading
import weakref
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import RAWMODE

from .._errors import BadInput
from .colour import with_channels
from .jpeg import LONGEST_SIDE
from .picture import Pixels
from .scratch import KNOWN_PILLOW, view

_LARGEST_KEPT = 4 << 20
_BLOCK_BYTES = 1 << 16
_thread = threading.local()


def encode(pixels: Pixels, channels: int, quality: int) -> bytes:
    height, width = pixels.shape[:2]
    if max(height, width) > LONGEST_SIDE:
        raise BadInput(
            "too-large",
            f"{height}x{width} pixels do not fit in a JPEG, whose sides end at "
            f"{LONGEST_SIDE:,}; give a size, or use the png encoding",
        )
    return Writer(np.ascontiguousarray(with_channels(pixels, 1 if channels == 1 else 4)), quality)()


class Writer:
    """A call that encodes whatever `pixels` then holds. A fourth channel is padding."""

    def __init__(self, pixels: Pixels, quality: int) -> None:
        grey = pixels.shape[2] == 1
        self._image = view(pixels, "L" if grey else "RGBX")
        self._image.encoderinfo = {"quality": quality, "subsampling": "4:4:4" if grey else "4:2:0"}
        self._arguments: tuple[Any, ...] = ()
        self._target = self._image.im, (0, 0, *self._image.size)

    def __call__(self) -> bytes:
        file = _memory_file()
        file.seek(0)
        if self._arguments and isinstance(file, io.FileIO):
            encoder = Image._getencoder(*self._arguments)
            encoder.setimage(*self._target)
            if (status := encoder.encode_to_file(file.fileno(), _BLOCK_BYTES)) < 0:
                raise OSError(f"the JPEG encoder failed with status {status}")
        else:
            # The plugin that `image.save` would call, without the search for it.
            image = self._image
            Image.SAVE["JPEG"](image, file, "")
            if KNOWN_PILLOW:  # what the plugin has worked out is all that its encoder needs
                self._arguments = image.mode, "jpeg", RAWMODE[image.mode], image.encoderconfig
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
