"""A column's cells as values of the type that was chosen for it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import numbers, units
from .column_types import ColumnType
from .rows import is_text, mask_of, nulls_of
from .typed import is_list, unnest

Mask = NDArray[np.bool_]

_YES = pa.array(["true", "t", "yes", "y", "1"])
_NO = pa.array(["false", "f", "no", "n", "0"])


class Values(NamedTuple):
    """A converted column.

    `gaps` marks missing cells, which hold NaN, 0, an empty string or an empty list. `bad` marks
    cells that did not convert, whose values mean nothing.
    """

    flat: Any  # NumPy, or for text Arrow
    gaps: Mask
    bad: Mask
    shapes: NDArray[np.int64] | None = None  # of a list column


def convert(cells: Any, column_type: ColumnType) -> Values:
    if not column_type.shape:
        return _scalars(cells, column_type)
    if is_text(cells):
        cells = _split(cells)
    gaps, rank = nulls_of(cells), len(column_type.shape)
    if not is_list(cells.type):
        empty = _scalars(pa.nulls(0), column_type).flat
        return Values(empty, gaps, ~gaps, np.zeros((len(cells), rank), np.int64))
    flat, found, owners, bad = unnest(cells)
    shapes = np.zeros((len(cells), rank), np.int64)
    shapes[:, : found.shape[1]] = found[:, :rank]
    inner = _scalars(flat, column_type)
    # Only floats can store a missing value inside a list, as NaN.
    bad[owners[inner.bad if column_type.dtype.startswith("float") else inner.bad | inner.gaps]] = (
        True
    )
    sizes = np.bincount(owners, minlength=len(cells))
    bad |= shapes.prod(axis=1) != sizes
    for axis, side in enumerate(column_type.shape):
        if side is not None:
            bad |= shapes[:, axis] != side
    shapes[bad] = 1  # so that the shapes still say where each row's values are
    shapes[bad, 0] = sizes[bad]
    return Values(inner.flat, gaps, bad, shapes)


def as_names(cells: Any) -> Any:
    """Labels, ids, splits and paths: text without the spaces around it, and null for none."""
    if cells.type == pa.large_binary():
        cells = pa.array([v and v.decode(errors="backslashreplace") for v in cells.to_pylist()])
    texts = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    empty = pc.equal(texts, "")
    return pc.if_else(empty, None, texts) if pc.any(empty).as_py() else texts


def trimmed(cells: Any) -> Any:
    """Text without spaces around it, and with one between words."""
    return pc.utf8_trim(pc.replace_substring_regex(cells, r"[\s\pZ]+", " "), " ")


def _split(cells: Any) -> Any:
    """Parse lists that are written as text: `[1, 2]`, `1 2` or `['a b', 'c']`."""
    inside = pc.utf8_trim(cells.cast(pa.string()), "[]() \t\r\n")
    spaced = pc.replace_substring_regex(inside, r"\s+", ",")
    inside = pc.if_else(pc.match_substring_regex(inside, "[,;]"), inside, spaced)
    lists = pc.split_pattern_regex(inside, "[,;]")
    lists = pc.if_else(pc.equal(inside, ""), pa.scalar([], lists.type), lists)
    offsets = np.concatenate(([0], np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())))
    items = pc.utf8_trim(lists.flatten(), "'\" \t\r\n")
    return pa.LargeListArray.from_arrays(pa.array(offsets), items, mask=cells.is_null())


def _scalars(cells: Any, column_type: ColumnType) -> Values:
    gaps, fine = nulls_of(cells), np.zeros(len(cells), np.bool_)
    if pa.types.is_nested(cells.type) or (
        cells.type == pa.large_binary() and column_type.dtype != "string"
    ):
        return _scalars(pa.nulls(len(cells)), column_type)._replace(gaps=gaps, bad=~gaps)
    if column_type.dates:
        return Values(*column_type.dates.times(as_names(cells))[:3])
    if column_type.dtype == "string":
        texts = cells if cells.type == pa.large_binary() else cells.cast(pa.string())
        return Values(texts.cast(pa.binary()).fill_null(b""), gaps, fine)
    if cells.type == pa.null():
        cells = cells.cast(pa.int8())
    elif is_text(cells):
        cells, gaps = _parsed(cells.cast(pa.string()), column_type)
    unread = nulls_of(cells)
    if cells.null_count:
        cells = cells.fill_null(False if cells.type == pa.bool_() else 0)
    given = cells.to_numpy(zero_copy_only=False)
    with np.errstate(all="ignore"):
        if column_type.dtype.startswith("float"):
            values = given.astype(np.float64, copy=False).astype(column_type.dtype)
            lost = np.isinf(values) & ~np.isinf(given)
            values[gaps] = np.nan
        else:
            values = given.astype(column_type.dtype, copy=False)
            lost = fine
            if values is not given:
                lost = (values.astype(given.dtype) != given) | (values != given)
    return Values(values, gaps, lost | (unread & ~gaps))


def _parsed(cells: Any, column_type: ColumnType) -> tuple[Any, Mask]:
    """Parse text as numbers, with null for missing or invalid cells. Also mark the missing ones."""
    if (values := _plain(cells, column_type)) is not None:
        return values, nulls_of(cells)
    cells = pc.ascii_trim_whitespace(
        units.without(cells, column_type.unit) if column_type.unit else cells
    )
    cells = pc.if_else(pc.is_in(cells, numbers.NA_SPELLINGS), None, cells)
    gaps = nulls_of(cells)
    if (values := _plain(cells, column_type)) is not None:
        return values, gaps
    if column_type.dtype == "bool":
        lower = pc.ascii_lower(cells)
        yes = pc.is_in(lower, _YES)
        return pc.if_else(pc.or_(yes, pc.is_in(lower, _NO)), yes, None), gaps
    # A column of booleans may be packed with columns of numbers.
    booleans = pc.is_in(cells, numbers.TRUE).cast(pa.int8()).cast(pa.string())
    cells = pc.if_else(pc.is_in(cells, numbers.BOOLEANS), booleans, cells)
    valid = pc.match_substring_regex(cells, numbers.NUMBER[column_type.mark])
    spelled = numbers.standard(pc.if_else(valid, cells, None), column_type.mark)
    floats = spelled.cast(pa.float64())
    if column_type.dtype.startswith("float"):
        overflows = pc.and_(pc.is_inf(floats), pc.match_substring_regex(spelled, "[0-9]"))
        return pc.if_else(overflows, None, floats), gaps
    # 3.0 and 1e3 are whole numbers too.
    exact = pc.and_(
        pc.equal(floats, pc.floor(floats)), pc.less(pc.abs(floats), float(numbers.EXACT))
    )
    rewritten = pc.if_else(exact, floats, None).cast(pa.int64()).cast(pa.string())
    whole = mask_of(pc.match_substring_regex(spelled, numbers.WHOLE))
    return numbers.fitting(pc.if_else(whole, spelled, rewritten), column_type.dtype), gaps


def _plain(cells: Any, column_type: ColumnType) -> Any:
    values = None if column_type.dtype == "bool" else numbers.plain(cells)
    return (
        values if values is None or column_type.mark == "." or values.type == pa.int64() else None
    )
