"""Finding inputs and groups that are in more than one split."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from .._model.hashing import halves, hash_text
from .._model.problems import Problem
from .._runtime import blocks
from .._runtime.blocks import Block, column, flags, numbers, present
from .._runtime.flow import Bucket, Routed, Tally
from .._runtime.scratch import Scratch
from .._versions import Version
from .findings import MAX_PROBLEMS, Findings

COLUMNS = ("fingerprint", "group", "pinned")

_ROWS_PER_BUCKET = 1 << 20


def route_for_overlap(rows: Block, split: str, version: Version) -> Iterator[Routed]:
    manifest = version.manifest
    buckets = math.ceil(manifest.counts["written"] / _ROWS_PER_BUCKET) or 1
    splits = np.full(len(rows), list(manifest.splits).index(split), np.int16)
    pinned, grouped = flags(column(rows, "pinned")), present(rows, "group")
    if manifest.detected["twins_together"] or manifest.detected["image"]:
        high, low = halves(column(rows, "fingerprint"))
        # Only a rule that outranks it may part identical inputs.
        excused = pinned | grouped | (not manifest.detected["twins_together"])
        table = pa.table({"key": low, "code": splits, "excused": excused})
        yield Routed(table, blocks.bucket_of(high, buckets), "leaks")
    if grouped.any():
        keys = hash_text(column(rows, "group"))
        table = pa.table({"key": keys, "code": splits, "excused": pinned}).filter(grouped)
        yield Routed(table, blocks.bucket_of(keys[grouped], buckets), "group_leaks")


def check_overlap(bucket: Bucket, version: Version, scratch: Scratch) -> Iterator[Tally]:
    kinds = {"leaks": "identical inputs", "group_leaks": "members of one group"}
    names = list(version.manifest.splits)
    for kind, rows in zip(kinds, bucket.gather(scratch, *kinds), strict=True):
        if not len(rows):
            continue
        order = np.argsort(numbers(rows, "key"))
        starts = blocks.run_starts(numbers(rows, "key")[order])
        codes = numbers(rows, "code")[order]
        low, high = np.minimum.reduceat(codes, starts), np.maximum.reduceat(codes, starts)
        excused = np.logical_or.reduceat(flags(column(rows, "excused"))[order], starts)
        faults = np.flatnonzero((low != high) & ~excused)
        problems = tuple(
            Problem(f"{kinds[kind]} are in both {names[low[n]]!r} and {names[high[n]]!r}")
            for n in faults[:MAX_PROBLEMS].tolist()
        )
        seen = Counter[tuple[str | int, ...]]({(kind,): int((low != high).sum())})
        yield Tally(Findings(problems, len(faults), seen))
