"""Accounting for the objects of a detection dataset: each one is written, or listed as dropped."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow.compute as pc

from .._errors import DataError
from .._model.objects import nesting
from .._model.objects.placing import places_of
from .._model.references import Notes, References
from .._model.wording import counted
from .._runtime.arrays import ArrowArray, count_values, flags, is_set
from .._runtime.flow import Listed

# Reasons to drop an object that the user asked for, or that the list of rejects already gives.
EXPECTED_DROPS = {"not-kept", "cropped-away", "image-rejected", "removed-by-step"}


@dataclass(frozen=True)
class ObjectCounts:
    """See `Manifest.annotations`."""

    read: int = 0
    written: int = 0
    without_file: int = 0
    assumed_upright: int = 0
    mended: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "ObjectCounts") -> "ObjectCounts":
        return ObjectCounts(**{n: value + vars(other)[n] for n, value in vars(self).items()})

    def to_json(self, has_steps: bool) -> dict[str, Any]:
        value = vars(self) | {n: dict(sorted(vars(self)[n].items())) for n in ("mended", "dropped")}
        added = self.written + self.dropped.total() - self.read
        return value | {"added_by_steps": added} if has_steps else value


def has_objects(references: References) -> bool:
    return bool({"annotation", "placed"} & set(references.table.schema.names))


def account_for_kept(references: References) -> Iterator[Listed | ObjectCounts]:
    """Of examples that will be written, or that a step filtered out and left no object in."""
    placed, lives = references.placed, ~is_set(references.filtered_by)
    yield from _listed(_notes(references))
    yield ObjectCounts(
        written=int(nesting.lengths(placed).sum()),
        without_file=int(flags(nesting.field(placed, "missing"))[lives].sum()),
        assumed_upright=int(flags(nesting.field(placed, "assumed_upright"))[lives].sum()),
    )


def account_for_rejected(rejects: References) -> Iterator[Listed | ObjectCounts]:
    """Their objects are dropped with them."""
    is_placed = is_set(rejects.placed)
    unplaced, placed = rejects.filter(~is_placed), rejects.filter(is_placed)
    owners, objects = nesting.unnested(unplaced.annotation)
    yield from _listed(_lost(unplaced, owners, objects).replace(object=places_of(owners, objects)))
    yield from _listed(_lost(placed, *nesting.unnested(placed.placed)))
    earlier = _notes(placed)
    yield from _listed(earlier.filter(flags(pc.equal(earlier.action, "dropped"))))


def check_objects(counts: ObjectCounts, has_masks: bool) -> None:
    """Stop if the annotations were all but surely misread."""
    if counts.dropped and not counts.written:
        [(reason, count)] = counts.dropped.most_common(1)
        raise DataError(
            f"No object is left: {counts.dropped.total():,} were dropped, {count:,} of them as "
            f"{reason}. {_fix(reason)}"
        )
    if has_masks and counts.written and counts.mended["no-outline"] == counts.written:
        raise DataError(
            "--instance-masks needs polygons or run lengths, and the annotations have only boxes. "
            "Leave it out."
        )


def object_doubts(counts: ObjectCounts) -> Iterator[str]:
    faults = Counter({r: n for r, n in counts.dropped.items() if r not in EXPECTED_DROPS})
    if not counts.written:
        yield "No image has an object. Check that the annotations are those of these images."
    elif 5 * faults.total() > counts.read:
        [(reason, _)] = faults.most_common(1)
        yield (
            f"{faults.total():,} of the {counts.read:,} objects were dropped, most as {reason}. "
            f"See annotations.csv. {_fix(reason)}"
        )
    if counts.assumed_upright:
        yield (
            f"The boxes of {counted(counts.assumed_upright, 'photo')} with an EXIF rotation were "
            "taken to be drawn on the upright picture, since no size tells. Look at them in the "
            "report, and settle it with --annotation-frame upright or --annotation-frame stored."
        )


def _fix(reason: str) -> str:
    if reason in ("not-kept", "unknown-class"):
        return "Check the names in --classes and --keep-classes."
    if reason == "removed-by-step":
        return 'A step has to return the "boxes" and "labels" that it keeps.'
    return "Check the order of the corners, and whether they are pixels or fractions."


def _notes(references: References) -> Notes:
    owners, notes = nesting.unnested(references.placed, "notes")
    columns = {each.name: nesting.field(notes, each.name) for each in notes.type}
    return Notes.of(len(owners), id=references.names().take(owners), **columns)


def _lost(rejects: References, owners: Any, objects: ArrowArray) -> Notes:
    details = pc.binary_join_element_wise("its image is a reject:", rejects.reason, " ")
    return Notes.of(
        len(owners),
        id=rejects.names().take(owners),
        label=nesting.field(objects, "name"),
        action="dropped",
        reason="image-rejected",
        detail=details.take(owners),
    )


def _listed(notes: Notes) -> Iterator[Listed | ObjectCounts]:
    if len(notes):
        yield Listed("annotations", notes)
        for action in ("mended", "dropped"):
            reasons: Any = count_values(notes.reason.filter(pc.equal(notes.action, action)))
            yield replace(ObjectCounts(), **{action: reasons})
