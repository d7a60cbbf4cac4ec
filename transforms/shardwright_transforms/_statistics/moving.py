"""Recognising the columns that are meant to move: ids, times, dates and counters."""

import re

import numpy as np

from .sample import Values, is_text

_ID_WORDS = {"id", "ids", "uuid", "guid"}
_CALENDAR_WORDS = {
    "day", "weekday", "dow", "doy", "week", "month", "quarter", "season", "year", "hour",
}  # fmt: skip
_CLOCK_WORDS = {
    *_CALENDAR_WORDS, "date", "time", "timestamp", "datetime", "ts", "at", "epoch", "created",
    "updated", "modified", "index", "seq", "sequence", "serial", "counter", "number", "no", "batch",
    "run", "step", "version", "row", "key", "offset", "total", "cumulative",
}  # fmt: skip
_DAYS = "mon(day)?|tue(s|sday)?|wed(nesday)?|thu(rs|rsday)?|fri(day)?|sat(urday)?|sun(day)?"
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?"
)
_DATE = re.compile(
    rf"\d{{4}}[-/]W?\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d\d|\d\d?:\d\d|(\d\d?\W*)?({_DAYS}|{_MONTHS})(\W|$)",
    re.IGNORECASE,
)
_NUMBERED_WORD = re.compile(r"[^\W_]*\d[^\W_]*")
# Days as 20240131, and seconds to nanoseconds since 1970.
_TIMES = ((1.97e7, 2.1e7), *((6e8 * 1000**n, 4e9 * 1000**n) for n in range(4)))
_LOOKED_AT = 200


def moves_naturally(name: str, old: Values, new: Values) -> bool:
    """Both have values, and no gaps."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if is_text(old):
        return _is_moving_text(words, old, new)
    if words and words[-1] in _ID_WORDS:
        return True
    # One day's rows have one weekday. `hours_per_week` is a measurement.
    is_calendar = _CALENDAR_WORDS.intersection(words) and "per" not in words
    if (is_calendar or "weekend" in words) and _is_small_whole(old) and _is_small_whole(new):
        return True
    return _counts_on(old, new, bool(_CLOCK_WORDS.intersection(words)))


def _is_small_whole(values: Values) -> bool:
    return bool(values.min() >= 0 and values.max() <= 366 and (values % 1 == 0).all())


def _counts_on(old: Values, new: Values, is_named_so: bool) -> bool:
    """Whether the new values go on where the old ones ended. A change of unit leaps instead."""
    least, lower, median, upper, most = np.quantile(old, [0, 0.25, 0.5, 0.75, 1])
    first, now, last = np.quantile(new, [0.02, 0.5, 0.98])
    if any(low <= least and most <= high and low <= now <= high for low, high in _TIMES):
        return bool(is_named_so or median < now < 1.1 * median)
    span, growth = most - least, max(1, len(new) / len(old))
    is_whole = (old % 1 == 0).all()
    if is_named_so and now >= most and (is_whole or first >= most):
        return bool(now - most <= 10 * growth * span + 10)
    is_even = upper - lower >= 0.35 * span  # a measurement thins out towards its ends
    follows = most <= first <= most + span / 2 + is_whole and now > most
    return bool(is_even and follows and last - first <= 1.3 * growth * span + is_whole)


def _is_moving_text(words: list[str], old: Values, new: Values) -> bool:
    before, now = old[:_LOOKED_AT].tolist(), new[:_LOOKED_AT].tolist()
    if all(np.mean([bool(_DATE.match(text)) for text in some]) >= 0.9 for some in (before, now)):
        return True
    if words and (words[-1] in _ID_WORDS or "season" in words):
        return True
    # `batch-18` follows `batch-17`.
    known, forms = set(old.tolist()), {_NUMBERED_WORD.sub("#", text) for text in before}
    following = [t not in known and _NUMBERED_WORD.sub("#", t) in forms for t in now]
    return bool(np.mean(following) >= 0.5)
