"""The order of examples, and the splits of those that are in no unit.

Buckets are ranges of that order. An example's rank in its class is a prefix sum over the buckets
before its own, so no class ever has to meet in one place.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.job import Job
from .._runtime import blocks
from .._runtime.blocks import Block, Numbers, numbers
from .._runtime.flow import Bucket, Routed, Tally, total
from .blueprint import Blueprint
from .dealing import FREE, Deal, cell_counts, dealt, standing, strata_count
from .matching import example_keys, is_given
from .quotas import fill, interleave

_BY_PLACE = [("file", "ascending"), ("row", "ascending")]


@dataclass(frozen=True)
class Placed:
    cells: Numbers  # of the pool, by stratum and split
    singles: Counter[int] = field(default_factory=Counter)  # by bucket * strata + stratum

    def __add__(self, other: "Placed") -> "Placed":
        self.singles.update(other.singles)
        return Placed(self.cells + other.cells, self.singles)


@dataclass(frozen=True)
class Filling:
    counts: Numbers  # of single examples, by stratum and split
    cells: Numbers  # sorted values of bucket * strata + stratum
    ranks: Numbers  # of the first single example in each of those
    sizes: dict[str, int]  # of the splits, before any image turns out to be bad


def route_by_order(
    bucket: Bucket, job: Job, plan: Blueprint, deal: Deal | None
) -> Iterator[Routed | Tally]:
    if deal is None:
        return
    [block] = bucket.gather(job.scratch, "new")
    rows = standing(block, job, plan)
    splits = dealt(rows, bucket.number, deal)
    columns: dict[str, Any] = {
        "into": splits.astype(np.int16),
        "stratum": rows.strata.astype(np.int32),
    }
    if plan.borders is None:
        columns["key"] = example_keys(block, job)
        buckets = blocks.bucket_of(columns["key"], plan.buckets)
    else:
        buckets = _between(blocks.only(block, ["file", "row"]), plan.borders)
    singles = (buckets * strata_count(job, plan) + rows.strata)[splits == FREE]
    cells = cell_counts(rows.strata[rows.pool], splits[rows.pool], job, plan)
    yield Tally(Placed(cells, blocks.count_values(pa.array(singles))))
    if not job.recipe.dry_run:
        block = blocks.with_columns(block, pinned=rows.pinned, **columns)
        yield Routed(blocks.without(block, "was", "twin_group", "named_again"), buckets)


def plan_filling(
    job: Job, plan: Blueprint, deal: Deal | None, tallies: Iterable[Placed]
) -> Iterator[Filling | None]:
    if deal is None:
        yield None
        return
    placed = total(tallies, Placed(np.zeros_like(deal.quotas)))
    job.scratch.forget("match", "route_by_unit")
    exact = [isinstance(share, int) for share in plan.shares.values()]
    counts = fill(deal.quotas, placed.cells, plan.train if job.recipe.shuffle else None, exact)
    cells, singles = np.array(sorted(placed.singles.items()), np.int64).reshape(-1, 2).T
    sizes = Counter(
        dict(zip(plan.shares, (counts + placed.cells).sum(axis=0).tolist(), strict=True))
    )
    for (name, _), count in plan.census.given.items():
        if name and is_given(name, job.recipe):
            sizes[name] += count
    ranks = blocks.sums_before(cells % len(counts), singles)
    job.scratch.tell("progress", {"parts": plan.parts, "examples": sizes.total()})
    yield Filling(counts, cells, ranks, {name: sizes[name] for name in plan.splits if sizes[name]})


def in_order(
    bucket: Bucket, job: Job, plan: Blueprint, filling: Filling
) -> Iterator[tuple[str, Block]]:
    """A bucket's rows by split, each in its final order."""
    [block] = bucket.gather(job.scratch, "new")
    order = _order(block, shuffled=plan.borders is None)
    splits = numbers(block, "into")[order].astype(np.int64)
    free = splits == FREE
    strata = numbers(block, "stratum")[order][free].astype(np.int64)
    cells = np.searchsorted(filling.cells, bucket.number * len(filling.counts) + strata)
    narrow = strata.astype(np.uint16) if len(filling.counts) <= 2**16 else strata
    ranks = filling.ranks[cells] + blocks.sums_before(narrow)
    if plan.borders is None:
        splits[free] = interleave(ranks, filling.counts[strata])
    else:
        splits[free] = np.searchsorted(filling.counts[0].cumsum(), ranks, side="right")
    block = blocks.without(block, "into", "stratum", "key").combine_chunks()
    for code in np.flatnonzero(np.bincount(splits)).tolist():
        yield plan.splits[code], block.take(order[splits == code])


def _order(block: Block, shuffled: bool) -> Numbers:
    if not shuffled:
        names = ["file", "row", "id", "fingerprint", "occurrence"]
    else:
        keys = numbers(block, "key")
        order = np.argsort(keys)
        if (np.diff(keys[order]) != 0).all():
            return order
        names = ["key", "id", "fingerprint", "occurrence"]
    found = pc.sort_indices(blocks.only(block, names), [(name, "ascending") for name in names])
    return np.array(found.to_numpy(), np.int64)


def _between(places: Block, borders: Block) -> Numbers:
    """How many borders come before each place."""
    order = pc.sort_indices(pa.concat_tables([borders, places]), _BY_PLACE).to_numpy()
    passed = np.empty(len(order), np.int64)
    passed[order] = np.cumsum(order < len(borders))
    return passed[len(borders) :]
