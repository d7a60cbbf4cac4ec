"""One shard, read back whole, unless `--append` has just kept it."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, tee
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import xxhash

from .. import _storage as storage
from .._model.manifest import Shard
from .._model.problems import Problem
from .._model.references import References
from .._records.files import inflate
from .._records.framing import FRAMING_BYTES, DamagedRecord, RecordBatch, read_batches
from .._runtime.arrays import Numbers
from .._runtime.batching import batch_bytes
from .._runtime.flow import Routed, Tally
from .._runtime.scratch import Scratch
from .._versions import Version
from .._versions.index import IndexRows, read_references, stream_suffixes
from .._versions.output import checksum_of, spelled
from .findings import Findings
from .kept import check_kept_shards
from .overlap import COLUMNS, route_for_overlap
from .records import RecordChecker

_TASKS_PER_INDEX = 16  # each reads the index's footer, which grows with the number of streams


class ShardTask(NamedTuple):
    """Files that hold the same examples, each with the number of its stream."""

    split: str
    shards: list[tuple[int, Shard]]
    is_kept: bool  # an earlier version has validated its records


def list_shards(
    _: None, __: Scratch, version: Version | None, *, reads_kept: bool
) -> Iterator[ShardTask]:
    """The largest first, so that workers end together."""
    if version:
        kept = {} if reads_kept else version.manifest.appended.get("kept", {})
        streams = {name: number for number, name in enumerate(version.manifest.schema._streams)}
        tasks = [
            ShardTask(
                name,
                [(streams[each.stream], each) for each in files[n::_TASKS_PER_INDEX]],
                number < kept.get(name, 0),
            )
            for name, split in version.manifest.splits.items()
            for number, files in enumerate(split._aligned())
            for n in range(min(len(files), _TASKS_PER_INDEX))
        ]
        yield from sorted(tasks, key=lambda task: -sum(shard.bytes for _, shard in task.shards))


def check_shard(
    task: ShardTask, _: Scratch, version: Version, *, deep: bool
) -> Iterator[Routed | Tally]:
    manifest, index = version.manifest, task.shards[0][1].index
    try:
        whole = checksum_of(version.path(index)) == manifest.files.get(index)
    except FileNotFoundError:
        whole = False
    if not whole and any(not stream for stream, _ in task.shards):
        yield Tally(Findings.of(Problem("it is missing, or differs from its checksum", index)))
    if task.is_kept:
        yield from check_kept_shards(task.shards, task.split, version) if whole else ()
        return
    ends = stream_suffixes(manifest.schema)
    common = ["label", *COLUMNS, *(["id"] if "source_id" in manifest.schema else [])]
    common += ["placed"] if manifest.schema.task == "detect" else []
    common += ["mask_summary"] if manifest.schema.task == "segment" else []
    places = [["offset" + ends[stream], "length" + ends[stream]] for stream, _ in task.shards]
    blocks = read_references(version, index, [*common, *chain.from_iterable(places)])
    for (stream, shard), own, copy in zip(
        task.shards, places, tee(blocks, len(places)), strict=True
    ):
        rows = IndexRows(copy, [*common, *own]) if whole else None
        yield from _check_file(shard, task.split, stream, ends[stream], rows, version, deep)


def _check_file(
    shard: Shard,
    split: str,
    stream: int,
    end: str,
    index: IndexRows | None,
    version: Version,
    deep: bool,
) -> Iterator[Routed | Tally]:
    manifest = version.manifest
    checker, findings, records = RecordChecker(manifest, shard.stream, deep), Findings(), 0
    guess = partial(index.ahead, "length" + end) if index else None
    try:
        with storage.open_read(version.path(shard.file)) as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            hashed = _Hashed(file)
            try:
                for batch in _batches(hashed, shard, version, size, guess):
                    rows = index.take(len(batch)) if index else None
                    faults = checker.check(batch, rows) or _misplaced(batch, rows, end)
                    findings += Findings.of(*(_problem(shard, batch, *fault) for fault in faults))
                    records += len(batch)
                    if rows is not None and not stream:
                        yield from route_for_overlap(rows, split, version)
            except DamagedRecord as error:
                findings += Findings.of(
                    Problem(error.problem, shard.file, error.record, error.offset)
                )
            else:
                findings += Findings.of(*_compare(shard, records, size, hashed))
    except FileNotFoundError:
        findings += Findings.of(Problem("it is missing", shard.file))
    seen = Counter[tuple[str | int, ...]]({("records", split, stream): records})
    if shard.stream in (None, "label") or "label" not in manifest.schema:
        seen.update({("class", split, n): c for n, c in enumerate(checker.classes.tolist()) if c})
    if checker.objects:
        counts = enumerate(checker.objects.objects.tolist())
        seen.update({("objects", split, number): count for number, count in counts if count})
    yield Tally(findings + Findings(seen=seen))


def _batches(
    file: "_Hashed", shard: Shard, version: Version, size: int, guess: Callable[[], Numbers] | None
) -> Iterator[RecordBatch]:
    stream, compression = cast(BinaryIO, file), version.manifest.compression
    least = batch_bytes(0, len(version.manifest.schema)) if shard.stream is None else 0
    if compression:
        return read_batches(inflate(stream, compression), shard.file, None, least, guess)
    return read_batches(stream, shard.file, size, least, guess)


def _misplaced(batch: RecordBatch, rows: References | None, end: str) -> list[tuple[int, str]]:
    if rows is None:
        return []
    lengths = batch.stops - batch.starts + FRAMING_BYTES
    stored = rows.record_spans(end)
    wrong = (batch.offsets != stored[0]) | (lengths != stored[1])
    return [(at, "it is not where the index says") for at in np.flatnonzero(wrong)[:1].tolist()]


def _problem(shard: Shard, batch: RecordBatch, position: int, message: str) -> Problem:
    offset = int(batch.offsets[position])
    return Problem(message, shard.file, batch.first_record + position, offset)


def _compare(shard: Shard, records: int, size: int, hashed: "_Hashed") -> Iterator[Problem]:
    if records != shard.examples:
        message = f"it holds {records:,} records, but the manifest says {shard.examples:,}"
        yield Problem(message, shard.file)
    elif size != shard.bytes:
        yield Problem(f"it has {size:,} bytes, but the manifest says {shard.bytes:,}", shard.file)
    elif spelled(hashed.state) != shard.checksum:
        yield Problem("its checksum is not the one in the manifest", shard.file)


class _Hashed:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.state = xxhash.xxh3_128()

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.state.update(data)
        return data
