"""What an export returns: the model's output, with the answers that `predict` makes of it."""

from typing import Any

import tensorflow as tf

from shardwright_transforms._model.manifest import Manifest

from ..evaluation import THRESHOLD


def answers(output: Any, manifest: Manifest) -> dict[str, Any]:
    task = manifest.schema.task
    if task == "regress":
        return {"prediction": output}
    if task == "segment":
        return {"prediction": tf.argmax(output, -1, tf.int32), "scores": output}
    names = tf.constant(manifest.classes)
    if task == "classify":
        # A score that is NaN names no class.
        is_sound = tf.reduce_all(tf.math.is_finite(output), -1)
        prediction = tf.where(is_sound, tf.gather(names, tf.argmax(output, -1)), b"")
    else:
        ranked, order = tf.math.top_k(output, len(manifest.classes))
        prediction = tf.where(ranked >= THRESHOLD, tf.gather(names, order), b"")
    return {"prediction": prediction, "scores": output}
