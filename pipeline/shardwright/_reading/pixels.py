"""What `scale` and `size` mean, for `load` and `preprocess` alike."""

from typing import Any

import numpy as np

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import IMAGE_ENCODINGS, Feature, Schema

from .._running.tensorflow_import import import_tensorflow


def is_picture(feature: Feature) -> bool:
    return feature.image or feature.encoding in IMAGE_ENCODINGS


def pictures(schema: Schema, option: str) -> list[Feature]:
    """The inputs that `option` applies to: images, or where none is declared, arrays of bytes."""
    found = [feature for feature in schema.inputs if is_picture(feature)]
    ranks = (2, 3) if option == "size" else range(1, 255)
    found = found or [f for f in schema.inputs if f.dtype == "uint8" and len(f.shape) in ranks]
    if not found:
        raise UsageError(f"{option}= applies to images, and this data has none. Leave it out.")
    for feature in found:
        if len(feature.shape) not in ranks:
            raise UsageError(
                f"{option}= needs a height and a width, but {feature.name!r} has the shape "
                f"{feature.shape}. Leave it out."
            )
    return found


def has_photographs(manifest: Manifest) -> bool:
    """Whether the images are 8-bit colour from files, whichever dtype stores them."""
    options = manifest.detected.get("image")
    return options is not None and "depth" not in options


def scale_factor(feature: Feature, photographs: bool) -> float:
    """What takes a feature's pixels to [0, 1]. For `photographs`, see `has_photographs`."""
    if feature.scale:
        return 1.0
    if np.dtype(feature.dtype).kind not in "iu" and not photographs:
        raise UsageError(
            f"scale=True cannot know the range of {feature.name!r}, which is stored as "
            f"{feature.dtype}. Leave it out and scale the values yourself, or build with "
            "--pixel-range."
        )
    return 1 / 65535 if feature.dtype == "uint16" and not photographs else 1 / 255


def resized(image: Any, size: tuple[int, int]) -> Any:
    """One image at another size, in its own dtype."""
    tf = import_tensorflow()
    flat = image.shape.rank == 2
    result = tf.image.resize(image[..., None] if flat else image, size, antialias=True)
    if not image.dtype.is_floating:
        result = tf.round(result)
    return tf.cast(result[..., 0] if flat else result, image.dtype)
