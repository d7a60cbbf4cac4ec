"""Reduce the many Arrow types of Parquet and JSON to the few that tables use here."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .limits import MAX_NESTING
from .rows import mask_of, nulls_of

_types = pa.types


def is_list(arrow_type: Any) -> bool:
    return bool(
        _types.is_list(arrow_type)
        or _types.is_large_list(arrow_type)
        or _types.is_fixed_size_list(arrow_type)
    )


def is_numeric(arrow_type: Any) -> bool:
    return bool(_types.is_integer(arrow_type) or _types.is_floating(arrow_type))


def innermost(arrow_type: Any) -> tuple[Any, int]:
    """The type of a column's single values, and how many lists they are in."""
    rank = 0
    while is_list(arrow_type):
        arrow_type, rank = arrow_type.value_type, rank + 1
    return arrow_type, rank


def dtype_of(arrow_type: Any) -> str | None:
    """The dtype for an Arrow type, or None if it cannot be stored."""
    if is_numeric(arrow_type) or _types.is_boolean(arrow_type):
        return str(np.dtype(arrow_type.to_pandas_dtype()).name)
    return "string" if arrow_type in (pa.string(), pa.large_string(), pa.large_binary()) else None


def simplified(name: str, column: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield a column in a simple type, or one for each field of a record.

    A type without a simple form is left as it is.
    """
    arrow_type = column.type
    if isinstance(arrow_type, pa.BaseExtensionType):
        if arrow_type.extension_name == "arrow.uuid":
            texts = [value and str(value) for value in column.to_pylist()]
            yield name, pa.array(texts, pa.large_string())
        else:
            yield from simplified(name, column.storage, depth)
    elif _types.is_dictionary(arrow_type):
        yield from simplified(name, column.dictionary_decode(), depth)
    elif depth >= MAX_NESTING and _types.is_nested(arrow_type):
        yield name, pa.nulls(len(column), pa.struct([]))
    elif _types.is_struct(arrow_type):
        for item, values in zip(arrow_type, column.flatten(), strict=True):
            yield from simplified(f"{name}.{item.name}", values, depth + 1)
    elif is_list(arrow_type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        offsets = pa.array(np.concatenate(([0], np.cumsum(lengths, dtype=np.int64))))
        for inner, values in simplified(name, column.flatten(), depth + 1):
            yield inner, pa.LargeListArray.from_arrays(offsets, values, mask=column.is_null())
    else:
        yield name, _scalars(column)


def _scalars(column: Any) -> Any:
    arrow_type = column.type
    if _types.is_decimal(arrow_type):
        # Parsed later like a CSV cell, since it may not fit a float.
        return column.cast(pa.string())
    if _types.is_float16(arrow_type):
        return column.cast(pa.float32())
    if _types.is_timestamp(arrow_type):
        # The text must not depend on the unit that a file happens to use.
        texts = column.cast(pa.large_string())
        return pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*[1-9])0*)(Z|[-+]\d+)?$", r"\1\2")
    if _types.is_duration(arrow_type):
        return pc.binary_join_element_wise(column.cast(pa.string()), arrow_type.unit, " ").cast(
            pa.large_string()
        )
    if (
        _types.is_string(arrow_type)
        or _types.is_string_view(arrow_type)
        or _types.is_temporal(arrow_type)
    ):
        return column.cast(pa.large_string())
    if (
        _types.is_binary(arrow_type)
        or _types.is_fixed_size_binary(arrow_type)
        or _types.is_binary_view(arrow_type)
    ):
        return column.cast(pa.large_binary())
    return column


def unnest(column: Any) -> tuple[Any, NDArray[np.int64], NDArray[np.intp], NDArray[np.bool_]]:
    """A list column's single values, each row's shape, each value's row, and the uneven rows."""
    count = len(column)
    owners, uneven = np.arange(count), np.zeros(count, np.bool_)
    sides: list[NDArray[np.int64]] = []
    while is_list(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
        side = np.zeros(count, np.int64)
        side[owners] = lengths
        if sides:
            uneven[owners[(side[owners] != lengths) | nulls_of(column)]] = True
        sides.append(side)
        owners, column = np.repeat(owners, lengths), column.flatten()
    return column, np.stack(sides, axis=1), owners, uneven


def with_gaps(column: Any, spellings: tuple[str, ...]) -> Any:
    """Replace NaN, and the values that `--missing` names, by null."""
    arrow_type = column.type
    gaps = np.zeros(len(column), np.bool_)
    if _types.is_floating(arrow_type):
        gaps |= mask_of(pc.is_nan(column))
    if spellings and arrow_type in (pa.string(), pa.large_string()):
        gaps |= mask_of(pc.is_in(pc.ascii_trim_whitespace(column), pa.array(spellings, arrow_type)))
    for spelling in spellings if is_numeric(arrow_type) else ():
        try:
            gaps |= mask_of(pc.equal(column, pa.scalar(spelling).cast(arrow_type)))
        except pa.ArrowInvalid:
            continue  # no value of this type is spelled so
    return pc.if_else(pa.array(gaps), None, column) if gaps.any() else column
