"""The arithmetic of splits: how many examples of each class each split should get."""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .._model.recipe.amounts import Shares
from .._runtime.arrays import Numbers


def split_totals(shares: Shares, examples: int) -> Numbers:
    """Each split's size, in the order named. They add up to `examples`."""
    values = list(shares.values())
    counts = np.array([v if isinstance(v, int) else 0 for v in values], np.int64)
    exact = np.array([v * examples if isinstance(v, float) else 0.0 for v in values])
    left = examples - int(counts.sum())
    spare = left - exact.sum()
    if left < 0 or spare < -0.5 - 1e-6 * examples:
        raise DataError(
            f"--split {spelled(shares)} asks for {examples - spare:,.0f} examples, and there are "
            f"{examples:,}. Ask for fewer, or use fractions."
        )
    if "rest" in values:
        exact[values.index("rest")] = max(0.0, spare)
    elif spare > 0.5 + 1e-6 * examples:
        raise DataError(
            f"--split {spelled(shares)} places {examples - spare:,.0f} of the {examples:,} "
            "examples. Give one split the rest, as in train=rest."
        )
    return counts + apportion(np.array([left]), exact[None]).reshape(-1)


def spelled(shares: Shares) -> str:
    return ",".join(f"{name}={share}" for name, share in shares.items())


def apportion(totals: Numbers, weights: NDArray[np.floating] | Numbers) -> Numbers:
    """Each row's total in whole parts, by largest remainder. No weight at all means the first."""
    sums = weights.sum(axis=1, keepdims=True)
    shares = np.where(sums > 0, weights / np.where(sums > 0, sums, 1), np.eye(1, weights.shape[1]))
    exact = np.round(shares * totals[:, None], 6)
    floors = np.floor(exact).astype(np.int64)
    ranks = np.argsort(np.argsort(floors - exact, axis=1, kind="stable"), axis=1)
    result: Numbers = floors + (ranks < (totals - floors.sum(axis=1))[:, None])
    return result


def round_table(sizes: Numbers, totals: Numbers, train: int | None, placed: Numbers) -> Numbers:
    """Classes by splits, with rows that add up to `sizes` and columns to `totals`.

    Each cell is within one of its share, unless that would leave a class out of `train`. Where
    there is a choice, a cell that `placed` examples have already filled is rounded up.
    """
    floors, remainders = np.divmod(sizes[:, None] * totals, max(1, int(totals.sum())))
    table, left = floors.copy(), sizes - floors.sum(axis=1)
    absent = (sizes > 0) & (floors[:, train] == 0) if train is not None else sizes < 0
    # Ryser's rule: serving the rows that lack the most first never leaves one unserved.
    for split in sorted(range(len(totals)), key=lambda split: split != train):
        urgent = absent & (split == train)
        fits = (placed[:, split] > floors[:, split]) & (remainders[:, split] > 0)
        order = np.lexsort((-remainders[:, split], ~fits, -left, ~urgent))
        chosen = order[: totals[split] - floors[:, split].sum()]
        table[chosen, split] += 1
        left[chosen] -= 1
    if train is None or not (left.any() or (table[absent, train] == 0).any()):
        return table
    others = np.arange(len(totals)) != train
    first = np.minimum(sizes, 1)
    if first.sum() > totals[train]:
        return round_table(sizes, totals, None, placed)
    # Rare classes take more of `train` than their share, so the common ones give way.
    ideal = np.maximum(sizes * (totals[train] / totals.sum()) - first, 0)
    table[:, train] = first + apportion(totals[[train]] - first.sum(), ideal[None])[0]
    table[:, others] = round_table(sizes - table[:, train], totals[others], None, placed[:, others])
    return table


def fill(quotas: Numbers, placed: Numbers, train: int | None, exact: list[bool]) -> Numbers:
    """Where the examples that are not yet placed go, by class and split.

    Groups and survivors may have overfilled cells. Other classes make up for that as far as they
    stay within one of their share, and further for the splits whose size has to be `exact`.
    """
    free = quotas.sum(axis=1) - placed.sum(axis=1)
    reserved = np.zeros_like(quotas)
    if train is not None:
        reserved[:, train] = (placed[:, train] == 0) & (free > 0) & (quotas[:, train] > 0)
    needs = np.maximum(quotas - placed - reserved, 0)
    table = apportion(free - reserved.sum(axis=1), needs)
    totals = quotas.sum(axis=0)
    ideal = quotas.sum(axis=1)[:, None] * (totals / max(1, totals.sum()))
    moved = True
    while moved:
        moved = False
        for source, target in permutations(range(len(totals)), 2):
            counts = placed + reserved + table
            over = counts.sum(axis=0) - totals
            wanted = min(over[source], -over[target])
            if exact[target] and not exact[source]:
                wanted = -over[target]
            elif exact[source] and not exact[target]:
                wanted = over[source]
            above, below = (counts - ideal)[:, source], (ideal - counts)[:, target]
            allowed = table[:, source] > 0
            if not (exact[source] or exact[target]):
                allowed &= (above > 1e-9) & (below > 1e-9)
            rows = np.flatnonzero(allowed)
            if wanted > 0 and len(rows):
                rows = rows[np.argsort(-(above + below)[rows], kind="stable")][:wanted]
                steps = np.minimum(table[rows, source], max(1, wanted // (2 * len(rows))))
                table[rows, source] -= steps
                table[rows, target] += steps
                moved = True
    return table + reserved


def interleave(ranks: Numbers, counts: Numbers) -> Numbers:
    """The split of the example at each rank, so that split s gets exactly `counts[:, s]`.

    Splits take evenly spaced ranks, so each is spread over the whole shuffled order.
    """
    splits = np.full(len(ranks), -1, np.int64)
    left = counts.sum(axis=1)
    for split, count in enumerate(counts.T):
        divisor = np.maximum(left, 1)
        before = ranks * count // divisor
        splits[(splits < 0) & ((ranks + 1) * count // divisor > before)] = split
        ranks, left = ranks - before, left - count
    return splits
