"""Ids and groups that are whole numbers. An export may write `3.0` one day and `3` the next."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from .._runtime.arrays import ArrowArray, categories

_ZERO_FRACTION = r"(-?(?:0|[1-9][0-9]*))(?:\.0+|,00?)$"
# How a float column's values of eleven digits or more come out as text.
_EXPONENT = re.compile(r"(?:^|(?<=/))-?[1-9](?:\.[0-9]+)?e\+1[0-5]$")


def plain_numbers(names: ArrowArray, *, are_ids: bool = False) -> ArrowArray:
    """`3.0` as `3`. Leading zeros and real fractions stay: `007` and `1.10` may be codes."""
    start = r"^(\w+/)?" if are_ids else "^()"  # a held-out file's ids are like `test/3.0`
    if not pc.any(pc.match_substring_regex(names, r"[.,]0+$|e\+1.$")).as_py():
        return names
    names = pc.replace_substring_regex(names, start + _ZERO_FRACTION, r"\1\2")
    if not pc.any(pc.match_substring(names, "e+1")).as_py():
        return names
    distinct, codes = categories(names)
    written_out = [name and _EXPONENT.sub(_in_full, name) for name in distinct]
    return pa.array(written_out, pa.string()).take(codes)


def _in_full(match: re.Match[str]) -> str:
    value = float(match[0])
    return str(int(value)) if value.is_integer() else match[0]
