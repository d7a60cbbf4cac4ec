"""Listing duplicates, with their conflicts and leaks, and groups that span splits."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from operator import add
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import example_hashes, input_hashes
from .._model.references import References
from .._runtime.arrays import Hashes, Mask, bucket_of, find, is_set, numbers, positions_in
from .._runtime.blocks import Field
from .._runtime.flow import Bucket, Listed, Routed, Tally
from .._runtime.scratch import Scratch
from .._runtime.streaming import Blocks
from .plan import PackPlan

MEMBER = ("id", "label", "split", "shard", "offset", "length")


class Members(References):
    """Rows of the list of duplicates."""

    kind = Field(pa.string())  # of its set: "identical", "near" or "group"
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

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, astuple(self), astuple(other)))


class NearCounts(DuplicateCounts):
    """The same for near-duplicates, without `group_leaks`."""


def route_suspects(rows: References, plan: PackPlan) -> Iterator[Routed]:
    """Send written examples to meet those with their fingerprint, near set or group."""
    if plan.lists_copies:
        copies = rows.select([*MEMBER, "fingerprint", "piece", "annotation_hash"])
        copies = copies.filter(is_set(rows.copies))
        yield Routed(copies, bucket_of(plan.keys.by_content(copies), plan.buckets), "identical")
    if rows.near_set.null_count < len(rows):
        near = rows.select([*MEMBER, "fingerprint", "piece", "near_set"])
        near = near.filter(is_set(rows.near_set))
        yield Routed(near, bucket_of(mix(numbers(near.near_set)), plan.buckets), "near")
    if rows.group.null_count < len(rows):
        members = Members(rows.select([*MEMBER, "group"]).filter(is_set(rows.group)).table)
        members = _one_for_each_split(members)
        yield Routed(members, bucket_of(hash_text(members.group), plan.buckets), "group")


def list_duplicates(bucket: Bucket, scratch: Scratch) -> Iterator[Listed | Tally]:
    copies = Blocks.of(bucket, scratch, Members, "identical")
    sets = copies.array(input_hashes)
    several = _differing(sets, copies.array(lambda block: hash_text(block.input_ids())))
    leak = _differing(sets, copies.array(lambda block: hash_categories(block.split)))
    # The pieces of one input may differ in their labels. The same piece of two may not.
    labels = copies.array(_label_hashes)
    conflict = find(sets, sets[_differing(copies.array(example_hashes), labels)]) >= 0
    found = [len(np.unique(sets[mask])) for mask in (several, conflict, leak)]
    yield Tally(DuplicateCounts(found[0], int(several.sum()), *found[1:]))
    for block in copies.map(_listed, conflict, leak).filter(several):
        yield Listed("duplicates", block.take(block.order_by("set", "id")))

    if bucket.has("near"):
        yield from _list_near_duplicates(*bucket.gather(scratch, Members, "near"))

    [members] = bucket.gather(scratch, Members, "group")
    if len(members):
        members = _one_for_each_split(members)
        members = members.take(members.order_by("group", "id"))
        leak = _differing(hash_text(members.group), hash_categories(members.split))
        members = members.filter(leak)
        yield Tally(DuplicateCounts(group_leaks=len(members.group.unique())))
        yield Listed(
            "duplicates",
            members.replace(kind="group", set=members.group, conflict=False, leak=True),
        )


def _label_hashes(copies: Members) -> Hashes:
    labels, drawn = hash_categories(copies.label), copies.annotation_hash
    return np.where(is_set(drawn), mix(labels, numbers(drawn)), labels)


def _list_near_duplicates(members: Members) -> Iterator[Listed | Tally]:
    # Only one input of a set may be left, after the others were dropped or deleted.
    members = members.filter(_differing(numbers(members.near_set), input_hashes(members)))
    sets = numbers(members.near_set)
    leak = _differing(sets, hash_categories(members.split))
    pieces = mix(sets, hash_categories(members.piece))
    conflict = find(sets, sets[_differing(pieces, hash_categories(members.label))]) >= 0
    found = [len(np.unique(each)) for each in (sets, sets[conflict], sets[leak])]
    yield Tally(NearCounts(found[0], len(sets), *found[1:]))
    names = [f"{each:016x}" for each in sets.tolist()]
    members = members.replace(kind="near", set=names, conflict=conflict, leak=leak)
    yield Listed("duplicates", members.take(members.order_by("set", "id")))


def _listed(copies: Members, conflict: Mask, leak: Mask) -> Members:
    marks = [mark.hex() for mark in copies.fingerprint.to_pylist()]
    return copies.replace(kind="identical", set=marks, conflict=conflict, leak=leak)


def _one_for_each_split(members: Members) -> Members:
    """One member stands for a group in a split."""
    members = members.take(members.order_by("id"))
    keys = pc.binary_join_element_wise(members.split, members.group, "/")
    return members.filter(positions_in(keys, keys) == np.arange(len(members)))


def _differing(sets: Hashes, values: Hashes) -> Mask:
    """Which rows are in a set that has several values. 0, the hash of None, counts as no value."""
    known = values != 0
    keys, values = sets[known], values[known]
    return find(sets, keys[values != values[find(keys, keys)]]) >= 0
