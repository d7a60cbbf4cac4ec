"""A model's mistakes: which examples they are, and their list for a spreadsheet."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._model.sheets import csv_bytes
from shardwright_transforms._versions import Version

from .entries import Entry, entries_at

_SCORE_NAMES = {"regress": "error", "segment": "wrong_pixels"}


class Mistake(NamedTuple):
    split: str
    position: int  # in the split, as stored
    score: float  # the higher, the worse
    label: str | float
    prediction: str | float
    mask: NDArray[np.uint8] | None = None  # the predicted class of each pixel


Located = Sequence[tuple[Mistake, Entry]]


def located(version: Version, mistakes: Sequence[Mistake]) -> Located:
    entries = {
        split: entries_at(version, split, [m.position for m in mistakes if m.split == split])
        for split in {mistake.split for mistake in mistakes}
    }
    return [(mistake, entries[mistake.split][mistake.position]) for mistake in mistakes]


def as_csv(mistakes: Located, task: str) -> bytes:
    headings = "id", "source", "split", "label", "prediction", _SCORE_NAMES.get(task, "score")
    rows = (
        (entry.id, entry.source, m.split, m.label, m.prediction, float(f"{m.score:.6g}"))
        for m, entry in mistakes
    )
    return csv_bytes([headings, *rows])
