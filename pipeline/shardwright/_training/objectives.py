"""What the model outputs and what it minimises, by the kind of label."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Shape, Task

from .kinds import label_of
from .statistics import Moments

_LABEL_SMOOTHING = 0.1


@dataclass(frozen=True)
class Objective:
    task: Task
    shape: Shape  # of one example's output
    classes: tuple[str, ...]
    moments: Moments | None  # of a regression's target

    @property
    def outputs(self) -> int:
        """Values for each example, or for each step where their number varies."""
        return math.prod(side or 1 for side in self.shape)

    def finish(self, raw: Any) -> Any:
        """From a network's last values to probabilities, or to the target's own units."""
        if self.moments is None:
            activation = "softmax" if self.task == "classify" else "sigmoid"
            return keras.layers.Activation(activation, dtype="float32")(raw)
        scale, offset = self.moments.deviation.tolist(), self.moments.mean.tolist()
        return keras.layers.Rescaling(scale, offset, dtype="float32")(raw)

    def losses(self, label: Any, output: Any, mask: Any) -> Any:
        """One for each example."""
        if self.task == "classify":
            return keras.losses.categorical_crossentropy(
                label, output, label_smoothing=_LABEL_SMOOTHING
            )
        if self.moments is None:
            return keras.losses.binary_crossentropy(label, output)
        # In standard deviations, so that one learning rate suits grams and tonnes alike.
        errors = (output - label) / self.moments.deviation.astype("float32")
        axes = list(range(1, len(self.shape) + 1))
        total = tf.reduce_sum(tf.square(errors) * mask, axes)
        return total / tf.maximum(tf.reduce_sum(mask, axes), 1.0)


def objective_of(manifest: Manifest, moments: Moments | None) -> Objective:
    task, label = manifest.schema.task, label_of(manifest.schema)
    assert task is not None and label is not None
    shape = label.shape if task == "regress" else (len(manifest.classes),)
    return Objective(task, shape, manifest.classes, moments)
