"""Dates written as text, as the microseconds since 1970 that `--types NAME=date` stores."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from shardwright_transforms._sources.tables.dates import order_in
from shardwright_transforms._sources.tables.numbers import NA_SPELLINGS

from .columns import Cells, texts

_ISO = (
    r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
    r"(?:[T ](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?)?$"
)
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_AS_ISO = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2"}
_DAYS_BEFORE_1970 = 719_468  # since 1 March of the year 0


def dates(cells: Any, column: str, reading: Mapping[str, Any], recipe: Mapping[str, Any]) -> Cells:
    """`reading` is what the build found of the column. A cell that is no date fails the call."""
    cells = tf.strings.strip(texts(cells, recipe).values)
    gaps = tf.reduce_any(cells[:, None] == [*NA_SPELLINGS.to_pylist(), "NaT"], 1)
    written = tf.where(gaps, "1970-01-01", cells)
    order = reading.get("order") or order_in(reading.get("date_format") or "")
    if order in _AS_ISO:
        written = tf.strings.regex_replace(written, _YEAR_LAST, _AS_ISO[order])
    fits = tf.strings.regex_full_match(written, _ISO)
    written = tf.where(fits, written, "1970-01-01")

    def part(group: int) -> Any:
        digits = tf.strings.regex_replace(written, _ISO, f"0\\{group}")  # an absent part is 0
        return tf.strings.to_number(digits, tf.float64)

    year, month, day, hour, minute = (tf.cast(part(group), tf.int64) for group in range(1, 6))
    days, seconds = _days(year, month) + day - 1, part(6)
    fits &= (month >= 1) & (month <= 12) & (day >= 1) & (days < _days(year, month + 1))
    fits &= (hour < 24) & (minute < 60) & (seconds < 60)
    ahead = tf.cast(part(8) * 60 + part(9), tf.int64)
    ahead = tf.where(tf.strings.regex_replace(written, _ISO, r"\7") == "-", -ahead, ahead)
    minutes = (days * 24 + hour) * 60 + minute - ahead
    problem = f"Write {column!r} as 2024-03-05 or 2024-03-05T13:30:00Z. It holds:"
    check = tf.debugging.Assert(tf.reduce_all(fits), [problem, tf.boolean_mask(cells, ~fits)])
    with tf.control_dependencies([check]):
        return Cells(minutes * 60_000_000 + tf.cast(tf.round(seconds * 1e6), tf.int64), gaps)


def _days(year: Any, month: Any) -> Any:
    """From 1970 to the first of a month. Years that begin in March have their leap day last."""
    months = year * 12 + month - 3
    year, month = months // 12, months % 12
    leap_days = year // 4 - year // 100 + year // 400
    return year * 365 + leap_days + (153 * month + 2) // 5 - _DAYS_BEFORE_1970
