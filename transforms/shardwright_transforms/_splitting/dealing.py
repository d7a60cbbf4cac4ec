"""Placing what has to stay together: groups, identical inputs and pieces. These are units.

The largest few thousand are placed one by one. The others of each class are laid end to end in
hash order, and that line is cut in proportion to what each split still needs.

A unit may be most of the dataset. So a bucket is dealt from a summary, in which rows that stand
alike are counted, and the rows themselves pass through a block at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._model.hashing import hash_categories, mix
from .._model.keys import input_hashes
from .._model.labels import NO_CLASS
from .._model.references import References
from .._runtime.arrays import (
    ArrowArray,
    Hashes,
    Mask,
    Numbers,
    bucket_of,
    categories,
    find,
    is_set,
    numbers,
    run_starts,
    sums_before,
)
from .._runtime.flow import Bucket, Routed, Tally, Totals
from .._runtime.scratch import Scratch
from .._runtime.streaming import Blocks
from .groupers import ALONE, unit_keys
from .groups import EARLIER_GROUPS
from .periods import splits_by_period
from .plan import SplitPlan
from .quotas import apportion, round_table
from .untouched import UNTOUCHED

FREE = -1

_ONE_BY_ONE = 4096


class Unit(NamedTuple):
    """Sorts by rough size, the largest first, and then by hash."""

    rank: int
    key: int
    bucket: int
    strata: tuple[int, ...]
    counts: tuple[int, ...]

    @property
    def stratum(self) -> int:
        return self.strata[self.counts.index(max(self.counts))]


class Linked(NamedTuple):
    """How many examples of the pool are in units, whether or not those had a split already."""

    examples: int = 0
    largest: tuple[int, int] = 0, ALONE  # the size of the largest unit, and its grouper


@dataclass(frozen=True)
class Stock:
    """What there is to deal: the pool by stratum, less what is already placed."""

    sizes: Numbers
    placed: Numbers
    linked: Linked
    units: list[Unit] = field(default_factory=list)
    lines: dict[int, tuple[Numbers, Numbers]] = field(default_factory=dict)  # strata, lengths

    def __add__(self, other: "Stock") -> "Stock":
        units = sorted(self.units + other.units)[:_ONE_BY_ONE]
        sizes, placed = self.sizes + other.sizes, self.placed + other.placed
        ours, theirs = self.linked, other.linked
        linked = Linked(ours.examples + theirs.examples, max(ours.largest, theirs.largest))
        return Stock(sizes, placed, linked, units, self.lines | other.lines)


@dataclass(frozen=True)
class Deal:
    quotas: Numbers  # by stratum and split
    keys: Hashes  # of the units that were placed one by one
    splits: Numbers
    cuts: Numbers  # where each split's part of each stratum's line ends
    starts: dict[int, tuple[Numbers, Numbers]]  # where a bucket's part of some lines begins
    linked: Linked


class Standing(NamedTuple):
    """All that dealing needs to know of some rows. In a summary, a row stands for `counts` rows."""

    counts: Numbers
    pool: Mask
    strata: Numbers
    splits: Numbers  # FREE where none is settled
    groupers: NDArray[np.int8]  # the one that linked it, or ALONE
    keys: Hashes  # of its unit, or 0
    groups: Hashes  # of its own group; or of its input, if that is a near-duplicate; or 0
    hints: Numbers  # the split of a deleted near-duplicate, or FREE

    def kinds(self) -> Hashes:
        """The same for rows that stand alike."""
        small = (self.strata << 32) + (self.splits << 16) + self.groupers * np.int64(2) + self.pool
        kinds = mix(mix(mix(small.view(np.uint64)), self.keys), self.groups)
        return kinds + self.hints.view(np.uint64)

    def take(self, rows: NDArray[Any]) -> "Standing":
        return Standing(*(column[rows] for column in self))


def route_by_unit(bucket: Bucket, scratch: Scratch, plan: SplitPlan | None) -> Iterator[Routed]:
    for side in filter(bucket.has, ("new", EARLIER_GROUPS)):
        for block in Blocks.of(bucket, scratch, References, side):
            if plan and len(block):
                yield Routed(block, bucket_of(unit_keys(block, plan)[0], plan.buckets), side)


def take_stock(bucket: Bucket, scratch: Scratch, plan: SplitPlan | None) -> Iterator[Tally]:
    if plan is None or not (sides := [*filter(bucket.has, ("new", UNTOUCHED))]):
        return
    blocks = (block for side in sides for block in Blocks.of(bucket, scratch, References, side))
    rows = _summary(standing(block, plan) for block in blocks)
    rows = rows.take(rows.pool)
    rows = rows._replace(splits=_settled(rows, plan, _earlier_groups(bucket, scratch, plan)))
    sizes = np.bincount(rows.strata, rows.counts, plan.strata).astype(np.int64)
    placed, linked = cell_counts(rows, plan), _linked(rows.take(rows.groupers != ALONE))
    members = rows.take(_is_to_be_dealt(rows))
    if not len(members.keys):
        yield Tally(Stock(sizes, placed, linked))
        return
    keys, weights, strata, cells = _describe(members, plan.strata)
    ranks = -np.frexp(weights)[1]
    units = []
    for unit in np.argsort(ranks, kind="stable")[:_ONE_BY_ONE].tolist():
        mine = cells[:, slice(*np.searchsorted(cells[0], [unit, unit + 1]))].tolist()
        key = int(keys[unit])
        units.append(Unit(int(ranks[unit]), key, bucket.number, tuple(mine[1]), tuple(mine[2])))
    lengths = np.bincount(strata, weights).astype(np.int64)
    used = np.flatnonzero(lengths)
    yield Tally(Stock(sizes, placed, linked, units, {bucket.number: (used, lengths[used])}))


def deal(totals: Totals, _: Scratch, plan: SplitPlan | None) -> Deal | None:
    stock = totals.get(Stock)
    if plan is None or stock is None:
        return None
    quotas = round_table(stock.sizes, np.array(plan.totals), plan.train, stock.placed)
    placed = stock.placed.copy()
    splits = _place_one_by_one(stock.units, quotas, placed, plan.train)
    lines = {bucket: (strata, lengths.copy()) for bucket, (strata, lengths) in stock.lines.items()}
    for unit in stock.units:
        strata, lengths = lines[unit.bucket]
        lengths[np.searchsorted(strata, unit.stratum)] -= sum(unit.counts)
    ends, starts = np.zeros(plan.strata, np.int64), {}
    for bucket, (strata, lengths) in sorted(lines.items()):
        starts[bucket] = strata, ends[strata]
        ends[strata] += lengths
    cuts = apportion(ends, np.maximum(quotas - placed, 0)).cumsum(axis=1)
    keys = np.array([unit.key for unit in stock.units], np.uint64)
    return Deal(quotas, keys, np.array(splits, np.int64), cuts, starts, stock.linked)


def dealt(
    bucket: Bucket, scratch: Scratch, plan: SplitPlan, deal: Deal
) -> Iterator[tuple[References, Standing]]:
    """A bucket's blocks, once its units have been dealt. Single examples are still FREE."""
    blocks = Blocks.of(bucket, scratch, References)
    standing_of = lru_cache(1)(partial(standing, plan=plan))  # most buckets are one block
    summary = _summary(map(standing_of, blocks))
    settled = _settled(summary, plan, _earlier_groups(bucket, scratch, plan))
    summary, kinds = summary._replace(splits=settled), summary.kinds()
    if (members := _is_to_be_dealt(summary)).any():
        summary.splits[members] = _splits_of_units(summary.take(members), bucket.number, deal)
    for block in blocks:
        rows = standing_of(block)
        # A row that the user put in `train` cannot follow its copy out, even if that is divided.
        pinned = (rows.splits != FREE) | is_set(block.split) | (not plan.rules.deals)
        splits = summary.splits[find(rows.kinds(), kinds)]
        yield block.replace(pinned=pinned), rows._replace(splits=splits)


