"""The features that the user's steps made, as learnt from every value that they gave."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .._model.masks.handover import MASK
from .._model.order_values import time_key
from .._model.schema import Feature, Shape, Task, default_encoding
from .._model.source import NO_LABEL, Layout

Value = int | float | bytes | NDArray[Any] | None

DATE = "date"  # stands for the dtype of a feature that is a date


@dataclass(frozen=True)
class ValueType:
    dtypes: frozenset[str] = frozenset()
    shape: Shape | None = None  # None until there has been a value
    has_gaps: bool = False


_GAP = ValueType(has_gaps=True)


@lru_cache(maxsize=1024)
def value_type(dtype: str | None, shape: Shape | None) -> ValueType:
    """Of one value. It is asked for every cell of a table, and shared ones compare quickly."""
    return ValueType(frozenset([dtype] if dtype else ()), shape, shape is None)


@dataclass(frozen=True)
class ValueTypes:
    features: dict[str, ValueType] | None = None  # None until there has been an example
    tasks: frozenset[Task] = field(default_factory=frozenset)

    def __add__(self, other: "ValueTypes") -> "ValueTypes":
        if self.features is None or other.features is None:
            return other if self.features is None else self
        names = {*self.features, *other.features}
        pairs = {n: (self.features.get(n, _GAP), other.features.get(n, _GAP)) for n in names}
        merged = {name: _merged(name, *pair) for name, pair in pairs.items()}
        return ValueTypes(merged, self.tasks | other.tasks)

    def to_json(self) -> dict[str, Any]:
        features = (
            None
            if self.features is None
            else {
                name: [sorted(each.dtypes), each.shape, each.has_gaps]
                for name, each in sorted(self.features.items())
            }
        )
        return {"features": features, "tasks": sorted(self.tasks)}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> "ValueTypes":
        features = (
            None
            if value["features"] is None
            else {
                name: ValueType(
                    frozenset(dtypes), None if shape is None else tuple(shape), has_gaps
                )
                for name, (dtypes, shape, has_gaps) in value["features"].items()
            }
        )
        return cls(features, frozenset(value["tasks"]))


def typed(value: Any, usual: str | None) -> tuple[Value, str | None, Shape | None]:
    """A step's value as it is held, with its dtype and shape. Raises `TypeError` if it has none.

    Python's numbers take the feature's `usual` dtype if that holds them.
    """
    if type(value) is int or (type(value) is float and value == value):  # by far the commonest
        return value, _number_dtype(value, usual), ()
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype.kind != "c":
        value = value.astype("M8[us]").item() if value.dtype.kind == "M" else value.item()
    if value is None or (isinstance(value, float) and value != value):
        return None, None, None
    if isinstance(value, bool):
        return value, "bool", ()
    if isinstance(value, int | float):
        return value, _number_dtype(value, usual), ()
    if usual == DATE and isinstance(value, datetime.date):
        if not isinstance(value, datetime.datetime):
            value = datetime.datetime.combine(value, datetime.time())
        return (time_key(value), DATE, ()) if value == value else (None, None, None)  # pandas.NaT
    if isinstance(value, datetime.date | datetime.time | os.PathLike):
        value = str(value)
    if isinstance(value, str | bytes | bytearray):
        return (value.encode() if isinstance(value, str) else bytes(value)), "string", ()
    array = _array(value, usual)
    dtype = "string" if array.dtype == object else array.dtype.name
    return array, dtype if array.size or hasattr(value, "dtype") else None, array.shape


def layout_after_steps(layout: Layout, found: ValueTypes, images: Sequence[Feature]) -> Layout:
    """`images` are the image features that only a step adds."""
    if len(found.tasks) > 1:
        raise DataError(
            f"The steps gave labels for {' and for '.join(sorted(found.tasks))}. Give labels of "
            "one kind, or name it with --task."
        )
    task = layout.task or next(iter(found.tasks), None)
    known, types = {f.name: f for f in (*layout.features, *images)}, found.features or {}
    added = sorted(set(types) - set(known))
    features, with_gaps = [], []
    for name in sorted([*filter(types.__contains__, known), *added], key="label".__eq__):
        feature = _feature(name, types[name], known.get(name))
        features.append(feature)
        if types[name].has_gaps and name != "label":
            if feature.image:
                raise DataError(f"The steps left {name!r} out of some rows. Give each an image.")
            features.append(Feature(f"{name}_missing", "int64", role=feature.role))
            with_gaps.append(name)
    warnings = tuple(each for each in layout.warnings if not (task and each.startswith(NO_LABEL)))
    if layout.task not in (
        None,
        "segment",
    ):  # the steps may have dropped or renamed any of the source's classes
        layout = replace(layout, classes=())
    return replace(
        layout, features=tuple(features), task=task, with_gaps=tuple(with_gaps), warnings=warnings
    )


def _feature(name: str, found: ValueType, before: Feature | None) -> Feature:
    if before and (before.encoding == "original" or before == MASK):
        return before
    if before and before.date:
        if found.dtypes <= {DATE}:
            return before
        before = replace(before, date=False)
    before = before or Feature(name, "float32", role="label" if name == "label" else "input")
    shape = before.shape if found.shape is None else found.shape
    if found.has_gaps and name != "label":  # a gap is an empty array
        shape = (None,) * len(shape)
    elif len(shape) == len(before.shape):  # an axis that may vary in the source still may
        shape = tuple(b and side for b, side in zip(before.shape, shape, strict=True))
    floats = [dtype for dtype in found.dtypes if dtype.startswith(("float", "complex"))]
    dtype = before.dtype
    if found.dtypes:
        dtype = (
            "string" if "string" in found.dtypes else np.result_type(*floats or found.dtypes).name
        )
    if (dtype, shape) == (before.dtype, before.shape):
        return before
    is_image = before.image and len(shape) in (2, 3)
    return Feature(name, dtype, shape, default_encoding(dtype, shape), before.role, image=is_image)


def _merged(name: str, first: ValueType, second: ValueType) -> ValueType:
    dtypes, shapes = first.dtypes | second.dtypes, {first.shape, second.shape}
    known = [shape for shape in shapes if shape is not None]
    if DATE in dtypes and len(dtypes) > 1:
        raise DataError(f"The steps gave {name!r} as dates and as other values. Give it one type.")
    if "string" in dtypes and len(dtypes) > 1:
        raise DataError(f"The steps gave {name!r} as text and as numbers. Give it one type.")
    if len(set(map(len, known))) > 1:
        raise DataError(
            f"The steps gave {name!r} the shapes {known[0]} and {known[1]}. Give all examples one "
            "number of axes."
        )
    sides = tuple(each[0] if len(set(each)) == 1 else None for each in zip(*known, strict=True))
    return ValueType(dtypes, sides if known else None, first.has_gaps or second.has_gaps)


def _number_dtype(value: float, usual: str | None) -> str:
    if usual and usual.startswith("float"):
        return usual
    if isinstance(value, float):
        return "float32"
    for dtype in (usual, "int64", "uint64"):
        if dtype and "int" in dtype and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return dtype
    raise TypeError("it does not fit in 64 bits")


def _array(value: Any, usual: str | None) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:
        raise TypeError("its lists differ in length") from None
    if array.dtype.kind in "OSUT":
        # NumPy would make text of the numbers in a mixed list, and cut zeros off the end of bytes.
        items = np.array(value, object)
        if not items.ndim or not all(isinstance(each, str | bytes) for each in items.flat):
            raise TypeError("it is not a number, text, a date, or an array of numbers or of text")
        encode = np.frompyfunc(lambda each: each.encode() if isinstance(each, str) else each, 1, 1)
        return np.asarray(encode(items), object)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"arrays of {array.dtype} are not stored")
    if array.dtype == np.float64 and not hasattr(value, "dtype") and usual != "float64":
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
