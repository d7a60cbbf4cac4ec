"""A table's cells as the values and gaps that a build stores. The twin of `tables/values.py`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import tensorflow as tf


class Cells(NamedTuple):
    values: Any  # a gap is NaN, 0 or an empty string
    gaps: Any


def texts(cells: Any, recipe: Mapping[str, Any]) -> Cells:
    gaps = cells == b""
    if spellings := recipe.get("missing"):
        gaps |= tf.reduce_any(tf.strings.strip(cells)[:, None] == tf.constant(spellings), 1)
    if recipe.get("trim_spaces"):
        cells = tf.strings.strip(tf.strings.regex_replace(cells, r"[\s\pZ]+", " "))
    return Cells(tf.where(gaps, b"", cells), gaps)


def numbers(cells: Any, stored_dtype: str, recipe: Mapping[str, Any]) -> Cells:
    """`cells` are floats whatever is stored, since only a float can be NaN for a gap."""
    gaps = tf.math.is_nan(cells)
    for spelling in recipe.get("missing") or ():
        with suppress(ValueError):  # it is a word
            gaps |= cells == float(spelling)
    filler = float("nan") if stored_dtype.startswith("float") else 0.0
    return Cells(tf.where(gaps, tf.constant(filler, cells.dtype), cells), gaps)


def lists(cells: Any) -> Cells:
    """`cells` are padded with zeros or empty strings. A row of nothing else is a gap."""
    return Cells(cells, tf.reduce_all(cells == tf.zeros_like(cells), range(1, cells.shape.rank)))
