"""Finding inputs and groups that are in more than one split."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from .._model.hashing import halves, hash_text
from .._model.problems import Problem
from .._model.references import References
from .._runtime.arrays import bucket_of, find, flags, is_set, numbers, run_starts
from .._runtime.blocks import Block, Field
from .._runtime.flow import Bucket, Routed, Tally
from .._runtime.scratch import Scratch
from .._versions import Version
from .findings import MAX_PROBLEMS, Findings

COLUMNS = ("fingerprint", "group", "pinned")

_ROWS_PER_BUCKET = 1 << 20


class _Sightings(Block):
    key = Field(pa.uint64(), required=True)  # a hash of an input or a group
    split = Field(pa.int16(), required=True)
    excused = Field(pa.bool_(), required=True)  # a stronger rule may have put it in another split


def route_for_overlap(rows: References, split: str, version: Version) -> Iterator[Routed]:
    manifest = version.manifest
    buckets = math.ceil(manifest.counts["written"] / _ROWS_PER_BUCKET) or 1
    splits = np.full(len(rows), list(manifest.splits).index(split), np.int16)
    pinned, grouped = flags(rows.pinned), is_set(rows.group)
    if manifest.detected["twins_together"] or manifest.detected["image"]:
        high, low = halves(rows.fingerprint)
        # Only a rule that outranks it may part identical inputs.
        excused = pinned | grouped | (not manifest.detected["twins_together"])
        table = _Sightings.of(len(rows), key=low, split=splits, excused=excused)
        yield Routed(table, bucket_of(high, buckets), "leaks")
    if grouped.any():
        keys = hash_text(rows.group)
        table = _Sightings.of(len(rows), key=keys, split=splits, excused=pinned).filter(grouped)
        yield Routed(table, bucket_of(keys[grouped], buckets), "group_leaks")


def check_overlap(bucket: Bucket, scratch: Scratch, version: Version) -> Iterator[Tally]:
    kinds = {"leaks": "identical inputs", "group_leaks": "members of one group"}
    names = list(version.manifest.splits)
    for kind, rows in zip(kinds, bucket.gather(scratch, _Sightings, *kinds), strict=True):
        ordered = np.sort(numbers(rows.key))  # many times quicker than `argsort`
        if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            continue
        rows = rows.filter(find(numbers(rows.key), repeated) >= 0)
        order = np.argsort(numbers(rows.key))
        starts = run_starts(numbers(rows.key)[order])
        codes = numbers(rows.split)[order]
        low, high = np.minimum.reduceat(codes, starts), np.maximum.reduceat(codes, starts)
        excused = np.logical_or.reduceat(flags(rows.excused)[order], starts)
        faults = np.flatnonzero((low != high) & ~excused)
        problems = tuple(
            Problem(f"{kinds[kind]} are in both {names[low[n]]!r} and {names[high[n]]!r}")
            for n in faults[:MAX_PROBLEMS].tolist()
        )
        seen = Counter[tuple[str | int, ...]]({(kind,): int((low != high).sum())})
        yield Tally(Findings(problems, len(faults), seen))
