"""Images in memory as the bytes of files, so that they go the way that files go."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright_transforms._errors import BadInput, UsageError
from shardwright_transforms._images import HEAD_BYTES, ImageOptions, sniff
from shardwright_transforms._sources.rows.cells import Unstorable, as_png

ENCODED = bytes | bytearray | memoryview

_CHANNELS = (1, 3, 4)


def is_image(value: Any) -> bool:
    """Whether it can be nothing but one image."""
    return isinstance(value, ENCODED | Image.Image | io.BufferedIOBase | io.RawIOBase)


def is_batch(array: NDArray[Any], options: ImageOptions, what: str) -> bool:
    """Whether pixels are several images, or one. `what` names them in an error."""
    shape, channels = array.shape, (options.channels,) if options.all_bands else _CHANNELS
    if array.ndim == 2 or (array.ndim == 1 and _is_file(array)):
        return False
    if array.ndim in (3, 4) and shape[-1] in channels:
        return array.ndim == 4
    if array.ndim == 3 and 1 in channels and shape[0] not in _CHANNELS[1:]:
        return True
    if array.ndim == 3 and 1 in channels:
        raise UsageError(
            f"{what} has the shape {shape}, which could be {shape[0]} grey images, or one with its "
            "channels first. For the former give x[..., None], and for the latter "
            "np.moveaxis(x, 0, -1)."
        )
    first = array.ndim > 2 and shape[-3] in channels
    raise UsageError(
        f"{what} has the shape {shape}, and an image is height x width x "
        f"{' or '.join(map(str, channels))}. "
        + ("Put the channels last: np.moveaxis(x, -3, -1)." if first else "Give one, or a batch.")
    )


def as_file(image: Any, options: ImageOptions) -> bytes:
    """One image. Pixels are stored without loss. What no file could hold is a `BadInput`."""
    if isinstance(image, ENCODED):
        return bytes(image)
    if isinstance(image, io.BufferedIOBase | io.RawIOBase):
        return image.read()
    if isinstance(image, Image.Image) and image.mode in ("I", "F"):
        return _tiff(np.asarray(image))
    if not isinstance(image, Image.Image):
        pixels = np.asarray(image)
        if pixels.ndim == 1 and _is_file(pixels):
            return pixels.tobytes()
        if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "iuf":
            raise BadInput("bad-value", f"{pixels.dtype} of shape {pixels.shape} is no image")
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        if options.all_bands or (options.uses_samples and pixels.dtype != np.uint8):
            return _tiff(pixels)
        if pixels.shape[2:] not in [(), (3,), (4,)]:
            raise BadInput("bad-value", f"its shape, {pixels.shape}, ends in no 1, 3 or 4 channels")
        image = Image.fromarray(_eight_bits(pixels))
    file = as_png(image)
    if isinstance(file, Unstorable):
        raise BadInput("bad-value", f"it is {file.problem}")
    return file


def _is_file(array: NDArray[Any]) -> bool:
    return array.dtype == np.uint8 and sniff(array[:HEAD_BYTES].tobytes()) is not None


def _eight_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    with np.errstate(invalid="ignore"):
        narrow = pixels.astype(np.uint8, copy=False)
    # Floats of 0 and 1 alone are far likelier black and white than two shades of black.
    is_scaled = pixels.dtype.kind == "f" and pixels.max() == 1
    if pixels.dtype != np.uint8 and (is_scaled or not np.array_equal(narrow, pixels)):
        raise BadInput(
            "bad-value",
            f"its pixels are {pixels.dtype} from {pixels.min():g} to {pixels.max():g}; give whole "
            "numbers from 0 to 255, as a file would hold them, since the model scales them itself",
        )
    return narrow


def _tiff(samples: NDArray[Any]) -> bytes:
    import tifffile

    file = io.BytesIO()
    photometric = "rgb" if samples.shape[2:] in [(3,), (4,)] else "minisblack"
    planes = "contig" if samples.ndim == 3 else None
    tifffile.imwrite(file, samples, photometric=photometric, planarconfig=planes)
    return file.getvalue()
