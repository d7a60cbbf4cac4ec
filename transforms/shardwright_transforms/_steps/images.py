"""An image as the value of an image feature. Builds and serving both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images import Converted, ImageOptions, Pixels, convert, float_pixels, stored_pixels
from .._model.manifest import Manifest
from .._model.schema import IMAGE_ENCODINGS, Feature


@dataclass(frozen=True)
class ImageStep:
    """How one feature's images are decoded, resized and encoded."""

    feature: Feature
    options: ImageOptions

    def store(self, image: bytes | Pixels) -> tuple[bytes | NDArray[Any], Converted]:
        """An encoded image or pixels, whichever the feature stores. A bad file is a `BadInput`."""
        if self.feature.dtype.startswith("float"):
            pixels, converted = float_pixels(image, self.options)
            return (pixels / np.float32(255) if self.feature.scale else pixels), converted
        converted = convert(image, self.options)
        if self.feature.encoding in IMAGE_ENCODINGS:
            return converted.data, converted
        shape = (converted.height, converted.width, self.options.channels)
        return np.frombuffer(converted.data, np.uint8).reshape(shape), converted

    def pixels(self, image: bytes | Pixels) -> tuple[Pixels, Converted]:
        """Upright and resized, but not encoded."""
        return stored_pixels(image, self.options)

    def at_own_size(self) -> "ImageStep":
        return ImageStep(self.feature, replace(self.options, size=None))


def as_pixels(value: Any) -> Pixels | None:
    """Height x width x channels, or None unless the value is an image of whole numbers to 255."""
    array = np.asarray(value)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "biuf":
        return None
    with np.errstate(invalid="ignore"):
        pixels = np.atleast_3d(array.astype(np.uint8, copy=False))
    is_exact = array.dtype == np.uint8 or np.array_equal(pixels, np.atleast_3d(array))
    return pixels if is_exact and pixels.shape[2] in (1, 3, 4) else None


def stored_options(stored: Mapping[str, Any]) -> ImageOptions:
    """From their form in a manifest."""
    return ImageOptions(**{**stored, "size": tuple(stored["size"]) if stored["size"] else None})


def image_options(manifest: Manifest) -> ImageOptions | None:
    """What a version's image files went through, if it was made of any."""
    stored = manifest.detected.get("image")
    return None if stored is None else stored_options(stored)
