"""Pairing the examples of one bucket with those of the previous version."""

import numpy as np
import pyarrow.compute as pc

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import example_hashes, input_hashes
from .._model.references import Change, References
from .._runtime.arrays import Hashes, Numbers, find, is_set, numbers, pick, same, sums_before
from .pieces import as_inputs, has_pieces


def with_history(new: References, old: References, has_ids: bool) -> tuple[References, References]:
    """The examples with their `previous_split` and `change`, and the old rows that none matches."""
    if len(np.unique(input_hashes(old))) < len(old):
        # Live examples come first, and then the last to be deleted.
        ages = -numbers(old.deleted_in, 2**31 - 1)
        old = old.take(old.replace(deleted_in=ages).order_by("deleted_in", "id"))
    partners = _partners(new, old, has_ids)
    matched = partners >= 0
    survives = matched & is_set(old.previous_shard)[partners]

    def differs(name: str) -> np.ndarray:
        return ~same(new.column(name), pick(old.column(name), partners))

    moved = differs("id") if has_ids else ~matched
    change = np.select(
        [~survives, differs("label"), moved, differs("metadata_hash")],
        [numbers(new.change), Change.RELABELLED, Change.MOVED, Change.ALTERED],
        Change.UNCHANGED,
    ).astype(np.int8)
    splits = pick(old.split, partners)
    if has_pieces(new) or has_pieces(old):
        # A split belongs to the input, however a step cuts it up now or did then.
        (inputs, owners), (earlier, _) = as_inputs(new), as_inputs(old)
        splits = pick(earlier.split, _partners(inputs, earlier, has_ids)[owners])
    unmatched = np.ones(len(old), np.bool_)
    unmatched[partners[matched]] = False
    new = new.replace(previous_split=pc.coalesce(splits, new.previous_split), change=change)
    return new, old.filter(unmatched)


def _partners(new: References, old: References, has_ids: bool) -> Numbers:
    """For each new row, the old one that it continues, or -1. The closest likeness goes first."""
    ours, theirs = _likenesses(new, has_ids), _likenesses(old, has_ids)
    live = is_set(old.previous_shard)
    partners = np.full(len(new), -1, np.int64)
    taken = np.zeros(len(old), np.bool_)
    exact_first = [(0, live), (0, ~live)] if has_ids else []
    rounds = [(level, among) for among in (live, ~live) for level in range(len(ours))]
    for level, among in [*exact_first, *rounds]:
        seeking, offered = np.flatnonzero(partners < 0), np.flatnonzero(among & ~taken)
        if len(seeking) and len(offered):
            found = find(_numbered(ours[level][seeking]), _numbered(theirs[level][offered]))
            partners[seeking[found >= 0]] = offered[found[found >= 0]]
            taken[offered[found[found >= 0]]] = True
    return partners


def _likenesses(references: References, has_ids: bool) -> list[Hashes]:
    content = example_hashes(references)
    labelled = mix(content, hash_categories(references.label))
    if has_ids:
        return [mix(content, hash_text(references.id)), labelled, content]
    return [mix(labelled, numbers(references.metadata_hash)), labelled, content]


def _numbered(keys: Hashes) -> Hashes:
    """Keys made distinct, so that the nth of one side meets the nth of the other."""
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return mix(keys, 0)
    return mix(keys, sums_before(keys).astype(np.uint64))
