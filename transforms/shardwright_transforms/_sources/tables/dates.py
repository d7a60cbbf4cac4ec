"""Parse dates and times as people write them, into microseconds since 1970 in UTC."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._model.order_values import read_time, time_key
from ..._runtime.arrays import categories
from . import numbers
from .rows import mask_of

# The orders in which a date of three numbers, such as 01/02/03, may be meant.
ORDERS = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d%m%Y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%m%d%Y"),
    "ymd": ("%y %m %d",),
}
# Microseconds in each unit that a count since 1970 may have.
UNITS = {
    "seconds": Decimal(10**6),
    "milliseconds": Decimal(10**3),
    "microseconds": Decimal(1),
    "nanoseconds": Decimal("0.001"),
}
ANY_ORDER = ""

_ONE_MEANING = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%b %Y", "%Y %b", "%m %Y", "%Y %m", "%Y"),
)
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>.+?)"
    r"(?:(?:[\s,]+(?:at\s+|-\s+)?|T)(?=[0-9]{1,2}(?::|\s?[ap]\.?m))(?P<hour>[0-9]{1,2})"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?\s?(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<hours>[0-9]{1,2})(?::?(?P<minutes>[0-9]{2}))?)?)?",
    re.IGNORECASE,
)
# Weekdays, the "th" of "5th", and the signs between a date's parts.
_FILLER = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of|the)\b"
    r"|(?<=[0-9])(?:st|nd|rd|th)\b|[-/.,年月日]|(?<=[0-9])(?=[a-z])|(?<=[a-z])(?=[0-9])"
)
_COUNT = re.compile(r"-?[0-9]{1,19}(\.[0-9]+)?([eE]\+?[0-9]{1,2})?")
_LONGEST = 64
_FIRST, _LAST = time_key(datetime.min), time_key(datetime.max)

_CLOCK = re.compile(r"[ T,]+[0-9]{1,2}(:[0-9]{2})(:[0-9]{2})?(\.[0-9]+)?( ?[AaPp][Mm])?( ?\S+)?$")
_DATE_FORMATS = (
    *(
        each.replace("/", sign)
        for each in ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
        for sign in "/.-"
    ),
    *("%d%m%Y", "%m%d%Y", "%m/%Y", "%Y/%m"),
    *(
        each.replace("%b", month)
        for each in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%b %Y")
        for month in ("%b", "%B")
    ),
)


class Times(NamedTuple):
    """A column's times. The value of a cell that is a gap or `unread` is 0."""

    values: NDArray[np.int64]
    gaps: NDArray[np.bool_]
    unread: NDArray[np.bool_]
    zoned: int  # how many of them name a zone


