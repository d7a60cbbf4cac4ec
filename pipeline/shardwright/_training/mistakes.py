"""The examples of a split that a model gets most wrong, in memory that does not follow its size."""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._model.masks.table import IGNORE

from .._report.mistakes import Mistake
from .baseline import example_means, true_classes
from .evaluation import THRESHOLD
from .objectives import Objective

_MOST = 500
_MOST_MASKS = 50
_MASK_SIDE = 480
_MOST_VALUES = 20  # of one example's classes or targets


class WorstMistakes:
    """Watches a split's batches. An example is known by its position in the split."""

    def __init__(self, objective: Objective, split: str) -> None:
        self._objective, self.split = objective, split
        self._most = _MOST_MASKS if objective.task == "segment" else _MOST
        self._heap: list[tuple[float, int, Mistake]] = []  # with the mildest on top
        self.examples = self.wrong = 0

    @property
    def found(self) -> list[Mistake]:
        return [mistake for *_, mistake in sorted(self._heap, reverse=True)]

    def add(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any]) -> None:
        scores = self._scores(label, output, mask)
        for row in np.flatnonzero(scores > 0).tolist():
            self.wrong += 1
            score, position = float(scores[row]), self.examples + row
            if len(self._heap) == self._most:
                if score <= self._heap[0][0]:
                    continue
                heapq.heappop(self._heap)
            answers = self._answers(label[row], output[row], mask[row])
            heapq.heappush(
                self._heap, (score, -position, Mistake(self.split, position, score, *answers))
            )
        self.examples += len(label)

    def _scores(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any]) -> Any:
        """How bad each example's mistake is, or 0 for none."""
        task, moments = self._objective.task, self._objective.moments
        if moments is not None:
            # Targets may each have a unit of their own, and then only deviations compare.
            unit = moments.deviation if moments.width > 1 else 1
            return example_means(np.abs(output - label) / unit, mask > 0)
        if task == "multilabel":
            wrong = (output >= THRESHOLD) != (label > 0)
            return (np.abs(output - label) * wrong).max(axis=1)
        true = true_classes(self._objective, label, output)
        wrong = output.argmax(axis=-1) != true
        if task == "segment":
            return example_means(wrong, true != IGNORE)
        return output.max(axis=1) * wrong

    def _answers(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any]) -> Any:
        """One example's label and prediction, and for a mask the predicted one."""
        task, classes = self._objective.task, self._objective.classes
        if task == "regress":
            return _numbers(label[mask > 0]), _numbers(output[mask > 0])
        if task == "classify":
            return classes[label.argmax()], classes[output.argmax()]
        if task == "multilabel":
            return self._names(label > 0), self._names(output >= THRESHOLD)
        ids, every = output.argmax(axis=-1).astype(np.uint8), np.arange(len(classes))
        step = -(-max(ids.shape) // _MASK_SIDE)
        names = (self._names(np.isin(every, each)) for each in (label, ids))
        return *names, ids[::step, ::step].copy()

    def _names(self, present: NDArray[np.bool_]) -> str:
        ids = np.flatnonzero(present)
        return _listed([self._objective.classes[n] for n in ids[:_MOST_VALUES]], len(ids))


def _numbers(values: NDArray[Any]) -> float | str:
    # Through text, so as to keep the digits that float32 has and no more.
    texts = values[:_MOST_VALUES].astype(str).tolist()
    return float(texts[0]) if len(values) == 1 else f"[{_listed(texts, len(values))}]"


def _listed(texts: list[str], count: int) -> str:
    return ", ".join(texts) + ", …" * (count > len(texts))
