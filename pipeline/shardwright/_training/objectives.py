"""What the model outputs and what it minimises, by the kind of label."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.masks.table import IGNORE
from shardwright_transforms._model.schema import Shape, Task

from .class_weights import balanced_weights
from .kinds import label_of
from .statistics import Moments

_LABEL_SMOOTHING = 0.1


@dataclass(frozen=True)
class Objective:
    task: Task
    shape: Shape  # of one example's output
    classes: tuple[str, ...]
    moments: Moments | None  # of a regression's target
    class_weights: NDArray[np.float32] | None = None

    @property
    def outputs(self) -> int:
        """Values for each example, or for each pixel or step where their number varies."""
        return math.prod(side or 1 for side in self.shape)

    @property
    def activation(self) -> str:
        """What turns logits into the classes' probabilities."""
        return "sigmoid" if self.task == "multilabel" else "softmax"

    def finish(self, raw: Any) -> Any:
        """From a network's last values to probabilities, or to the target's own units."""
        if self.moments is None:
            return keras.layers.Activation(self.activation, dtype="float32")(raw)
        scale, offset = self.moments.deviation.tolist(), self.moments.mean.tolist()
        return keras.layers.Rescaling(scale, offset, dtype="float32")(raw)

    def losses(self, label: Any, output: Any, mask: Any) -> Any:
        """One for each example."""
        weights = self.class_weights
        if self.task == "segment":
            return _mask_losses(label, output, weights)
        if self.task == "classify":
            losses = keras.losses.categorical_crossentropy(
                label, output, label_smoothing=_LABEL_SMOOTHING
            )
            return losses if weights is None else losses * tf.reduce_sum(label * weights, -1)
        if self.moments is None:
            losses = keras.ops.binary_crossentropy(label, output)
            if weights is not None:
                losses *= tf.where(label > 0, weights[1], weights[0])
            return tf.reduce_mean(losses, -1)
        # In standard deviations, so that one learning rate suits grams and tonnes alike.
        errors = (output - label) / self.moments.deviation.astype("float32")
        axes = list(range(1, len(self.shape) + 1))
        total = tf.reduce_sum(tf.square(errors) * mask, axes)
        return total / tf.maximum(tf.reduce_sum(mask, axes), 1.0)

    def count_scored(self, label: NDArray[Any]) -> int:
        """The examples of a batch that have a loss: all but masks that are ignored throughout."""
        if self.task == "segment":
            return int((label != IGNORE).any(axis=(1, 2, 3)).sum())
        return len(label)


def _mask_losses(label: Any, output: Any, weights: NDArray[np.float32] | None) -> Any:
    """The mean cross-entropy of each image's pixels that are not ignored, or 0 if all are."""
    ids = tf.cast(label[..., 0], tf.int32)
    known = tf.not_equal(ids, IGNORE)
    ids, counted = tf.where(known, ids, 0), tf.cast(known, tf.float32)
    losses = keras.ops.sparse_categorical_crossentropy(ids, output) * counted
    if weights is not None:
        losses *= tf.gather(weights, ids)
    return tf.reduce_sum(losses, [1, 2]) / tf.maximum(tf.reduce_sum(counted, [1, 2]), 1.0)


def objective_of(
    manifest: Manifest, moments: Moments | None, class_weights: str | None = None
) -> Objective:
    task, label = manifest.schema.task, label_of(manifest.schema)
    assert task is not None and label is not None
    shape = label.shape if task == "regress" else (len(manifest.classes),)
    if task == "segment":
        shape = (None, None, *shape)
    weights = balanced_weights(manifest) if class_weights else None
    return Objective(task, shape, manifest.classes, moments, weights)
