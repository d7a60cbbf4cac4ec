"""Listing identical inputs, with their conflicts and leaks, and groups that span splits."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import hash_text
from .._model.job import Job
from .._runtime import blocks
from .._runtime.blocks import Block, Mask, Numbers, column, present, with_columns
from .._runtime.flow import Bucket, Listed, Routed, Tally
from .._splitting.blueprint import Blueprint
from .._versions.history import content_keys

MEMBER = ("id", "label", "split", "shard", "offset", "length")


def route_suspects(rows: Block, job: Job, plan: Blueprint) -> Iterator[Routed]:
    """Send written examples to meet those with their fingerprint, and those in their group."""
    # In a table of few distinct rows, nearly all are identical to some other and that is no news.
    if plan.twins_together or job.source.has_image_files:
        twins = blocks.only(rows, [*MEMBER, "fingerprint"]).filter(present(rows, "twins"))
        yield Routed(twins, blocks.bucket_of(content_keys(twins, job), plan.buckets), "identical")
    if job.recipe.group_by:
        members = _first_in_each(
            blocks.only(rows, [*MEMBER, "group"]).filter(present(rows, "group"))
        )
        keys = hash_text(column(members, "group"))
        yield Routed(members, blocks.bucket_of(keys, plan.buckets), "group")


def list_duplicates(bucket: Bucket, job: Job) -> Iterator[Listed | Tally]:
    twins, members = bucket.gather(job.scratch, "identical", "group")
    counts = Counter[str]()
    if len(twins):
        marks = [mark.hex() for mark in column(twins, "fingerprint").to_pylist()]
        twins, sets = _in_sets(twins, pa.array(marks))
        conflict, leak = _differ(twins, sets, "label"), _differ(twins, sets, "split")
        several = np.bincount(sets) > 1  # the others' twins were rejected
        counts.update(
            sets=int(several.sum()),
            examples=int(several[sets].sum()),
            conflicts=int(conflict.sum()),
            leaks=int(leak.sum()),
        )
        listed = with_columns(twins, kind="identical", conflict=conflict[sets], leak=leak[sets])
        yield Listed("duplicates", listed.filter(several[sets]))
    if len(members):
        members = _first_in_each(members)
        members, sets = _in_sets(members, column(members, "group"))
        leak = _differ(members, sets, "split")
        counts.update(group_leaks=int(leak.sum()))
        calm = np.zeros(len(sets), np.bool_)
        listed = with_columns(members, kind="group", conflict=calm, leak=leak[sets])
        yield Listed("duplicates", listed.filter(leak[sets]))
    yield Tally(counts)


def _first_in_each(members: Block) -> Block:
    """One member stands for a group in a split."""
    members = members.take(pc.sort_indices(column(members, "id")))
    keys = pc.binary_join_element_wise(column(members, "split"), column(members, "group"), "/")
    return members.filter(blocks.positions_in(keys, keys) == np.arange(len(members)))


def _in_sets(rows: Block, names: Any) -> tuple[Block, Numbers]:
    rows = with_columns(blocks.only(rows, MEMBER), set=names)
    rows = rows.sort_by([("set", "ascending"), ("id", "ascending")])
    return rows, pc.dictionary_encode(column(rows, "set")).indices.to_numpy().astype(np.int64)


def _differ(rows: Block, sets: Numbers, name: str) -> Mask:
    """For each set, whether its members have several values. None counts as no value."""
    known = present(rows, name)
    codes = blocks.categories(column(rows, name))[1]
    pairs = np.unique(sets[known] * (int(codes.max()) + 1) + codes[known])
    return np.bincount(pairs // (int(codes.max()) + 1), minlength=sets[-1] + 1) > 1
