"""`--limit`: choosing a stratified subset from the references, before any file is opened.

Each input draws a lot, which is a seeded hash, and each class of each of the source's splits keeps
its lowest lots. In a refresh, the previous version's inputs come first. Buckets are ranges of lots,
so their number does not matter and no class has to meet in one place.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from .._model.hashing import hash_categories, mix
from .._model.labels import names_in
from .._model.references import References
from .._runtime.arrays import (
    ArrowArray,
    Hashes,
    Mask,
    bucket_of,
    categories,
    count_values,
    find,
    numbers,
    sums_before,
)
from .._runtime.flow import Bucket, Routed, Tally, Totals
from .._runtime.scratch import Scratch
from .._splitting.census import LIMIT, Census, Labels, account_for_skipped, without_rejects
from .._splitting.objects import ObjectCounts
from .._splitting.quotas import apportion
from .._versions.history import EarlierTable, read_earlier
from .intake import Key, Output, admitted, screening_rejects, with_distinct_ids
from .objects import census_of_objects, with_source_classes
from .plan import ConversionPlan

# A carried column, in JSON: the input's own split, its class, and whether it was in the subset.
_CELL = "limit cell"
_COPY_ORDER = ("label", "split", "group", "metadata_hash", "order_value", "file", "row")


@dataclass(frozen=True)
class Cells:
    sizes: Counter[tuple[str, int]] = field(default_factory=Counter)  # by cell and bucket

    def __add__(self, other: "Cells") -> "Cells":
        self.sizes.update(other.sizes)
        return self


@dataclass(frozen=True)
class Cutoffs:
    """For each cell, the bucket in which its quota runs out, and how many that one may keep."""

    by_cell: dict[str, tuple[int, int]]


def read_members(table: EarlierTable, _: Scratch, plan: ConversionPlan) -> Iterator[Routed]:
    assert plan.draft.parent is not None
    if table.shard is not None:
        for members in read_earlier(table, plan.draft.parent):
            keys = plan.scanned.keys.by_id(members)
            yield Routed(members, bucket_of(keys, plan.scanned.buckets), "old")


def count_classes(totals: Totals, _: Scratch) -> Labels:
    return totals[Census].eligible


def draw_lots(bucket: Bucket, scratch: Scratch, plan: ConversionPlan, labels: Labels) -> Output:
    scanned = plan.scanned
    new, old = bucket.gather(scratch, References, "new", "old")
    if scanned.keys.has_ids:
        new = with_distinct_ids(new, old, scanned)
        yield from screening_rejects(new, scanned)
        new = without_rejects(new)
    if not len(new):
        return
    keys = scanned.keys.by_id(new)
    if len(np.unique(keys)) < len(keys):
        order = new.order_by(*_COPY_ORDER)
        new, keys = new.take(order), keys[order]
    # Identical rows draw lots of their own, or the subset would be a few large sets of them.
    lots = mix(keys, sums_before(keys).astype(np.uint64))
    was_in = _were_members(new, old, plan) & (not scanned.recipe.resplit)
    cells, buckets = _cells(new, was_in, labels, plan), bucket_of(lots, scanned.buckets)
    names, codes = categories(cells)
    sizes = count_values(pa.array(buckets * len(names) + codes))
    yield Tally(
        Cells(Counter({(names[k % len(names)], k // len(names)): n for k, n in sizes.items()}))
    )
    yield Routed(new.replace(order_key=lots).carrying({_CELL: cells}), buckets)


def set_cutoffs(totals: Totals, _: Scratch, plan: ConversionPlan) -> Cutoffs:
    sizes = totals[Cells].sizes
    by_split: dict[str, Counter[str]] = {}
    for (cell, _bucket), count in sizes.items():
        split, name, _was_in = json.loads(cell)
        by_split.setdefault(split, Counter())[name] += count
    split_sizes = {split: classes.total() for split, classes in by_split.items()}
    left = {
        (split, name): quota
        for split, share in _quotas(plan.scanned.recipe.limit or 0, split_sizes).items()
        for name, quota in _quotas(share, by_split[split]).items()
    }
    cutoffs = {}
    for cell, bucket in sorted(sizes, key=lambda key: (not json.loads(key[0])[2], key)):
        stratum = tuple(json.loads(cell)[:2])
        if count := min(left[stratum], sizes[cell, bucket]):
            cutoffs[cell] = bucket, count
            left[stratum] -= count
    return Cutoffs(cutoffs)


def take_subset(
    bucket: Bucket,
    scratch: Scratch,
    plan: ConversionPlan,
    cutoffs: Cutoffs,
    *,
    key: Key,
    converts: bool,
) -> Output:
    [rows] = bucket.gather(scratch, References, "new")
    rows = rows.take(rows.order_by("order_key"))
    cells, codes = categories(rows.carried(_CELL))
    last, room = np.array([cutoffs.by_cell.get(cell, (-1, 0)) for cell in cells])[codes].T
    taken = (bucket.number < last) | ((bucket.number == last) & (sums_before(codes) < room))
    was_in = np.array([json.loads(cell)[2] for cell in cells])[codes]
    yield Tally(Census(reworked=int((was_in & ~taken).sum())))
    others = rows.without_carried().filter(~taken)
    yield from account_for_skipped(others.replace(filtered_by=LIMIT))
    if plan.scanned.layout.task == "detect":  # the account of objects is that of the subset
        yield Tally(Census(objects=ObjectCounts(read=-census_of_objects(others).objects.read)))
    subset = rows.filter(taken).drop("order_key", f".{_CELL}")
    yield from admitted(subset, plan.scanned, key, converts) if len(subset) else ()


def _quotas(total: int, sizes: dict[str, int]) -> dict[str, int]:
    """`total` in proportion to `sizes`, and with one for each if it is large enough."""
    names = sorted(sizes)
    counts = np.array([sizes[name] for name in names], np.int64)
    if total >= counts.sum():
        return dict(sizes)
    least = int(total >= len(names))
    weights = np.maximum(counts * (total / counts.sum()) - least, 0)
    quotas = least + apportion(np.array([total - least * len(names)]), weights[None])[0]
    return dict(zip(names, quotas.tolist(), strict=True))


def _were_members(new: References, old: References, plan: ConversionPlan) -> Mask:
    """Of identical rows without ids, only as many count as the previous version had."""

    def identities(rows: References) -> Hashes:
        keys = plan.scanned.keys.by_id(rows)
        if not (plan.scanned.keys.has_ids or plan.step_identity):
            keys = mix(mix(keys, hash_categories(rows.label)), numbers(rows.metadata_hash))
        return mix(keys, sums_before(keys).astype(np.uint64))

    return find(identities(new), identities(old)) >= 0


def _cells(rows: References, was_in: Mask, labels: Labels, plan: ConversionPlan) -> ArrowArray:
    """An input with several classes counts for its rarest class. Other targets make no classes."""
    task = plan.scanned.layout.task
    rows = with_source_classes(rows) if task == "detect" else rows
    texts, label_codes = categories(rows.label if labels.classes else pa.nulls(len(rows)))
    classes = [
        min(names_in(text, task != "classify"), key=labels.classes.__getitem__, default="")
        for text in texts
    ]
    splits, split_codes = categories(rows.split)
    shape: Any = len(splits), len(classes), 2
    kinds, codes = np.unique(
        np.ravel_multi_index((split_codes, label_codes, was_in.astype(int)), shape),
        return_inverse=True,
    )
    cells = [
        json.dumps([splits[split] or "", classes[name], bool(member)])
        for split, name, member in zip(*np.unravel_index(kinds, shape), strict=True)
    ]
    return pa.array(cells, pa.string()).take(codes)
