"""Learning curves and the confusion matrix, drawn from `metrics.json`."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .._console.terminal import plain

CURVES = "learning_curves.png"

_MOST_CLASSES = 30
_LONGEST_NAME = 24
_SCORES = {"regress": "mae", "segment": "mean_iou"}


def draw(metrics: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Each picture's file name and PNG bytes."""
    yield CURVES, _png(_curves(metrics))
    split = "test" if metrics["test"] else "validation"
    if metrics[split] and "per_class" in metrics[split]:
        yield "confusion_matrix.png", _png(_confusion(metrics[split], split))


def _curves(metrics: dict[str, Any]) -> Figure:
    history, score = metrics["history"], _SCORES.get(metrics["task"], "accuracy")
    steps = [entry["step"] for entry in history]
    figure = Figure((13, 4), layout="constrained")
    names = ("loss", score, "learning_rate")
    for axes, name in zip(figure.subplots(1, 3), names, strict=True):
        if name != score:
            axes.plot(steps, [entry[name] for entry in history], ".-C7", label="training batches")
        for split, style in (("train", ".-C0"), ("validation", ".-C1")):
            points = [(e["step"], e[split][name]) for e in history if name in (e[split] or {})]
            if points:
                axes.plot(*zip(*points, strict=True), style, label=split)
        if (trivial := (metrics["baseline"]["validation"] or {}).get(name)) is not None:
            axes.axhline(trivial, color="C1", linestyle="--", linewidth=1, label="baseline")
        axes.axvline(metrics["chosen_step"], color="black", linestyle=":", label="weights kept")
        axes.set(xlabel="step", title=name.replace("_", " "))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


def _confusion(figures: dict[str, Any], split: str) -> Figure:
    names, rates = list(figures["per_class"]), list(figures["per_class"].values())
    unit = "pixels" if "mean_iou" in figures else "examples"
    outcomes = np.array([[r["correct"], r[unit], r["predicted"]] for r in rates])
    outcomes[:, 1:] -= outcomes[:, :1]
    worst = np.sort(np.argsort(-outcomes[:, 1:].sum(axis=1), kind="stable")[:_MOST_CLASSES])
    rows = [_short(names[number]) for number in worst]
    if "confusion" in figures:
        counts, columns = np.array(figures["confusion"])[np.ix_(worst, worst)], rows
    else:
        counts, columns = outcomes[worst], ["rightly", "missed", "wrongly"]
    figure = Figure((4 + 0.4 * len(columns), 3.5 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    whole = outcomes[worst, :2] if "confusion" in figures else counts
    shares = counts / np.maximum(whole.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black" if count else "silver"
        # Counts of pixels have too many digits for a cell.
        text = f"{shares[row, column]:.0%}" if unit == "pixels" else str(count)
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    # Class names are the user's text, and a dollar sign in one is not mathematics.
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    some = f", the {len(rows)} classes with most errors" if len(rows) < len(names) else ""
    of_what = "\nshares of each class's pixels" if unit == "pixels" else ""
    axes.set(xlabel="predicted", ylabel="class", title=f"{split}{some}{of_what}")
    return figure


def _short(name: str) -> str:
    text = plain(name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def _png(figure: Figure) -> bytes:
    data = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of letters that the font lacks
        figure.savefig(data, format="png", dpi=100)
    return data.getvalue()
