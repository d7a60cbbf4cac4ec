"""Finding identical inputs among the references of one bucket."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import hash_text
from .._model.keys import input_hashes
from .._model.references import References
from .._runtime.arrays import Numbers, find, flags, is_set, numbers, pick, sums_before
from .pieces import as_inputs, has_pieces
from .rules import SplitRules

_TIE_BREAKERS = ("id", "label", "split", "group", "metadata_hash", "file", "row")


def with_copies(references: References, rules: SplitRules) -> References:
    """Mark identical inputs. They go to the end, in an order that no listing has a part in."""
    inputs, owners = references, None
    if has_pieces(references):
        references = references.take(references.order_by("piece"))
        inputs, owners = as_inputs(references)
    order, sets = _in_sets(inputs, rules)
    if sets is None:
        return references
    alone = sets < 0
    copies = pa.array(np.bincount(sets + 1)[sets + 1].astype(np.int32), mask=alone)
    occurrence = pa.array(sums_before(sets).astype(np.int32), mask=alone)
    if owners is not None:
        ranks = np.argsort(order)[owners]
        order = np.argsort(ranks, kind="stable")
        copies, occurrence = copies.take(ranks[order]), occurrence.take(ranks[order])
    return references.take(order).replace(copies=copies, occurrence=occurrence)


def _in_sets(inputs: References, rules: SplitRules) -> tuple[Numbers, Numbers | None]:
    """The new order of the inputs, and in that order the number of each one's set, or -1."""
    hashes = input_hashes(inputs)
    ordered = np.sort(hashes)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return np.empty(0, np.int64), None
    sets = find(hashes, repeated)
    members = np.flatnonzero(sets >= 0)
    copies = inputs.select(_TIE_BREAKERS).take(members)
    # An input that the user put outside `train` comes first, so it is the one that `drop` keeps.
    held_out = rules.given(copies) & ~flags(pc.equal(copies.split, "train"))
    by_value = copies.order_by(*_TIE_BREAKERS)
    by_set = by_value[np.lexsort((~held_out[by_value], sets[members][by_value]))]
    order = np.concatenate([np.flatnonzero(sets < 0), members[by_set]])
    return order, sets[order]


def rejecting_copies(references: References) -> References:
    """For `--duplicates drop`: all but the first of each set become rejects."""
    later, hashes = numbers(references.occurrence) > 0, input_hashes(references)
    dropped, firsts = references.filter(later), references.filter(~later)
    kept = firsts.take(find(hashes[later], hashes[~later]))
    details = [
        f"identical to {name}, which was kept"
        + ("" if label == own else f" with the label {label!r}, not {own!r}")
        for name, label, own in zip(
            kept.names().to_pylist(), kept.label.to_pylist(), dropped.label.to_pylist(), strict=True
        )
    ]
    return References.concat([firsts.drop("copies"), dropped.rejecting("duplicate", details)])


def with_groups_of_copies(
    references: References, rules: SplitRules
) -> tuple[References, frozenset[tuple[int, int]]]:
    """Tell each copy of a group that its set is in. Also gives pairs of groups that share a set."""
    grouped = is_set(references.copies) & is_set(references.group) & ~rules.given(references)
    groups, hashes = hash_text(references.group.filter(grouped)), input_hashes(references)
    order = np.argsort(groups)
    leaders = pick(pa.array(groups[order]), find(hashes, hashes[grouped][order]))
    pairs = zip(leaders.filter(grouped).to_pylist(), groups.tolist(), strict=True)
    return references.replace(group_of_copy=leaders), frozenset(p for p in pairs if p[0] != p[1])
