"""Means, variances, vocabularies and calendars, learnt from `train` alone."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .calendars import Calendar
from .feeding import Feed, explaining_failures
from .kinds import is_photo, kind_of
from .run_folder import MODEL_REVISION
from .text_columns import TextColumn

# A larger split is judged by a shuffled sample of this many examples or values.
_MOST_EXAMPLES = 200_000
_MOST_VALUES = 20_000_000
_MOST_TOKENS = 20_000


class Moments:
    """The mean and variance along the last axis, over the finite values."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._count, self.mean, self._squares = np.zeros((3, width))

    def add(self, values: NDArray[Any]) -> None:
        rows = values.reshape(-1, self.width).astype(np.float64)
        known = np.isfinite(rows)
        self._count = self._count + known.sum(axis=0)
        # Welford's update: a plain sum of squares loses the spread of, say, timestamps.
        before = np.where(known, rows - self.mean, 0)
        self.mean = self.mean + before.sum(axis=0) / np.maximum(self._count, 1)
        self._squares = self._squares + (before * np.where(known, rows - self.mean, 0)).sum(axis=0)

    @property
    def squares(self) -> float:
        """The sum of all squared distances from the means."""
        return float(self._squares.sum())

    @property
    def deviation(self) -> NDArray[np.float64]:
        """1 for a constant, which would otherwise be divided by zero."""
        deviation = np.sqrt(np.maximum(self._squares, 0) / np.maximum(self._count, 1))
        return np.where(deviation > 1e-9 * np.abs(self.mean), deviation, 1.0)


class Vocabulary:
    def __init__(self, counts: Counter[Any] | None = None) -> None:
        self._counts: Counter[Any] = counts or Counter()

    def add(self, values: NDArray[Any]) -> None:
        self._counts.update(values.reshape(-1).tolist())

    @property
    def tokens(self) -> list[Any]:
        """The commonest values. Those seen once are left out, and teach what "unknown" means."""
        ranked = sorted(self._counts.items(), key=lambda pair: (-pair[1], pair[0]))
        repeated = [token for token, count in ranked[:_MOST_TOKENS] if count > 1]
        return [_text(token) for token in repeated if _text(token) is not None]


@dataclass(frozen=True)
class Statistics:
    moments: dict[str, Moments]
    vocabularies: dict[str, Vocabulary]
    label: Moments | None  # for regression
    texts: dict[str, TextColumn] = field(default_factory=dict)
    calendars: dict[str, Calendar] = field(default_factory=dict)
    revision: int = MODEL_REVISION


def learn_statistics(feed: Feed, inputs: bool, revision: int = MODEL_REVISION) -> Statistics:
    """Those of the inputs only if asked, as only the built-in models use them."""
    moments, vocabularies, texts, calendars = {}, {}, {}, {}
    for feature in feed.inputs if inputs else ():
        kind, shape = kind_of(feature), [side or 1 for side in feature.shape]
        if feature.date:
            calendars[feature.name] = Calendar()
        elif kind == "category" and revision > 1:
            texts[feature.name] = TextColumn()
        elif kind in ("tokens", "category"):
            vocabularies[feature.name] = Vocabulary()
        elif kind == "numbers":
            moments[feature.name] = Moments(math.prod(shape))
        else:
            moments[feature.name] = Moments(math.prod(shape[2 if kind == "grid" else 1 :]))
    label = None
    if feed.manifest.schema.task == "regress":
        # The values of a vector, or the channels of a map, may each have a unit of their own.
        last = feed.label.shape[-1] if feed.label.shape else None
        label = Moments(last if last and (len(feed.label.shape) != 2 or last < 8) else 1)
    statistics = Statistics(moments, vocabularies, label, texts, calendars, revision)
    if inputs or label:
        with explaining_failures(feed.folder):
            _gather(feed, statistics)
    for name, column in texts.items():
        vocabularies[name] = Vocabulary(column.repeated if column.kind == "category" else None)
    return statistics


def _gather(feed: Feed, statistics: Statistics) -> None:
    width = sum(math.prod(n or 256 for n in feed.shape(i)) for i in range(len(feed.inputs)))
    batch_size = max(1, min(1024, 1_000_000 // max(1, width)))
    features_by_name = {feature.name: feature for feature in feed.inputs}
    learners = (
        statistics.moments | statistics.vocabularies | statistics.texts | statistics.calendars
    )
    examples = values = 0
    for features, label, mask in feed.once("train", batch_size=batch_size, shuffle=True):
        named = features if isinstance(features, dict) else {feed.inputs[0].name: features}
        for name, learner in learners.items():
            batch, feature = named[name].numpy(), features_by_name[name]
            if feature.date and f"{name}_missing" in named:
                batch = batch[named[f"{name}_missing"].numpy() == 0]
            if feature.shape[:1] == (None,) and not is_photo(feature):
                batch = _without_padding(batch)
            learner.add(batch)
            values += batch.size
        if statistics.label:
            statistics.label.add(np.where(mask.numpy() > 0, label.numpy(), np.nan))
        examples += len(label)
        if examples >= _MOST_EXAMPLES or (values >= _MOST_VALUES and examples >= 256):
            break


def _without_padding(batch: NDArray[Any]) -> NDArray[Any]:
    filled = np.asarray(batch.astype(bool).any(axis=tuple(range(2, batch.ndim))))
    steps: NDArray[Any] = batch[np.cumsum(filled[:, ::-1], axis=1)[:, ::-1] > 0]
    return steps


def _text(token: Any) -> Any:
    """Keras keeps a vocabulary as text. What is not text stays unknown."""
    try:
        return token.decode() if isinstance(token, bytes) and b"\0" not in token else int(token)
    except ValueError:
        return None
