"""Which part of an image goes where. The twin of `_images/geometry.py`, for sizes in a graph."""

from typing import Any, NamedTuple

import tensorflow as tf

from shardwright_transforms._images import ImageOptions


class Layout(NamedTuple):
    """The box at `corner` is resized to `size`. Each is a tensor of rows and columns."""

    corner: Any
    box: Any
    size: Any


def lay_out(source: Any, options: ImageOptions) -> Layout:
    """`source` is the upright image's height and width."""
    origin = tf.zeros(2, tf.int32)
    if options.size is None:
        return Layout(origin, source, source)
    target = tf.constant(options.size)
    if options.fit == "stretch":
        return Layout(origin, source, target)
    if options.fit == "crop":
        box = _largest_inside(target, source)
        return Layout((source - box) // 2, box, target)
    return Layout(origin, source, _largest_inside(source, target))


def _largest_inside(shape: Any, bounds: Any) -> Any:
    shape, bounds = tf.cast(shape, tf.float64), tf.cast(bounds, tf.float64)
    tight = tf.where(shape[0] * bounds[1] >= shape[1] * bounds[0], 0, 1)
    sides = tf.round(shape * bounds[tight] / shape[tight])
    return tf.maximum(tf.cast(sides, tf.int32), 1)
