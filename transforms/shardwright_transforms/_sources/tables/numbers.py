"""Parse numbers as people write them. The patterns define them, and `plain` is a fast path."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MARKS = (".", ",")
EXACT = 2**53  # a float64 holds every whole number below it

# These mean a missing value, but only in a column that otherwise holds numbers or booleans.
NA_SPELLINGS = pa.array(
    [
        *("", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "-nan"),
        *("NULL", "null", "Null", "None", "none", "\\N", "?", "-", "--", "."),
        *("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
    ]
)
TRUE = pa.array(["true", "True", "TRUE"])
BOOLEANS = pa.array(["true", "True", "TRUE", "false", "False", "FALSE"])

_SPACES = "\u00a0\u202f\u2009'\u2019"


def _pattern(mark: str, other: str) -> str:
    groups = rf"[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+"
    # With plain spaces and no fraction, it is as likely a telephone number.
    spaced = rf"[1-9][0-9]{{0,2}}(?: [0-9]{{3}})+[{mark}][0-9]+"
    digits = rf"(?:[0-9]+|{groups})(?:[{mark}][0-9]*)?|[{mark}][0-9]+|{spaced}"
    return rf"^[-+\x{{2212}}]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
EITHER = "|".join(NUMBER.values())
WHOLE = r"^-?[0-9]+$"
# Digits that are an identifier: with leading zeros, or an international telephone number.
CODE = r"^[-+]?0[0-9]|^\+[0-9]{7,}$"

_STARTS = np.zeros(256, np.bool_)
_STARTS[list(b"0123456789+-.,iI\xe2")] = True


def plain(cells: Any) -> Any:
    """The cells as int64 or float64 if all are spelled in the plainest way. Otherwise None."""
    # A cast is slow to fail, so it is tried on a few cells first.
    for arrow_type in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 16).cast(arrow_type)
            values = cells.cast(arrow_type)
            break
    else:
        return None
    if arrow_type == pa.float64():
        present = values.drop_null().to_numpy()
        if not -EXACT < present.min(initial=0) <= present.max(initial=0) < EXACT:  # NaN fails too
            return None
    data, starts, ends = _bytes(cells)
    if not len(starts):
        return values
    starts = starts.astype(np.intp)  # or else each `take` would
    first = data.take(starts)
    negative = first == ord("-")
    digits = starts + negative
    zeros = np.flatnonzero(data.take(digits) == ord("0"))  # the cells that lead with one
    after = digits[zeros] + 1
    odd = np.where(after < ends[zeros], data.take(after, mode="clip") != ord("."), negative[zeros])
    return None if odd.any() or (first == ord("+")).any() else values


def may_be_numbers(cells: Any) -> NDArray[np.bool_]:
    """A quick test of each cell's first byte. No cell may be null or empty."""
    data, starts, _ = _bytes(cells)
    return _STARTS[data[starts]]


def standard(cells: Any, mark: str) -> Any:
    """Cells that match `NUMBER[mark]`, spelled so that Arrow reads them."""
    other = "," if mark == "." else "."
    cells = pc.replace_substring(pc.ascii_ltrim(cells, "+"), other, "")
    if pc.any(pc.match_substring_regex(cells, "[^!-&(-~]")).as_py():
        cells = pc.replace_substring_regex(cells, f"[ {_SPACES}]", "")
        cells = pc.replace_substring(cells, "\u2212", "-")
    return cells if mark == "." else pc.replace_substring(cells, ",", ".")


def fitting(digits: Any, dtype: str) -> Any:
    """Cells that match `WHOLE` as integers, with null for those out of range."""
    with suppress(pa.ArrowInvalid):
        return digits.cast(dtype)
    short = pc.if_else(pc.less(pc.binary_length(digits), 38), digits, None)
    wide, limits = short.cast(pa.decimal128(38, 0)), np.iinfo(dtype)
    low, high = (pa.scalar(str(limit)).cast(wide.type) for limit in (limits.min, limits.max))
    inside = pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high))
    return pc.if_else(inside, wide, None).cast(dtype)


def _bytes(cells: Any) -> tuple[NDArray[np.uint8], NDArray[np.int32], NDArray[np.int32]]:
    """The text under an array, and where each cell that is not empty starts and ends."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets or bytes(4), np.int32)[cells.offset :][: len(cells) + 1]
    starts, ends = bounds[:-1], bounds[1:]
    if cells.null_count:
        filled = (starts < ends) & cells.is_valid().to_numpy(zero_copy_only=False)
        starts, ends = starts[filled], ends[filled]
    return np.frombuffer(data or b"", np.uint8), starts, ends
