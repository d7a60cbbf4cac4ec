"""From any depth and colour model to 8-bit grey, RGB or RGBA."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .picture import Pixels, Range

# Each step of a conversion makes a copy, so a larger image is converted a band of rows at a time.
_BAND_PIXELS = 1 << 22


def to_pixels(image: Image.Image, channels: int) -> Pixels:
    """The pixels of an 8-bit image. Grey stays in one channel: it is widened after resizing."""
    rows = max(1, _BAND_PIXELS // image.width)
    if rows >= image.height:
        return _converted(image, channels)
    pixels = None
    for top in range(0, image.height, rows):
        band = _converted(copy_rows(image, top, min(rows, image.height - top)), channels)
        if pixels is None:
            pixels = np.empty((image.height, *band.shape[1:]), np.uint8)
        pixels[top : top + rows] = band
    assert pixels is not None
    return pixels


def copy_rows(image: Image.Image, top: int, count: int) -> Image.Image:
    """Like `crop`, which would apply the program's `Image.MAX_IMAGE_PIXELS`."""
    rows = Image.new(image.mode, (image.width, count), None)
    rows.paste(image, (0, -top))
    if image.palette and image.mode in ("P", "PA"):
        rows.putpalette(image.getpalette(image.palette.mode) or [], image.palette.mode)
    rows.info = image.info.copy()
    return rows


def _converted(image: Image.Image, channels: int) -> Pixels:
    if image.has_transparency_data:
        if image.mode != "RGBA":
            image = image.convert("RGBA")
        if channels == 4:
            return np.asarray(image)
        white = Image.new("RGB", image.size, "white")
        white.paste(image, mask=image)
        image = white
    if image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    if channels == 1 or image.mode != "RGB":
        return np.asarray(image if image.mode == "L" else image.convert("L"))[..., None]
    if channels == 4:
        return np.asarray(image.convert("RGBA"))
    padded = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8)
    return padded.reshape(image.height, image.width, 4)


def with_channels(pixels: NDArray[Any], channels: int) -> NDArray[Any]:
    """Drop padding or widen grey, so that there are exactly `channels`."""
    have = pixels.shape[2]
    if have == channels:
        return pixels
    result = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    if (have, channels) == (3, 4) and pixels.dtype == np.uint8 and pixels.flags.c_contiguous:
        # Read four bytes at each pixel, and set the last. The final pixel has only three to read.
        words = np.ndarray(pixels.size // 3 - 1, "<u4", pixels, strides=3)
        np.bitwise_or(words, 0xFF000000, out=result.reshape(-1).view("<u4")[:-1])
        result[-1, -1] = *pixels[-1, -1], 255
        return result
    # Channel by channel is several times faster than copying three values at a time.
    for channel in range(3):
        result[..., channel] = pixels[..., min(channel, have - 1)]
    result[..., 3:] = 255
    return result


def scale_to_bytes(samples: NDArray[Any], black: float, white: float) -> Pixels:
    return scale_to(samples, black, white, 255, "uint8")


def scale_to(
    samples: NDArray[Any], black: float, white: float, top: int, dtype: str
) -> NDArray[Any]:
    """Map `black` to 0 and `white` to `top`, and clip. In an integer type, NaN becomes 0."""
    is_narrow = samples.itemsize < 4 and top <= 255
    with np.errstate(all="ignore"):
        scaled: NDArray[Any] = np.subtract(samples, black, dtype=np.float32 if is_narrow else float)
        scaled *= top / (white - black)
    scaled.clip(0, top, out=scaled)
    if np.dtype(dtype).kind != "f":
        np.rint(np.nan_to_num(scaled, copy=False, nan=0), out=scaled)
    return scaled.astype(dtype)


def full_range(dtype: np.dtype[Any], bits: int) -> Range | None:
    """Black and white for integers of up to 16 bits."""
    if bits > 16 or dtype.kind == "f":
        return None
    lowest = -(1 << bits - 1) if dtype.kind == "i" else 0
    return lowest, lowest + (1 << bits) - 1


def count_bands(image: Image.Image) -> int:
    """1 for grey and 3 for any colours, and one more with alpha."""
    is_grey = image.mode in ("1", "L", "LA", "La")
    return (1 if is_grey else 3) + image.has_transparency_data


def from_bands(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def guess_range(samples: NDArray[Any]) -> Range:
    """Black and white for floats and wide integers, whose type says nothing about their range."""
    finite = samples[np.isfinite(samples)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if low >= 0:
        if high <= 1:
            return 0, 1
        for white in (255, 65535):
            # Values a little over the previous range would all turn black in this one.
            if white / 128 < high <= white:
                return 0, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))
