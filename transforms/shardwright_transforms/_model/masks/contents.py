"""The values in one mask, and in all the masks of a source."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._errors import BadInput
from ..._images.masks import MaskPixels, colours_of

MAX_VALUES = 256
# Compression moves the colour of a flat region by less than this, in any channel.
NEAR = 24
# Class ids are mostly below this, and grey levels that are meant to be seen are mostly above.
LEAST_LEVEL = 32
_MAX_TALLIED = 4096
_FEWEST_BLENDS, _FEWEST_PALETTE_BLENDS = 3, 8
_LEAST_FLAT_SHARE = 0.3


class Contents(NamedTuple):
    """What one mask holds."""

    values: list[int]  # for a blended mask, a selection of them
    colours: list[int] | None = None  # of each value, if those are palette indices
    # Set if JPEG or anti-aliasing blended its edges: the values of its flat regions.
    regions: list[int] | None = None


def contents_of(mask: MaskPixels) -> Contents:
    """Raises `BadInput` for a picture that is no mask."""
    values = np.unique(runs_of(mask.values)[0])
    shown = values if mask.palette is None else mask.palette[values]
    colours = None if mask.palette is None else shown.tolist()
    if len(values) <= _FEWEST_BLENDS and not mask.is_lossy:
        return Contents(values.tolist(), colours)
    areas = _flat_areas(mask.values)
    is_flat = areas.total() >= _LEAST_FLAT_SHARE * mask.values.size
    blends = shown[~np.isin(values, list(areas))]
    blends = blends[(blends >= LEAST_LEVEL) & (blends != 255)]
    fewest = _FEWEST_BLENDS if mask.palette is None else _FEWEST_PALETTE_BLENDS
    if mask.is_lossy or (is_flat and len(blends) >= max(fewest, len(areas))):
        if mask.palette is not None:
            areas = Counter({int(mask.palette[index]): area for index, area in areas.items()})
        picked = np.linspace(0, len(shown) - 1, min(len(shown), MAX_VALUES)).astype(np.intp)
        # A few flat pixels are a block of JPEG's noise.
        regions = main_values(Counter({value: n for value, n in areas.items() if n > 4}))
        if len(regions) <= MAX_VALUES and (is_flat or len(values) <= MAX_VALUES):
            return Contents(sorted({*shown[picked].tolist(), *regions}), regions=regions)
    if len(values) > MAX_VALUES:
        raise BadInput(
            "bad-mask", f"it has {len(values):,} colours, like a photo; give a mask of class ids"
        )
    return Contents(values.tolist(), colours)


def runs_of(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The value and the length of each run of equal pixels. A mask has few."""
    flat = values.reshape(-1)
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return flat[starts], np.diff(starts, append=len(flat))


def main_values(weights: Counter[int], known: Iterable[int] = ()) -> list[int]:
    """The `known` values, and then the weightiest of each further cluster of similar ones."""
    found = list(known)
    for value in sorted(weights, key=lambda value: (-weights[value], value))[:_MAX_TALLIED]:
        if not found or distances(np.array([value]), found).min() > NEAR:
            found.append(value)
    return found


def distances(values: NDArray[Any], others: list[int]) -> NDArray[np.int64]:
    """Between each value and each of the others: the greatest difference in a channel."""
    theirs, ours = colours_of(np.array(others)), colours_of(values)
    return np.stack([np.abs(ours - each).max(axis=1) for each in theirs], axis=1)


def _flat_areas(values: NDArray[Any]) -> Counter[int]:
    """By value, the number of pixels that equal their four neighbours."""
    inner = values[1:-1, 1:-1]
    is_flat = (inner == values[:-2, 1:-1]) & (inner == values[2:, 1:-1])
    is_flat &= (inner == values[1:-1, :-2]) & (inner == values[1:-1, 2:])
    if not is_flat.any():
        return Counter()
    found, lengths = runs_of(inner[is_flat])
    distinct, codes = np.unique(found, return_inverse=True)
    areas = np.bincount(codes, lengths).astype(np.int64)
    return Counter(dict(zip(distinct.tolist(), areas.tolist(), strict=True)))


@dataclass(frozen=True)
class AllContents:
    """What all the masks hold. It is bounded, and the same however they were divided."""

    plain: Counter[int] = field(default_factory=Counter)  # the values of masks without a palette
    indexed: Counter[tuple[int, int]] = field(default_factory=Counter)  # index and colour
    regions: Counter[int] = field(default_factory=Counter)  # of blended masks
    # Masks: "all", "blended", "repeats colours" in its palette, and "255 beside ids".
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, masks: Iterable[Contents]) -> "AllContents":
        found = cls()
        for values, colours, regions in masks:
            found.counts["all"] += 1
            if regions is not None:
                found.counts["blended"] += 1
                found.regions.update(regions)
            elif colours is None:
                found.plain.update(values)
            else:
                found.indexed.update(zip(values, colours, strict=True))
                found.counts["repeats colours"] += len(set(colours)) < len(colours)
            found.counts["255 beside ids"] += 255 in values and bool(set(values) - {0, 255})
        return cls() + found

    def __add__(self, other: "AllContents") -> "AllContents":
        sums = {name: mine + vars(other)[name] for name, mine in vars(self).items()}
        return AllContents(
            **{name: Counter(dict(sorted(n.items())[:_MAX_TALLIED])) for name, n in sums.items()}
        )

    @property
    def palettes_differ(self) -> bool:
        """Whether an index means one thing here and another there, as after a PNG optimiser."""
        pairs = set(self.indexed)
        if len({index for index, _ in pairs}) < len(pairs):
            return True
        if self.counts["repeats colours"]:
            return False
        shown = {colour for _, colour in pairs}
        return len(shown) < len(pairs | {(value, value) for value in shown & self.plain.keys()})
