"""What the steps of a job yield. They are plain generators; `_beam` carries these between them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from copy import deepcopy
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from .arrays import Numbers, run_starts
from .batching import batch_bytes
from .blocks import ArrowTable, Block
from .scratch import Handle, Scratch

BUCKET_BYTES = 32 << 20
_LIGHT_PIECE_BYTES = 128 << 10
# A cluster's shuffle sorts each element whole, in a small share of its memory.
_SHUFFLED_PIECE_BYTES = 2 << 20

_T = TypeVar("_T")
_B = TypeVar("_B", bound=Block)

# Some rows of a bucket: its number, their side of a join, and where they are.
BucketPiece = tuple[int, tuple[str, Handle]]


class Routed(NamedTuple):
    """Rows for the next step, each to its bucket. The sides of a join stay apart there."""

    block: Block
    buckets: Numbers
    side: str = "new"
    is_light: bool = False  # the rows have no text to hash, so threads handle many of them well


class Listed(NamedTuple):
    """Rows for one of a version's lists, such as its rejects."""

    name: str
    block: Block


class Tally(NamedTuple):
    """A share of a global result. Shares of one class are summed with `+`, in any order."""

    value: Any


class Counted(NamedTuple):
    """For a runner's console. A repeated bundle counts twice, so no result rests on these."""

    name: str
    amount: int


class Hint(Enum):
    """For the local pool: what kind of work the step is doing. No result depends on it."""

    MOSTLY_CODECS = auto()  # which run outside the GIL
    MOSTLY_PYTHON = auto()  # and enough of it to repay the start of processes


class Bucket(NamedTuple):
    number: int
    pieces: Iterable[tuple[str, Handle]]

    def has(self, side: str) -> bool:
        return any(name == side for name, _ in self.pieces)

    def discard(self, scratch: Scratch) -> None:
        scratch.discard(*(handle for _, handle in self.pieces))

    def gather(self, scratch: Scratch, kind: type[_B], *sides: str) -> list[_B]:
        """The rows of each side, in no particular order."""
        found: dict[str, list[_B]] = {side: [] for side in sides}
        for side, handle in self.pieces:
            if side in found:
                found[side].append(kind(scratch.get(handle)))
        return [kind.concat(blocks) for blocks in found.values()]


def bucket_count(size: int, columns: int, worthwhile: int, workers: int) -> int:
    """Enough buckets for `size` bytes, and up to `worthwhile` ones to keep the workers busy."""
    count = max(
        1, min(worthwhile, 2 * workers), math.ceil(size / batch_bytes(BUCKET_BYTES, columns))
    )
    # Buckets take equally long, so no worker is idle if their number is a multiple of the workers'.
    return math.ceil(count / workers) * workers if count > workers else count


def even_cuts(costs: Numbers, most_cost: int, most_rows: int) -> list[tuple[int, int]]:
    """The starts and stops of runs of rows that cost about the same."""
    sums = np.maximum(costs, 1).cumsum()
    count = max(math.ceil(sums[-1] / most_cost), math.ceil(len(sums) / most_rows))
    cuts = np.searchsorted(sums, np.linspace(0, sums[-1], count + 1)[1:-1], side="right")
    return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(sums)})))


class Totals:
    """The sum of the tallies of each class."""

    def __init__(self) -> None:
        self._sums: dict[type, Any] = {}

    def __getitem__(self, kind: type[_T]) -> _T:
        """An instance made without arguments stands for no tallies."""
        return self._sums[kind] if kind in self._sums else kind()

    def get(self, kind: type[_T]) -> _T | None:
        return self._sums.get(kind)

    def add(self, value: Any) -> None:
        """`value` may be changed by later additions."""
        kind = type(value)
        self._sums[kind] = self._sums[kind] + value if kind in self._sums else value

    def merge(self, other: "Totals") -> None:
        """`other` stays as it is."""
        for kind, value in other._sums.items():
            self.add(value if kind in self._sums else deepcopy(value))


class Router:
    """Collects routed rows, so that each bucket gets a few large pieces."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._held: dict[str, list[tuple[ArrowTable, Numbers]]] = {}
        self._bytes = 0

    def add(self, routed: Routed) -> Iterator[BucketPiece]:
        if len(routed.block):
            table = routed.block.compact()
            self._held.setdefault(routed.side, []).append((table, routed.buckets))
            self._bytes += table.nbytes
            most = batch_bytes(BUCKET_BYTES // 2, table.num_columns)
            if routed.is_light:  # they are many, and few buckets need no more to get large pieces
                most = min(most, _LIGHT_PIECE_BYTES * (int(routed.buckets.max()) + 1))
            if self._bytes >= most:
                yield from self.flush()

    def flush(self) -> Iterator[BucketPiece]:
        held, self._held, self._bytes = self._held, {}, 0
        for side, pieces in held.items():
            buckets = np.concatenate([numbers for _, numbers in pieces])
            # NumPy sorts 16-bit numbers in linear time.
            narrow = buckets.astype(np.uint16) if buckets.max() < 2**16 else buckets
            order = np.argsort(narrow, kind="stable")
            tables = [table for table, _ in pieces]
            table = pa.concat_tables(tables, promote_options="default").take(order)
            starts = run_starts(buckets[order])
            if self._scratch.spill is None:
                rows = max(1, _SHUFFLED_PIECE_BYTES * len(table) // max(1, table.nbytes))
                starts = np.union1d(starts, np.arange(0, len(table), rows))
            bounds = [*starts.tolist(), len(order)]
            slices = [table.slice(a, b - a) for a, b in itertools.pairwise(bounds)]
            handles = self._scratch.put_all(slices)
            for bucket, handle in zip(buckets[order[starts]].tolist(), handles, strict=True):
                yield bucket, (side, handle)