def standing(references: References, plan: SplitPlan) -> Standing:
    """Settles the splits that the user or the previous version chose."""
    count, pool = len(references), ~plan.rules.given(references)
    splits = np.where(pool, FREE, _split_numbers(references.split, plan.splits))
    groupers, (keys, groups) = np.full(count, ALONE, np.int8), np.zeros((2, count), np.uint64)
    hints = np.full(count, FREE)
    if plan.rules.by_time:
        splits = np.where(pool, splits_by_period(references, plan), splits)
    elif plan.rules.shuffle:
        if not plan.rules.resplit:
            hints = _split_numbers(references.split_of_near_set, (*plan.shares,))
            previous = _split_numbers(references.previous_split, (*plan.shares,))
            splits = np.where(pool, previous, splits)
        keys, groupers = unit_keys(references, plan)
        keys[groupers == ALONE] = 0
        groups = hash_categories(references.group) if plan.rules.has_groups else groups
        if plan.rules.links_near_duplicates and references.near_set.null_count < count:
            # If a set already spans splits, a new copy follows the input that it is identical to.
            is_near = is_set(references.near_set) & (groups == 0)
            groups = np.where(is_near, input_hashes(references), groups)
    counts, strata = numbers(references.stands_for, 1), _strata(references, plan)
    return Standing(counts, pool, strata, splits, groupers, keys, groups, hints)


