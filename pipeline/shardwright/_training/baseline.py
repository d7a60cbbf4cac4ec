"""The trivial baseline, which gives one answer whatever the input, and a model's lead over it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.masks.table import IGNORE

from .evaluation import THRESHOLD, Figures, headline, tally_of
from .objectives import Objective

_LEAST_GAIN = 0.02  # of the baseline's error. On a huge split, less than this is significant too.
# Student's t for a one-sided 2.5%, by the degrees of freedom from which it is enough.
_CRITICAL = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 10: 2.23, 20: 2.09, 60: 2.00}
_NORMAL = 1.96


class Baseline:
    """Learnt from `train` alone. `output` is what a model with its answer would output."""

    def __init__(self, manifest: Manifest, objective: Objective) -> None:
        self.objective = objective
        self.prediction: Any
        if objective.moments is not None:
            self.output = objective.moments.mean
            self.prediction = self.output.squeeze().tolist()
            return
        train = manifest.splits["train"]
        if objective.task == "segment":
            counts = np.array(manifest.annotations["pixels"]["train"])
            self.shares = counts / max(1, counts.sum())
        else:
            self.shares = np.array(train.class_counts) / train.examples
        if objective.task == "multilabel":
            self.output = (self.shares > 0.5).astype(np.float32)
            self.prediction = [objective.classes[n] for n in np.flatnonzero(self.output)]
        else:
            commonest = int(self.shares.argmax())
            self.output = (np.arange(len(self.shares)) == commonest).astype(np.float32)
            self.prediction = objective.classes[commonest]

    def errors(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
        """Two measures of each example's error, as two rows.

        For numbers, the squared and the absolute error. For classes, the share of wrong answers,
        and that share with every class weighted alike: a model that finds a rare class has learnt
        something, even if its false alarms cost it more accuracy than it gains.
        """
        task, moments = self.objective.task, self.objective.moments
        if moments is not None:
            distance = np.abs(output.astype(np.float64) - label) / moments.deviation
            return np.stack(
                [example_means(distance**2, mask > 0), example_means(distance, mask > 0)]
            )
        if task == "multilabel":
            wrong, counts = (output >= THRESHOLD) != (label > 0), np.ones(label.shape, bool)
            shares = np.where(label > 0, self.shares, 1 - self.shares)
        else:
            true = true_classes(self.objective, label, output)
            wrong = output.argmax(axis=-1) != true
            counts = true != IGNORE if task == "segment" else np.ones(true.shape, bool)
            shares = self.shares[np.where(counts, true, 0)]
        weighted = np.divide(wrong, shares, out=np.zeros(wrong.shape), where=shares > 0)
        return np.stack([example_means(wrong, counts), example_means(weighted, counts)])


class Lead:
    """How much less a model errs than the baseline does, compared example by example."""

    def __init__(self, of_counts: bool) -> None:
        self._of_counts = of_counts
        self.examples = 0
        self.model_error = self.baseline_error = self._squares = 0.0  # all three are sums

    def add(self, model: NDArray[Any], baseline: NDArray[Any]) -> None:
        self.examples += len(model)
        self.model_error += float(model.sum())
        self.baseline_error += float(baseline.sum())
        self._squares += float(np.square(baseline - model).sum())

    @property
    def gain(self) -> float:
        """The share of the baseline's error that the model avoids."""
        return 1 - self.model_error / self.baseline_error if self.baseline_error else 0.0

    @property
    def is_clear(self) -> bool:
        """Whether chance would seldom give such a lead on so many examples."""
        total, freedom = self.baseline_error - self.model_error, self.examples - 1
        if self.gain < _LEAST_GAIN or not freedom:
            return False
        if self._of_counts:
            # McNemar's test. A t-test would take two lucky answers out of two for certainty.
            return total >= _NORMAL * math.sqrt(self._squares)
        variance = max(0.0, self._squares - total**2 / self.examples) / freedom
        critical = _CRITICAL[max(least for least in _CRITICAL if least <= freedom)]
        return total >= critical * math.sqrt(variance * self.examples)


class Comparison:
    """Watches the evaluation of one split, and scores the baseline on the same batches."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._tally = baseline, tally_of(baseline.objective)
        of_counts = baseline.objective.task in ("classify", "multilabel")
        self.leads = Lead(of_counts), Lead(of_counts)  # by the two measures of `Baseline.errors`

    def add(self, label: NDArray[Any], output: NDArray[Any], mask: NDArray[Any]) -> None:
        trivial = np.broadcast_to(self._baseline.output, output.shape)
        self._tally.add(label, trivial, mask)
        errors = [self._baseline.errors(label, each, mask) for each in (output, trivial)]
        for lead, model, baseline in zip(self.leads, *errors, strict=True):
            lead.add(model, baseline)

    def figures(self) -> Figures:
        return headline(self._tally.figures())


def true_classes(objective: Objective, label: NDArray[Any], output: NDArray[Any]) -> NDArray[Any]:
    """The class id of each example, or of each pixel."""
    if objective.task == "segment":
        return label.reshape(output.shape[:-1]).astype(np.int64)
    return np.asarray(label.argmax(axis=1))


def example_means(values: NDArray[Any], counts: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each example, the mean of those values that count."""
    axes = tuple(range(1, values.ndim))
    return np.asarray(np.where(counts, values, 0).sum(axes) / np.maximum(counts.sum(axes), 1))
