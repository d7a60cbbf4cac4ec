"""Decode a record's image to the pixels that TensorFlow would give, without TensorFlow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._errors import BadInput
from . import jpeg, png
from .budget import budgeted
from .colour import with_channels
from .formats import identify
from .jpeg_segments import read_header
from .options import ImageOptions
from .picture import Pixels

# A build may have raised its own limit, so only what no reader could hold is refused.
_MAX_PIXELS = 2**30
# libpng's weights for red, green and blue, out of 2**15.
_LUMA = np.array([9797, 19234, 3737], np.uint32)


@budgeted
def decode_stored(data: bytes, channels: int, dtype: str = "uint8") -> NDArray[Any]:
    """Height x width x `channels`. Like TensorFlow, this ignores EXIF and drops unwanted alpha."""
    kind = identify(data)
    if dtype == "uint16":
        deep = png.read_samples(png.parse(data, _MAX_PIXELS)) if kind == "png" else None
        if deep is None:
            raise BadInput("unsupported", "the stored image is not a 16-bit PNG; build it again")
        return deep.values
    if kind == "jpeg":
        options = ImageOptions(channels=1 if channels == 1 else 3, max_pixels=_MAX_PIXELS)
        pixels = jpeg.decode(data, read_header(data), options).pixels
    elif kind == "png":
        pixels = _png(data, channels)
    else:
        raise BadInput(
            "unsupported",
            f"the stored image is {kind.upper()}, but records hold JPEG or PNG; build them again",
        )
    # Either way a copy: the decoder's memory is reused, and Pillow's is read-only.
    return pixels.copy() if pixels.shape[2] == channels else with_channels(pixels, channels)


def _png(data: bytes, channels: int) -> Pixels:
    parsed = png.parse(data, _MAX_PIXELS)
    png.check_rows(parsed)
    image = png.load(parsed)
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == {1: "L", 3: "RGB"}.get(channels):
        return np.atleast_3d(np.asarray(image))
    pixels = np.asarray(png.with_key_colour(image, parsed).convert("RGBA"))
    if channels == 1:
        return np.asarray(pixels[..., :3] @ _LUMA >> 15, np.uint8)[..., None]
    return pixels
