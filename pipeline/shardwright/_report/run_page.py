"""One HTML page about a training run."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright_transforms._versions import Version

from .census import MOST_CLASSES
from .examples import examples
from .figures import Metrics, baseline_rule, class_rows, main_figures
from .mistakes import Located
from .overlays import Palette, mask_url
from .page import name_of, template

_SHOWN, _SIDE = 48, 224
_SHOWN_MASKS, _MASK_SIDE = 12, 400
_CONFUSED_CLASSES = 20


class Search(NamedTuple):
    """How much of a split was searched for mistakes, and how many there were."""

    split: str
    examples: int
    wrong: int


def run_page(
    name: str,
    version: Version,
    metrics: Metrics,
    curves: bytes | None,
    mistakes: Located,
    searches: Sequence[Search],
) -> bytes:
    """`curves` is a PNG file, and `mistakes` have the worst first."""
    manifest, (split, figures) = version.manifest, main_figures(metrics)
    count, side = (_SHOWN_MASKS, _MASK_SIDE) if metrics["task"] == "segment" else (_SHOWN, _SIDE)
    worst, palette = mistakes[:count], Palette(manifest)
    sections = {
        "name": name,
        "dataset": name_of(version),
        "manifest": manifest,
        "palette": palette,
        "metrics": metrics,
        "rule": baseline_rule(metrics),
        "split": split,
        "figures": figures,
        "curves": curves and base64.b64encode(curves).decode(),
        "classes": _classes(figures),
        "confusion": _confusion(figures),
        "mistakes": worst,
        "listed": len(mistakes),
        "searches": searches,
        "examples": examples(version, [entry.place for _, entry in worst], side),
        "masks": [
            mask_url(m.mask, manifest.classes, palette) for m, _ in worst if m.mask is not None
        ],
    }
    return template("run.html").render(sections).encode()


def _classes(figures: Mapping[str, Any]) -> list[list[Any]] | None:
    """Too many to take in at a glance are listed from the worst on."""
    if "per_class" not in figures:
        return None
    headings, *rows = class_rows(figures["per_class"])
    if len(rows) > _CONFUSED_CLASSES:
        rows.sort(key=lambda row: (row[-1] == "-", row[-1]))
    return [headings, *rows[:MOST_CLASSES]]


def _confusion(figures: Mapping[str, Any]) -> dict[str, Any] | None:
    if "confusion" not in figures:
        return None
    names, counts = list(figures["per_class"]), np.array(figures["confusion"])
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:_CONFUSED_CLASSES])
    shares = counts[kept] / np.maximum(counts[kept].sum(axis=1, keepdims=True), 1)
    return {
        "names": [names[number] for number in kept],
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "shares": shares[:, kept].tolist(),
    }
