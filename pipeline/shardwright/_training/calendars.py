"""A date as a model sees it: a trend, and its place in the year, the week and the day."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

_DAY = 86_400_000_000  # microseconds
_FARTHEST = 4.0  # standard deviations, past which the trend stays level


class Cycle(NamedTuple):
    name: str
    period: int
    harmonics: int  # the more, the shorter the stretch that can stand out


# The year is the calendar's mean one, so a date's place in it varies by about a day. Three
# harmonics tell all seven weekdays apart.
_CYCLES = (Cycle("year", 31_556_952_000_000, 4), Cycle("week", 7 * _DAY, 3), Cycle("day", _DAY, 3))


class Calendar:
    """The times of a column in `train`, as microseconds since 1970."""

    def __init__(self) -> None:
        self._batches = [np.zeros(0, np.int64)]

    def add(self, times: NDArray[np.int64]) -> None:
        self._batches.append(times)

    @cached_property
    def _times(self) -> NDArray[np.int64]:
        return np.unique(np.concatenate(self._batches))

    @property
    def varies(self) -> bool:
        return len(self._times) > 1

    @cached_property
    def _bulk(self) -> list[int]:
        """The start, middle and end of most times. A stand-in such as 9999-12-31 has no say."""
        return list(np.quantile(self._times, [0.02, 0.5, 0.98], method="nearest").tolist())

    @property
    def cycles(self) -> list[Cycle]:
        """Those that `train` goes round. Part of a cycle would only be a second, false trend."""
        start, _, end = self._bulk
        return [
            cycle
            for cycle in _CYCLES
            if end - start >= 0.85 * cycle.period and np.ptp(self._times % cycle.period)
        ]

    def encode(self, times: Any, gaps: Any | None) -> Any:
        """All arithmetic on whole times is in int64. float32 would round them to two minutes."""
        start, middle, end = self._bulk
        deviation = (end - start) / math.sqrt(12)  # of times that are spread evenly
        trend = ops.cast(ops.subtract(times, np.int64(middle)), "float32") / deviation
        parts = [ops.expand_dims(ops.clip(trend, -_FARTHEST, _FARTHEST), -1)]
        for _, period, harmonics in self.cycles:
            place = ops.cast(ops.mod(times, np.int64(period)), "float32")
            rates = [2 * math.pi * n / period for n in range(1, harmonics + 1)]
            angles = ops.stack([place] * harmonics, axis=-1)
            angles = layers.Rescaling(rates, dtype="float32")(angles)
            parts += [ops.sin(angles), ops.cos(angles)]
        features = ops.concatenate(parts, axis=-1)
        return features if gaps is None else features * ops.expand_dims(1.0 - gaps, -1)
