"""Random changes to training images that leave their class as it is, and move their masks too."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.masks.table import IGNORE
from shardwright_transforms._model.schema import Feature, Schema

from .kinds import is_photo, label_of
from .settings import Settings

_SHIFT = 1 / 14  # of a side: two pixels of a digit
_TURN = 0.17  # radians
_ZOOM = 0.1


def augmenter(schema: Schema, settings: Settings) -> Callable[[Any, Any, Any], tuple[Any, Any]]:
    """From a batch's features, its labels and its step to the features and labels to train on."""
    label, mode = label_of(schema), settings.augment
    if mode in ("shift", "flip") and schema.task == "regress" and label and len(label.shape) > 1:
        raise UsageError(f"--augment {mode} would move images away from their targets. Use none.")
    # A numeric target may well be a position, an angle or a size.
    off = mode == "none" or (mode == "auto" and schema.task == "regress")

    def flips(feature: Feature) -> bool:
        # Grey images are often writing or scans, which mirroring would spoil.
        return mode == "flip" or (mode == "auto" and feature.shape[2:] in ((3,), (4,)))

    def change(feature: Feature, values: Any, labels: Any, seed: Any) -> Any:
        if schema.task != "segment":
            return jitter(values, seed, flips(feature)) if is_photo(feature) else values
        # All that lies on the mask has to move as the mask does.
        aligned = values.shape.rank in (3, 4) and values.shape[1:3] == labels.shape[1:3]
        return jitter(values, seed, flips(schema.inputs[0])) if aligned else values

    def augment(features: Any, labels: Any, step: Any) -> tuple[Any, Any]:
        if off:
            return features, labels
        seed = tf.stack([tf.constant(settings.seed, tf.int64), step])
        if isinstance(features, dict):
            features = {f.name: change(f, features[f.name], labels, seed) for f in schema.inputs}
        else:
            features = change(schema.inputs[0], features, labels, seed)
        if schema.task == "segment":
            labels = jitter(labels, seed, flips(schema.inputs[0]), class_ids=True)
        return features, labels

    return augment


def jitter(images: Any, seed: Any, flip: bool, class_ids: bool = False) -> Any:
    """Shift, turn, zoom and perhaps mirror each image of a batch, in one resampling.

    The same seed gives the same moves. `class_ids` are never blended, and are "ignore" where they
    would come from outside the image.
    """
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
        fill_value=float(IGNORE),
        interpolation="NEAREST" if class_ids else "BILINEAR",
        fill_mode="CONSTANT" if class_ids else "NEAREST",
    )
    return tf.ensure_shape(moved if images.shape.rank == 4 else moved[..., 0], images.shape)
