"""The previous version as one of a refresh's inputs."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from .._model.hashing import Hashes, halves, hash_text, mix
from .._model.job import Job
from .._model.manifest import Manifest, Shard
from .._runtime.blocks import Block, bucket_of, column, with_columns
from .._runtime.flow import Routed
from .._sources.scanning import Scope
from .index import DELETED, REJECTED, read_blocks


class Change(IntEnum):
    ADDED = 0
    CHANGED = 1  # by its id; whether the earlier example is really gone is known only in total
    UNCHANGED = 2
    MOVED = 3
    RELABELLED = 4
    ALTERED = 5  # the same input and label, but something else that is stored with it differs


def shard_groups(manifest: Manifest) -> list[tuple[Shard, ...]]:
    return [group for split in manifest.splits.values() for group in split._aligned()]


def earlier_files(job: Job) -> Iterator[tuple[str, int | None]]:
    """The previous version's tables, those of its shards with their position."""
    if job.previous:
        groups = shard_groups(job.previous.manifest)
        yield from ((group[0].index, number) for number, group in enumerate(groups))
        if DELETED not in job.damage.files:
            yield DELETED, None
        if job.source.has_image_files and REJECTED not in job.damage.files:
            yield REJECTED, None


def recall(file: tuple[str, int | None], job: Job, scope: Scope) -> Iterator[Routed]:
    """Send earlier rows to the bucket where the inputs that may be the same will arrive."""
    name, position = file
    assert job.previous is not None
    for block in read_blocks(job.previous, name):
        if position is not None:
            block = with_columns(block, old=np.full(len(block), position, np.int32))
        keys = id_keys(block) if job.source.has_ids else content_keys(block, job)
        yield Routed(block, bucket_of(keys, scope.buckets), "bad" if name == REJECTED else "old")


def id_keys(block: Block) -> Hashes:
    return hash_text(column(block, "id"))


def content_keys(block: Block, job: Job) -> Hashes:
    return mix(halves(column(block, "fingerprint"))[0], job.recipe.seed)
