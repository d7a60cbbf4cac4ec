"""Whether new labels fit the other columns as the old ones did.

Inverted labels of balanced classes change no column's distribution. So a linear model learns from
half of the old examples, and its hits on the other half are set against those on the new ones.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sample import Values, is_text, without_gaps
from .summary import commonest

_LEAST_EXAMPLES = 40
_MOST_INPUTS = 256
_MOST_VALUES = 8  # of a text column
_MOST_CLASSES = 100
_CLOSE = 0.8  # the share of a regression's own errors that count as hits


def hits(
    columns: Sequence[tuple[Values, Values]], old: Values, new: Values
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]] | None:
    """Which held-out old labels are predicted, and which new ones. None if it cannot be told."""
    if len(old) < _LEAST_EXAMPLES or not len(new) or not columns:
        return None
    learnt, inputs = len(old) // 2, [np.ones(len(old) + len(new))]
    for pair in columns:
        if len(inputs) < _MOST_INPUTS:
            inputs += _as_inputs(np.concatenate(pair), learnt)
    x, labels = np.stack(inputs, axis=1), np.concatenate([old, new])
    if is_text(labels):
        classes = np.array(commonest(Counter(old[:learnt].tolist()), _MOST_CLASSES), object)
        y = (labels[:, None] == classes).astype(np.float64)
    else:
        y = next(_as_inputs(labels, learnt))[:, None]
    known = x[:learnt]
    scores = x @ np.linalg.solve(known.T @ known + np.eye(x.shape[1]), known.T @ y[:learnt])
    if is_text(labels):
        are_hits = classes[scores.argmax(axis=1)] == labels
    else:
        errors = np.abs(scores - y)[:, 0]
        are_hits = errors <= np.quantile(errors[:learnt], _CLOSE)
    return are_hits[learnt : len(old)], are_hits[len(old) :]


def _as_inputs(values: Values, learnt: int) -> Iterator[NDArray[Any]]:
    """One for each common text. Numbers become ranks, which no outlier upsets."""
    known = without_gaps(values[:learnt])
    if is_text(values):
        for text in commonest(Counter(known.tolist()), _MOST_VALUES):
            yield (values == text).astype(np.float64)
    elif len(known):
        known = np.sort(known)
        ranks = np.searchsorted(known, values) + np.searchsorted(known, values, side="right")
        yield np.where(np.isnan(values), 0, ranks / len(known) - 1)
