"""A row as a serialized `tf.train.Example`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._errors import BadInput, UsageError
from ..._records.protos import Example
from . import Row


def to_example(row: Row, keys: Sequence[str] | None = None) -> bytes:
    """A serialized `tf.train.Example` of the row's `keys`, by default all. Equal rows, equal bytes.

    Text and bytes become a bytes list, integers and booleans an int64 list, and floats a float32
    list. Arrays are flattened. A value that fits none of these raises `BadInput`.
    """
    example = Example()
    for key in row if keys is None else checked_keys(keys):
        if key not in row:
            raise UsageError(f"The row has no {key!r}. Its keys are {list(row)}.")
        kind, values = _as_list(key, row[key])
        getattr(example.features.feature[key], kind).value.extend(values)
    data: bytes = example.SerializeToString(deterministic=True)
    return data


def checked_keys(keys: Sequence[str]) -> Sequence[str]:
    if isinstance(keys, str) or not keys:
        raise UsageError(f"keys={keys!r} is not valid. Give a list of names.")
    return keys


def _as_list(key: str, value: Any) -> tuple[str, list[Any]]:
    typed = isinstance(value, np.ndarray | np.number) and value.dtype != object
    # NumPy would cut the zeros off the end of bytes, and turn a mixed list into text or floats.
    array = np.asarray(value, None if typed else object)
    items = array.reshape(-1).tolist()
    kind = array.dtype.kind if typed else _kind_of(items)
    try:
        if kind in "SUT":
            return "bytes_list", [x.encode() if isinstance(x, str) else bytes(x) for x in items]
        if kind in "biu" and min(items, default=0) >= -(2**63) and max(items, default=0) < 2**63:
            return "int64_list", list(map(int, items))
        if kind == "f":
            with np.errstate(over="raise"):
                return "float_list", np.array(items, np.float64).astype(np.float32).tolist()
    except (FloatingPointError, OverflowError, UnicodeEncodeError):
        pass
    raise BadInput(
        "bad-value",
        f"{key!r} is {repr(value)[:60]}, which is not text, bytes, int64 or float32; convert it, "
        "and give an empty list as an array with a dtype",
    )


def _kind_of(items: list[Any]) -> str:
    whole = (int, np.integer, np.bool_)
    kinds = {"S": (str, bytes, bytearray), "i": whole, "f": (*whole, float, np.floating)}
    fits = (k for k, types in kinds.items() if items and all(isinstance(x, types) for x in items))
    return next(fits, "O")
