"""The ways to write a box as four numbers, under the names that Keras gives them.

The functions take and give the four coordinates apart, so that they work on arrays and tensors.
"""

from collections.abc import Sequence
from typing import Any, Literal

BoxFormat = Literal[
    "xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw",
    "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh",
]  # fmt: skip


def is_relative(name: str) -> bool:
    return name.startswith("rel_")


def to_corners(values: Sequence[Any], name: str) -> tuple[Any, ...]:
    """xmin, ymin, xmax and ymax, in the unit that the format has."""
    x, y, right, bottom = _x_first(values, name)
    if "center" in name:
        return x - right / 2, y - bottom / 2, x + right / 2, y + bottom / 2
    return (x, y, x + right, y + bottom) if "w" in name else (x, y, right, bottom)


def from_corners(corners: Sequence[Any], name: str) -> tuple[Any, ...]:
    xmin, ymin, xmax, ymax = values = tuple(corners)
    if "center" in name:
        values = (xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin
    elif "w" in name:
        values = xmin, ymin, xmax - xmin, ymax - ymin
    return _x_first(values, name)


def _x_first(values: Sequence[Any], name: str) -> tuple[Any, ...]:
    """Swapping the axes is its own inverse."""
    order = (1, 0, 3, 2) if name[-4] == "y" else (0, 1, 2, 3)
    return tuple(values[position] for position in order)
