"""Keras applications, such as ResNet50, as the body of a model."""

import difflib
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.schema import Feature

from .model_choice import check_takes


def application(
    name: str, weights: str | None, features: Sequence[Feature], images: Any, white: float
) -> tuple[str, Any]:
    """The application's proper name, and its pooled features of the images."""
    name, make = _find(name)
    check_takes(name, features)
    shape = (*images.shape[1:3], 3)
    with tempfile.TemporaryDirectory() as folder:
        if weights not in (None, "imagenet"):
            local = Path(folder, storage.basename(str(weights)))
            local.write_bytes(storage.read(storage.absolute(str(weights))))
            weights = str(local)
        try:
            body = make(include_top=False, weights=weights, input_shape=shape, pooling="avg")
        except Exception as error:  # a failed download is a bare Exception
            raise UsageError(
                f"--model {name} cannot be made for images of {shape[0]}x{shape[1]}: {error} "
                "Check --size and --weights."
            ) from None
    for layer in body.layers if weights is None else ():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.9  # theirs suit runs of a million steps
    prepare = sys.modules[make.__module__].preprocess_input
    return name, body(prepared(images, prepare, 255 / white))


def _find(name: str) -> tuple[str, Callable[..., Any]]:
    names = {each.lower(): each for each in dir(keras.applications) if each[0].isupper()}
    if name.lower() not in names:
        close = difflib.get_close_matches(name.lower(), names, 1)
        hint = f"Did you mean {names[close[0]]}?" if close else "Try ResNet50 or EfficientNetB0."
        raise UsageError(
            f"--model {name!r} is neither package.module:function nor a Keras application, nor a "
            f"KerasHub preset or its folder. {hint}"
        )
    return names[name.lower()], getattr(keras.applications, names[name.lower()])


def prepared(images: Any, preprocess_input: Callable[[Any], Any], scale: float) -> Any:
    """Each family's `preprocess_input` is affine, so a fixed layer can carry it in the model.

    The same layer makes three channels of one, or of four.
    """
    if len(images.shape) == 3:
        images = keras.ops.expand_dims(images, -1)
    colours = np.array([[0, 0, 0], *np.eye(3) * 255], np.float32)
    black, *primaries = np.asarray(preprocess_input(colours[None, None]))[0, 0]
    kernel = (np.array(primaries) - black) / 255 * scale
    channels = images.shape[-1]
    kernel = kernel.sum(axis=0, keepdims=True) if channels == 1 else np.eye(channels, 3) @ kernel
    layer = keras.layers.Dense(3, trainable=False, dtype="float32", name="preprocess_input")
    layer.build(images.shape)
    layer.set_weights([kernel, black])
    return layer(images)
