"""Cutting each split into shards by rank, and copying the records there."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .. import _storage as storage
from .._model.job import Job
from .._model.manifest import Shard
from .._model.schema import Schema
from .._records.files import SUFFIXES
from .._runtime import blocks
from .._runtime.blocks import Block, numbers, with_columns
from .._runtime.flow import Routed, Tally, total
from .._splitting.blueprint import Blueprint
from .._storage.spans import read_spans
from .._versions import output
from .._versions.commits import unless_overtaken
from .._versions.index import index_columns, stream_suffixes, table_writer
from .duplicates import route_suspects
from .parts import OWN, Encoded, Receipts, part_file
from .reuse import Earlier

_SHARD_BYTES = 128 << 20
_MAX_SHARDS = 99_999


@dataclass(frozen=True)
class Place:
    split: str
    number: int
    count: int

    @property
    def index(self) -> str:
        return f"index/{self.split}-{self.number:05d}-of-{self.count:05d}.parquet"

    def files(self, schema: Schema, job: Job) -> list[str]:
        end = f"-{self.number:05d}-of-{self.count:05d}.tfrecord{SUFFIXES[job.recipe.compression]}"
        return [self.split + _stream_name(schema, stream) + end for stream in schema._streams]


class Piece(NamedTuple):
    """Consecutive records of one part."""

    rank: int
    part: Encoded
    start: int
    stop: int


@dataclass(frozen=True)
class Cutting:
    receipts: Receipts
    ranks: dict[str, list[int]]  # by split: where each bucket begins, and the last one ends
    shards: dict[str, int]


@dataclass(frozen=True)
class Written:
    shards: list[tuple[str, Shard]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # checksums of all else
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by list and reason

    def __add__(self, other: "Written") -> "Written":
        self.shards.extend(other.shards)
        self.files.update(other.files)
        self.counts.update(other.counts)
        return self


def plan_shards(job: Job, plan: Blueprint, *tallies: Iterable[Receipts]) -> Iterator[Cutting]:
    receipts = total((each for some in tallies for each in some), Receipts())
    job.scratch.forget("route_by_order")
    ranks, shards = {}, {}
    for split in plan.splits:
        counts = [receipts.examples[split, bucket] for bucket in range(plan.buckets)]
        if sum(counts):
            ranks[split] = [0, *accumulate(counts)]
            shards[split] = shard_count(job, sum(counts), receipts.bytes[split])
    yield Cutting(receipts, ranks, shards)


def shard_count(job: Job, examples: int, size: float) -> int:
    by_size = math.ceil(size / (job.recipe.shard_size or _SHARD_BYTES))
    return max(1, min(job.recipe.shards or by_size, examples, _MAX_SHARDS))


def by_bucket(part: Encoded) -> Iterator[tuple[tuple[int, str], Encoded]]:
    yield (part.bucket, part.split), part


def share_out(
    group: tuple[tuple[int, str], Iterable[Encoded]], cutting: Cutting
) -> Iterator[tuple[tuple[str, int], Piece]]:
    """Of N examples in n shards, shard i has the ranks from i * N // n."""
    (bucket, split), parts = group
    rank, examples = cutting.ranks[split][bucket], cutting.ranks[split][-1]
    count = cutting.shards[split]
    for part in sorted(parts, key=lambda part: part.number):
        start = 0
        while start < part.examples:
            shard = ((rank + 1) * count - 1) // examples
            length = min(part.examples - start, (shard + 1) * examples // count - rank)
            yield (split, shard), Piece(rank, part, start, start + length)
            start, rank = start + length, rank + length


def pack(
    group: tuple[tuple[str, int], Iterable[Piece]], job: Job, plan: Blueprint, cutting: Cutting
) -> Iterator[Routed | Tally]:
    (split, number), pieces = group
    place, earlier = Place(split, number, cutting.shards[split]), Earlier(job, plan)
    names, ends = place.files(plan.schema, job), stream_suffixes(plan.schema)
    columns = index_columns(plan.schema)
    examples, offsets = 0, [0] * len(names)
    with unless_overtaken(job), ExitStack() as stack:
        files = [
            stack.enter_context(
                output.create(storage.join(job.draft, name), job.recipe.compression)
            )
            for name in names
        ]
        index = stack.enter_context(output.create(storage.join(job.draft, place.index)))
        types = blocks.only(blocks.concat([]), columns).schema
        writer = stack.enter_context(table_writer(index, types))
        for piece in sorted(pieces, key=lambda piece: piece.rank):
            job.scratch.check_running()
            rows = job.scratch.get(piece.part.rows).slice(piece.start, piece.stop - piece.start)
            for stream, (end, file) in enumerate(zip(ends, files, strict=True)):
                for run in framed_records(rows, piece.part, stream, end, earlier):
                    file.write(run)
                stops = offsets[stream] + numbers(rows, "length" + end).cumsum()
                rows = with_columns(rows, **{"offset" + end: stops - numbers(rows, "length" + end)})
                offsets[stream] = int(stops[-1])
            rows = with_columns(rows, shard=names[0])
            writer.write_table(blocks.only(rows, columns))
            examples += len(rows)
            yield from route_suspects(rows, job, plan)
    shards = [
        (split, Shard(name, examples, file.bytes, file.checksum, place.index, stream))
        for name, file, stream in zip(names, files, plan.schema._streams, strict=True)
    ]
    yield Tally(Written(shards, {place.index: index.checksum}))


def framed_records(
    rows: Block, part: Encoded, stream: int, end: str, earlier: Earlier
) -> list[memoryview]:
    """The rows' framed records, in runs of those that lie together."""
    homes, offsets, lengths = (numbers(rows, n) for n in ("old", "offset" + end, "length" + end))
    apart = (homes[1:] != homes[:-1]) | (offsets[1:] != (offsets + lengths)[:-1])
    starts = np.flatnonzero(np.append(True, apart))
    homes, offsets, lengths = homes[starts], offsets[starts], np.add.reduceat(lengths, starts)
    runs = [memoryview(b"")] * len(starts)
    for home in np.unique(homes).tolist():
        path = part_file(part.file, stream) if home == OWN else earlier.paths(home)[stream]
        members = np.flatnonzero(homes == home)
        found = read_spans(path, offsets[members], lengths[members])
        for member, run in zip(members.tolist(), found, strict=True):
            runs[member] = run
    return runs


def _stream_name(schema: Schema, stream: str | None) -> str:
    if stream is None:
        return ""
    # A key may be any text, and only a plain one can be part of a file's name.
    key = schema[stream].key
    plain = key.isascii() and key.isidentifier() and len(key) < 100
    return f".{key}" if plain else f".{schema._streams.index(stream)}"
