"""Whether two shares differ by more than chance explains. Every check of drift comes down to it."""

import math
from typing import Any, NamedTuple

import numpy as np

# Chance passes a log-likelihood ratio of x about once in e**x tries. This leaves room for the
# several checks of a column, and for trying every threshold in it.
_LEAST_EVIDENCE = 10.5


class Finding(NamedTuple):
    column: str
    kind: str
    message: str
    before: float
    now: float
    value: str | None = None  # the category or class that it is about


def evidence_needed(columns: int) -> float:
    """It grows with the number of columns, so that a wide table raises no more false alarms."""
    return _LEAST_EVIDENCE + math.log(max(1, columns))


def evidence(old: Any, of_old: int, new: Any, of_new: int) -> Any:
    """The log-likelihood ratio of two shares to one, which is half the statistic of a G-test."""
    together = _likelihood(old + new, of_old + of_new)
    return _likelihood(old, of_old) + _likelihood(new, of_new) - together


def _likelihood(hits: Any, count: int) -> Any:
    return sum(n * np.log(np.maximum(n, 1) / max(1, count)) for n in (hits, count - hits))