@dataclass(frozen=True)
class DateReading:
    """How the cells of a column of dates are read, where a cell alone does not say."""

    date_format: str | None = None
    order: str | None = None  # one of `ORDERS`
    unit: str | None = None  # one of `UNITS`

    def times(self, texts: Any) -> Times:
        """`texts` are trimmed, with null for an empty cell."""
        texts = without_placeholders(texts)
        values, gaps, unread, zoned = standard_times(texts, self.date_format)
        if self.unit:  # 19900101 is then a count like the others, and no ISO date
            unread = unread | mask_of(pc.match_substring_regex(texts, "^-?[0-9]{8}$"))
        if not unread.any():
            return Times(values, gaps, unread, zoned)
        distinct, codes = categories(texts.filter(unread))
        keys = [self._key(text) for text in distinct]
        values, failed = values.copy(), unread.copy()
        values[unread] = np.array([key or 0 for key in keys], np.int64)[codes]
        failed[unread] = np.array([key is None for key in keys])[codes]
        return Times(values, gaps, failed, zoned)

    def _key(self, text: str) -> int | None:
        if self.unit and (count := count_in(text)) is not None:
            key = int(count * UNITS[self.unit] // 1)
            return key if unit_of(count) in (self.unit, None) and _FIRST <= key <= _LAST else None
        found = meanings(text)
        if self.order and ANY_ORDER not in found:
            return time_key(found[self.order]) if self.order in found else None
        moments = set(found.values())
        return time_key(moments.pop()) if len(moments) == 1 else None


def without_placeholders(texts: Any) -> Any:
    """With null for every spelling of a missing value."""
    is_missing = pc.or_(pc.is_in(texts, numbers.NA_SPELLINGS), pc.equal(texts, "NaT"))
    return pc.if_else(is_missing, None, texts)


def standard_times(texts: Any, date_format: str | None) -> Times:
    """Read the cells that fit the format, or are ISO dates."""
    gaps = mask_of(texts.is_null())
    for zone in () if date_format else (None, "UTC"):
        # Arrow is far quicker, but gives up on all the cells if one is unlike the others.
        with suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            texts.slice(0, 16).cast(kind)  # a cast is slow to fail, so a few cells go first
            keys = texts.cast(kind).cast(pa.int64()).fill_null(0).to_numpy()
            return Times(keys, gaps, np.zeros_like(gaps), int((~gaps).sum()) * bool(zone))
    distinct, codes = categories(texts)
    moments = [read_time(text, date_format) if text else None for text in distinct]
    keys = np.array([time_key(each) if each else 0 for each in moments], np.int64)[codes]
    unread = np.array([each is None for each in moments], np.bool_)[codes]
    zoned = np.array([bool(each and each.tzinfo) for each in moments], np.bool_)[codes]
    return Times(keys, gaps, unread & ~gaps, int(zoned.sum()))


def meanings(text: str) -> dict[str, datetime]:
    """What a date that is not ISO may mean: under `ANY_ORDER`, or under each order that fits."""
    match = _DAY_AND_CLOCK.fullmatch(text) if len(text) <= _LONGEST else None
    if not match:
        return {}
    days = _days(match["day"])
    if match["hour"] is None:
        return dict(days)
    hour, half = int(match["hour"]), match["half"]
    if half and not 1 <= hour <= 12:
        return {}
    hour = hour % 12 + 12 * (half in "pP") if half else hour
    minute, second = int(match["minute"] or 0), int(match["second"] or 0)
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    try:
        zone = UTC if match["utc"] else None
        if match["sign"]:
            offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
            zone = timezone(offset if match["sign"] == "+" else -offset)
        return {
            order: datetime(day.year, day.month, day.day, hour, minute, second, microsecond, zone)
            for order, day in days
        }
    except ValueError:
        return {}


@lru_cache(maxsize=1 << 15)  # a column of times has few distinct days
def _days(text: str) -> tuple[tuple[str, datetime], ...]:
    if re.fullmatch(r"[0-9]{8}\.0", text):  # pandas writes whole numbers so beside a gap
        text = text[:8]
    parts = _FILLER.sub(" ", text.lower()).replace("sept ", "sep ").split()
    plain, is_one_number = " ".join(parts), len(parts) == 1
    if is_one_number and len(plain) == 8 and (day := _first_fit(plain, ("%Y%m%d",))):
        return ((ANY_ORDER, day),)
    if is_one_number and len(text) not in (4, 8):
        return ()
    if day := _first_fit(plain, _ONE_MEANING):
        return ((ANY_ORDER, day),)
    found = ((order, _first_fit(plain, formats)) for order, formats in ORDERS.items())
    return tuple((order, day) for order, day in found if day)


def _first_fit(text: str, formats: tuple[str, ...]) -> datetime | None:
    is_named = any(map(str.isalpha, text))
    for each in formats:
        if each.count(" ") == text.count(" ") and ("%b" in each) == is_named:
            for spelled in {each, each.replace("%b", "%B")}:
                with suppress(ValueError):
                    day = datetime.strptime(text, spelled)
                    # 01021999 is no day of the year 102.
                    return day if day.year >= 1000 else None
    return None


def count_in(text: str) -> Decimal | None:
    """The number in a cell that is one."""
    return Decimal(text) if _COUNT.fullmatch(text) else None


def unit_of(count: Decimal) -> str | None:
    """The one unit in which a count since 1970 is a time from 1973 to 2286, or as long before."""
    return next((unit for unit, size in UNITS.items() if 1e14 <= abs(count) * size < 1e16), None)


def order_in(date_format: str) -> str | None:
    """Which of `ORDERS` a format has, if any."""
    order = "".join(re.findall("%([dmyY])", date_format))
    return order.lower() if order.lower() in ORDERS and order != "Ymd" else None


def formats_of(text: str) -> Iterator[str]:
    """The usual `strptime` formats that read a cell which is no ISO date."""
    clock = ""
    if match := _CLOCK.search(text):
        _, seconds, fraction, half, zone = match.groups("")
        clock = match[0][: len(match[0]) - len(match[0].lstrip(" T,"))]
        clock += ("%I:%M" if half else "%H:%M") + ":%S" * bool(seconds) + ".%f" * bool(fraction)
        clock += re.sub(r"\S+", "%p", half) + re.sub(r"\S+", "%Z" if "UTC" in zone else "%z", zone)
    for each in _DATE_FORMATS if re.search("[0-9]{2}", text) and len(text) < 50 else ():
        with suppress(ValueError):
            datetime.strptime(text, each + clock)
            yield each + clock
