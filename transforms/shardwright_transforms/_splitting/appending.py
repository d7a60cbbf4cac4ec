"""`--append`: finding the previous version's shards that can stay as they are.

An example whose record is still right goes to a bucket for that record's shard, and not to one of
the final order. The counts then tell which shards are whole. The others' examples join the new
ones afterwards.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._model.references import References
from .._runtime.arrays import Numbers, count_values, flags, is_set, numbers

MAX_APPENDED_SHARE = 0.3
MAX_SMALL_SHARDS = 5  # in one split

_PAGE_ROWS = 1 << 17  # a shard's examples meet in buckets of so many


class EarlierShard(NamedTuple):
    split: str
    examples: int
    written_in: int  # the version's number
    is_intact: bool


@dataclass(frozen=True)
class Unchanged:
    """How many records are still right, by the position of their shard."""

    records: Counter[int] = field(default_factory=Counter)
    index_rows: Counter[int] = field(
        default_factory=Counter
    )  # those that are still right there too

    def __add__(self, other: "Unchanged") -> "Unchanged":
        self.records.update(other.records)
        self.index_rows.update(other.index_rows)
        return self


@dataclass(frozen=True)
class Kept:
    """The shards that stay. They come first in their splits."""

    shards: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their positions, by split
    appended: dict[str, int] = field(default_factory=dict)  # examples, since the last whole shuffle
    why_none: str | None = None
    with_index: frozenset[int] = frozenset()  # the positions of those whose index stays too

    def has(self, position: int) -> bool:
        return position in self._positions

    @cached_property
    def _positions(self) -> frozenset[int]:
        return frozenset().union(*self.shards.values())


@dataclass(frozen=True)
class Appending:
    shards: tuple[EarlierShard, ...]  # by the position that `References.previous_shard` gives
    appended: dict[str, int]  # see `Kept`
    first_bucket: int  # those before it are the final order's
    converts: bool  # whether converting has a say in whether a record is still right
    is_ordered: bool
    has_one_share: bool = False  # so an example that has no split yet will be in the first
    may_keep_indexes: bool = False
    keeps_untouched: bool = False  # with their indexes, whatever else happens; see `untouched.py`

    def route(
        self, references: References, buckets: Numbers, splits: tuple[str, ...]
    ) -> tuple[References, Numbers, Unchanged]:
        """`buckets` are those of the final order, and `splits` the names of the split numbers."""
        sizes = np.array([shard.examples for shard in self.shards], np.int64)
        starts, records = sizes.cumsum() - sizes, numbers(references.record_number, -1)
        positions = np.searchsorted(starts, records, side="right") - 1
        wanted = [
            splits.index(shard.split) if shard.is_intact and shard.split in splits else len(splits)
            for shard in self.shards
        ]
        own = numbers(references.split_number)
        own = np.maximum(own, 0) if self.has_one_share else own
        stays = (records >= 0) & (np.array(wanted)[positions] == own)
        if self.converts:
            stays &= flags(references.record_is_current)
        pages = self._first_pages[positions] + (records - starts[positions]) // _PAGE_ROWS
        # A row from an unchanged file is as the index has it, unless copies renumber its id.
        as_indexed = stays & is_set(references.previous_shard) & ~is_set(references.copies)
        counted = stays, as_indexed & self.may_keep_indexes
        return (
            references.replace(order_bucket=buckets.astype(np.int32)),
            np.where(stays, pages, buckets),
            Unchanged(*(count_values(pa.array(positions[mask])) for mask in counted)),
        )

    def route_summary(self, summary: References) -> tuple[Numbers, Unchanged]:
        """`route` for the rows that stand for untouched shards."""
        positions, counts = numbers(summary.previous_shard), Counter[int]()
        for position in np.unique(positions).tolist():
            counts[position] = int(numbers(summary.stands_for)[positions == position].sum())
        return self._first_pages[positions], Unchanged(counts, counts.copy())

    def shard_of(self, bucket: int) -> int:
        return int(np.searchsorted(self._first_pages, bucket, side="right")) - 1

    def choose(self, unchanged: Unchanged, sizes: dict[str, int]) -> Kept:
        """`sizes` are the splits' numbers of examples in the new version."""
        shards, appended = {}, {}
        for split, size in sizes.items():
            own = {n: shard.examples for n, shard in enumerate(self.shards) if shard.split == split}
            broken = {n for n, examples in own.items() if unchanged.records[n] < examples}
            end = min(broken) if broken and self.is_ordered else len(self.shards)
            whole = {n: own[n] for n in own if n < end and n not in broken}
            if rest := size - sum(whole.values()):
                whole = _without_small(whole, rest, self.is_ordered)
            if whole:
                shards[split] = tuple(whole)
                new = size - sum(unchanged.records[n] for n in own)
                appended[split] = self.appended.get(split, 0) + new
        if not shards:
            return Kept(why_none="every shard has a change")
        if (
            is_due_for_shuffle(sum(appended.values()), sum(sizes.values()))
            and not self.keeps_untouched
        ):
            return Kept(why_none=f"over {MAX_APPENDED_SHARE:.0%} of the examples were appended")
        indexed = (n for n, rows in unchanged.index_rows.items() if rows == self.shards[n].examples)
        return Kept(shards, appended, with_index=frozenset(indexed))

    def to_json(self, kept: Kept, counts: dict[str, int], version: int) -> dict[str, Any]:
        """`Manifest.appended`, for a version with these numbers of shards."""
        if kept.why_none:
            return {"why_none": kept.why_none}
        written_in = {
            split: [self.shards[n].written_in for n in positions]
            + [version] * (counts[split] - len(positions))
            for split, positions in kept.shards.items()
        }
        sizes = {split: len(positions) for split, positions in kept.shards.items()}
        return {"kept": sizes, "examples": kept.appended, "written_in": written_in}

    @cached_property
    def _first_pages(self) -> Numbers:
        pages = np.array([shard.examples // _PAGE_ROWS + 1 for shard in self.shards], np.int64)
        return np.asarray(self.first_bucket + pages.cumsum() - pages)


def is_due_for_shuffle(appended: int, examples: int) -> bool:
    return appended > MAX_APPENDED_SHARE * examples


def never_merged(sizes: list[int]) -> list[bool]:
    """Which of a shuffled split's shards `_without_small` leaves alone, whatever is added."""
    small = _small(dict(enumerate(sizes)))
    return [len(small) < MAX_SMALL_SHARDS or n not in small for n in range(len(sizes))]


def _small(sizes: dict[int, int]) -> list[int]:
    largest = max(sizes.values(), default=0)
    return [n for n, examples in sizes.items() if 2 * examples < largest]


def _without_small(whole: dict[int, int], written: int, is_ordered: bool) -> dict[int, int]:
    """Leave out the small shards that are due to be merged with the `written` examples.

    A shard is small if it has under half the examples of the largest. Once there are too many, a
    merge goes on only through those that are no larger than what it has taken so far. An example
    is thus rewritten a logarithmic number of times.
    """
    small = _small(whole)
    if len(small) < MAX_SMALL_SHARDS:
        return whole
    left, kept = len(small), dict(whole)
    # In an ordered split only the last shards can be merged.
    for position in reversed(whole) if is_ordered else sorted(small, key=whole.__getitem__):
        if left < MAX_SMALL_SHARDS and (whole[position] > written or position not in small):
            break
        written += kept.pop(position)
        left -= position in small
    return kept
