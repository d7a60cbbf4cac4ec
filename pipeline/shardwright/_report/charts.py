"""Counts as the numbers that the page's charts are drawn from."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.objects.features import BACKGROUND

from .census import MOST_CLASSES, Census, images_by_class

_SPLITS = 6  # there is a colour for each
_DOTS = 600
_IN_ORDER_OF_IDS = 15  # more classes than this are listed by size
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


def annotated_classes(manifest: Manifest) -> dict[str, Any] | None:
    """Each class's objects, or its pixels in the masks, by split."""
    if manifest.schema.task == "detect":
        unit = "objects"
    elif manifest.schema.task == "segment":
        unit = "pixels"
    else:
        return None
    counts, nothing = manifest.annotations.get(unit, {}), [0] * len(manifest.classes)
    recounted = {
        name: replace(split, class_counts=tuple(counts.get(name) or nothing))
        for name, split in manifest.splits.items()
    }
    by_class = zip(*(s["counts"] for s in splits(replace(manifest, splits=recounted))), strict=True)
    rows = list(zip(manifest.classes, by_class, strict=True))
    if unit == "objects":
        rows = [(name, row) for name, row in rows if name != BACKGROUND]
    used = [(name, row) for name, row in rows if any(row)]
    if len(used) > _IN_ORDER_OF_IDS:
        used.sort(key=lambda pair: -sum(pair[1]))
    return {
        "unit": unit,
        "count": len(rows),
        "rows": used[:MOST_CLASSES],
        "is_by_size": len(used) > _IN_ORDER_OF_IDS,
        "more": max(0, len(used) - MOST_CLASSES),
        "unused": [name for name, row in rows if not any(row)],
        "ids": {name: number for number, name in enumerate(manifest.classes)},
        "images": images_by_class(manifest),
        "largest": max((sum(row) for _, row in used), default=1),
        "total": sum(sum(row) for _, row in used),
        "ignored": sum(manifest.annotations.get("ignored_pixels", {}).values()),
    }


def sources(census: Census) -> dict[str, Any] | None:
    """Of image files."""
    if not census.sizes:
        return None
    total = census.sizes.total()
    return {
        "examples": census.rows,
        "total": total,
        "mean_bytes": census.source_bytes / total,
        "formats": census.formats.most_common(),
        "common": census.sizes.most_common(3),
        "distinct": len(census.sizes),
        "smallest": min(census.sizes, key=math.prod),
        "largest": max(census.sizes, key=math.prod),
        "plot": size_plot(census.sizes),
    }


def size_plot(sizes: Counter[tuple[int, int]], most_dots: int = _DOTS) -> dict[str, Any]:
    """Heights against widths. The axes are logarithmic, and places on them run from 0 to 1."""
    sides = [side for size in sizes for side in size]
    low, high = math.floor(math.log2(min(sides)) - 0.2), math.ceil(math.log2(max(sides)) + 0.2)
    cells = Counter[tuple[float, float]]()
    for (height, width), count in sizes.items():
        cells[_place(width, low, high), _place(height, low, high)] += count
    fullest = max(cells.values())
    powers = range(max(0, low), high + 1, 1 + (high - low) // 7)
    return {
        "dots": [(x, y, math.sqrt(n / fullest)) for (x, y), n in cells.most_common(most_dots)],
        "ticks": [(2**power, (power - low) / (high - low)) for power in powers],
    }


def _place(side: int, low: int, high: int) -> float:
    return (round(math.log2(side) * _STEPS_PER_DOUBLING) / _STEPS_PER_DOUBLING - low) / (high - low)
