"""Numbers that are written with a currency or a unit, such as `$4.50`, `12%` or `3 kg`."""

import re
import unicodedata
from typing import Any

import pyarrow.compute as pc

_SPACE = r"[ \x{a0}\x{202f}]*"
_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|SEK|NOK|DKK|PLN|Rs|kr|zł"
_AMOUNT = (
    rf"^\s*(?P<open>\(?)(?P<sign>[-+\x{{2212}}]?)(?P<before>[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|){_SPACE}"
    r"(?P<number>[-+\x{2212}]?[.,]?[0-9](?:[0-9.,' \x{a0}\x{202f}]*[0-9])?)"
    rf"{_SPACE}(?P<after>[\p{{Sc}}%]|[°\pL][\pL/]{{0,7}}[²³]?|°|)(?P<close>\)?)\s*$"
)
# Every amount matches this. Unlike `_AMOUNT` it compiles quickly, which counts in a wide table.
_ROUGHLY = (
    rf"^[\s(+-]*(?:{_CODES}|[A-Z]{{0,2}}[^0-9A-Za-z_][^0-9]*|)[^0-9A-Za-z]*"
    r"[0-9][^-|:_/]*(?:/[^0-9]*)?$"
)
_MEASURE = re.compile(r"[kmcµ]?[gmlL]|lbs?|oz|[kKMG]B?|ms|s|min|h|ft|in|mi|%|°[CF]|")


def are_amounts(cells: Any) -> Any:
    """Whether each cell may be a number with a unit. It is many times quicker than `split`."""
    roughly = pc.match_substring_regex(cells, _ROUGHLY)
    return pc.match_substring_regex(cells, _AMOUNT) if pc.any(roughly).as_py() else roughly


def split(cells: Any) -> tuple[Any, Any]:
    """Each cell's number as text, and its unit or "". Both are null for a cell of another form."""
    opened, sign, before, number, after, closed = pc.extract_regex(cells, _AMOUNT).flatten()
    # Accountants put a negative amount of money in brackets.
    negative = pc.and_(pc.equal(opened, "("), pc.equal(closed, ")"))
    unit = pc.binary_join_element_wise(before, after, "")
    money = pc.match_substring_regex(unit, rf"\p{{Sc}}|^({_CODES})$")
    fits = pc.or_(pc.and_(negative, money), pc.equal(opened, closed))
    fits = pc.and_(fits, pc.or_(pc.equal(before, ""), pc.equal(after, "")))
    number = pc.binary_join_element_wise(pc.if_else(negative, "-", ""), sign, number, "")
    return pc.if_else(fits, number, None), pc.if_else(fits, unit, None)


def without(cells: Any, unit: str) -> Any:
    """Remove a unit from the cells. Those with another unit stay as they are, and fail to parse."""
    number, found = split(cells)
    return pc.if_else(pc.equal(found, unit).fill_null(False), number, cells)


def is_currency(unit: str) -> bool:
    return unit in _CODES.split("|") or any(unicodedata.category(sign) == "Sc" for sign in unit)


def is_common(unit: str) -> bool:
    """Whether it is surely a unit, unlike the endings of `1st` and `12 Main`."""
    return is_currency(unit) or _MEASURE.fullmatch(unit) is not None