def cell_counts(rows: Standing, plan: SplitPlan) -> Numbers:
    """The examples of the pool that have a split, by stratum and split."""
    shape, placed = (plan.strata, len(plan.shares)), rows.pool & (rows.splits != FREE)
    cells = (rows.strata * shape[1] + rows.splits)[placed]
    counts = np.bincount(cells, rows.counts[placed], shape[0] * shape[1])
    return counts.astype(np.int64).reshape(shape)


def _summary(blocks: Iterable[Standing]) -> Standing:
    def counted(rows: Standing) -> Standing:
        kinds = rows.kinds()
        counts = np.bincount(find(kinds, kinds), rows.counts).astype(np.int64)
        return rows.take(np.flatnonzero(counts))._replace(counts=counts[counts > 0])

    first, *others = map(counted, blocks)
    columns = zip(first, *others, strict=True)
    return counted(Standing(*map(np.concatenate, columns))) if others else first


def _earlier_groups(bucket: Bucket, scratch: Scratch, plan: SplitPlan) -> tuple[Hashes, Numbers]:
    """The groups of earlier versions and their splits, with the latest word on a group first."""
    [rows] = bucket.gather(scratch, References, EARLIER_GROUPS)
    splits = _split_numbers(rows.split, (*plan.shares,))
    order = np.lexsort((splits, -numbers(rows.deleted_in, 2**31 - 1)))
    order = order[splits[order] != FREE]
    return hash_categories(rows.group)[order], splits[order]


def _settled(rows: Standing, plan: SplitPlan, earlier: tuple[Hashes, Numbers]) -> Numbers:
    """The splits, after free rows have followed their own group, or else their unit."""
    splits, found = rows.splits.copy(), find(rows.groups, earlier[0])
    returning = (found >= 0) & (splits == FREE)
    splits[returning] = earlier[1][found[returning]]
    _follow(splits, rows.groups, rows.pool & (rows.groups != 0))
    _follow(splits, rows.keys, rows.pool & (rows.groupers != ALONE))
    if (hinted := rows.pool & (splits == FREE) & (rows.hints != FREE)).any():
        hinted = np.flatnonzero(hinted)[np.argsort(rows.hints[hinted], kind="stable")]
        firsts = hinted[np.unique(rows.keys[hinted], return_index=True)[1]]
        splits[firsts] = rows.hints[firsts]
        _follow(splits, rows.keys, rows.pool & (rows.groupers != ALONE))
    if plan.lost_split and plan.rules.deals:  # any row that is still free may have been in it
        splits[splits == FREE] = plan.splits.index(plan.lost_split)
    return splits


def _is_to_be_dealt(rows: Standing) -> Mask:
    result: Mask = (rows.groupers != ALONE) & (rows.splits == FREE)
    return result


def _linked(members: Standing) -> Linked:
    sizes = np.bincount(find(members.keys, members.keys), members.counts, len(members.keys))
    if not len(sizes):
        return Linked()
    grouper = members.groupers[sizes == sizes.max()].max()
    return Linked(int(sizes.sum()), (int(sizes.max()), int(grouper)))


