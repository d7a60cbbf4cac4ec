"""The steps of an image's conversion, one by one. A build does them in one go."""

from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from ..._errors import UsageError
from ..._images import MAX_PIXELS, ImageOptions, Pixels, convert, stored_pixels
from ..._model.recipe import PixelOptions

Size = int | tuple[int, int] | str


def decode_image(data: bytes, *, channels: int = 3, max_pixels: int = MAX_PIXELS) -> Pixels:
    """An image file as upright uint8 pixels, height x width x `channels`.

    A file that is damaged, too large or no image raises `BadInput`.
    """
    options = checked_options(channels=channels, max_pixels=max_pixels)
    if not isinstance(data, bytes):
        raise UsageError(f"An image to decode must be a file's bytes, not {type(data).__name__}.")
    return stored_pixels(data, options)[0]


def resize_image(
    pixels: Pixels, size: Size, *, fit: str = "stretch", filter: str = "bilinear"
) -> Pixels:
    """Pixels at `size`: one side, or (height, width). `fit` and `filter` are as in a build."""
    channels = _channels_of(pixels)
    options = checked_options(size=size, fit=fit, filter=filter, channels=channels)
    return stored_pixels(pixels, options)[0]


def encode_image(pixels: Pixels, encoding: str = "jpeg", *, quality: int = 95) -> bytes:
    """Pixels as a `jpeg` or `png` file, or as `raw` bytes."""
    options = checked_options(encoding=encoding, quality=quality, channels=_channels_of(pixels))
    if options.encoding == "jpeg" and options.channels == 4:
        raise UsageError("JPEG cannot hold 4 channels. Use encoding='png'.")
    return convert(pixels, options).data


class _StepOptions(PixelOptions):
    encoding: Literal["jpeg", "png", "raw"] | None = None  # pixels have no `original`


def checked_options(**given: Any) -> ImageOptions:
    for name, value in given.items():
        if value is None or value == "original":
            raise UsageError(f"{name}={value!r} is not valid here. Leave out the step instead.")
    if given.get("channels") == "all":
        raise UsageError("channels='all' is for whole builds. Give 1, 3 or 4 here.")
    try:
        valid = _StepOptions(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name, problem = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{name}={given[name]!r} is not valid: {problem}.") from None
    return ImageOptions(**{name: getattr(valid, name) for name in given})


def _channels_of(pixels: Any) -> int:
    is_array = isinstance(pixels, np.ndarray)
    if is_array and pixels.dtype == np.uint8 and pixels.size and pixels.shape[2:] in _CHANNELS:
        return int(pixels.shape[2])
    found = f"{pixels.dtype} of shape {pixels.shape}" if is_array else type(pixels).__name__
    raise UsageError(
        f"Pixels must be uint8 of shape (height, width, 1, 3 or 4), not {found}. Decode the image "
        "first, and convert its type last."
    )


_CHANNELS = ((1,), (3,), (4,))
