"""Objects that the user's own code gives: in the rows of a source, or in those of a step."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._errors import BadInput
from ..box_formats import is_relative, to_corners
from .columns import CORNERS

FLAGS = {"is_crowd": "crowd", "difficult": "difficult"}  # a row's key, and the object's field
NAMES = ("boxes", "labels", "masks", *FLAGS)


class Given(NamedTuple):
    annotation: dict[str, Any]  # an `ANNOTATION`
    masks: NDArray[np.uint8] | None


def read_objects(row: Mapping[str, Any], box_format: str, size: tuple[int, int] | None) -> Given:
    """Raises `BadInput` unless each list has a value for each box. `size` is that of any mask."""
    boxes = _array(row, "boxes", np.float64)
    if (boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4)) or not boxes.ndim:
        raise _bad(f"'boxes' has the shape {boxes.shape}. Give four numbers for each object")
    boxes = boxes.reshape(-1, 4)
    columns = dict(zip(CORNERS, np.array(to_corners([*boxes.T], box_format)).tolist(), strict=True))
    columns["name"] = [*map(_class_name, _for_each(row, "labels", object, len(boxes), 1))]
    for name, stored in FLAGS.items():
        if row.get(name) is not None:
            columns[stored] = _for_each(row, name, bool, len(boxes), 1).tolist()
    objects = [
        dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)
    ]
    masks = None
    if row.get("masks") is not None:
        masks = _for_each(row, "masks", None, len(boxes), 3)
        if size and len(masks) and masks.shape[1:] != size:
            raise _bad(
                f"'masks' has the shape {masks.shape}, and the image is {size[0]} by {size[1]}. "
                "Crop, turn or resize the masks with the image"
            )
        masks = (masks != 0).view(np.uint8)
    return Given({"relative": is_relative(box_format), "objects": objects}, masks)


def _for_each(row: Mapping[str, Any], name: str, dtype: Any, count: int, axes: int) -> NDArray[Any]:
    values = _array(row, name, dtype)
    if not (count or values.size):
        return values.reshape((0,) * axes)
    if values.ndim != axes or len(values) != count:
        raise _bad(
            f"there are {count} boxes, and {name!r} has the shape {values.shape}. Give it one "
            f"{'mask' if axes > 1 else 'value'} for each box"
        )
    return values


def _array(row: Mapping[str, Any], name: str, dtype: Any) -> NDArray[Any]:
    if row.get(name) is None:
        raise _bad(f"there is no {name!r}. Give an empty list for an image without objects")
    try:
        return np.asarray(row[name], dtype)
    except (ValueError, TypeError) as error:
        raise _bad(f"{name!r} is no array ({error}). Give one value for each box") from None


def _class_name(label: Any) -> str:
    if isinstance(label, Integral) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    if isinstance(label, str) and label.isprintable():
        return str(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    raise _bad(f"the label {repr(label)[:80]} is no class. Give names or whole numbers")


def _bad(detail: str) -> BadInput:
    return BadInput("bad-objects", detail)
