"""Cutting each split into shards by rank, and writing the records there."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .._model.manifest import Shard
from .._model.references import References
from .._model.schema import Schema
from .._records.files import SUFFIXES
from .._runtime.arrays import Numbers, count_values
from .._runtime.flow import Routed, Tally, Totals
from .._runtime.scratch import Scratch
from .._splitting.ordering import Ranking
from .._splitting.split_changes import SplitChanges
from .._versions import output
from .._versions.commits import unless_overtaken
from .._versions.index import stream_suffixes, table_writer
from .batches import Batch, Sizes, discard, records_of
from .duplicates import route_suspects
from .plan import PackPlan


@dataclass(frozen=True)
class ShardName:
    split: str
    number: int
    count: int

    @property
    def index(self) -> str:
        return f"index/{self.split}-{self.number:05d}-of-{self.count:05d}.parquet"

    def files(self, plan: PackPlan) -> list[str]:
        """One for each stream."""
        end = f"-{self.number:05d}-of-{self.count:05d}.tfrecord{SUFFIXES[plan.compression]}"
        schema = plan.framer.schema
        return [self.split + _stream_name(schema, stream) + end for stream in schema._streams]


class Slice(NamedTuple):
    """The rows of a batch that go to one shard. `rank` is the first one's place in its split."""

    rank: int
    batch: Batch
    start: int
    stop: int


@dataclass(frozen=True)
class ShardPlan:
    ranks: dict[str, list[int]]  # by split: where each bucket begins, and the last one ends
    shards: dict[str, int]  # by split, with the kept ones
    kept: dict[str, tuple[int, ...]]  # see `Kept.shards`
    classes: Counter[tuple[str, int]]  # by split and class
    objects: Counter[tuple[str, int]]  # likewise: boxes, or the pixels of masks
    split_changes: dict[str, int]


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


def plan_shards(
    totals: Totals, _: Scratch, plan: PackPlan | None, ranking: Ranking | None
) -> ShardPlan:
    sizes, ranks, shards = totals[Sizes], {}, {}
    kept = ranking.kept.shards if ranking else {}
    if plan:
        for split in plan.splits:
            counts = [sizes.examples[split, bucket] for bucket in range(plan.buckets)]
            own = kept.get(split, ())
            if sum(counts) or own:
                ranks[split] = [0, *accumulate(counts)]
                shards[split] = len(own) + plan.shard_count(sum(counts), sizes.bytes[split], own)
    return ShardPlan(
        ranks, shards, kept, sizes.classes, sizes.objects, totals[SplitChanges].to_json()
    )


def key_by_bucket(batch: Batch, _: Scratch) -> Iterator[tuple[tuple[int, str], Batch]]:
    yield (batch.bucket, batch.split), batch


def slice_batches(
    group: tuple[tuple[int, str], Iterable[Batch]], _: Scratch, plan: ShardPlan
) -> Iterator[tuple[tuple[str, int], Slice]]:
    """Of N examples in n shards, shard i has the ranks from i * N // n."""
    (bucket, split), batches = group
    kept = len(plan.kept.get(split, ()))
    rank, examples, count = (
        plan.ranks[split][bucket],
        plan.ranks[split][-1],
        plan.shards[split] - kept,
    )
    for batch in sorted(batches, key=lambda batch: batch.number):
        start = 0
        while start < batch.examples:
            shard = ((rank + 1) * count - 1) // examples
            length = min(batch.examples - start, (shard + 1) * examples // count - rank)
            yield (split, kept + shard), Slice(rank, batch, start, start + length)
            start, rank = start + length, rank + length


def write_shard(
    group: tuple[tuple[str, int], Iterable[Slice]],
    scratch: Scratch,
    plan: PackPlan,
    shard_plan: ShardPlan,
) -> Iterator[Routed | Tally]:
    (split, number), slices = group
    shard, schema = ShardName(split, number, shard_plan.shards[split]), plan.framer.schema
    names, suffixes = shard.files(plan), stream_suffixes(schema)
    examples, ends = 0, [0] * len(names)
    with unless_overtaken(plan.draft), ExitStack() as stack:
        files = [
            stack.enter_context(output.create(plan.draft.path(name), plan.compression))
            for name in names
        ]
        index = stack.enter_context(output.create(plan.draft.path(shard.index)))
        write_index = stack.enter_context(table_writer(index, References, plan.index_columns))
        for _, batch, start, stop in sorted(slices, key=lambda each: each.rank):
            scratch.check_running()
            rows = References(scratch.get(batch.references)).slice(start, stop)
            written: list[list[Numbers]] = [[] for _ in files]
            for streams in records_of(batch, rows, plan):
                for file, sizes, (runs, lengths) in zip(files, written, streams, strict=True):
                    for run in runs:
                        file.write(run)
                    sizes.append(lengths)
            if len(rows) == batch.examples:  # or else another shard has the rest
                discard(batch, scratch, plan)
            places = {}
            for stream, lengths in enumerate(map(np.concatenate, written)):
                stops = ends[stream] + lengths.cumsum()
                places["offset" + suffixes[stream]] = stops - lengths
                places["length" + suffixes[stream]] = lengths
                ends[stream] = int(stops[-1])
            rows = rows.replace(shard=names[0], **places)
            write_index(rows)
            examples += len(rows)
            yield from route_suspects(rows, plan)
            yield from count_by_file(rows, plan)
    shards = [
        (split, Shard(name, examples, file.bytes, file.checksum, shard.index, stream))
        for name, file, stream in zip(names, files, schema._streams, strict=True)
    ]
    yield Tally(Written(shards, {shard.index: index.checksum}))


def count_by_file(rows: References, plan: PackPlan) -> Iterator[Tally]:
    """A refresh can pass a file by only if the index has all its usable rows."""
    if plan.remembers_files:
        counts = {("indexed", name): n for name, n in count_values(rows.file).items()}
        yield Tally(Written(counts=Counter(counts)))


def _stream_name(schema: Schema, stream: str | None) -> str:
    if stream is None:
        return ""
    # A key may be any text, and only a plain one can be part of a file's name.
    key = schema[stream].key
    plain = key.isascii() and key.isidentifier() and len(key) < 100
    return f".{key}" if plain else f".{schema._streams.index(stream)}"
