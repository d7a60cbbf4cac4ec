"""The built-in network for masks."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras import layers

from shardwright_transforms._model.schema import Feature

from .._console.terminal import note
from .encoding import encode
from .kinds import kind_of
from .networks import activated
from .statistics import Statistics

_FILTERS = (16, 32, 64, 96, 128)  # at each scale, from the finest
_COARSEST_SIDE = 8
_LARGEST_UNSTRIDED_SIDE = 64
_MOST_CLASS_FILTERS = 64


def unet_on(
    features: Sequence[Feature], inputs: Mapping[str, Any], statistics: Statistics, classes: int
) -> Any:
    """The logits for a dataset's image. Arrays of the same size become further channels."""
    size = inputs[features[0].name].shape[1:3]
    used = [f for f in features if kind_of(f) == "grid" and inputs[f.name].shape[1:3] == size]
    for name in (feature.name for feature in features if feature not in used):
        note(f"warning: {name!r} is no image of the mask's size, so the U-Net does not use it.")
    grids = encode(used, inputs, statistics).grids
    return unet(layers.Concatenate()(grids) if len(grids) > 1 else grids[0], classes)


def unet(images: Any, classes: int) -> Any:
    """From normalised images of any one size to a logit for each pixel and class."""
    height, width = images.shape[1:3]
    # The finest scale costs the most, so a large image is halved by the first layer and doubled by
    # the last. Both are learnt and have more channels than the image, so single pixels survive.
    stride = 1 if max(height, width) <= _LARGEST_UNSTRIDED_SIDE else 2
    halvings = ((max(height, width) - 1) // (stride * _COARSEST_SIDE)).bit_length()
    least = min(classes, _MOST_CLASS_FILTERS)
    finest, *coarser = (max(each, least) for each in _FILTERS[: max(1, halvings) + 1])
    multiple = stride << len(coarser)
    margins = ((0, -height % multiple), (0, -width % multiple))

    x = _convolved(layers.ZeroPadding2D(margins)(images), finest, stride + 2, stride)
    skips = []
    for filters in coarser:
        skips.append(x)
        x = _convolved(_convolved(x, filters, 3, 2), filters)
    for skip in reversed(skips):
        filters = skip.shape[-1]
        x = layers.Conv2DTranspose(filters, 2, 2, use_bias=False)(x)
        x = _convolved(layers.Concatenate()([x, skip]), filters)
    logits = layers.Conv2DTranspose(classes, stride + 2, stride, "same")(x)
    return layers.Cropping2D(margins)(logits)


def _convolved(x: Any, filters: int, kernel: int = 3, stride: int = 1) -> Any:
    return activated(layers.Conv2D(filters, kernel, stride, "same", use_bias=False)(x))
