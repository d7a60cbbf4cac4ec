"""What the index keeps about each stored mask, so that a refresh need not decode it again."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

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


def mask_counts(references: References, split: str) -> Counter[tuple[str, str]]:
    """What some written examples add to `mask_totals`."""
    counts = Counter[tuple[str, str]]()
    if references.mask_summary.null_count < len(references):
        for summary in summaries(references):
            counts.update({(f"pixels in {split}", str(n)): c for n, c in summary.pixels.items()})
            counts["masks", _ASSUMED] += summary.assumed_upright
    return counts


def mask_totals(
    counts: Counter[tuple[str, str]], splits: Sequence[str], classes: int
) -> dict[str, Any]:
    """See `Manifest.annotations`."""
    return {
        "pixels": {s: [counts[f"pixels in {s}", str(n)] for n in range(classes)] for s in splits},
        "ignored_pixels": {s: counts[f"pixels in {s}", str(IGNORE)] for s in splits},
        _ASSUMED: counts["masks", _ASSUMED],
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
