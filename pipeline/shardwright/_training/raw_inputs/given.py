"""Telling apart the paths and values that `predict` is given, and the ids of their examples."""

import os
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._images import EXTENSIONS
from shardwright_transforms._sources.memory import is_arrow_table
from shardwright_transforms._sources.rows.cells import fields_of

from . import pixels


class Given(NamedTuple):
    place: str | None  # among the inputs, unless it is the only one
    value: Any

    @property
    def id(self) -> str:
        """For a value that is one example."""
        return self.place or "0"

    @property
    def what(self) -> str:
        return "the input" if self.place is None else f"input {self.place}"

    def names(self, labels: Iterable[Any]) -> list[str]:
        """The ids for a value that is several examples, by their positions or labels in it."""
        return [str(label) if self.place is None else f"{self.place}:{label}" for label in labels]

    def as_array(self) -> NDArray[Any]:
        if np.ma.is_masked(self.value):
            raise DataError(f"There are masked values in {self.what}. Fill them with .filled().")
        try:
            return np.asarray(self.value)
        except ValueError:
            raise DataError(
                f"The lists in {self.what} differ in length. Make each example an array."
            ) from None


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def listed(inputs: Any) -> list[Given]:
    """The paths and values that `predict` was given, one or many."""
    if _is_one(inputs):
        return [Given(None, inputs)]
    if hasattr(inputs, "__array__") and not isinstance(inputs, pd.Series):
        inputs = np.atleast_1d(np.asarray(inputs))
    if not isinstance(inputs, Iterable):
        raise _unknown(inputs)
    values = list(inputs)
    for value in values:
        if not (_is_one(value) or _holds_numbers(value)):
            raise _unknown(value)
    return [Given(str(position), value) for position, value in enumerate(values)]


def _is_one(value: Any) -> bool:
    if is_path(value) or pixels.is_image(value) or isinstance(value, pd.DataFrame):
        return True
    if is_arrow_table(value) or named_values(value) is not None:
        return True
    if isinstance(value, list | tuple):
        return _holds_numbers(value) and _is_regular(value)
    return hasattr(value, "__array__") and np.asarray(value).dtype.kind in "biufc"


def _holds_numbers(value: Any) -> bool:
    """Whether it is nested lists whose first value is a number."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, Number)


def _is_regular(lists: Sequence[Any]) -> bool:
    try:
        array: NDArray[Any] = np.asarray(lists)
    except ValueError:
        return False
    return array.dtype.kind in "biufc"


def named_values(value: Any) -> dict[str, Any] | None:
    if isinstance(value, pd.Series):
        # A DataFrame's row has its columns' names for an index. Its column of paths may have names
        # there too.
        is_row = value.index.inferred_type == "string" and not all(map(_is_there, value))
        fields: Any = value.items() if is_row else None
    else:
        fields = None if is_path(value) else fields_of(value)
    return None if fields is None else {str(name): each for name, each in fields}


def _is_there(value: Any) -> bool:
    """Whether it is an image, or could be a file's path."""
    return pixels.is_image(value) or (is_path(value) and _names_a_file(os.fspath(value)))


def _names_a_file(path: str) -> bool:
    return "://" in path or os.path.exists(path) or os.path.splitext(path)[1].lower() in EXTENSIONS


def _unknown(value: Any) -> UsageError:
    return UsageError(
        f"predict was given a value of type {type(value).__name__}. It takes paths, the bytes of "
        "image files, Pillow images, arrays, DataFrames, Arrow tables, dicts, and lists of those."
    )
