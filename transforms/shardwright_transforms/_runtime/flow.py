"""What the steps of a job yield. They are plain generators; `_beam` carries these between them."""

import itertools
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from .blocks import Block, Numbers, concat, lean, run_starts
from .scratch import Handle, Scratch

BUCKET_BYTES = 32 << 20

_T = TypeVar("_T")


class Routed(NamedTuple):
    """Rows for the next step, each to its bucket. Sides of a join stay apart there."""

    block: Block
    buckets: Numbers
    side: str = "new"


class Listed(NamedTuple):
    """Rows for one of a version's lists, such as its rejects."""

    name: str
    block: Block


class Tally(NamedTuple):
    """A share of a global result. Shares are summed with `+`, in any order."""

    value: Any


class Counted(NamedTuple):
    """For a runner's console. A repeated bundle counts twice, so no result rests on these."""

    name: str
    amount: int


class Bucket(NamedTuple):
    number: int
    pieces: Iterable[tuple[str, Handle]]

    def gather(self, scratch: Scratch, *sides: str) -> list[Block]:
        """The rows of each side, in no particular order."""
        found: dict[str, list[Block]] = {side: [] for side in sides}
        for side, handle in self.pieces:
            found[side].append(scratch.get(handle))
        return [concat(blocks) for blocks in found.values()]


def total(tallies: Iterable[_T], empty: _T) -> _T:
    return reduce(add, tallies, empty)


class Sorter:
    """Collects routed rows, so that each bucket gets a few large pieces."""

    def __init__(self, scratch: Scratch, shelf: str) -> None:
        self._scratch = scratch
        self._shelf = shelf
        self._held: dict[str, list[Routed]] = {}
        self._bytes = 0

    def add(self, routed: Routed) -> Iterator[tuple[int, tuple[str, Handle]]]:
        if len(routed.block):
            block = lean(routed.block)
            self._held.setdefault(routed.side, []).append(routed._replace(block=block))
            self._bytes += block.nbytes
        if self._bytes >= BUCKET_BYTES // 2:
            yield from self.flush()

    def flush(self) -> Iterator[tuple[int, tuple[str, Handle]]]:
        held, self._held, self._bytes = self._held, {}, 0
        for side, pieces in held.items():
            buckets = np.concatenate([piece.buckets for piece in pieces])
            # NumPy sorts 16-bit numbers in linear time.
            narrow = buckets.astype(np.uint16) if buckets.max() < 2**16 else buckets
            order = np.argsort(narrow, kind="stable")
            block = concat([piece.block for piece in pieces]).take(pa.array(order))
            starts = run_starts(buckets[order])
            bounds = [*starts.tolist(), len(order)]
            slices = [block.slice(a, b - a) for a, b in itertools.pairwise(bounds)]
            handles = self._scratch.put_all(slices, self._shelf)
            for bucket, handle in zip(buckets[order[starts]].tolist(), handles, strict=True):
                yield bucket, (side, handle)
