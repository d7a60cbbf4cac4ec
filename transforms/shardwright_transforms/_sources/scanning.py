"""Cutting a source into chunks, and deciding what it holds."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .._errors import DataError
from .._model.job import Job
from .._model.source import Chunk, Layout, Source
from .._runtime.batching import batch_bytes
from .._runtime.flow import BUCKET_BYTES, Tally, total
from .._runtime.scratch import Handle

# What a reference takes beside what it carries. One to a file has a path and an id.
_FILE_BYTES = 400
_ROW_BYTES = 100

Shelved = tuple[Any, Handle | None]


@dataclass(frozen=True)
class Scope:
    layout: Layout
    buckets: int


@dataclass(frozen=True)
class _Surveyed:
    source: Source
    evidence: list[Any]  # one piece, or none
    rows: int = 0
    carried_bytes: int = 0

    def __add__(self, other: "_Surveyed") -> "_Surveyed":
        both = self.evidence + other.evidence
        evidence = [self.source.merge(*both)] if len(both) == 2 else both
        rows, carried = self.rows + other.rows, self.carried_bytes + other.carried_bytes
        return _Surveyed(self.source, evidence, rows, carried)


def starts(job: Job) -> Iterator[Any]:
    yield from job.source.starts()


def cut(start: Any, job: Job) -> Iterator[Shelved]:
    for chunk in job.source.chunks(start):
        job.scratch.check_running()
        yield _shelve(chunk, job)


def survey(shelved: Shelved, job: Job) -> Iterator[Shelved | Tally]:
    chunk = unshelve(shelved, job)
    found = job.source.survey(chunk)
    yield shelved if found.chunk is chunk else _shelve(found.chunk, job)
    yield Tally(_Surveyed(job.source, [found.evidence], found.rows, found.carried_bytes))


def resolve(job: Job, surveys: Iterable[_Surveyed]) -> Iterator[Scope]:
    found = total(surveys, _Surveyed(job.source, []))
    if not found.evidence:
        raise DataError(f"{job.recipe.source} is empty. Check the path, and that it is mounted.")
    layout = job.source.resolve(found.evidence[0])
    files = job.source.has_image_files
    size = found.carried_bytes + found.rows * (_FILE_BYTES if files else _ROW_BYTES)
    if job.previous:
        size += job.previous.manifest.counts["written"] * (_FILE_BYTES if files else _ROW_BYTES)
    workers = job.scratch.workers
    busy = min(found.rows // (128 if files else 8192), 2 * workers)
    buckets = max(1, busy, math.ceil(size / batch_bytes(BUCKET_BYTES, len(layout.features))))
    # Buckets take equally long, so no worker is idle if their number is a multiple of the workers'.
    yield Scope(layout, math.ceil(buckets / workers) * workers if buckets > workers else buckets)


def unshelve(shelved: Shelved, job: Job) -> Chunk:
    note, handle = shelved
    return Chunk(note, None if handle is None else job.scratch.get(handle))


def _shelve(chunk: Chunk, job: Job) -> Shelved:
    return chunk.note, None if chunk.block is None else job.scratch.put(chunk.block, "chunks")
