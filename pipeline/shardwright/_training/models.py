"""The whole model: from features as `shardwright.load` yields them to probabilities or values."""

import re
from typing import Any

import keras

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._steps.images import picture_options

from . import networks
from .applications import application
from .backbones import preset_body
from .encoding import Encoded, encode
from .feeding import Feed
from .kinds import has_own_units
from .model_choice import is_own
from .objectives import Objective
from .own_models import own_model
from .presets import Preset
from .settings import Settings
from .statistics import Statistics
from .unet import unet_on


def _letters(name: str) -> str:
    return re.sub(r"[_0-9]", "", name.lower())


_LAYER_NAMES = {"functional", *map(_letters, [*dir(keras), *dir(keras.layers), *dir(keras.ops)])}
_PHOTO_MEAN, _PHOTO_DEVIATION = 0.45, 0.225  # ImageNet's, from 0 to 1


def build_model(
    feed: Feed,
    statistics: Statistics,
    objective: Objective,
    settings: Settings,
    preset: Preset | None = None,
) -> Any:
    named = {each.name: _input(feed, position) for position, each in enumerate(feed.inputs)}
    inputs = named if len(named) > 1 else next(iter(named.values()))
    choice = settings.model
    if settings.weights and (is_own(choice) or choice == "auto"):
        raise UsageError("--weights is for a Keras application. Name one with --model.")
    if is_own(choice):
        return keras.Model(inputs, own_model(choice, inputs, objective), name="own")
    if objective.task == "segment":
        name, raw = "unet", unet_on(feed.inputs, named, statistics, objective.outputs)
    elif choice == "auto":
        name, raw = _built_in(encode(feed.inputs, named, statistics), objective)
    elif preset:
        name, summary = preset_body(preset, *_with_white(inputs, feed, statistics))
        raw = _head(summary, objective)
    else:
        images, white = _with_white(inputs, feed, statistics)
        name, summary = application(str(choice), settings.weights, feed.inputs, images, white)
        raw = _head(keras.layers.Dropout(0.2)(summary), objective)
    return keras.Model(inputs, objective.finish(raw), name=name)


def _with_white(images: Any, feed: Feed, statistics: Statistics) -> tuple[Any, float]:
    """The images with black at 0, and their white. Measurements get the spread of photographs."""
    feature = feed.inputs[0]
    options = picture_options(feed.manifest, feature.name)
    if has_own_units(feed.manifest):
        [standard] = encode([feature], {feature.name: images}, statistics).grids
        return keras.layers.Rescaling(_PHOTO_DEVIATION, _PHOTO_MEAN, dtype="float32")(standard), 1
    if options and options.depth == "float" and len(feed.inputs) == 1:
        images = keras.ops.nan_to_num(images)
    return images, 1 if feature.scale else options.white if options else 255


def _input(feed: Feed, position: int) -> Any:
    """Keras casts what it is given to these types. float32 would spoil dates and token ids."""
    feature = feed.inputs[position]
    ids = feature.shape == (None,) and "int" in feature.dtype
    kept = feature.date or feature.dtype == "string" or feature.dtype.startswith("complex")
    dtype = feature.dtype if kept else "int64" if ids else "float32"
    name = feature.name if _suits_a_layer(feature.name) else f"input_{position}"
    return keras.Input(feed.shape(position), dtype=dtype, name=name)


def _suits_a_layer(name: str) -> bool:
    """It has no slash, and is not what Keras might call another layer, such as `embedding_1`."""
    return "/" not in name and _letters(name) not in _LAYER_NAMES


def _built_in(encoded: Encoded, objective: Objective) -> tuple[str, Any]:
    grids, sequences, vectors = encoded
    shaped = [*grids, *(values for values, _ in sequences)]
    if len(shaped) == 1 and not vectors and _is_aligned(shaped[0], objective):
        mask = sequences[0][1] if sequences else None
        channels = objective.shape[len(shaped[0].shape) - 2 :]
        places = networks.dilated_net(shaped[0], mask, 32 if grids else 64)
        raw = keras.layers.Dense(channels[0] if channels else 1)(places)
        return "fully_convolutional", raw if channels else keras.ops.squeeze(raw, -1)
    keep_places = objective.task == "regress"
    parts = [networks.image_net(grid, keep_places) for grid in grids]
    parts += [networks.sequence_net(values, mask) for values, mask in sequences]
    parts += vectors
    summary = keras.layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
    if vectors or sequences:
        summary = networks.dense_net(summary, 0.0 if keep_places else 0.1)
    name = "convolutional" if grids else "sequence" if sequences else "dense"
    return name, _head(summary, objective)


def _is_aligned(values: Any, objective: Objective) -> bool:
    """Whether the target has a value for each pixel or step of the input."""
    places = tuple(values.shape[1:-1])
    matches = objective.shape[: len(places)] == places and len(objective.shape) <= len(places) + 1
    return objective.task == "regress" and matches


def _head(summary: Any, objective: Objective) -> Any:
    if None in objective.shape:
        raise DataError(
            f"The label has the shape {objective.shape}. The built-in models take a label of "
            "varying length only when the one input is a sequence as long. Give yours with --model."
        )
    raw = keras.layers.Dense(objective.outputs)(summary)
    return raw if len(objective.shape) == 1 else keras.layers.Reshape(objective.shape)(raw)
