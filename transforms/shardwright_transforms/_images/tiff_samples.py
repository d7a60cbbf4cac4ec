"""The numbers in a TIFF, in any of the layouts that scientific tools write."""

import io
import math
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from . import budget, rejects
from .colour import full_range, guess_range
from .picture import Samples
from .samples import rounded

_GREY_OR_RGB, _RGB = (0, 1, 2), 2
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_ORIENTATION, _NO_DATA = 274, 42113


def read(data: bytes, max_pixels: int, all_bands: bool = False) -> Samples:
    """The first page. `all_bands` takes further pages of the same image as further bands."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        _check(page)
        image: Any = file.series[0] if all_bands else page
        bands = math.prod(image.shape) // (page.imagelength * page.imagewidth)
        # Four bands count as one picture.
        rejects.check_size("tiff", page.imagelength * -(-bands // 4), page.imagewidth, max_pixels)
        budget.reserve(math.prod(image.shape))
        for each in image.pages if all_bands else [page]:
            _check_complete(each, len(data))
        is_bare_array = all_bands and file.is_shaped
        values = _bands_last(image.asarray(maxworkers=1), image.axes, is_bare_array)
        orientation = int(page.tags.valueof(_ORIENTATION, 1))
        no_data = page.nodata if _NO_DATA in page.tags else None
    is_rgb, extra = page.photometric == _RGB, tuple(page.extrasamples)
    has_alpha = values.shape[2] == (4 if is_rgb else 2) and extra in (
        (_PREMULTIPLIED_ALPHA,),
        (_STRAIGHT_ALPHA,),
    )
    limits = full_range(values.dtype, page.bitspersample)
    if has_alpha and extra == (_PREMULTIPLIED_ALPHA,) and not all_bands:
        opacity = values[..., -1:] / (limits or guess_range(values[..., -1:]))[1]
        values[..., :-1] = rounded(values[..., :-1] / np.where(opacity, opacity, 1), values.dtype)
    return Samples(values, has_alpha, limits, orientation, no_data, is_rgb)


def _check(page: Any) -> None:
    if not all(isinstance(side, int) for side in page.shaped):
        raise ValueError("a tag that holds one size has several")
    if page.photometric not in _GREY_OR_RGB:
        raise rejects.unsupported("tiff", f"this colour model at {page.bitspersample} bits")
    if page.dtype is None or page.dtype.kind not in "uif" or isinstance(page.bitspersample, tuple):
        raise rejects.unsupported("tiff", f"this kind of {page.bitspersample}-bit sample")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise rejects.unsupported("tiff", f"compression scheme {int(page.compression)}")


def _check_complete(page: Any, size: int) -> None:
    """tifffile would fill what is missing with zeros."""
    if page is None or len(page.dataoffsets) < math.prod(page.chunked):
        raise rejects.data_missing("tiff")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > size:
        raise rejects.truncated("tiff")


def _bands_last(array: NDArray[Any], axes: str, is_bare_array: bool) -> NDArray[Any]:
    # `tifffile.imwrite` stores height x width x bands as a page for each row, unless it is told.
    if is_bare_array and axes == "QYX" and array.shape[2] < min(array.shape[:2]):
        return array
    array = np.moveaxis(array, (axes.index("Y"), axes.index("X")), (0, 1))
    return array.reshape(*array.shape[:2], -1)
