"""Choose the decoder for a file, and note what the options lose of it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import BadInput
from . import jpeg, losses, png, samples
from .budget import budgeted
from .colour import full_range, with_channels
from .formats import identify
from .jpeg_segments import read_header
from .options import ImageOptions
from .picture import Observed, Picture, Samples, Trait

_BANDS_IN_RGBA = {1: [0], 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}


def decode(data: bytes, kind: str, options: ImageOptions) -> Picture:
    if options.pixel_range or options.all_bands:
        return samples.to_picture(_samples(data, kind, options), options)
    if options.depth != 8:
        if found := _deep_samples(data, kind, options):
            return samples.to_picture(found, options)
        return _as_colour(data, kind, options)._replace(keepable=False)
    picture = _as_colour(data, kind, options)
    if Trait.DEEP in picture.observed.traits and losses.has_few_levels(picture.pixels):
        with suppress(BadInput):
            if found := _deep_samples(data, kind, options):
                observed = picture.observed._replace(values=samples.observe(found, False).values)
                is_crushed = losses.is_crushed(found, picture.pixels)
                picture = picture._replace(observed=observed.adding(Trait.CRUSHED, is_crushed))
    return _with_profile(picture, data, kind, options)


def from_array(pixels: NDArray[Any], options: ImageOptions) -> Picture:
    """Unless the options use samples, it is uint8 and has the channels that they ask for."""
    if options.uses_samples:
        return samples.to_picture(_array_samples(pixels), options)
    height, width, channels = pixels.shape
    padded = np.ascontiguousarray(with_channels(pixels, 1 if channels == 1 else 4))
    return Picture(padded, height, width)


@budgeted
def measure(image: bytes | NDArray[Any], options: ImageOptions) -> Observed:
    """An image's bands and range of values, whatever the options would make of them."""
    if isinstance(image, bytes):
        found = _samples(image, identify(image), options)
    else:
        found = _array_samples(image)
    if not options.all_bands:
        colours = samples.colours_and_alpha(found, options.channels)[0]
        found = found._replace(values=colours, has_alpha=False)
    return samples.observe(found, options.all_bands)


def _with_profile(picture: Picture, data: bytes, kind: str, options: ImageOptions) -> Picture:
    if not picture.profile:
        return picture
    from . import profiles  # few datasets have any

    if not options.srgb:
        is_wide = profiles.is_wide(picture.profile)
        return picture._replace(observed=picture.observed.adding(Trait.WIDE_GAMUT, is_wide))
    if profiles.is_srgb(picture.profile):
        return picture
    if options.channels == 1:  # grey is made of the converted colours
        picture = picture._replace(pixels=picture.pixels.copy())  # decoders reuse memory
        coloured = _as_colour(data, kind, replace(options, channels=3))
    else:
        coloured = picture
    colours = profiles.to_srgb(coloured.pixels, picture.profile, data)
    if colours is None:
        return picture._replace(observed=picture.observed.adding(Trait.BAD_PROFILE))
    pixels = profiles.with_colours(coloured.pixels, colours, options.channels)
    return picture._replace(pixels=pixels, keepable=False)


def _as_colour(data: bytes, kind: str, options: ImageOptions) -> Picture:
    if kind == "jpeg":
        return jpeg.decode(data, read_header(data), options)
    if kind == "png":
        return png.decode(data, options)
    # Most datasets are all JPEG and PNG, and then Pillow's other plugins are never set up.
    from . import other_formats

    return other_formats.decode(data, kind, options)


def _deep_samples(data: bytes, kind: str, options: ImageOptions) -> Samples | None:
    """None if 8-bit colour holds all that the file does."""
    if kind == "jpeg":
        return None
    if kind == "png":
        return png.read_samples(png.parse(data, options.max_pixels))
    from . import other_formats

    return other_formats.read_samples(data, kind, options)


def _samples(data: bytes, kind: str, options: ImageOptions) -> Samples:
    if found := _deep_samples(data, kind, options):
        return found
    picture = _as_colour(data, kind, ImageOptions(channels=4, max_pixels=options.max_pixels))
    values = with_channels(picture.pixels, 4)[..., _BANDS_IN_RGBA[picture.bands]]
    return Samples(values, picture.bands in (2, 4), (0, 255), picture.orientation)


def _array_samples(pixels: NDArray[Any]) -> Samples:
    values = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    limits = full_range(values.dtype, 8 * values.itemsize)
    return Samples(values, full_range=limits, is_rgb=values.shape[2] == 4)
