"""Taking shards over from the previous version, without reading them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .. import _storage as storage
from .._model.keys import with_ids
from .._model.references import References
from .._runtime.arrays import numbers
from .._runtime.flow import Bucket, BucketPiece, Routed, Tally
from .._runtime.scratch import Scratch
from .._splitting.ordering import Ranking
from .._versions import output
from .._versions.commits import unless_overtaken
from .._versions.index import (
    IndexRows,
    index_columns,
    read_references,
    stream_suffixes,
    table_writer,
)
from .batches import count_contents
from .duplicates import route_suspects
from .packing import ShardName, ShardPlan, Written
from .plan import PackPlan
from .sampling import Sampler


def release_examples(
    bucket: Bucket, scratch: Scratch, plan: PackPlan, ranking: Ranking
) -> Iterator[Routed | BucketPiece]:
    """Send on, to the final order, every example whose shard is not kept."""
    if plan.appending is None or bucket.number < plan.appending.first_bucket:
        yield from ((bucket.number, piece) for piece in bucket.pieces)
    elif not ranking.kept.has(plan.appending.shard_of(bucket.number)):
        [rows] = bucket.gather(scratch, References, "new")
        yield Routed(rows, numbers(rows.order_bucket).astype(np.int64))


def key_by_kept_shard(
    bucket: Bucket, _: Scratch, plan: PackPlan, ranking: Ranking
) -> Iterator[tuple[int, Bucket]]:
    if plan.appending and ranking.kept.has(position := plan.appending.shard_of(bucket.number)):
        yield position, bucket


def keep_shard(
    group: tuple[int, Iterable[Bucket]], scratch: Scratch, plan: PackPlan, shard_plan: ShardPlan
) -> Iterator[Routed | Tally]:
    """Link a shard under its new name, and write its index.

    The index is new because it names the shard, and has the source files' sizes and times.
    """
    (position, pages), parent, schema = group, plan.draft.parent, plan.framer.schema
    assert parent is not None
    assert plan.appending is not None
    split, files = plan.appending.shards[position].split, parent.shards()[position]
    shard = ShardName(split, shard_plan.kept[split].index(position), shard_plan.shards[split])
    names = shard.files(plan)
    places = [name + end for end in stream_suffixes(schema) for name in ("offset", "length")]
    earlier = IndexRows(read_references(parent.version, files[0].index, places), places)
    with (
        unless_overtaken(plan.draft),
        output.create(plan.draft.path(shard.index)) as index,
        table_writer(index, References, index_columns(schema)) as write_index,
    ):
        for file, name in zip(files, names, strict=True):
            storage.link(parent.version.path(file.file), plan.draft.path(name))
        for page in sorted(pages, key=lambda page: page.number):
            scratch.check_running()
            rows = page.gather(scratch, References, "new")[0].without_carried()
            rows = with_ids(rows.take(np.argsort(numbers(rows.record_number))))
            stored = earlier.take(len(rows))
            assert stored is not None
            rows = rows.replace(
                split=split, shard=names[0], **{n: stored.column(n) for n in places}
            )
            write_index(rows)
            yield Tally(count_contents(rows, split, plan))
            placed = rows.replace(previous_shard=position)
            yield Tally(Sampler(plan.sampling).finish(placed, plan.framer))
            yield from route_suspects(rows, plan)
    shards = [
        (split, replace(file, file=name, index=shard.index))
        for file, name in zip(files, names, strict=True)
    ]
    yield Tally(Written(shards, {shard.index: index.checksum}))
