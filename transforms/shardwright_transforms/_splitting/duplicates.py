"""Identical inputs: finding them among the references of one bucket, and linking them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import input_hashes
from .._model.references import References
from .._runtime.arrays import (
    ArrowArray,
    Hashes,
    Mask,
    find,
    flags,
    is_set,
    numbers,
    run_starts,
    same,
)
from .._runtime.streaming import Blocks
from .pieces import any_pieces, as_inputs
from .plan import SplitPlan
from .rules import SplitRules

_TIE_BREAKERS = ("order_value", "id", "label", "split", "group", "metadata_hash", "file", "row")


def links(references: References, plan: SplitPlan) -> tuple[Hashes, Mask]:
    return plan.keys.by_content(references), is_set(references.copies) & plan.copies_together


def with_copies(
    rows: Blocks[References], old: Blocks[References], rules: SplitRules
) -> Blocks[References] | None:
    """Mark and number identical inputs, in an order that no listing has a part in. None if none."""
    inputs = rows
    owners: Any = slice(None)
    if any_pieces(rows):
        pieces = rows.select(["fingerprint", "piece", *_TIE_BREAKERS])
        inputs, owners = as_inputs(pieces, pieces.order_by("piece"))
    hashes = inputs.array(input_hashes)
    hashes.sort()
    repeated = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
    del hashes
    if not len(repeated):
        return None

    kept = _kept_before(old, repeated) if rules.duplicates == "drop" else None

    def sort_keys(block: References) -> list[ArrowArray]:
        # `drop` keeps the first: the one that it kept before, or else one that is outside `train`.
        given = rules.given(block)
        held_out = given & ~flags(pc.equal(block.split, "train"))
        marks = [*(_differences(block, kept, given) if kept else ()), ~held_out]
        return [*map(pa.array, [set_of(block), *marks]), *map(block.column, _TIE_BREAKERS)]

    def set_of(block: References) -> NDArray[np.int32]:
        return find(input_hashes(block), repeated).astype(np.int32)

    sets = inputs.array(set_of)
    order = inputs.map(lambda block: block.without_carried()).filter(sets >= 0).order_by(sort_keys)
    members = np.flatnonzero(sets >= 0)[order]
    starts = run_starts(sets[members]).astype(np.int32)
    sizes = np.diff(starts, append=np.int32(len(members)))
    copies, occurrence = np.zeros((2, len(sets)), np.int32)
    copies[members] = np.repeat(sizes, sizes)
    occurrence[members] = np.arange(len(members), dtype=np.int32) - np.repeat(starts, sizes)
    return rows.map(_marked, copies[owners], occurrence[owners])


def _kept_before(old: Blocks[References], sets: Hashes) -> References:
    """The earlier examples of these sets: the live ones, or else the last to be deleted."""
    rows = old.filter(find(old.array(input_hashes), sets) >= 0)
    found = rows.select(["fingerprint", "piece", "deleted_in", *_TIE_BREAKERS])
    found = found.take(np.argsort(-numbers(found.deleted_in, 2**31 - 1), kind="stable"))
    hashes, versions = input_hashes(found), numbers(found.deleted_in)
    latest = found.filter(versions == versions[find(hashes, hashes)])
    return latest.replace(id=latest.input_ids())


def _differences(copies: References, kept: References, given: Mask) -> list[Mask]:
    """In what each copy differs from the earlier examples of its set, the weightiest first."""

    def differs(hashes: Callable[[References], Hashes]) -> Mask:
        ours, theirs = (mix(input_hashes(rows), hashes(rows)) for rows in (copies, kept))
        return find(ours, theirs) < 0

    return [
        differs(lambda rows: hash_text(rows.id)),
        differs(lambda rows: hash_categories(rows.group)),
        differs(lambda rows: hash_categories(rows.split)) & given & _are_among(copies, kept),
        differs(lambda rows: hash_categories(rows.label)),
        differs(lambda rows: numbers(rows.metadata_hash)),
    ]


def _are_among(copies: References, kept: References) -> Mask:
    return find(input_hashes(copies), input_hashes(kept)) >= 0


def _marked(block: References, copies: NDArray[Any], occurrence: NDArray[Any]) -> References:
    alone = copies == 0
    return block.replace(
        copies=pa.array(copies, mask=alone), occurrence=pa.array(occurrence, mask=alone)
    )


def without_copies(rows: Blocks[References]) -> tuple[Blocks[References], Blocks[References]]:
    """For `--duplicates drop`: the first of each set, and the others as rejects."""
    later = rows.array(lambda block: numbers(block.occurrence) > 0)
    kept = rows.filter(~later).map(lambda block: block.drop("copies"))
    firsts = kept.select(["id", "file", "row", "piece", "label", "fingerprint", "annotation_hash"])
    firsts = firsts.take(firsts.order_by("piece"))

    def rejecting(dropped: References) -> References:
        first = firsts.take(find(input_hashes(dropped), input_hashes(firsts)))
        columns = first.names(), first.label, dropped.label
        details = [
            f"identical to {name}, which was kept"
            + ("" if label == own else f" with the label {label!r}, not {own!r}")
            for name, label, own in zip(*(each.to_pylist() for each in columns), strict=True)
        ]
        others = ~same(first.annotation_hash, dropped.annotation_hash) & same(*columns[1:])
        details = np.where(
            others, np.char.add(details, " with other annotations"), details
        ).tolist()
        return dropped.rejecting("duplicate", details)

    return kept, rows.filter(later).map(rejecting)
