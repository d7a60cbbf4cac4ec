"""One of the user's rows as plain cells."""

import dataclasses
import datetime
import io
import os
import sys
import uuid
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ..tables.limits import MAX_NESTING

Cells = dict[str, Any]

_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_CELL_BYTES = 32
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class Unstorable(NamedTuple):
    """Stands for a cell, or a whole row, that no table can hold."""

    problem: str

    @classmethod
    def of(cls, value: Any) -> "Unstorable":
        kind = f"{value.dtype} array" if isinstance(value, np.ndarray) else type(value).__name__
        return cls(f"a value of the type {kind}")


def fields_of(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """A row's names and values, or None if it is no row."""
    if isinstance(value, Mapping):
        return value.items()
    kind = type(value)
    if hasattr(kind, "_asdict"):  # a named tuple, Beam's Row or SQLAlchemy's
        return fields_of(value._asdict())
    if dataclasses.is_dataclass(kind):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(kind)]
    if hasattr(kind, "keys") and not hasattr(kind, "__array__"):  # sqlite3.Row
        return dict(value).items()
    return None


def cells_of(row: Any) -> Cells | Unstorable:
    """A copy, since a generator may fill the same row or array again."""
    if type(row) is dict and _PLAIN.issuperset(map(type, row.values())):
        return row.copy()
    fields = fields_of(row)
    return Unstorable.of(row) if fields is None else _flattened(fields, "", 0)


def size_of(cells: Cells | Unstorable) -> int:
    """About how many bytes the row takes in memory."""
    if isinstance(cells, Unstorable):
        return _CELL_BYTES
    return _size(list(cells.values()))


def _size(values: list[Any]) -> int:
    size = _CELL_BYTES * (len(values) + 1)
    for value in values:
        kind = type(value)
        if kind is str or kind is bytes:
            size += len(value)
        elif kind is np.ndarray:
            size += 4 * value.nbytes  # examining an array takes several times its size
        elif kind is list:
            size += _size(value)
        elif kind is dict:
            size += size_of(value)
    return size


def _flattened(fields: Iterable[tuple[Any, Any]], prefix: str, depth: int) -> Cells:
    """A nested record gives a column for each field, such as `address.city`."""
    cells: Cells = {}
    for key, value in fields:
        name, cell = f"{prefix}{key}", _cell(value, depth)
        more = _flattened(cell.items(), f"{name}.", depth) if type(cell) is dict else {name: cell}
        for name in more.keys() & cells.keys():
            more[name] = Unstorable("two values")
        cells |= more
    return cells


def _cell(value: Any, depth: int) -> Any:
    if type(value) in _PLAIN or isinstance(value, Unstorable):
        return value
    if depth > MAX_NESTING:
        return Unstorable(f"values that are nested over {MAX_NESTING} deep")
    if isinstance(value, Enum):
        return _cell(value.value, depth)
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(value, depth)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, Decimal):
        return None if value.is_nan() else value
    if isinstance(value, uuid.UUID) or (isinstance(value, datetime.time) and value.tzinfo):
        return str(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    kind: Any
    for kind in (str, bytes, int, float):  # a subclass of one of these
        if isinstance(value, kind):
            return kind(value)
    if hasattr(value, "to_utc_datetime"):  # Beam's Timestamp
        return value.to_utc_datetime(has_tz=True)
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        return as_png(value)
    if (fields := fields_of(value)) is not None:
        return {str(name): _cell(each, depth + 1) for name, each in fields}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple | range):
        items = [_cell(each, depth + 1) for each in value]
        items = [each.tolist() if type(each) is np.ndarray else each for each in items]
        return next((each for each in items if type(each) is Unstorable), items)
    if hasattr(value, "__array__"):  # a tensor
        return _from_numpy(np.asarray(value), depth)
    return Unstorable.of(value)


def _from_numpy(value: Any, depth: int) -> Any:
    if value.dtype.kind in "OSUT" or np.ma.is_masked(value):
        return _cell(value.tolist(), depth + 1)
    if value.dtype.kind not in "biufmM" or value.dtype.itemsize > 8:
        return Unstorable.of(value)
    if value.ndim:
        return np.array(value, value.dtype.newbyteorder("="), order="C")
    return None if value != value else value[()]


def as_png(image: Any) -> bytes | Unstorable:
    """A Pillow image as a file, so that it is made upright and given its channels like any."""
    if image.mode in ("I", "F"):
        return Unstorable(f"an image of the mode {image.mode}")
    file = io.BytesIO()
    try:
        stored, exif = image, image.getexif() or b""
        if image.mode not in _PNG_MODES:
            stored = image.convert("RGB")
            stored.info.pop("icc_profile", None)  # it describes the colours as they were
        stored.save(file, "PNG", compress_level=1, exif=exif)
    except (OSError, ValueError, SyntaxError) as error:
        return Unstorable(f"an image that cannot be decoded ({error})")
    return file.getvalue()
