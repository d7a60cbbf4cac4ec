"""A segmentation's figures, from counts of pixels over a whole split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._model.masks.table import IGNORE


class PixelTally:
    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes = classes
        self._confusion = np.zeros((len(classes), len(classes)), np.int64)

    def add(self, label: NDArray[Any], output: NDArray[Any], _: NDArray[Any]) -> None:
        true, called = label.reshape(-1).astype(np.int64), output.argmax(axis=-1).reshape(-1)
        pairs = (true * len(self._classes) + called)[true != IGNORE]
        counts = np.bincount(pairs, minlength=self._confusion.size)
        self._confusion += counts.reshape(self._confusion.shape)

    def figures(self) -> dict[str, Any]:
        """A class that is neither in the masks nor predicted has no IoU, and is not in the mean."""
        confusion = self._confusion
        counts = np.stack([confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()], 1)
        rates = [_rates(*row) for row in counts.tolist()]
        scores = [each["iou"] for each in rates if each["iou"] is not None]
        return {
            "mean_iou": _ratio(sum(scores), len(scores)),
            "accuracy": _ratio(int(confusion.trace()), int(confusion.sum())),
            "per_class": dict(zip(self._classes, rates, strict=True)),
            "confusion": confusion.tolist(),
        }


def _rates(true: int, called: int, hits: int) -> dict[str, Any]:
    return {
        "pixels": true,
        "predicted": called,
        "correct": hits,
        "precision": _ratio(hits, called),
        "recall": _ratio(hits, true),
        "iou": _ratio(hits, true + called - hits),
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
