"""An image file as the value of an image feature. Builds and serving both come through here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images import Converted, ImageOptions, convert, float_pixels
from .._model.manifest import Manifest
from .._model.schema import IMAGE_ENCODINGS, Feature


def image_options(manifest: Manifest) -> ImageOptions | None:
    """What a version's image files went through, if it was made of any."""
    stored = manifest.detected.get("image")
    if stored is None:
        return None
    return ImageOptions(**stored | {"size": tuple(stored["size"]) if stored["size"] else None})


def stored_picture(
    feature: Feature, options: ImageOptions, data: bytes
) -> tuple[bytes | NDArray[Any], Converted]:
    """An encoded image or pixels, whichever the feature stores. A bad file raises `BadInput`."""
    if feature.dtype.startswith("float"):
        pixels, converted = float_pixels(data, options)
        return (pixels / np.float32(255) if feature.scale else pixels), converted
    converted = convert(data, options)
    if feature.encoding in IMAGE_ENCODINGS:
        return converted.data, converted
    shape = (converted.height, converted.width, options.channels)
    return np.frombuffer(converted.data, np.uint8).reshape(shape), converted
