"""Training a pretrained model's last layer alone, on its body's features.

That is the whole of a run with `--freeze`, and the warm-up before fine-tuning.
"""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardwright_transforms._errors import DataError

from .._console.terminal import note
from .devices import precision_policy
from .features import Extractor, FeatureCache, FeatureFeed, Rows
from .feeding import Feed
from .loop import make_optimizer, make_step
from .objectives import Objective
from .settings import Settings
from .statistics import Moments

_DROPOUT = 0.5
_STANDARDISE = "standardise"
_LEAST_VARIANCE = 1e-12
_ROWS_AT_ONCE = 1024
_WARM_UP_EXAMPLES = 1024, 20_000  # at least and at most
_WARM_UP = Settings(steps=500, epochs=1, batch_size=64, learning_rate=1e-3, schedule="cosine")


class LinearProbe:
    """A stand-in for the last dense layer of `model`, which takes features instead of images."""

    def __init__(self, model: Any, objective: Objective, rows: Rows) -> None:
        self.model, self._dense, self._objective = model, _last_dense(model), objective
        moments = Moments(self._dense.input.shape[-1])
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            moments.add(rows[start : start + _ROWS_AT_ONCE, : moments.width])
        # One scale for all features. Its own would magnify a feature that hardly ever fires.
        variance = max(moments.squares / (len(rows) * moments.width), _LEAST_VARIANCE)
        self._statistics = [moments.mean, np.full(moments.width, variance)]

    def build(self) -> Any:
        features = keras.Input(self._statistics[0].shape)
        standardise = keras.layers.BatchNormalization(
            center=False, scale=False, epsilon=0.0, trainable=False, dtype="float32",
            name=_STANDARDISE,
        )  # fmt: skip
        values = keras.layers.Dropout(_DROPOUT)(standardise(features))
        standardise.set_weights(self._statistics)
        raw = keras.layers.Dense(self._objective.outputs, kernel_initializer="zeros")(values)
        raw = keras.layers.Reshape(self._objective.shape)(raw)
        return keras.Model(features, self._objective.finish(raw))

    def check_same_features(self, head: Any) -> None:
        """A checkpoint has only the head, so nothing else would notice a new body under it."""
        (mean, variance), (saved, _) = self._statistics, head.get_layer(_STANDARDISE).get_weights()
        if not np.allclose(saved, mean, rtol=1e-3, atol=0.01 * math.sqrt(variance[0])):
            raise DataError(
                "The pretrained weights are not those that this run began with. Put them back, or "
                "give --out a new folder."
            )

    def install(self, head: Any) -> Any:
        """The whole model, with its last layer set to do what the trained head does."""
        mean, variance, kernel, bias = (each.astype(np.float64) for each in head.get_weights())
        kernel = kernel / np.sqrt(variance)[:, None]
        self._dense.set_weights([kernel, bias - mean @ kernel])
        return self.model


def frozen(
    model: Any, objective: Objective, feed: Feed, settings: Settings
) -> tuple[LinearProbe, Feed]:
    """The probe of a model that is not to change otherwise, and the feed to train it on."""
    body = _body(model)
    extractor = Extractor(body, feed)
    cache = FeatureCache(body, extractor, feed, settings)
    for split in filter(feed.can_evaluate, ("train", "validation", "test")):
        cache.rows_of(split)
    cache.remove_unused()
    probe = LinearProbe(model, objective, cache.rows_of("train"))
    return probe, FeatureFeed(feed, settings, extractor, cache.rows_of)


def warm_up_head(model: Any, objective: Objective, feed: Feed, settings: Settings) -> None:
    """Fit the last layer to a sample, or its first, random gradients would damage the body."""
    least, most = _WARM_UP_EXAMPLES
    wanted = min(max(least, settings.steps * settings.batch_size), most)
    examples = min(wanted, feed.manifest.splits["train"].examples)
    note(f"Warming up the head on {examples:,} examples.")
    extractor = Extractor(_body(model), feed)
    sample = feed.once("train", shuffle=True).take(math.ceil(examples / settings.batch_size))
    rows = np.concatenate(list(extractor.rows(sample)))
    probe, plan = LinearProbe(model, objective, rows), replace(_WARM_UP, seed=settings.seed)
    with precision_policy("float32"):
        head = probe.build()
    optimizer = make_optimizer(head, plan, "float32")
    step = make_step(head, optimizer, objective, tf.distribute.get_strategy(), plan.batch_size)
    traced = tf.function(step, autograph=False)
    for leg in FeatureFeed(feed, plan, extractor, lambda _: rows).legs(0):
        for batch in leg:
            traced(batch)
    probe.install(head)


def _last_dense(model: Any) -> Any:
    return [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)][-1]


def _body(model: Any) -> Any:
    return keras.Model(model.input, _last_dense(model).input, name="body")
