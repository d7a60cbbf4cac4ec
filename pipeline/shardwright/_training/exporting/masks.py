"""A model's scores as a mask for the source image. The twin of `mask_outputs.on_source`."""

from typing import Any

import tensorflow as tf

from shardwright_transforms._images import ImageOptions
from shardwright_transforms._model.masks.table import IGNORE

from .geometry import lay_out


def masks_as_png(scores: Any, source_sizes: Any, options: ImageOptions) -> Any:
    """Masks of different sizes make no tensor, so each is a grey PNG file of class ids."""
    return tf.map_fn(
        lambda each: tf.io.encode_png(_on_source(each[0], each[1], options)),
        (scores, source_sizes),
        fn_output_signature=tf.TensorSpec((), tf.string),
    )


def _on_source(scores: Any, source: Any, options: ImageOptions) -> Any:
    corner, box, size = lay_out(source, options)
    canvas = tf.constant(options.size) if options.size and options.fit == "pad" else size
    (above, below, down), (before, after, across) = (
        _neighbours(box[axis], size[axis], canvas[axis], tf.shape(scores)[axis]) for axis in (0, 1)
    )
    # A class that the model chose nowhere shall not arise between two pixels.
    chosen = tf.argmax(scores, -1, tf.int32)[above[0] : below[-1] + 1, before[0] : after[-1] + 1]
    classes = tf.sort(tf.unique(tf.reshape(chosen, [-1])).y)

    def compare(best: tuple[Any, Any], number: Any) -> tuple[Any, Any]:
        plane = tf.gather(scores, number, axis=2)
        rows = _mixed(plane, above, below, down[:, None], axis=0)
        mixed = _mixed(rows, before, after, across, axis=1)
        highest, ids = best
        return tf.maximum(highest, mixed), tf.where(mixed > highest, tf.cast(number, tf.uint8), ids)

    # One class at a time, since the scores of all for a large photo would fill the memory.
    start = tf.fill(box, -1.0), tf.zeros(box, tf.uint8)
    _, ids = tf.foldl(compare, classes, start, parallel_iterations=1)
    cropped_away = tf.stack([corner, source - corner - box], 1)
    return tf.pad(ids, cropped_away, constant_values=IGNORE)[..., None]


def _mixed(values: Any, first: Any, second: Any, weight: Any, axis: int) -> Any:
    low, high = (tf.gather(values, places, axis=axis) for places in (first, second))
    return low * (1 - weight) + high * weight


def _neighbours(*lengths: Any) -> tuple[Any, Any, Any]:
    """Along one axis: the two scores around each of `count` pixels, and the weight of the second.

    The pixels were resized to `size` and centred on `canvas`, and that was resized to `side`.
    """
    count, size, canvas, side = (tf.cast(each, tf.float64) for each in lengths)
    offset, scale = (canvas - size) // 2, side / canvas
    centres = (offset + (tf.range(count) + 0.5) * size / count) * scale - 0.5
    first = tf.minimum(tf.round(offset * scale), side - 1)
    last = tf.maximum(first, tf.round((offset + size) * scale) - 1)
    centres = tf.clip_by_value(centres, first, last)  # the scores on the padding mean nothing
    lower = tf.floor(centres)
    upper = tf.minimum(lower + 1, last)
    return tf.cast(lower, tf.int32), tf.cast(upper, tf.int32), tf.cast(centres - lower, tf.float32)
