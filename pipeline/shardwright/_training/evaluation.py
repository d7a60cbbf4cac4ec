"""Figures for a whole split, in memory that does not follow its size."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright_transforms._errors import DataError

from .feeding import Feed, explaining_failures
from .objectives import Objective
from .pixel_tally import PixelTally
from .statistics import Moments

Figures = dict[str, Any]

THRESHOLD = 0.5  # from which a multi-label class counts as present
_MOST_CONFUSION_CLASSES = 1000


class Watcher(Protocol):
    """Sees every batch of an evaluation."""

    def add(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any], /) -> None: ...


class Tally(Watcher, Protocol):
    def figures(self) -> Figures: ...


class Evaluator:
    """Runs on one device, which spares a short last batch from being shared among several."""

    def __init__(self, model: Any, objective: Objective, feed: Feed) -> None:
        self._objective, self._feed = objective, feed
        self._splits: dict[str, Any] = {}

        def forward(features: Any, label: Any, mask: Any) -> Any:
            output = model(features, training=False)
            return output, objective.losses(label, output, mask)

        self._forward = tf.function(forward, autograph=False)

    def outputs(self, split: str) -> Iterator[tuple[NDArray[Any], ...]]:
        """The label, output, mask and losses of each batch, in stored order."""
        if split not in self._splits:
            self._splits[split] = self._feed.once(split)
        batches = self._splits[split]
        forward = self._forward.get_concrete_function(*batches.element_spec)
        with explaining_failures(self._feed.folder):
            for features, label, mask in batches:
                output, losses = forward(features, label, mask)
                yield label.numpy(), output.numpy(), mask.numpy(), losses.numpy()

    def __call__(self, split: str, *watchers: Watcher) -> Figures:
        tally = tally_of(self._objective)
        examples, scored, loss = 0, 0, 0.0
        with np.errstate(all="ignore"):
            for label, output, mask, losses in self.outputs(split):
                for watcher in (tally, *watchers):
                    watcher.add(label, output, mask)
                examples += len(label)
                scored += self._objective.count_scored(label)
                loss += float(losses.sum(dtype=np.float64))
            figures = {"examples": examples, "loss": loss / max(scored, 1)} | tally.figures()
        if split == "test" and not math.isfinite(loss):
            raise DataError(
                "The loss on the test split is NaN or infinite, so there are no figures. The model "
                "is saved. Check that split's labels for NaN."
            )
        return figures


def tally_of(objective: Objective) -> Tally:
    if objective.task == "segment":
        return PixelTally(objective.classes)
    return ValueTally(objective) if objective.task == "regress" else ClassTally(objective)


def headline(figures: Figures) -> Figures:
    """The plain numbers, without the tables."""
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}


class ClassTally:
    def __init__(self, objective: Objective) -> None:
        self._classes, self._single = objective.classes, objective.task == "classify"
        self._true, self._called, self._hits = np.zeros((3, len(self._classes)), np.int64)
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._examples = self._right = 0

    def add(self, label: NDArray[Any], output: NDArray[Any], _: NDArray[Any]) -> None:
        true, called = label > 0, output >= THRESHOLD
        if self._single:
            called = np.arange(len(self._classes)) == output.argmax(axis=1)[:, None]
            self._pairs.update(zip(label.argmax(axis=1), output.argmax(axis=1), strict=True))
        self._true += true.sum(axis=0)
        self._called += called.sum(axis=0)
        self._hits += (true & called).sum(axis=0)
        self._right += int((true == called).all(axis=1).sum())
        self._examples += len(label)

    def figures(self) -> Figures:
        counts = zip(self._true.tolist(), self._called.tolist(), self._hits.tolist(), strict=True)
        per_class = {name: _rates(*row) for name, row in zip(self._classes, counts, strict=True)}
        scores = [rates["f1"] for rates in per_class.values() if rates["f1"] is not None]
        figures: Figures = {
            "accuracy": self._right / self._examples,
            "macro_f1": _ratio(sum(scores), len(scores)),
        }
        if not self._single:
            total = int(self._true.sum() + self._called.sum())
            figures["micro_f1"] = _ratio(2 * int(self._hits.sum()), total)
        figures["per_class"] = per_class
        if self._single and len(self._classes) <= _MOST_CONFUSION_CLASSES:
            ids = range(len(self._classes))
            figures["confusion"] = [[self._pairs[true, called] for called in ids] for true in ids]
        return figures


class ValueTally:
    def __init__(self, objective: Objective) -> None:
        assert objective.moments is not None
        self._labels = Moments(objective.moments.width)
        self._count = self._absolute = self._squared = 0.0

    def add(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any]) -> None:
        errors = (output.astype(np.float64) - label)[mask > 0]
        self._labels.add(np.where(mask > 0, label, np.nan))
        self._count += errors.size
        self._absolute += float(np.abs(errors).sum())
        self._squared += float(np.square(errors).sum())

    def figures(self) -> Figures:
        count, unexplained = max(self._count, 1), _ratio(self._squared, self._labels.squares)
        return {
            "mae": self._absolute / count,
            "rmse": math.sqrt(self._squared / count),
            "r2": None if unexplained is None else 1 - unexplained,
        }


def _rates(true: int, called: int, hits: int) -> Figures:
    return {
        "examples": true,
        "predicted": called,
        "correct": hits,
        "precision": _ratio(hits, called),
        "recall": _ratio(hits, true),
        "f1": _ratio(2 * hits, true + called),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
