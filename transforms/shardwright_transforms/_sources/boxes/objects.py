"""What every format gives for one image, and how the engine wants it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from ..._model.objects.columns import ANNOTATION
from ..._runtime.arrays import ArrowArray
from ..tables.names import tidy

OBJECT_BYTES = 100  # about, beside its outline


class Box(NamedTuple):
    """One object as its file has it. The engine orders, clips and drops."""

    name: str | None
    xmin: float | None = None
    ymin: float | None = None
    xmax: float | None = None
    ymax: float | None = None
    place: str | None = None  # how the list of dropped annotations names it
    crowd: int = 0
    difficult: int = 0
    area: float | None = None
    outline: bytes | None = None  # COCO's `segmentation`, as JSON
    reason: str | None = None  # why it could not be read
    detail: str | None = None


class Annotation(NamedTuple):
    objects: Sequence[Box] = ()
    height: int | None = None  # as declared
    width: int | None = None
    relative: bool = False  # corners are fractions of the image
    missing: bool = False  # the image has no annotation file


# So that a class is one, however its accents and spaces were typed.
class_name = lru_cache(maxsize=4096)(tidy)


def unread(place: str | None, reason: str, detail: str, name: str | None = None) -> Box:
    return Box(name, place=place, reason=reason, detail=detail)


def as_side(value: object) -> int | None:
    """A declared height or width. One that makes no sense gives way to the image's own."""
    try:
        side = round(float(value))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return side if 0 < side < 2**31 else None


def enclosing(points: Sequence[float]) -> tuple[float, float, float, float]:
    """The corners of the box around `x, y, x, y, ...`."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def to_arrow(annotations: Sequence[Annotation | None]) -> ArrowArray:
    """None is an image without labels."""
    filled = [each or Annotation() for each in annotations]
    objects_type = ANNOTATION.field("objects").type
    boxes = [box for each in filled for box in each.objects]
    offsets = [0, *accumulate(len(each.objects) for each in filled)]
    objects = pa.ListArray.from_arrays(
        offsets, _struct(boxes, Box._fields, objects_type.value_type)
    ).cast(objects_type)
    absent = pa.array([each is None for each in annotations], pa.bool_())
    return _struct(filled, Annotation._fields, ANNOTATION, absent, objects=objects)


def _struct(
    rows: Sequence[tuple[object, ...]],
    names: Sequence[str],
    kind: pa.DataType,
    mask: ArrowArray = None,
    **ready: ArrowArray,
) -> ArrowArray:
    columns = dict(zip(names, zip(*rows, strict=True), strict=False))
    arrays = []
    for field in kind:
        values: Sequence[object] = columns.get(field.name, [None] * len(rows))
        if field.type == pa.bool_():
            values = list(map(bool, values))
        arrays.append(ready[field.name] if field.name in ready else pa.array(values, field.type))
    return pa.StructArray.from_arrays(arrays, fields=list(kind), mask=mask)
