"""Decode a segmentation mask to the numbers that it holds, and not to the colours that it shows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._errors import BadInput
from . import jpeg, png
from .budget import budgeted
from .formats import identify
from .jpeg_segments import read_header
from .options import MAX_PIXELS, ImageOptions
from .orientation import upright

# A pixel's value is its grey level, or for any other colour COLOUR + 0xRRGGBB.
COLOUR = 1 << 32


class MaskPixels(NamedTuple):
    values: NDArray[Any]  # height x width. With a palette, they are its indices.
    palette: NDArray[np.int64] | None = None  # the value of each index's colour
    is_lossy: bool = False
    is_turned: bool = False  # by an EXIF orientation of its own


@budgeted
def decode_mask(mask: bytes | NDArray[Any], max_pixels: int | None = None) -> MaskPixels:
    """From a file or an array. Raises `BadInput` for one that holds no mask."""
    if not isinstance(mask, bytes):
        return MaskPixels(_values(mask))
    kind, options = identify(mask), ImageOptions(max_pixels=max_pixels or MAX_PIXELS)
    palette = None
    if kind == "jpeg":
        picture = jpeg.decode(mask, read_header(mask), options)
        pixels, orientation = np.array(picture.pixels[..., :3]), picture.orientation
    else:
        if kind == "png":
            found, orientation = png.load_numbers(mask, options.max_pixels)
        else:
            from . import other_formats

            found, orientation = other_formats.load_numbers(mask, kind, options)
        pixels, palette = _unpacked(found) if isinstance(found, Image.Image) else (found, None)
    values = _values(upright(np.atleast_3d(pixels), orientation))
    return MaskPixels(values, palette, kind == "jpeg", orientation != 1)


def colours_of(values: NDArray[Any]) -> NDArray[np.int64]:
    """Red, green and blue for each value."""
    wide = np.asarray(values, np.int64)[..., None]
    return np.where(wide >= COLOUR, wide >> (16, 8, 0) & 255, wide)


def values_of(colours: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `colours_of`."""
    red, green, blue = (colours[..., band] for band in range(3))
    is_grey = (red == green) & (green == blue)
    if is_grey.all():
        return red
    if colours.min() < 0 or colours.max() > 255:
        raise BadInput("bad-mask", "its colours have more than 8 bits; save it with 8")
    packed = (red.astype(np.int32) << 16) | (green.astype(np.int32) << 8) | blue.astype(np.int32)
    return np.where(is_grey, red, packed + np.int64(COLOUR))


def _unpacked(image: Image.Image) -> tuple[NDArray[Any], NDArray[np.int64] | None]:
    if image.mode == "P":
        colours = np.zeros(768, np.int64)
        listed = image.getpalette("RGB") or []
        colours[: len(listed)] = listed
        return np.asarray(image), values_of(colours.reshape(256, 3))
    if image.mode == "1":
        return np.asarray(image.convert("L")), None
    is_plain = image.mode in ("L", "LA", "RGB", "RGBA", "F") or image.mode.startswith("I")
    return np.asarray(image if is_plain else image.convert("RGB")), None


def _values(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "biuf":
        raise BadInput(
            "bad-mask", f"it is {array.dtype} of shape {array.shape}; give height x width numbers"
        )
    pixels = np.atleast_3d(array.astype(np.uint8) if array.dtype == bool else array)
    if pixels.dtype.kind == "f":
        if not (np.isfinite(pixels) & (pixels == np.round(pixels))).all():
            raise BadInput(
                "bad-mask", "it holds fractions or NaN; save class ids, as whole numbers"
            )
        pixels = pixels.astype(np.int64)
    bands = pixels.shape[2]
    if bands > 4:
        raise BadInput("bad-mask", f"it has {bands} bands; save one band of class ids")
    values = values_of(pixels) if bands > 2 else pixels[..., 0]
    if bands in (1, 3) or (alpha := pixels[..., -1]).min() == alpha.max() > 0:
        return values
    # What is transparent is background. On one flat colour, the shape is drawn in alpha alone.
    shown = np.where(alpha > 0, values, 0)
    return shown if shown.any() else alpha
