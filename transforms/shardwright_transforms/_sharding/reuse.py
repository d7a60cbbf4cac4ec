"""What a refresh takes from the previous version's shards instead of decoding it again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _storage as storage
from .._errors import DataError
from .._model.job import Job
from .._model.manifest import Shard
from .._records.files import inflate
from .._records.framing import FOOTER_BYTES, HEADER_BYTES, is_whole_record
from .._runtime.blocks import Block, Mask, column, flags, numbers
from .._splitting.blueprint import Blueprint
from .._storage.spans import read_spans
from .._versions.history import shard_groups
from .._versions.index import stream_suffixes


class Earlier:
    """The previous version's records. A damaged one is simply not offered."""

    def __init__(self, job: Job, plan: Blueprint) -> None:
        self._job = job
        self._plan = plan

    @cached_property
    def has_same_pictures(self) -> bool:
        if not self._job.previous or not self._plan.pictures:
            return False
        manifest, now = self._job.previous.manifest, self._plan.detected["pictures"]
        return (
            manifest.detected["pictures"] == json.loads(json.dumps(now))
            and manifest.libraries["resizer"] == self._job.libraries["resizer"]
            and all(
                replace(manifest.schema[name], key="-", shape_key=None)
                == replace(self._plan.schema[name], key="-", shape_key=None)
                for name in now
            )
        )

    def paths(self, group: int) -> list[str]:
        """The uncompressed files of one group of shards, by stream."""
        return [self._path(shard) for shard in self._groups[group]]

    def sort_out(self, rows: Block) -> tuple[Mask, dict[int, Any]]:
        """The rows whose whole record can be copied, and by row the images that can be kept."""
        copied, images = np.zeros(len(rows), np.bool_), dict[int, Any]()
        if not self.has_same_pictures or not self._job.previous:
            return copied, images
        schema = self._job.previous.manifest.schema
        whole = flags(column(rows, "copy")) & (schema == self._plan.schema)
        groups = numbers(rows, "old", -1)
        if not self._job.source.has_image_files:
            groups = np.where(whole, groups, -1)
        for group in np.unique(groups[groups >= 0]).tolist():
            if any(shard.file in self._job.damage.files for shard in self._groups[group]):
                continue
            members = np.flatnonzero(groups == group)
            with suppress(FileNotFoundError):
                streams = [
                    read_spans(
                        path, *(numbers(rows, n + end)[members] for n in ("offset", "length"))
                    )
                    for path, end in zip(self.paths(group), stream_suffixes(schema), strict=True)
                ]
                for row, *records in zip(members.tolist(), *streams, strict=True):
                    if not all(map(is_whole_record, records)):
                        continue
                    if whole[row]:
                        copied[row] = True
                    else:
                        payloads = [bytes(each[HEADER_BYTES:-FOOTER_BYTES]) for each in records]
                        image = schema._decode(payloads, pixels=False)["image"]
                        images[row] = image.item() if image.dtype == object else image
        return copied, images

    @cached_property
    def _groups(self) -> list[tuple[Shard, ...]]:
        assert self._job.previous is not None
        return shard_groups(self._job.previous.manifest)

    def _path(self, shard: Shard) -> str:
        assert self._job.previous is not None
        if self._job.previous.manifest.compression:
            return self._job.scratch.path("inflated", shard.file)
        return self._job.previous.path(shard.file)


def compressed_shards(job: Job, plan: Blueprint) -> Iterator[str]:
    needed = plan.goes_on and not job.recipe.dry_run and Earlier(job, plan).has_same_pictures
    if needed and job.previous and job.previous.manifest.compression:
        yield from (s.file for group in shard_groups(job.previous.manifest) for s in group)


def inflate_shard(name: str, job: Job) -> Iterator[str]:
    """Records are taken by offset, which a compressed file does not allow."""
    assert job.previous is not None
    assert job.previous.manifest.compression is not None
    with (
        suppress(FileNotFoundError, DataError),
        storage.open_read(job.previous.path(name)) as source,
        storage.create(job.scratch.path("inflated", name)) as target,
    ):
        shutil.copyfileobj(inflate(source, job.previous.manifest.compression), target, 1 << 20)
    yield from ()
