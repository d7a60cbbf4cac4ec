"""Pairing the examples of one bucket with those of the previous version."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import example_hashes, input_hashes
from .._model.references import Change, References
from .._runtime.arrays import Hashes, Mask, is_set, numbers, pick
from .._runtime.streaming import Blocks
from .pieces import any_pieces, as_inputs

Rows = Blocks[References]
Positions = NDArray[Any]
Hasher = Callable[[References], Hashes]

_OF_AN_INPUT = ("id", "file", "row", "piece", "fingerprint", "label", "metadata_hash")


def with_history(new: Rows, old: Rows, has_ids: bool) -> tuple[Rows, Rows]:
    """The examples with their `previous_split` and `change`, and the old rows that none matches."""
    old_order = _live_first(old)
    partners = sources = _partners(new, old, old_order, has_ids)
    unmatched = np.ones(len(old_order), np.bool_)
    unmatched[partners[partners >= 0]] = False

    def differs(hashes: Hasher) -> Mask:
        result: Mask = old.array(hashes)[partners] != new.array(hashes)
        return result

    change = np.full(len(partners), Change.UNCHANGED, np.int8)
    change[differs(_metadata)] = Change.ALTERED
    if has_ids:
        change[differs(_id)] = Change.MOVED
    change[differs(_label)] = Change.RELABELLED
    survives = (partners >= 0) & old.array(_is_live)[partners]
    earlier = old
    if any_pieces(new) or any_pieces(old):
        # A split belongs to the input, however a step cuts it up now or did then.
        pieces = new.select([*_OF_AN_INPUT, "occurrence"])
        inputs, owners = as_inputs(pieces, pieces.order_by("piece"))
        earlier, _ = as_inputs(old.select([*_OF_AN_INPUT, "split", "previous_shard"]), old_order)
        sources = _partners(inputs, earlier, np.arange(len(earlier.array(_is_live))), has_ids)
        sources = sources[owners]
    splits = earlier.select(["split"]).split

    def marked(block: References, source: Positions, change: Any, survives: Mask) -> References:
        return block.replace(
            previous_split=pc.coalesce(pick(splits, source), block.previous_split),
            change=np.where(survives, change, numbers(block.change)),
        )

    new = new.map(marked, sources, change, survives)
    if any("record_number" in block.table.schema.names for block in old):
        records = old.array(lambda block: numbers(block.record_number, -1))[partners]
        records[~survives | (change != Change.UNCHANGED)] = -1
        new = new.map(_numbered, records)
    return new, old.filter(unmatched)


def _numbered(block: References, records: Positions) -> References:
    found = pa.array(records, mask=records < 0)
    return block.replace(record_number=pc.coalesce(found, block.record_number))


def _live_first(old: Rows) -> Positions:
    """An order of the old rows: the live ones, and then the last to be deleted."""
    hashes = old.array(input_hashes)
    hashes.sort()
    if (hashes[1:] != hashes[:-1]).all():
        return np.arange(len(hashes))
    del hashes
    return old.order_by(lambda block: [pa.array(-numbers(block.deleted_in, 2**31 - 1)), block.id])


def _partners(new: Rows, old: Rows, old_order: Positions, has_ids: bool) -> Positions:
    """For each new row, the old one that it continues, or -1. The closest likeness goes first."""
    seeking = np.argsort(new.array(lambda b: numbers(b.occurrence)), kind="stable").astype(np.int32)
    live = old.array(_is_live)
    partners, taken = np.full(len(seeking), -1, np.int32), np.zeros(len(live), np.bool_)
    seeking = seeking[~new.array(_is_paired)[seeking]]
    likenesses: list[list[Hasher]] = [[_id] if has_ids else [_label, _metadata], [_label], []]
    exact_first = [(likenesses[0], live), (likenesses[0], ~live)] if has_ids else []
    rounds = [(likeness, among) for among in (live, ~live) for likeness in likenesses[has_ids:]]
    for likeness, among in [*exact_first, *rounds]:
        seeking, offered = seeking[partners[seeking] < 0], old_order[(among & ~taken)[old_order]]
        if len(seeking) and len(offered):
            ours, theirs = _pair(new, seeking, old, offered, likeness)
            partners[ours], taken[theirs] = theirs, True
    return partners


def _pair(
    new: Rows, seeking: Positions, old: Rows, offered: Positions, likeness: list[Hasher]
) -> tuple[Positions, Positions]:
    """Of the rows that are alike, the nth of one side meets the nth of the other."""

    def keys_of(block: References) -> Hashes:
        keys = example_hashes(block)
        for hashes in likeness:
            keys = mix(keys, hashes(block))
        return keys

    def by_key(rows: Rows, positions: Positions) -> tuple[Hashes, Positions]:
        keys = rows.array(keys_of)[positions]
        positions = positions[np.argsort(keys, kind="stable")]
        keys.sort()
        return keys, positions

    (ours, seeking), (theirs, offered) = by_key(new, seeking), by_key(old, offered)
    places = np.arange(len(ours), dtype=np.int32)
    places -= np.searchsorted(ours, ours)
    places += np.searchsorted(theirs, ours)
    found = places < np.searchsorted(theirs, ours, side="right")
    return seeking[found], offered[places[found]]


def _is_paired(block: References) -> Mask:
    """Rows of an unchanged file may come with their history."""
    return np.asarray(numbers(block.change) == Change.UNCHANGED)


def _is_live(block: References) -> Mask:
    return is_set(block.previous_shard)


def _id(block: References) -> Hashes:
    return hash_text(block.id)


def _label(block: References) -> Hashes:
    return hash_categories(block.label)


def _metadata(block: References) -> Hashes:
    return numbers(block.metadata_hash)
