"""What the index keeps about each stored mask, so that a refresh need not decode it again."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ..labels import NO_CLASS
from ..references import References
from ..wording import counted
from .table import IGNORE

_ASSUMED = "assumed_upright"


class Summary(NamedTuple):
    pixels: Mapping[int, int] = MappingProxyType({})  # by class id, and `IGNORE`
    mended: Mapping[str, str] = MappingProxyType({})  # the detail for each reason
    assumed_upright: bool = False  # nothing told which frame of a rotated photo it is in

    def to_text(self) -> str:
        return json.dumps([sorted(self.pixels.items()), dict(self.mended), self.assumed_upright])


def summaries(references: References) -> Iterator[Summary]:
    for text in references.mask_summary.to_pylist():
        pixels, mended, assumed = json.loads(text) if text else ([], {}, False)
        yield Summary(dict(pixels), mended, assumed)


def count_pixels(references: References) -> Counter[int]:
    """By class id and `IGNORE`. Under `NO_CLASS` are the masks that were assumed to be upright."""
    counts = Counter[int]()
    for summary in summaries(references):
        counts.update({**summary.pixels, NO_CLASS: int(summary.assumed_upright)})
    return counts


def mask_totals(
    counts: Counter[tuple[str, int]], splits: Sequence[str], classes: int
) -> dict[str, Any]:
    """From `count_pixels` by split. See `Manifest.annotations`."""
    return {
        "pixels": {split: [counts[split, n] for n in range(classes)] for split in splits},
        "ignored_pixels": {split: counts[split, IGNORE] for split in splits},
        _ASSUMED: sum(counts[split, NO_CLASS] for split in splits),
    }


def mask_doubts(totals: Mapping[str, Any], classes: Sequence[str]) -> Iterator[str]:
    if totals[_ASSUMED]:
        yield (
            f"The masks of {counted(totals[_ASSUMED], 'photo')} with an EXIF rotation were taken "
            "to be drawn on the upright picture, since no size tells. Look at them in the report, "
            "and settle it with --annotation-frame upright or --annotation-frame stored."
        )
    by_class = zip(classes, *totals["pixels"].values(), strict=True)
    if len(present := [name for name, *counts in by_class if any(counts)]) < 2:
        found = f"only the class {present[0]!r}" if present else "no class"
        yield f"The stored masks have {found}. Check their export, and see --mask-values."
