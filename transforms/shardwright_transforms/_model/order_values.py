"""The values of `--order-by`. Each becomes a 64-bit integer that sorts as the value does."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._errors import UsageError
from .._runtime.arrays import Numbers
from .labels import is_number

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_LONG_NUMBER = re.compile(r"[0-9]{8}(?:[0-9]|\.)")
_LIMITS = np.iinfo(np.int64)


@dataclass(frozen=True)
class Scale:
    """What the column holds. A time's key is its microseconds since 1970, in UTC."""

    column: str
    kind: Literal["whole", "number", "time"]
    date_format: str | None = None

    def borders(self, split_at: dict[str, str]) -> dict[str, int]:
        """The keys of `--split-at` by split, the earliest first."""
        keys = {split: self._key(text) for split, text in split_at.items()}
        is_reversed = {"validation", "test"} <= keys.keys() and keys["validation"] > keys["test"]
        if is_reversed or len(set(keys.values())) < len(keys):
            raise UsageError(
                "--split-at gives the value at which each split begins. They must differ, and "
                "`validation` must begin before `test`."
            )
        return dict(sorted(keys.items(), key=lambda pair: pair[1]))

    def text(self, key: int) -> str:
        """The value, as `--split-at` would take it."""
        if self.kind == "whole":
            return str(key)
        if self.kind == "number":
            return repr(_mirror_negatives(np.array([key], np.int64)).view(np.float64).item())
        return time_text(key)

    def _key(self, text: str) -> int:
        if self.kind == "time":
            if moment := read_time(text, self.date_format):
                return time_key(moment)
        elif is_number(text) and self.kind == "whole":
            return max(_LIMITS.min, min(math.ceil(Decimal(text)), _LIMITS.max))
        elif is_number(text):
            return int(number_keys(np.array([float(text)]))[0])
        holds, fix = "numbers", "Give a number, or read the column as dates with --date-format."
        if self.kind == "time":
            holds, fix = "dates", "Give one such as 2024-06-01 or 2024-06-01T12:00+02:00."
        raise UsageError(
            f"--split-at has {text!r}, but the column {self.column!r} holds {holds}. {fix}"
        )


def read_time(text: str, date_format: str | None) -> datetime | None:
    """By the format if it fits, and otherwise as an ISO date, time or month."""
    if date_format:
        with suppress(ValueError):
            return datetime.strptime(text, date_format)
    if _LONG_NUMBER.match(text):  # Python would take 1701011200000 for 1701-01-12
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(f"{text}-01" if _MONTH.fullmatch(text) else text)
    return None


def time_key(moment: datetime) -> int:
    """A time without a zone counts as UTC, so that the machine's zone has no say."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def time_of(key: int) -> datetime:
    return _EPOCH + key * _MICROSECOND


def time_text(key: float) -> str:
    """In ISO's form, without the parts at its end that are zero."""
    return str(np.datetime64(int(key), "us")).removesuffix(".000000").removesuffix("T00:00:00")


def number_keys(values: NDArray[Any]) -> Numbers:
    return _mirror_negatives((values.astype(np.float64) + 0.0).view(np.int64))  # -0.0 + 0.0 is 0.0


def _mirror_negatives(bits: Numbers) -> Numbers:
    """The bits of positive floats sort as the floats do, and those of negative ones in reverse."""
    return np.where(bits < 0, bits ^ _LIMITS.max, bits)
