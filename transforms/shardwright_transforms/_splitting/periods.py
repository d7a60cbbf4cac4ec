"""`--order-by`: the values at which the splits begin, found without sorting all rows in one place.

The column's distinct values and their counts go to buckets, which are ranges of them. A bucket
then knows the rank of each of its values, and offers those near the wanted ranks or values.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from .._errors import DataError
from .._model.references import References
from .._model.wording import counted
from .._runtime.arrays import Numbers, count_values, numbers
from .._runtime.blocks import Block, Field
from .._runtime.flow import Bucket, Routed, Tally, Totals
from .._runtime.scratch import Scratch
from .._runtime.streaming import Blocks
from .plan import SplitPlan


class _ValueCounts(Block):
    value = Field(pa.int64())
    rows = Field(pa.int64())


@dataclass(frozen=True)
class RangeSizes:
    rows: Counter[int] = field(default_factory=Counter)  # by bucket

    def __add__(self, other: "RangeSizes") -> "RangeSizes":
        return RangeSizes(self.rows + other.rows)


@dataclass(frozen=True)
class Candidates:
    """Values at which a split might begin, each with the number of rows before it."""

    ranks: dict[int, int] = field(default_factory=dict)

    def __add__(self, other: "Candidates") -> "Candidates":
        self.ranks.update(other.ranks)
        return self


def route_values(bucket: Bucket, scratch: Scratch, plan: SplitPlan | None) -> Iterator[object]:
    if plan is None:
        return
    for block in Blocks.of(bucket, scratch, References):
        pool = numbers(block.order_value)[~plan.rules.given(block)]
        values, counts = np.unique(pool, return_counts=True)
        edges = plan.order_ranges
        yield Tally(RangeSizes(count_values(pa.array(np.searchsorted(edges, pool)))))
        counted_values = _ValueCounts.of(len(values), value=values, rows=counts)
        yield Routed(counted_values, np.searchsorted(edges, values))


def sum_ranges(totals: Totals, _: Scratch) -> RangeSizes:
    return totals[RangeSizes]


def offer_borders(
    bucket: Bucket, scratch: Scratch, plan: SplitPlan, sizes: RangeSizes
) -> Iterator[Tally]:
    [found] = bucket.gather(scratch, _ValueCounts, "new")
    values, which = np.unique(numbers(found.value), return_inverse=True)
    counts = np.bincount(which, numbers(found.rows)).astype(np.int64)
    before = sum(rows for number, rows in sizes.rows.items() if number < bucket.number)
    ranks = before + counts.cumsum() - counts
    if fixed := _fixed_borders(plan):
        wanted = np.searchsorted(values, list(fixed.values()))
    else:
        wanted = np.searchsorted(ranks, _wanted_ranks(plan))
    # Several borders may want one value, and then need its neighbours.
    near = np.arange(-len(wanted) - 1, len(wanted) + 1)
    offered = np.unique(np.add.outer([0, len(values), *wanted], near).clip(0, len(values) - 1))
    yield Tally(
        Candidates(dict(zip(values[offered].tolist(), ranks[offered].tolist(), strict=True)))
    )


def with_periods(plan: SplitPlan, candidates: Candidates, is_refresh: bool) -> SplitPlan:
    """The plan with its `periods` and the sizes that they give. Its warnings are the new ones."""
    offers, pool = sorted(candidates.ranks.items()), sum(plan.totals)
    if fixed := _fixed_borders(plan):
        names = ["train", *fixed]
        starts = [(at, next((n for v, n in offers if v >= at), pool)) for at in fixed.values()]
    else:
        names = _earliest_first(plan)
        starts = _nearest(offers[1:], _wanted_ranks(plan), plan)
    ranks = [0, *(rank for _, rank in starts), pool]
    sizes = dict(zip(names, (stop - start for start, stop in pairwise(ranks)), strict=True))
    if fixed and not is_refresh:
        _check_filled(plan, sizes, [value for value, _ in offers])
    values = [np.iinfo(np.int64).min, *(value for value, _ in starts)]
    return replace(
        plan,
        periods=dict(zip(names, values, strict=True)),
        totals=tuple(sizes.get(name, 0) for name in plan.shares),
        warnings=() if fixed else tuple(_share_warnings(plan, sizes)),
    )


def splits_by_period(references: References, plan: SplitPlan) -> Numbers:
    """Each row's split, by its position in `plan.splits`."""
    splits = np.array([plan.splits.index(name) for name in plan.periods], np.int64)
    starts = np.array(list(plan.periods.values()), np.int64)
    result: Numbers = splits[np.searchsorted(starts, numbers(references.order_value), "right") - 1]
    return result


def _fixed_borders(plan: SplitPlan) -> dict[str, int]:
    assert plan.scale is not None
    return plan.scale.borders(plan.rules.split_at)


def _earliest_first(plan: SplitPlan) -> list[str]:
    """The splits that get examples: `train` first, `test` last, and the others as named."""
    names = [name for name, total in zip(plan.shares, plan.totals, strict=True) if total]
    return sorted(names or [*plan.shares][:1], key=lambda name: (name != "train", name == "test"))


def _wanted_ranks(plan: SplitPlan) -> list[int]:
    totals = dict(zip(plan.shares, plan.totals, strict=True))
    return list(accumulate(totals[name] for name in _earliest_first(plan)[:-1]))


def _nearest(
    offers: list[tuple[int, int]], wanted: list[int], plan: SplitPlan
) -> list[tuple[int, int]]:
    """For each wanted rank the nearest offer, so that every split gets one value at least."""
    assert plan.scale is not None
    if len(offers) < len(wanted):
        fix = "--split train=rest,test=1, or " * bool(offers)
        values = counted(len(offers) + 1, "distinct value")
        raise DataError(
            f"The column {plan.scale.column!r} has {values}, too few for {len(wanted) + 1} splits, "
            f"since equal values stay together. Give {fix}--order-by a finer column."
        )
    chosen, first = [], 0
    for number, rank in enumerate(wanted):
        last = len(offers) - (len(wanted) - number)
        distances = [abs(offered - rank) for _, offered in offers[first : last + 1]]
        first += distances.index(min(distances)) + 1
        chosen.append(offers[first - 1])
    return chosen


def _check_filled(plan: SplitPlan, sizes: dict[str, int], values: list[int]) -> None:
    assert plan.scale is not None
    for name in (name for name, size in sizes.items() if values and not size):
        raise DataError(
            f"--split-at leaves {name!r} empty. The column {plan.scale.column!r} runs from "
            f"{plan.scale.text(values[0])} to {plan.scale.text(values[-1])}: move the border."
        )


def _share_warnings(plan: SplitPlan, sizes: dict[str, int]) -> Iterator[str]:
    assert plan.scale is not None
    if len(sizes) < 2 and plan.rules.shuffle:
        yield (
            "--order-by had no effect, because no split was left to divide. To hold out the latest "
            "rows of `train`, give a share such as --split validation=0.1."
        )
    asked = dict(zip(plan.shares, plan.totals, strict=True))
    slack = {n: 0 if isinstance(plan.shares[n], int) else max(asked[n] / 4, 5) for n in sizes}
    if any(abs(size - asked[name]) > slack[name] for name, size in sizes.items()):
        got, wanted = (" / ".join(f"{each[n]:,}" for n in sizes) for each in (sizes, asked))
        yield (
            f"{' / '.join(sizes)} got {got} examples instead of {wanted}, because rows with one "
            f"value of {plan.scale.column!r} stay in one split. --split-at sets the borders."
        )
