"""From the numbers in a file to the channels, range and depth that were asked for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import BadInput
from .colour import guess_range, scale_to, with_channels
from .options import ImageOptions
from .picture import Observed, Picture, Range, Samples, Trait

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def to_picture(samples: Samples, options: ImageOptions) -> Picture:
    values, observed = samples.values, observe(samples, options.all_bands)
    alpha = None
    if options.all_bands:
        _check_bands(values.shape[2], options.channels)
    else:
        values, alpha = colours_and_alpha(samples, options.channels)
        kept = values.shape[2] + (alpha is not None)
        observed = observed.adding(Trait.BANDS_DROPPED, kept < samples.values.shape[2])
    if options.pixel_range:
        low, high = options.pixel_range
        least, greatest = _extremes(values, samples.no_data) or options.pixel_range
        observed = observed.adding(Trait.CLIPPED, least < low or greatest > high)
        gaps = values == samples.no_data if samples.no_data is not None else None
        values = scale_to(values, low, high, options.white, options.dtype)
        if gaps is not None:
            values[gaps] = np.nan if options.depth == "float" else 0
    elif options.depth == 8 and samples.full_range != (0, 255):
        values = scale_to(values, *range_of(values, samples), 255, "uint8")
    if not options.all_bands and (alpha is not None or values.shape[2] != options.channels):
        white = options.white if options.pixel_range else range_of(values, samples)[1]
        opacity = None
        if alpha is not None:
            opacity = scale_to(alpha, *range_of(alpha, samples), 1, "float32")
            is_band = options.channels != 4 and bool(opacity.max() < 1)
            observed = observed.adding(Trait.BAND_AS_ALPHA, is_band)
        values = _mixed(_cast(values, options), opacity, white, options.channels)
    pixels = _cast(values, options)
    height, width = pixels.shape[:2]
    return Picture(pixels, height, width, samples.orientation, observed=observed, is_planar=True)


def observe(samples: Samples, all_bands: bool) -> Observed:
    values = samples.values
    measured = values[..., :-1] if samples.has_alpha and not all_bands else values
    observed = Observed(values=_extremes(measured, samples.no_data), bands=values.shape[2])
    needs_float = not np.can_cast(values.dtype, np.uint16)
    return observed.adding(Trait.DEEP, values.dtype != np.uint8).adding(
        Trait.NEEDS_FLOAT, needs_float
    )


def colours_and_alpha(samples: Samples, channels: int) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Four bands without alpha stay four if `channels` is. Other bands past RGB are left out."""
    values, bands = samples.values, samples.values.shape[2]
    if samples.has_alpha:
        return values[..., :-1], values[..., -1:]
    if bands in (1, 3) or bands == channels == 4:
        return values, None
    if samples.is_rgb:
        return values[..., : max(3, channels)], None
    raise BadInput(
        "unsupported",
        f"the image has {bands} bands that are not marked as colours; keep them with "
        "--channels all",
    )


def range_of(values: NDArray[Any], samples: Samples) -> Range:
    """Black and white for some of the bands, when no option gives them."""
    return samples.full_range or guess_range(values)


def rounded(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """After resizing or mixing. Some filters overshoot the range of an integer type."""
    if values.dtype != dtype and np.dtype(dtype).kind == "u":
        values = np.rint(values).clip(0, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _check_bands(found: int, wanted: int) -> None:
    if found != wanted:
        raise BadInput(
            "other-bands",
            f"the image has {found} band{'s' * (found > 1)}, and the dataset's images have "
            f"{wanted}; remove it, or convert all with --channels 1, 3 or 4",
        )


def _extremes(values: NDArray[Any], no_data: float | None) -> Range | None:
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    if no_data is not None:
        values = values[values != no_data]
    return (float(values.min()), float(values.max())) if values.size else None


def _mixed(
    colours: NDArray[Any], opacity: NDArray[Any] | None, white: float, channels: int
) -> NDArray[Any]:
    dtype = colours.dtype
    if opacity is not None and channels != 4:
        colours = colours * opacity + np.float32(white) * (1 - opacity)
    if channels == 1 and colours.shape[2] == 3:
        colours = (colours @ _LUMA)[..., None]
    result = with_channels(rounded(colours, dtype), channels)
    if channels == 4:
        alpha = np.float32(white) * (np.ones(1, np.float32) if opacity is None else opacity)
        result[..., 3:] = rounded(alpha, dtype)
    return result


def _cast(values: NDArray[Any], options: ImageOptions) -> NDArray[Any]:
    """Only floats may be rounded on the way."""
    with np.errstate(all="ignore"):
        cast = values.astype(options.dtype, copy=False)
    if cast is values:
        return cast
    lost = np.isinf(cast) & ~np.isinf(values) if options.depth == "float" else cast != values
    if lost.any():
        fix = "" if options.depth == "float" else "keep it with --depth float, or "
        raise BadInput(
            "out-of-range",
            f"the image has the value {values[lost][0]:g}, which {options.dtype} cannot hold; "
            f"{fix}map all values with --pixel-range auto",
        )
    return cast