def _splits_of_units(members: Standing, bucket: int, deal: Deal) -> Numbers:
    keys, weights, strata, _ = _describe(members, len(deal.quotas))
    chosen = find(keys, deal.keys)
    weights[chosen >= 0] = 0
    used, starts = deal.starts[bucket]
    middles = starts[np.searchsorted(used, strata)] + sums_before(strata, weights) + weights // 2
    on_line = (middles[:, None] >= deal.cuts[strata, :-1]).sum(axis=1)
    return np.where(chosen >= 0, deal.splits[chosen], on_line)[find(members.keys, keys)]


def _split_numbers(values: ArrowArray, splits: tuple[str, ...]) -> Numbers:
    names, codes = categories(values)
    return np.array([splits.index(n) if n in splits else FREE for n in names], np.int64)[codes]


def _strata(references: References, plan: SplitPlan) -> Numbers:
    """An example's class, or the rarest of its classes."""
    last, vocabulary = plan.strata - 1, plan.vocabulary
    if not last:
        return np.zeros(len(references), np.int64)
    ids = vocabulary.ids(references.label)
    if not vocabulary.several:
        return np.where(ids.values == NO_CLASS, last, ids.values)
    sizes = np.array([plan.class_sizes[name] for name in vocabulary.classes], np.int64)
    owners = np.repeat(np.arange(len(ids)), ids.shapes[:, 0])
    rarest_first = ids.values[np.lexsort((sizes[ids.values], owners))]
    strata, has_any = np.full(len(ids), last, np.int64), ids.shapes[:, 0] > 0
    strata[has_any] = rarest_first[ids.offsets[:-1][has_any]]
    return strata


def _follow(splits: Numbers, keys: Hashes, among: Mask) -> None:
    """Free rows join the placed rows that have their key."""
    placed, free = (
        np.flatnonzero(among & (splits != FREE)),
        np.flatnonzero(among & (splits == FREE)),
    )
    placed = placed[np.argsort(splits[placed], kind="stable")]
    found = find(keys[free], keys[placed])
    splits[free[found >= 0]] = splits[placed[found[found >= 0]]]


def _describe(members: Standing, strata: int) -> tuple[Hashes, Numbers, Numbers, Numbers]:
    """Each unit's key, size and commonest stratum, and three rows of (unit, stratum, count)."""
    keys, units = np.unique(members.keys, return_inverse=True)
    cells, which = np.unique(units * strata + members.strata, return_inverse=True)
    sizes, counts = (np.bincount(each, members.counts).astype(np.int64) for each in (units, which))
    owners, kinds = np.divmod(cells, strata)
    order = np.lexsort((kinds, -counts, owners))
    return keys, sizes, kinds[order[run_starts(owners)]], np.stack([owners, kinds, counts])


def _place_one_by_one(
    units: list[Unit], quotas: Numbers, placed: Numbers, train: int | None
) -> list[int]:
    """Each unit goes where it overfills least, and then where it keeps the shares most even."""
    totals, filled = quotas.sum(axis=0), placed.sum(axis=0)
    supply = quotas.sum(axis=1) - placed.sum(axis=1)
    spare = len(units) + int(supply.sum()) - sum(sum(unit.counts) for unit in units)
    everywhere = np.arange(len(totals))
    splits = []
    for unit in units:
        strata, counts = list(unit.strata), np.array(unit.counts)[:, None]
        size, needs = int(counts.sum()), quotas[strata] - placed[strata]
        supply[strata] -= counts[:, 0]
        spare -= 1
        last_of_class = (
            train is not None and ((supply[strata] == 0) & (placed[strata, train] == 0)).any()
        )
        empty = (filled == 0) & (totals > 0)
        overfill = np.maximum(counts - np.maximum(needs, 0), 0).sum(axis=0)
        overfill += np.maximum(size - np.maximum(totals - filled, 0), 0)
        unevenness = (counts * (counts - 2 * needs) / np.maximum(quotas[strata], 0.5)).sum(axis=0)
        starves = ~empty & (empty.sum() > spare)
        misses_train = (everywhere != train) & last_of_class
        split = int(np.lexsort((unevenness, overfill, starves, misses_train, totals == 0))[0])
        placed[strata, split] += counts[:, 0]
        filled[split] += size
        splits.append(split)
    return splits
