"""Placing what has to stay together: groups, identical inputs and pieces. These are units.

The largest few thousand are placed one by one. The others of each class are laid end to end in
hash order, and that line is cut in proportion to what each split still needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._model.hashing import hash_text, mix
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
from .pieces import has_pieces
from .plan import SplitPlan
from .quotas import apportion, round_table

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


@dataclass(frozen=True)
class Stock:
    """What there is to deal: the pool by stratum, less what is already placed."""

    sizes: Numbers
    placed: Numbers
    units: list[Unit] = field(default_factory=list)
    lines: dict[int, tuple[Numbers, Numbers]] = field(default_factory=dict)  # strata, lengths

    def __add__(self, other: "Stock") -> "Stock":
        units = sorted(self.units + other.units)[:_ONE_BY_ONE]
        sizes, placed = self.sizes + other.sizes, self.placed + other.placed
        return Stock(sizes, placed, units, self.lines | other.lines)


@dataclass(frozen=True)
class Deal:
    quotas: Numbers  # by stratum and split
    keys: Hashes  # of the units that were placed one by one
    splits: Numbers
    cuts: Numbers  # where each split's part of each stratum's line ends
    starts: dict[int, tuple[Numbers, Numbers]]  # where a bucket's part of some lines begins


class Standing(NamedTuple):
    """The rows of a bucket, before dealing."""

    pool: Mask
    pinned: Mask
    strata: Numbers
    splits: Numbers  # FREE where none is settled
    members: Numbers  # the rows that are free and in a unit
    units: Numbers  # for each of those, its unit's position in `keys`
    keys: Hashes  # sorted


def route_by_unit(bucket: Bucket, scratch: Scratch, plan: SplitPlan | None) -> Iterator[Routed]:
    if plan:
        [references] = bucket.gather(scratch, References, "new")
        yield Routed(references, bucket_of(_unit_keys(references, plan)[0], plan.buckets))


def take_stock(bucket: Bucket, scratch: Scratch, plan: SplitPlan | None) -> Iterator[Tally]:
    if plan is None:
        return
    [references] = bucket.gather(scratch, References, "new")
    rows = standing(references, plan)
    sizes = np.bincount(rows.strata[rows.pool], minlength=plan.strata)
    placed = cell_counts(rows.strata[rows.pool], rows.splits[rows.pool], plan)
    if not len(rows.keys):
        yield Tally(Stock(sizes, placed))
        return
    weights, strata, cells = _describe(rows, len(sizes))
    ranks = -np.frexp(weights)[1]
    units = []
    for unit in np.argsort(ranks, kind="stable")[:_ONE_BY_ONE].tolist():
        mine = cells[:, slice(*np.searchsorted(cells[0], [unit, unit + 1]))].tolist()
        key = int(rows.keys[unit])
        units.append(Unit(int(ranks[unit]), key, bucket.number, tuple(mine[1]), tuple(mine[2])))
    lengths = np.bincount(strata, weights).astype(np.int64)
    used = np.flatnonzero(lengths)
    yield Tally(Stock(sizes, placed, units, {bucket.number: (used, lengths[used])}))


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
    return Deal(quotas, keys, np.array(splits, np.int64), cuts, starts)


def dealt(rows: Standing, bucket: int, deal: Deal) -> Numbers:
    """Each row's split, once its unit has been dealt. Single examples are still FREE."""
    splits = rows.splits.copy()
    if len(rows.keys):
        weights, strata, _ = _describe(rows, len(deal.quotas))
        chosen = find(rows.keys, deal.keys)
        weights[chosen >= 0] = 0
        used, starts = deal.starts[bucket]
        before = starts[np.searchsorted(used, strata)] + sums_before(strata, weights)
        middles = before + weights // 2
        on_line = (middles[:, None] >= deal.cuts[strata, :-1]).sum(axis=1)
        splits[rows.members] = np.where(chosen >= 0, deal.splits[chosen], on_line)[rows.units]
    return splits


