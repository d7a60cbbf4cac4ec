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
from .._versions import Version, output
from .._versions.commits import unless_overtaken
from .._versions.index import (
    IndexRows,
    read_references,
    stream_suffixes,
    table_writer,
)
from .batches import count_contents
from .duplicates import route_suspects
from .packing import ShardName, ShardPlan, Written, count_by_file
from .plan import PackPlan
from .sampling import sample_kept, sampled_columns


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
    group: tuple[int, Iterable[Bucket]],
    scratch: Scratch,
    plan: PackPlan,
    ranking: Ranking,
    shard_plan: ShardPlan,
) -> Iterator[Routed | Tally]:
    """Link a shard under its new name, and give it an index."""
    (position, pages), parent = group, plan.draft.parent
    assert parent is not None
    assert plan.appending is not None
    split, files = plan.appending.shards[position].split, parent.shards()[position]
    shard = ShardName(split, shard_plan.kept[split].index(position), shard_plan.shards[split])
    names, earlier_index = shard.files(plan), files[0].index
    with unless_overtaken(plan.draft):
        for file, name in zip(files, names, strict=True):
            storage.link(parent.version.path(file.file), plan.draft.path(name))
        if position in ranking.kept.with_index:
            storage.link(parent.version.path(earlier_index), plan.draft.path(shard.index))
            checksum = parent.manifest.files[earlier_index]
            columns = ["file", *sampled_columns(parent.manifest.schema)]
            for rows in read_references(parent.version, earlier_index, columns):
                yield Tally(count_contents(rows, split, plan))
                yield from count_by_file(rows, plan)
                yield Tally(sample_kept(rows, position, plan.sampling, plan.framer))
        else:
            with (
                output.create(plan.draft.path(shard.index)) as index,
                table_writer(index, References, plan.index_columns) as write_index,
            ):
                for rows in _in_stored_order(pages, scratch, parent.version, earlier_index):
                    write_index(rows := rows.replace(split=split, shard=names[0]))
                    yield Tally(count_contents(rows, split, plan))
                    yield from count_by_file(rows, plan)
                    yield Tally(sample_kept(rows, position, plan.sampling, plan.framer))
                    yield from route_suspects(rows, plan)
            checksum = index.checksum
    shards = [
        (split, replace(file, file=name, index=shard.index))
        for file, name in zip(files, names, strict=True)
    ]
    yield Tally(Written(shards, {shard.index: checksum}))


def _in_stored_order(
    pages: Iterable[Bucket], scratch: Scratch, earlier: Version, index: str
) -> Iterator[References]:
    """A shard's examples as they are now, with the places that the earlier index gives."""
    ends = stream_suffixes(earlier.manifest.schema)
    places = [name + end for end in ends for name in ("offset", "length")]
    indexed = IndexRows(read_references(earlier, index, places), places)
    for page in sorted(pages, key=lambda page: page.number):
        scratch.check_running()
        rows = page.gather(scratch, References, "new")[0].without_carried()
        rows = with_ids(rows.take(np.argsort(numbers(rows.record_number))))
        stored = indexed.take(len(rows))
        assert stored is not None
        yield rows.replace(**{name: stored.column(name) for name in places})
