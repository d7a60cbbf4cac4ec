"""What an export returns: the model's output, with the answers that `predict` makes of it."""

from typing import Any

import tensorflow as tf

from shardwright_transforms._model.manifest import Manifest

from ..evaluation import THRESHOLD
from .limits import options_of
from .masks import masks_as_png


def answers(output: Any, source_sizes: Any, manifest: Manifest) -> dict[str, Any]:
    task = manifest.schema.task
    if task == "regress":
        return {"prediction": output}
    if task == "segment":
        found = {"prediction": tf.argmax(output, -1, tf.int32), "scores": output}
        if source_sizes is not None:
            options = options_of(manifest, manifest.schema.inputs[0])
            found["mask"] = masks_as_png(output, source_sizes, options)
        return found
    names = tf.constant(manifest.classes)
    if task == "classify":
        # A score that is NaN names no class.
        is_sound = tf.reduce_all(tf.math.is_finite(output), -1)
        prediction = tf.where(is_sound, tf.gather(names, tf.argmax(output, -1)), b"")
    else:
        ranked, order = tf.math.top_k(output, len(manifest.classes))
        prediction = tf.where(ranked >= THRESHOLD, tf.gather(names, order), b"")
    return {"prediction": prediction, "scores": output}
