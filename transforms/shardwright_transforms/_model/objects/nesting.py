"""Between a list for each image, and the items of all images end to end."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._records.columns import offsets_of
from ..._runtime.arrays import ArrowArray, Numbers, numbers


def field(structs: ArrowArray, name: str) -> ArrowArray:
    """Null where the struct is."""
    return pc.struct_field(structs, name)


def lengths(structs: ArrowArray, name: str = "objects") -> Numbers:
    return numbers(pc.list_value_length(field(structs, name))).astype(np.int64)


def unnested(structs: ArrowArray, name: str = "objects") -> tuple[Numbers, ArrowArray]:
    """The items of a list field, and before them the position of the struct that each is from."""
    owners = np.repeat(np.arange(len(structs)), lengths(structs, name))
    return owners, field(structs, name).flatten()


def nested(owners: Numbers, items: ArrowArray, count: int) -> ArrowArray:
    """`count` lists. `owners` are in ascending order."""
    offsets = offsets_of(np.bincount(owners, minlength=count))
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items)


def positions(owners: Numbers) -> Numbers:
    """Each item's place in its own list."""
    return np.asarray(np.arange(len(owners)) - np.searchsorted(owners, owners), np.int64)


def struct_of(kind: Any, columns: list[Any], nulls: Any = None) -> ArrowArray:
    """`columns` are in the order of the type's fields."""
    arrays = [
        values if isinstance(values, pa.Array) else pa.array(values, each.type)
        for values, each in zip(columns, kind, strict=True)
    ]
    mask = None if nulls is None else pa.array(nulls)
    return pa.StructArray.from_arrays(arrays, fields=list(kind), mask=mask)
