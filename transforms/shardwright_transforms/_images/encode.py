"""Pixels to the bytes that a record stores."""

import io

import numpy as np
import simplejpeg
from PIL import Image

from .._errors import BadInput
from .colour import with_channels
from .jpeg import LONGEST_SIDE
from .options import ImageOptions
from .picture import Pixels


def encode(pixels: Pixels, options: ImageOptions) -> bytes:
    if options.encoding == "jpeg":
        return _jpeg(pixels, options)
    pixels = with_channels(pixels, options.channels)
    if options.encoding == "raw":
        return pixels.tobytes()
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if options.channels == 1 else pixels).save(file, "PNG")
    return file.getvalue()


def _jpeg(pixels: Pixels, options: ImageOptions) -> bytes:
    height, width = pixels.shape[:2]
    if max(height, width) > LONGEST_SIDE:
        raise BadInput(
            "too-large",
            f"{height}x{width} pixels do not fit in a JPEG, whose sides end at "
            f"{LONGEST_SIDE:,}; give a size, or use the png encoding",
        )
    if options.channels == 1:
        space, subsampling = "GRAY", "Gray"
    else:
        space, subsampling, pixels = "RGBX", "420", with_channels(pixels, 4)
    encoded: bytes = simplejpeg.encode_jpeg(
        np.ascontiguousarray(pixels), options.quality, space, subsampling, fastdct=False
    )
    return encoded
