"""The groups of `--group-by`. A group takes in the duplicates of its own inputs."""

import numpy as np
import pyarrow as pa

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import input_hashes
from .._model.references import References
from .._runtime.arrays import Hashes, Mask, find, is_set, numbers, pick
from .._runtime.streaming import Blocks
from .plan import SplitPlan
from .rules import SplitRules

# The side of a bucket that tells which split each group had in earlier versions.
EARLIER_GROUPS = "earlier groups"


def links(references: References, plan: SplitPlan) -> tuple[Hashes, Mask] | None:
    if not plan.rules.has_groups:
        return None
    grouped = is_set(references.group)
    groups = np.where(grouped, hash_categories(references.group), numbers(references.group_of_copy))
    if plan.joined:
        members, leaders = np.array(list(plan.joined.items()), np.uint64).T
        found = find(groups, np.ascontiguousarray(members))
        groups = np.where(found >= 0, leaders[found], groups)
    together = plan.copies_together or plan.rules.near_duplicates == "together"
    follows_copy = is_set(references.group_of_copy) & together
    return mix(groups, plan.keys.seed), grouped | follows_copy


def earlier_groups(old: References) -> References:
    """The splits of the groups of some earlier examples, live or deleted, without repeats."""
    rows = old.select(["group", "split", "deleted_in"]).filter(is_set(old.group))
    keys = mix(hash_categories(rows.group), hash_categories(rows.split))
    keys = mix(keys, numbers(rows.deleted_in).astype(np.uint64))
    return rows.take(np.unique(keys, return_index=True)[1])


def with_groups_of_copies(rows: Blocks[References], rules: SplitRules) -> Blocks[References]:
    """Tell each copy of one group that its set is in: the one with the least hash."""

    def least(pairs: Hashes) -> Hashes:
        pairs = pairs[np.argsort(pairs[:, 1])]
        return pairs[np.unique(pairs[:, 0], return_index=True)[1]]

    def least_in(block: References) -> Hashes:
        copies = _grouped_copies(block, rules)
        return least(np.stack([_sets(copies, rules), hash_text(copies.group)], axis=1))

    sets, leaders = np.ascontiguousarray(least(rows.array(least_in)).T)
    return rows.map(
        lambda block: block.replace(
            group_of_copy=pick(pa.array(leaders), find(_sets(block, rules), sets))
        )
    )


def sharing_groups(references: References, rules: SplitRules) -> frozenset[tuple[int, int]]:
    """Pairs of groups that have an input in common."""
    copies = _grouped_copies(references, rules)
    pairs = zip(copies.group_of_copy.to_pylist(), hash_text(copies.group).tolist(), strict=True)
    return frozenset(pair for pair in pairs if pair[0] != pair[1])


def _grouped_copies(references: References, rules: SplitRules) -> References:
    has_copy = is_set(references.copies) & (rules.duplicates == "together")
    has_copy |= is_set(references.near_set) & (rules.near_duplicates == "together")
    grouped = has_copy & is_set(references.group) & ~rules.given(references)
    return references.select(["fingerprint", "near_set", "group", "group_of_copy"]).filter(grouped)


def _sets(references: References, rules: SplitRules) -> Hashes:
    """The same for identical inputs, and for near-duplicates that are kept together."""
    is_near = is_set(references.near_set) & (rules.near_duplicates == "together")
    return np.where(is_near, numbers(references.near_set), input_hashes(references))
