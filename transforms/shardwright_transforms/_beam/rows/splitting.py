"""Exact, stratified splits, in steps that never need a whole class in one place."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from ..._errors import DataError, UsageError
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import Shares, as_shares
from ..._runtime.arrays import Numbers
from ..._splitting.quotas import interleave, round_table, split_totals
from ..._splitting.rules import SplitRules
from . import Row

USUAL_SHARES = "train=0.8,validation=0.1,test=0.1"
_BUCKET_BITS = 10

GivenShares = str | Mapping[str, int | float | str]
Cell = tuple[str, int]  # a label, and a range of hashes, which is negative if the split is given


class Deal(NamedTuple):
    first_ranks: dict[Cell, int]  # within the cell's class
    quotas: dict[str, Numbers]  # by class, for each split


@dataclass(frozen=True)
class Splitter:
    shares: Shares
    seed: int
    stratify: bool
    rules: SplitRules

    @classmethod
    def of(cls, shares: GivenShares, seed: int, stratify: bool) -> "Splitter":
        if not isinstance(seed, int):
            raise UsageError(f"seed={seed!r} is not valid. Give a whole number.")
        try:
            parsed = as_shares(dict(shares) if isinstance(shares, Mapping) else shares)
        except ValueError as error:
            raise UsageError(f"shares={shares!r} is not valid: {error}.") from None
        rules = SplitRules.of(Recipe(split=None if shares == USUAL_SHARES else parsed))
        return cls(parsed if isinstance(parsed, dict) else {"train": "rest"}, seed, stratify, rules)

    def cell_of(self, row: Row) -> Cell:
        label = str(row.get("label")) if self.stratify else ""
        bucket = self._place(row)[0] >> (64 - _BUCKET_BITS)
        return label, ~bucket if self.rules.is_given(row.get("split")) else bucket

    def deal(self, counts: Iterable[tuple[Cell, int]]) -> Deal:
        first_ranks, sizes = {}, Counter[str]()
        for cell, count in sorted(each for each in counts if each[0][1] >= 0):
            first_ranks[cell] = sizes[cell[0]]
            sizes[cell[0]] += count
        totals = split_totals(self.shares, sizes.total())
        train = list(self.shares).index("train") if "train" in self.shares else None
        placed = np.zeros((len(sizes), len(totals)), np.int64)
        table = round_table(np.array(list(sizes.values()), np.int64), totals, train, placed)
        return Deal(first_ranks, dict(zip(sizes, table, strict=True)))

    def assign(self, group: tuple[Cell, Iterable[Row]], deal: Deal) -> Iterator[Row]:
        cell, names = group[0], list(self.shares)
        rows = sorted(group[1], key=self._place)
        for name, count in Counter(str(row["source_id"]) for row in rows).items():
            if count > 1:
                raise DataError(f"{count} rows have the source_id {name!r}. Give each its own.")
        if cell[1] < 0:
            yield from map(dict, rows)
            return
        ranks = deal.first_ranks[cell] + np.arange(len(rows))
        splits = interleave(ranks, np.tile(deal.quotas[cell[0]], (len(rows), 1)))
        for row, split in zip(rows, splits.tolist(), strict=True):
            yield row | {"split": names[split]}

    def _place(self, row: Row) -> tuple[int, str]:
        if row.get("source_id") is None:
            raise UsageError(f"A row with the keys {list(row)} has no `source_id` to split it by.")
        name = str(row["source_id"])
        return xxhash.xxh3_64_intdigest(name.encode(), self.seed % 2**64), name


def assign_splits(
    rows: Iterable[Row], shares: GivenShares = USUAL_SHARES, *, seed: int = 0, stratify: bool = True
) -> list[Row]:
    """The rows, in no particular order, each with the name of its `split` added.

    Each split has exactly its share, and with `stratify` so has each `label` within it, give or
    take rounding. The result depends only on the rows' `source_id`s and labels, and on `seed`.
    As in a build, a row that has a `split` keeps it, and shares of your own divide only `train`.
    """
    splitter, cells = Splitter.of(shares, seed, stratify), defaultdict(list)
    for row in rows:
        cells[splitter.cell_of(row)].append(row)
    deal = splitter.deal((cell, len(members)) for cell, members in cells.items())
    return [row for group in cells.items() for row in splitter.assign(group, deal)]