def standing(references: References, plan: SplitPlan) -> Standing:
    """Apply the rules in their order: the user's split, the previous one, group, duplicate."""
    pool = ~plan.rules.given(references)
    splits = np.where(pool, FREE, _split_numbers(references.split, plan.splits))
    strata = _strata(references, plan)
    if not plan.rules.shuffle:
        nobody = np.empty(0, np.int64)
        everyone = np.ones(len(references), np.bool_)
        return Standing(pool, everyone, strata, splits, nobody, nobody, nobody.view(np.uint64))
    if not plan.rules.resplit:
        splits = np.where(pool, _split_numbers(references.previous_split, (*plan.shares,)), splits)
    # A row that the user put in `train` cannot follow its copy out of it, even if that is divided.
    pinned = (splits != FREE) | is_set(references.split)
    keys, tied = _unit_keys(references, plan)
    if plan.rules.has_groups:
        _follow(splits, hash_text(references.group), pool & is_set(references.group))
    _follow(splits, keys, pool & tied)
    if plan.lost_split:  # any row that is still free may have been in it
        splits[splits == FREE] = plan.splits.index(plan.lost_split)
    members = np.flatnonzero(tied & (splits == FREE))
    distinct, units = np.unique(keys[members], return_inverse=True)
    return Standing(pool, pinned, strata, splits, members, units, distinct)


def cell_counts(strata: Numbers, splits: Numbers, plan: SplitPlan) -> Numbers:
    shape = plan.strata, len(plan.shares)
    cells = (strata * shape[1] + splits)[splits != FREE]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def _split_numbers(values: ArrowArray, splits: tuple[str, ...]) -> Numbers:
    names, codes = categories(values)
    return np.array([splits.index(n) if n in splits else FREE for n in names], np.int64)[codes]


def _strata(references: References, plan: SplitPlan) -> Numbers:
    """An example's class, or the rarest of its classes."""
    last, vocabulary = plan.strata - 1, plan.vocabulary
    if not last:
        return np.zeros(len(references), np.int64)
    labels, codes = categories(references.label)

    def frequency(number: int) -> int:
        return plan.class_sizes[vocabulary.classes[number]]

    rarest = [min(vocabulary.ids_of(label), key=frequency, default=last) for label in labels]
    return np.array(rarest, np.int64)[codes]


def _unit_keys(references: References, plan: SplitPlan) -> tuple[Hashes, Mask]:
    """A key that the members of a unit share, and which rows are in one."""
    keys, tied = plan.keys.by_content(references), is_set(references.copies) & plan.copies_together
    follows_copy = tied & is_set(references.group_of_copy)
    if has_pieces(references):
        # Copies that may part differ in the low bits alone, since the high ones chose the bucket.
        apart = ~tied & is_set(references.piece)
        own = mix(keys, numbers(references.occurrence).astype(np.uint64)) >> np.uint64(32)
        keys, tied = np.where(apart, keys ^ own, keys), tied | apart
    if not plan.rules.has_groups:
        return keys, tied
    grouped = is_set(references.group)
    groups = np.where(grouped, hash_text(references.group), numbers(references.group_of_copy))
    grouped |= follows_copy
    if plan.joined:
        members, leaders = np.array(list(plan.joined.items()), np.uint64).T
        found = find(groups, np.ascontiguousarray(members))
        groups = np.where(found >= 0, leaders[found], groups)
    return np.where(grouped, mix(groups, plan.keys.seed), keys), tied | grouped


def _follow(splits: Numbers, keys: Hashes, among: Mask) -> None:
    """Free rows join the placed rows that have their key."""
    placed, free = (
        np.flatnonzero(among & (splits != FREE)),
        np.flatnonzero(among & (splits == FREE)),
    )
    placed = placed[np.argsort(splits[placed], kind="stable")]
    found = find(keys[free], keys[placed])
    splits[free[found >= 0]] = splits[placed[found[found >= 0]]]


def _describe(rows: Standing, strata: int) -> tuple[Numbers, Numbers, Numbers]:
    """Each unit's size and commonest stratum, and three rows of (unit, stratum, count)."""
    cells, counts = np.unique(rows.units * strata + rows.strata[rows.members], return_counts=True)
    owners, kinds = np.divmod(cells, strata)
    order = np.lexsort((kinds, -counts, owners))
    commonest = kinds[order[run_starts(owners)]]
    return np.bincount(rows.units), commonest, np.stack([owners, kinds, counts])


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
