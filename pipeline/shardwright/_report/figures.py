"""A run's figures as tables of text, for its summary and its page."""

from collections.abc import Mapping
from typing import Any

from shardwright_transforms._model.wording import some

from .statistics import number_text

Metrics = Mapping[str, Any]


def main_figures(metrics: Metrics) -> tuple[str, Mapping[str, Any]]:
    """Those of `test`, or else of `validation`, with the split's name. They may be empty."""
    split = "test" if metrics["test"] else "validation"
    return split, metrics[split] or {}


def baseline_rule(metrics: Metrics) -> str:
    answer, task = metrics["baseline"]["prediction"], metrics["task"]
    if task == "regress":
        mean = f"{number_text(answer)}, " if isinstance(answer, float) else ""
        return f"always answers {mean}the mean of train"
    if task == "multilabel":
        return f"always answers {some(answer) or 'no class'}, as most of train does for each class"
    what = "of pixels " if task == "segment" else ""
    return f"always answers {answer[:60]!r}, the commonest class {what}in train"


def class_rows(per_class: Mapping[str, Mapping[str, Any]]) -> list[list[Any]]:
    """Under a row of headings: each class's size, and its rates."""
    first = next(iter(per_class.values()))
    size = "pixels" if "pixels" in first else "examples"
    names = [name for name in ("precision", "recall", "f1", "iou") if name in first]
    rows = [
        [name, rates[size], *("-" if rates[n] is None else f"{rates[n]:.3f}" for n in names)]
        for name, rates in per_class.items()
    ]
    return [["class", size, *names], *rows]
