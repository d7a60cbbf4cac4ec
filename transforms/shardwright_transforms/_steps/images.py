"""An image as the value of an image feature. Builds and serving both come through here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .._images import (
    Converted,
    ImageData,
    ImageOptions,
    Observed,
    convert,
    float_pixels,
    measure,
    stored_pixels,
)
from .._model.kinds.images import decode_pixels
from .._model.manifest import Manifest
from .._model.schema import IMAGE_ENCODINGS, Feature


@dataclass(frozen=True)
class ImageStep:
    """How one feature's images are decoded, resized and encoded."""

    feature: Feature
    options: ImageOptions

    def store(self, image: ImageData) -> tuple[bytes | NDArray[Any], Converted]:
        """An encoded image or pixels, whichever the feature stores. A bad file is a `BadInput`."""
        if self.feature.dtype.startswith("float"):
            pixels, converted = float_pixels(image, self.options)
            white = np.float32(self.options.white)
            return (pixels / white if self.feature.scale else pixels), converted
        converted = convert(image, self.options)
        if self.feature.encoding in IMAGE_ENCODINGS:
            return converted.data, converted
        shape = (converted.height, converted.width, self.options.channels)
        return np.frombuffer(converted.data, self.options.dtype).reshape(shape), converted

    def as_read(self, image: ImageData) -> NDArray[Any]:
        """What a reader would get, had a build stored this image."""
        stored, feature = self.store(image)[0], self.feature
        return (
            decode_pixels(feature, stored)
            if isinstance(stored, bytes)
            else stored.astype(feature.dtype)
        )

    def pixels(self, image: ImageData) -> tuple[NDArray[Any], Converted]:
        """Upright and resized, but not encoded."""
        return stored_pixels(image, self.options)

    def measure(self, value: Any) -> Observed:
        """Of a source's file or array, whichever depth is chosen later."""
        widest = ImageStep(self.feature, replace(self.options, depth="float"))
        return measure(widest.source_image(value), self.options)

    def at_own_size(self) -> "ImageStep":
        return ImageStep(self.feature, replace(self.options, size=None))

    def after_steps(self, value: Any) -> "ImageStep":
        """For what the user's steps gave. Pixels were mapped and transposed before the steps."""
        if isinstance(value, bytes) or not (
            self.options.pixel_range or self.options.channels_first
        ):
            return self
        options = replace(self.options, pixel_range=None, channels_first=False)
        return ImageStep(self.feature, options)

    def as_image(self, value: Any) -> ImageData | None:
        """A file, or height x width x channels. None if the options cannot take the value."""
        if isinstance(value, bytes):
            return value
        array = np.asarray(value)
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "biuf":
            return None
        array = np.moveaxis(array, 0, -1) if self.options.channels_first else np.atleast_3d(array)
        if self.options.depth != 8 or self.options.pixel_range:
            return array
        with np.errstate(invalid="ignore"):
            pixels = array.astype(np.uint8, copy=False)
        is_exact = array.dtype == np.uint8 or np.array_equal(pixels, array)
        has_channels = self.options.all_bands or pixels.shape[2] in (1, 3, 4)
        return pixels if is_exact and has_channels else None

    def source_image(self, value: Any) -> ImageData:
        image = self.as_image(value)
        if image is None:
            raise DataError(
                f"{self.feature.name!r} holds values that are not whole numbers from 0 to 255. "
                "Keep them with --depth 16 or --depth float, or leave out the image options."
            )
        return image


def picture_options(manifest: Manifest, name: str) -> ImageOptions | None:
    """What a feature's files or arrays went through, if they were converted."""
    stored = manifest.detected.get("pictures", {}).get(name)
    return _stored_options(stored, manifest)


def image_options(manifest: Manifest) -> ImageOptions | None:
    """What a version's image files went through, if it was made of any."""
    stored = manifest.detected.get("image")
    return _stored_options(stored, manifest)


def drops_fourth_band(manifest: Manifest) -> bool:
    """Whether a dataset began when --channels 4 stored 255 for a TIFF's unnamed fourth band.

    The manifests of that time have no list of doubts. A refresh of one records the fact.
    """
    detected = manifest.detected  # a repair leaves it blank, and then converts every image again
    is_early = detected.get("pictures") and "doubts" not in detected
    return bool(
        detected.get("drops_fourth_band", is_early and manifest.recipe.get("channels") == 4)
    )


def writes_png_by_zlib(manifest: Manifest) -> bool:
    """Whether a dataset began storing PNG when zlib wrote all of it.

    It stays with zlib, so that an image which is converted again keeps its bytes. A refresh of one
    records the fact.
    """
    pictures = manifest.detected.get("pictures") or {}  # None once a manifest is lost
    encodings = {options["encoding"] for options in pictures.values()}
    is_early = encodings & {"png", "original"} and "kornia-rs" not in manifest.libraries
    return bool(manifest.detected.get("png_by_zlib", is_early))


def _stored_options(stored: dict[str, Any] | None, manifest: Manifest) -> ImageOptions | None:
    if stored is None:
        return None
    return replace(ImageOptions.from_json(stored), drops_fourth_band=drops_fourth_band(manifest))
