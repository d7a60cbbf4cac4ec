"""What a feature is to a model, judged by the schema alone."""

from typing import Literal

import numpy as np

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Feature, Schema
from shardwright_transforms._steps.images import picture_options

from .._reading.pixels import is_picture

Kind = Literal["grid", "sequence", "tokens", "category", "numbers"]


def is_photo(feature: Feature) -> bool:
    """Whether it is an image: declared as one, or bytes in the shape of one."""
    sides, channels = feature.shape[:2], feature.shape[2:]
    shaped = len(sides) == 2 and channels in ((), (1,), (3,), (4,))
    wide = all(side is None or side >= 8 for side in sides)
    return is_picture(feature) or (feature.dtype == "uint8" and shaped and wide)


def has_own_units(manifest: Manifest) -> bool:
    """Whether the only input is an image whose values say nothing of black and white."""
    first, *others = manifest.schema.inputs
    options = picture_options(manifest, first.name)
    return bool(not others and options and options.depth != 8 and not options.pixel_range)


def kind_of(feature: Feature) -> Kind:
    shape = feature.shape
    if feature.dtype == "string" and len(shape) <= 1:
        return "tokens" if shape else "category"
    if feature.dtype != "string" and not feature.dtype.startswith("complex"):
        if is_photo(feature) or (len(shape) == 3 and None not in shape):
            return "grid"
        if shape == (None,) and np.dtype(feature.dtype).kind in "iu":
            return "tokens"
        if shape == (None,) or (len(shape) == 2 and shape[1]):
            return "sequence"
        if None not in shape:
            return "numbers"
    raise DataError(
        f"The built-in models cannot take {feature.name!r}, which is {feature.dtype} of shape "
        f"{shape}. Give your own with --model, or drop the feature in the recipe."
    )


def label_of(schema: Schema) -> Feature | None:
    return schema._with_role("label") or schema._with_role("one_hot")
