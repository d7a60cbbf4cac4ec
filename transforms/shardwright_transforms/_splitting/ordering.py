"""The order of examples, and the splits of those that are in no unit.

Buckets are ranges of that order. An example's rank in its class is a prefix sum over the buckets
before its own, so no class ever has to meet in one place.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.references import References
from .._runtime.arrays import Numbers, bucket_of, count_values, numbers, sums_before
from .._runtime.flow import Bucket, Routed, Tally, Totals
from .._runtime.scratch import Scratch
from .appending import Kept, Unchanged
from .dealing import FREE, Deal, Linked, cell_counts, dealt, standing
from .groupers import GROUPERS
from .pieces import first_pieces, has_pieces
from .plan import PLACE, SplitPlan
from .quotas import fill, interleave
from .untouched import UNTOUCHED, read_again


@dataclass(frozen=True)
class Placed:
    cells: Numbers  # of the pool, by stratum and split
    singles: Counter[int]  # by bucket * strata + stratum

    def __add__(self, other: "Placed") -> "Placed":
        self.singles.update(other.singles)
        return Placed(self.cells + other.cells, self.singles)


@dataclass(frozen=True)
class Ranking:
    """How the single examples fill what the units left of each split."""

    counts: Numbers  # of single examples, by stratum and split
    cells: Numbers  # sorted values of bucket * strata + stratum
    ranks: Numbers  # of the first single example in each of those
    splits: tuple[str, ...]
    sizes: dict[str, int]  # of the splits that are not empty
    shuffle: bool
    warnings: tuple[str, ...]
    kept: Kept


def route_by_order(
    bucket: Bucket, scratch: Scratch, plan: SplitPlan | None, deal: Deal | None, *, dry_run: bool
) -> Iterator[Routed | Tally]:
    if plan is None or deal is None:
        return
    if bucket.has("new"):
        yield from _routed(bucket, scratch, plan, deal, dry_run)
    if bucket.has(UNTOUCHED):
        yield from _routed_untouched(bucket, scratch, plan, deal, dry_run)
    bucket.discard(scratch)


def _routed_untouched(
    bucket: Bucket, scratch: Scratch, plan: SplitPlan, deal: Deal, dry_run: bool
) -> Iterator[Routed | Tally]:
    if plan.appending and plan.appending.keeps_untouched:
        [summary] = bucket.gather(scratch, References, UNTOUCHED)
        pages, unchanged = plan.appending.route_summary(summary)
        yield Tally(Placed(cell_counts(standing(summary, plan), plan), Counter()))
        yield Tally(unchanged)
        yield Routed(summary, pages, UNTOUCHED)
    else:
        assert plan.parent is not None
        for examples in read_again(bucket, scratch, plan.parent, plan.keys):
            yield from _routed(examples, scratch, plan, deal, dry_run)
            examples.discard(scratch)


def _routed(
    bucket: Bucket, scratch: Scratch, plan: SplitPlan, deal: Deal, dry_run: bool
) -> Iterator[Routed | Tally]:
    for block, rows in dealt(bucket, scratch, plan, deal):
        references = block.drop("split_of_near_set", "group_of_copy").replace(
            split_number=rows.splits.astype(np.int16), stratum=rows.strata.astype(np.int32)
        )
        if plan.borders is None:
            keys = plan.keys.by_order(references)
            references, buckets = references.replace(order_key=keys), bucket_of(keys, plan.buckets)
        else:
            buckets = _between(references, plan.borders)
        singles = (buckets * plan.strata + rows.strata)[rows.splits == FREE]
        yield Tally(Placed(cell_counts(rows, plan), count_values(pa.array(singles))))
        if plan.appending:
            references, buckets, unchanged = plan.appending.route(references, buckets, plan.splits)
            yield Tally(unchanged)
        if not dry_run:
            yield Routed(references, buckets)


def rank(totals: Totals, _: Scratch, plan: SplitPlan | None, deal: Deal | None) -> Ranking | None:
    placed = totals.get(Placed)
    if plan is None or deal is None or placed is None:
        return None
    exact = [isinstance(share, int) for share in plan.shares.values()]
    counts = fill(deal.quotas, placed.cells, plan.train, exact)
    cells, singles = np.array(sorted(placed.singles.items()), np.int64).reshape(-1, 2).T
    dealt_sizes = (counts + placed.cells).sum(axis=0).tolist()
    sizes = plan.given + Counter(dict(zip(plan.shares, dealt_sizes, strict=True)))
    ranks = sums_before(cells % len(counts), singles)
    filled = {name: sizes[name] for name in plan.splits if sizes[name]}
    warnings = tuple(_missed_shares(plan, dealt_sizes, deal.linked))
    kept = plan.appending.choose(totals[Unchanged], filled) if plan.appending else Kept()
    return Ranking(counts, cells, ranks, plan.splits, filled, plan.rules.shuffle, warnings, kept)


def _missed_shares(plan: SplitPlan, sizes: list[int], linked: Linked) -> Iterator[str]:
    """Warn if a split is off by over a quarter and over five examples, and units can explain it."""
    pairs = zip(plan.totals, sizes, strict=True)
    if any(max(asked / 4, 5) < abs(size - asked) <= linked.examples for asked, size in pairs):
        largest, grouper = linked.largest
        got, asked = (" / ".join(f"{n:,}" for n in each) for each in (sizes, plan.totals))
        history = ", and examples keep their earlier splits" if plan.has_history else ""
        yield (
            f"{' / '.join(plan.shares)} got {got} examples instead of {asked}, because "
            f"{GROUPERS[grouper].name} stay in one split (up to {largest:,} examples){history}. "
            f"{GROUPERS[grouper].advice}"
        )


def in_order(
    bucket: Bucket, scratch: Scratch, ranking: Ranking
) -> Iterator[tuple[str, References]]:
    """A bucket's rows by split, each in its final order."""
    [references] = bucket.gather(scratch, References, "new")
    bucket.discard(scratch)
    order = _order(references, ranking.shuffle)
    splits = numbers(references.split_number)[order].astype(np.int64)
    free = splits == FREE
    strata = numbers(references.stratum)[order][free].astype(np.int64)
    cells = np.searchsorted(ranking.cells, bucket.number * len(ranking.counts) + strata)
    narrow = strata.astype(np.uint16) if len(ranking.counts) <= 2**16 else strata
    ranks = ranking.ranks[cells] + sums_before(narrow)
    if ranking.shuffle:
        splits[free] = interleave(ranks, ranking.counts[strata])
    else:
        splits[free] = np.searchsorted(ranking.counts[0].cumsum(), ranks, side="right")
        if has_pieces(references):  # a border between splits may not run through an input
            splits = splits[first_pieces(references.take(order))]
    references = references.drop("split_number", "stratum", "order_key").contiguous()
    for number in np.flatnonzero(np.bincount(splits)).tolist():
        yield ranking.splits[number], references.take(order[splits == number])


def _order(references: References, shuffle: bool) -> Numbers:
    ties = "id", "fingerprint", "occurrence", "piece"
    if not shuffle:
        # Pieces are numbered in text, so the shorter number is the earlier one.
        digits = references.replace(length=pc.utf8_length(references.piece))
        return digits.order_by(*PLACE, "length", *ties)
    keys = numbers(references.order_key)
    order = np.argsort(keys)
    return order if np.diff(keys[order]).all() else references.order_by("order_key", *ties)


def _between(references: References, borders: References) -> Numbers:
    """How many borders come before each row's place in the source."""
    order = References.concat([borders, references.select(PLACE)]).order_by(*PLACE)
    passed = np.empty(len(order), np.int64)
    passed[order] = np.cumsum(order < len(borders))
    return passed[len(borders) :]
