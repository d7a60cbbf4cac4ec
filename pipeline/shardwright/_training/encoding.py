"""Raw features as normalised numbers. These are Keras's own layers, and are saved in the model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import layers, ops

from shardwright_transforms._model.schema import Feature

from .input_roles import check_something_is_left, describe
from .kinds import kind_of
from .statistics import Moments, Statistics

_INFINITY = 10.0  # standard deviations


class Encoded(NamedTuple):
    grids: list[Any]  # (batch, height, width, channels)
    sequences: list[tuple[Any, Any]]  # (batch, steps, channels), and a mask if they are padded
    vectors: list[Any]  # (batch, values)


def encode(
    features: Sequence[Feature], inputs: Mapping[str, Any], statistics: Statistics
) -> Encoded:
    encoded, columns = Encoded([], [], []), []
    left_out: list[Feature] = []
    for feature in features:
        kind, values = kind_of(feature), inputs[feature.name]
        if calendar := statistics.calendars.get(feature.name):
            if calendar.varies:
                gaps = inputs.get(f"{feature.name}_missing")
                encoded.vectors.append(calendar.encode(values, gaps))
            else:
                left_out.append(feature)
            continue
        if (column := statistics.texts.get(feature.name)) and column.kind == "free text":
            encoded.vectors.append(column.free_text.encode(values))
            continue
        if kind in ("tokens", "category"):
            tokens = statistics.vocabularies[feature.name].tokens
            if (embedded := _embedded(feature, values, tokens)) is None:
                left_out.append(feature)
            elif kind == "tokens":
                encoded.sequences.append((embedded[0], _mask(feature, embedded[1])))
            else:
                encoded.vectors.append(embedded[0])
            continue
        moments = statistics.moments[feature.name]
        if kind == "numbers" and not feature.shape:
            columns.append(feature.name)
        elif kind == "numbers":
            flat = ops.reshape(values, (-1, moments.width))
            encoded.vectors.append(_normalised(flat, [moments]))
        elif kind == "grid":
            grid = values if len(feature.shape) == 3 else ops.expand_dims(values, -1)
            encoded.grids.append(_normalised(grid, [moments], "int" not in feature.dtype))
        else:
            steps = values if len(feature.shape) == 2 else ops.expand_dims(values, -1)
            filled = ops.any(ops.not_equal(steps, 0), axis=-1)
            encoded.sequences.append((_normalised(steps, [moments]), _mask(feature, filled)))
    if columns:
        # All at once: a table may have thousands of columns.
        table = ops.stack([inputs[name] for name in columns], axis=1)
        encoded.vectors.append(_normalised(table, [statistics.moments[name] for name in columns]))
    check_something_is_left(features, left_out, statistics)
    describe(features, left_out, statistics)
    return encoded


def _normalised(values: Any, moments: list[Moments], has_gaps: bool = True) -> Any:
    """With mean 0 and deviation 1. A missing value becomes the mean."""
    mean = np.concatenate([each.mean for each in moments])
    deviation = np.concatenate([each.deviation for each in moments])
    # In float32 under mixed precision too, as raw values may be beyond float16.
    values = layers.Rescaling(1.0, (-mean).tolist(), dtype="float32")(values)
    values = layers.Rescaling((1 / deviation).tolist(), dtype="float32")(values)
    return ops.nan_to_num(values, 0.0, _INFINITY, -_INFINITY) if has_gaps else values


def _embedded(feature: Feature, values: Any, tokens: list[Any]) -> tuple[Any, Any] | None:
    """A learnt vector for each value, and whether the value is anything but padding."""
    text = feature.dtype == "string"
    padding, unknown = ("", "[UNK]") if text else (0, -(2**63))
    tokens = [token for token in tokens if token not in (padding, unknown)]
    if not tokens:
        return None
    lookup = layers.StringLookup if text else layers.IntegerLookup
    ids = lookup(vocabulary=tokens, mask_token=padding, oov_token=unknown)(values)
    width = 32 if feature.shape else min(32, 2 + math.ceil(math.sqrt(len(tokens))))
    # As large as the normalised numbers beside it.
    start = {"class_name": "RandomNormal", "config": {"stddev": 0.5}}
    embedding = layers.Embedding(len(tokens) + 2, width, embeddings_initializer=start)
    return embedding(ids), ops.not_equal(ids, 0)


def _mask(feature: Feature, filled: Any) -> Any:
    """1 up to a sequence's last step that is not zero or empty, and 0 in the padding after it."""
    if feature.shape[0] is not None:
        return None
    later = ops.flip(ops.cumsum(ops.flip(ops.cast(filled, "float32"), 1), axis=1), 1)
    return ops.expand_dims(ops.minimum(later, 1.0), -1)
