"""Random changes to training images that leave their class as it is."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.schema import Feature, Schema

from .kinds import is_photo, label_of
from .settings import Settings

_SHIFT = 1 / 14  # of a side: two pixels of a digit
_TURN = 0.17  # radians
_ZOOM = 0.1


def augmenter(schema: Schema, settings: Settings) -> Callable[[Any, Any], Any]:
    """From a batch's features and its step to the features to train on."""
    label, mode = label_of(schema), settings.augment
    if mode in ("shift", "flip") and schema.task == "regress" and label and len(label.shape) > 1:
        raise UsageError(f"--augment {mode} would move images away from their targets. Use none.")
    # A numeric target may well be a position, an angle or a size.
    off = mode == "none" or (mode == "auto" and schema.task == "regress")

    def change(feature: Feature, values: Any, step: Any) -> Any:
        if off or not is_photo(feature):
            return values
        # Grey images are often writing or scans, which mirroring would spoil.
        flip = mode == "flip" or (mode == "auto" and feature.shape[2:] in ((3,), (4,)))
        return jitter(values, tf.stack([tf.constant(settings.seed, tf.int64), step]), flip)

    def augment(features: Any, step: Any) -> Any:
        if not isinstance(features, dict):
            return change(schema.inputs[0], features, step)
        return {each.name: change(each, features[each.name], step) for each in schema.inputs}

    return augment


def jitter(images: Any, seed: Any, flip: bool) -> Any:
    """Shift, turn, zoom and perhaps mirror each image of a batch, in one resampling."""
    height, width = images.shape[1:3]
    draws = tf.random.stateless_uniform([5, tf.shape(images)[0]], seed, -1.0, 1.0)
    across, down, turn, zoom, coin = tf.unstack(draws, 5)
    cos, sin = (tf.exp(zoom * _ZOOM) * wave(turn * _TURN) for wave in (tf.cos, tf.sin))
    mirror = tf.where(coin < 0, -1.0, 1.0) if flip else 1.0
    x, y = (width - 1) / 2, (height - 1) / 2
    # Where in the source each pixel of the result comes from, as two rows of a matrix.
    source_x = [mirror * cos, -sin, x - mirror * cos * x + sin * y + across * _SHIFT * width]
    source_y = [mirror * sin, cos, y - mirror * sin * x - cos * y + down * _SHIFT * height]
    moved = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(images if images.shape.rank == 4 else images[..., None], tf.float32),
        transforms=tf.stack([*source_x, *source_y, 0 * cos, 0 * cos], axis=1),
        output_shape=[height, width],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    return tf.ensure_shape(moved if images.shape.rank == 4 else moved[..., 0], images.shape)
