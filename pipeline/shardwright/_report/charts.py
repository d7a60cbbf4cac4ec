"""Counts as the numbers that the page's charts are drawn from."""

import math
from collections import Counter
from typing import Any

from shardwright_transforms._model.manifest import Manifest

from .census import MOST_CLASSES, Census

_SPLITS = 6  # there is a colour for each
_DOTS = 600
_STEPS_PER_DOUBLING = 12


def splits(manifest: Manifest) -> list[dict[str, Any]]:
    """Past the sixth, the splits are one."""
    items = list(manifest.splits.items())
    groups = [(name, [split]) for name, split in items]
    if len(items) > _SPLITS:
        rest = [split for _, split in items[_SPLITS - 1 :]]
        groups[_SPLITS - 1 :] = [(f"{len(rest):,} more splits", rest)]
    return [
        {
            "name": name,
            "examples": sum(split.examples for split in members),
            "labelled": any(split.labelled for split in members),
            "counts": [sum(n) for n in zip(*(s.class_counts for s in members), strict=True)],
        }
        for name, members in groups
    ]


def classes(manifest: Manifest) -> dict[str, Any] | None:
    if not manifest.classes:
        return None
    counts = list(zip(*(split["counts"] for split in splits(manifest)), strict=True))
    totals = sorted(map(sum, counts), reverse=True)
    last, points = len(totals) - 1, min(len(totals), 200)
    return {
        "rows": list(zip(manifest.classes, counts, strict=True))[:MOST_CLASSES],
        "largest": max(1, totals[0]),
        "median": totals[len(totals) // 2],
        "smallest": totals[-1],
        "profile": [totals[round(n * last / max(1, points - 1))] for n in range(points)],
    }


def sources(census: Census) -> dict[str, Any] | None:
    """Of image files. The plot's axes are logarithmic, and its places run from 0 to 1."""
    if not census.sizes:
        return None
    total = census.sizes.total()
    sides = [side for size in census.sizes for side in size]
    low, high = math.floor(math.log2(min(sides)) - 0.2), math.ceil(math.log2(max(sides)) + 0.2)
    cells = Counter[tuple[float, float]]()
    for (height, width), count in census.sizes.items():
        cells[_place(width, low, high), _place(height, low, high)] += count
    fullest = max(cells.values())
    powers = range(max(0, low), high + 1, 1 + (high - low) // 7)
    return {
        "examples": census.rows,
        "total": total,
        "mean_bytes": census.source_bytes / total,
        "formats": census.formats.most_common(),
        "common": census.sizes.most_common(3),
        "distinct": len(census.sizes),
        "smallest": min(census.sizes, key=math.prod),
        "largest": max(census.sizes, key=math.prod),
        "dots": [(x, y, math.sqrt(n / fullest)) for (x, y), n in cells.most_common(_DOTS)],
        "ticks": [(2**power, (power - low) / (high - low)) for power in powers],
    }


def _place(side: int, low: int, high: int) -> float:
    return (round(math.log2(side) * _STEPS_PER_DOUBLING) / _STEPS_PER_DOUBLING - low) / (high - low)
