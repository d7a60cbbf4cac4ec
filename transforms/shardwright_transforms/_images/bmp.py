"""BMP files that Pillow cannot read: it knows only a few of the possible channel masks."""

import struct

import numpy as np
from PIL import Image

from . import budget, rejects
from .colour import scale_to_bytes

_MASKS, _MASKS_WITH_ALPHA = 3, 6
_EMBEDDED = {4: "a JPEG inside", 5: "a PNG inside"}


def load_unusual(data: bytes, max_pixels: int) -> Image.Image | None:
    """The image if masks describe its channels, or None to leave it to Pillow."""
    header_size = int.from_bytes(data[14:18], "little")
    if len(data) < 14 + header_size:
        raise rejects.truncated("bmp")
    if header_size == 16:
        raise rejects.unsupported("bmp", "the short OS/2 header")
    if header_size < 40:
        return None
    offset, _, width, height, _, bits, coding = struct.unpack_from("<IIiiHHI", data, 10)
    if coding in _EMBEDDED:
        raise rejects.unsupported("bmp", _EMBEDDED[coding])
    if bits in (2, 64):
        raise rejects.unsupported("bmp", f"{bits} bits per pixel")
    if coding not in (_MASKS, _MASKS_WITH_ALPHA) or bits not in (16, 32):
        return None

    budget.admit("bmp", abs(height), width, max_pixels)
    stride = (width * bits + 31) // 32 * 4
    if len(data) < offset + stride * abs(height):
        raise rejects.truncated("bmp")
    count = 4 if header_size >= 56 or coding == _MASKS_WITH_ALPHA else 3
    masks = struct.unpack_from(f"<{count}I", data, 54)
    if not all(masks[:3]):
        return None
    size = bits // 8
    words = np.ndarray((abs(height), width), f"<u{size}", data, offset, (stride, size))
    if height > 0:
        words = words[::-1]
    planes = [scale_to_bytes(words & mask, 0, mask) for mask in masks if mask]
    # Many writers declare alpha and leave it zero. Browsers show those files opaque.
    if len(planes) == 4 and not planes[3].any():
        planes.pop()
    return Image.fromarray(np.dstack(planes))
