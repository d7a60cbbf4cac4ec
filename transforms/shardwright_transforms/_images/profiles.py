"""ICC colour profiles: tell the wide ones, and convert from any to sRGB."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from .colour import to_pixels
from .picture import Pixels
from .pillow_settings import own_pillow_settings

_MODES = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}
# The area between sRGB's primaries in the chromaticity diagram is 0.108, and Display P3's is 0.145.
_WIDE_AREA = 0.13


@lru_cache(maxsize=32)
def is_wide(profile: bytes) -> bool:
    """Whether its primaries span clearly more colours than sRGB's."""
    parsed = _parse(profile)
    primaries = parsed and [parsed.red_colorant, parsed.green_colorant, parsed.blue_colorant]
    if not primaries or None in primaries:
        return False
    corners = [[*xy_luminance[:2], 1] for _, xy_luminance in primaries]
    return bool(abs(np.linalg.det(corners)) / 2 > _WIDE_AREA)


@lru_cache(maxsize=32)
def is_srgb(profile: bytes) -> bool:
    """Whether applying it would change nothing, so that a file can keep its bytes."""
    transform = _transform(profile)
    if transform is None or transform.input_mode == "CMYK":
        return False
    colours = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).T.astype(np.uint8)
    probe = Image.fromarray(np.ascontiguousarray(colours)).convert(transform.input_mode)
    change = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return bool(np.abs(change).max() <= 2)


def to_srgb(pixels: Pixels, profile: bytes, file: bytes) -> Image.Image | None:
    """The colours of a file's decoded `pixels`, or None if the profile cannot be used."""
    transform = _transform(profile)
    if transform is None:
        return None
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3])
    if transform.input_mode == "CMYK":  # the decoder has already made RGB of the inks
        try:
            with own_pillow_settings("image", 2**31):
                inks = Image.open(io.BytesIO(file), formats=["JPEG", "TIFF"])
                inks.load()
        except (OSError, ValueError, SyntaxError):
            return None
        image = inks.resize(image.size)
    if image.mode != transform.input_mode and (image.mode, transform.input_mode) != ("L", "RGB"):
        return None
    converted: Image.Image = transform.apply(image.convert(transform.input_mode))
    return converted


def with_colours(pixels: Pixels, colours: Image.Image, channels: int) -> Pixels:
    """New colours in the layout of `Picture.pixels`, with the alpha of `pixels`."""
    if channels == pixels.shape[2] == 4:
        colours.putalpha(Image.fromarray(pixels[..., 3]))
    return to_pixels(colours, channels)


def _parse(profile: bytes) -> Any:
    try:
        return ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=32)
def _transform(profile: bytes) -> Any:
    parsed = _parse(profile)
    try:
        mode = parsed and _MODES.get(parsed.xcolor_space)
        # Without its cache of the last pixel, one transform can serve all threads.
        flags, srgb = ImageCms.Flags.NOCACHE, ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(parsed, srgb, mode, "RGB", flags=flags) if mode else None
    except (ImageCms.PyCMSError, ValueError):
        return None
