"""Listing identical inputs, with their conflicts and leaks, and groups that span splits."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import hash_text
from .._model.references import References
from .._runtime.arrays import ArrowArray, Mask, Numbers, bucket_of, categories, is_set, positions_in
from .._runtime.blocks import Field
from .._runtime.flow import Bucket, Listed, Routed, Tally
from .._runtime.scratch import Scratch
from .plan import PackPlan

MEMBER = ("id", "label", "split", "shard", "offset", "length")


class Members(References):
    """Rows of the list of duplicates."""

    kind = Field(pa.string())  # of its set: "identical" or "group"
    set = Field(pa.string())
    conflict = Field(pa.bool_())
    leak = Field(pa.bool_())


@dataclass(frozen=True)
class DuplicateCounts:
    """See `Manifest.duplicates`."""

    sets: int = 0
    examples: int = 0
    conflicts: int = 0
    leaks: int = 0
    group_leaks: int = 0

    def __add__(self, other: "DuplicateCounts") -> "DuplicateCounts":
        return DuplicateCounts(*map(add, astuple(self), astuple(other)))


def route_suspects(rows: References, plan: PackPlan) -> Iterator[Routed]:
    """Send written examples to meet those with their fingerprint, and those in their group."""
    if plan.lists_copies:
        copies = rows.select([*MEMBER, "fingerprint", "piece"]).filter(is_set(rows.copies))
        yield Routed(copies, bucket_of(plan.keys.by_content(copies), plan.buckets), "identical")
    if rows.group.null_count < len(rows):
        members = Members(rows.select([*MEMBER, "group"]).filter(is_set(rows.group)).table)
        members = _one_for_each_split(members)
        yield Routed(members, bucket_of(hash_text(members.group), plan.buckets), "group")


def list_duplicates(bucket: Bucket, scratch: Scratch) -> Iterator[Listed | Tally]:
    copies, members = bucket.gather(scratch, Members, "identical", "group")
    if len(copies):
        marks = [mark.hex() for mark in copies.fingerprint.to_pylist()]
        copies, sets = _in_sets(copies, pa.array(marks))
        # The pieces of one input may differ in their labels. The same piece of two may not.
        pieces = categories(copies.piece)[1]
        pairs, alike = np.unique(sets * len(sets) + pieces, return_inverse=True)
        conflict = np.bincount(pairs // len(sets), _differ(copies.label, alike)) > 0
        leak, several = _differ(copies.split, sets), _differ(copies.input_ids(), sets)
        counts = several.sum(), several[sets].sum(), conflict.sum(), leak.sum()
        yield Tally(DuplicateCounts(*map(int, counts)))
        listed = copies.replace(kind="identical", conflict=conflict[sets], leak=leak[sets])
        yield Listed("duplicates", listed.filter(several[sets]))
    if len(members):
        members = _one_for_each_split(members)
        members, sets = _in_sets(members, members.group)
        leak = _differ(members.split, sets)
        yield Tally(DuplicateCounts(group_leaks=int(leak.sum())))
        listed = members.replace(kind="group", conflict=False, leak=leak[sets])
        yield Listed("duplicates", listed.filter(leak[sets]))


def _one_for_each_split(members: Members) -> Members:
    """One member stands for a group in a split."""
    members = members.take(members.order_by("id"))
    keys = pc.binary_join_element_wise(members.split, members.group, "/")
    return members.filter(positions_in(keys, keys) == np.arange(len(members)))


def _in_sets(rows: Members, names: ArrowArray) -> tuple[Members, Numbers]:
    rows = rows.replace(set=names)
    rows = rows.take(rows.order_by("set", "id"))
    return rows, categories(rows.set)[1].astype(np.int64)


def _differ(values: ArrowArray, sets: Numbers) -> Mask:
    """For each set, whether its members have several values. None counts as no value."""
    known, codes = is_set(values), categories(values)[1]
    pairs = np.unique(sets[known] * len(sets) + codes[known])
    return np.bincount(pairs // len(sets), minlength=sets.max() + 1) > 1
