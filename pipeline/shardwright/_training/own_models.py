"""`--model package.module:function`."""

import inspect
import math
import os
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import keras

from shardwright_transforms._errors import UsageError

from .objectives import Objective

_CONTRACT = "It is called as function(inputs, outputs), and returns a keras.Model."


def import_own(name: str) -> ModuleType:
    """A module, which may be in the working directory, as with `python -m`."""
    here = os.getcwd()
    listed = here in sys.path
    if not listed:
        sys.path.append(here)
    try:
        return import_module(name)
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise UsageError(
            f"The model's module {name!r} cannot be imported ({error}). Run from its folder, or "
            "put that on PYTHONPATH."
        ) from None
    finally:
        if not listed:
            sys.path.remove(here)


def own_model(choice: str | Callable[..., Any], inputs: Any, objective: Objective) -> Any:
    """The user's network on `inputs`, ending in probabilities or in the target's units."""
    function = _function(choice) if isinstance(choice, str) else choice
    try:
        inspect.signature(function).bind(inputs, objective.outputs)
    except TypeError:
        raise UsageError(f"--model {choice} does not take two arguments. {_CONTRACT}") from None
    network = function(inputs, objective.outputs)
    if not isinstance(network, keras.Model):
        raise UsageError(f"--model {choice} returned a {type(network).__name__}. {_CONTRACT}")
    raw = network(inputs)
    shape = tuple(raw.shape[1:]) if isinstance(raw, keras.KerasTensor) else None
    if objective.task == "segment":
        _check_pixels(choice, shape, inputs, objective.outputs)
    elif shape != objective.shape:
        if shape is None or math.prod(side or 1 for side in shape) != objective.outputs:
            raise UsageError(
                f"--model {choice} gives {shape or 'several outputs'} for each example, and the "
                f"label needs {objective.shape}. Make its last layer `outputs` wide."
            )
        raw = keras.layers.Reshape([side or -1 for side in objective.shape])(raw)
    if objective.task == "regress":
        return keras.ops.cast(raw, "float32")
    ending, fitting = _ending(network), objective.activation
    if ending not in ("softmax", "sigmoid"):
        return objective.finish(raw)
    if ending != fitting:
        raise UsageError(f"--model {choice} ends in {ending}. Use {fitting}, or no activation.")
    return raw if raw.dtype == "float32" else keras.ops.cast(raw, "float32")


def _check_pixels(choice: object, shape: tuple[int, ...] | None, inputs: Any, classes: int) -> None:
    """Nothing is reshaped or resized to fit, as that could lay the answers on the wrong pixels."""
    image = next(iter(inputs.values())) if isinstance(inputs, dict) else inputs
    wanted = (*image.shape[1:3], classes)
    if shape != wanted:
        raise UsageError(
            f"--model {choice} gives {shape or 'several outputs'} for each image, and its mask "
            f"needs {wanted}. End it at the image's height and width, with `outputs` channels."
        )


def _function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.rpartition(":")
    function: Callable[..., Any] | None = getattr(import_own(module), attribute, None)
    if not callable(function):
        raise UsageError(f"--model {name}: {module} has no function {attribute!r}. {_CONTRACT}")
    return function


def _ending(layer: Any) -> str | None:
    """The name of a network's last activation."""
    while isinstance(layer, keras.Model) and layer.layers:
        layer = layer.layers[-1]
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    return getattr(getattr(layer, "activation", None), "__name__", None)
