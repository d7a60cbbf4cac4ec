"""Chosen records of a version, decoded."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Shard
from shardwright_transforms._records.files import read_file
from shardwright_transforms._records.framing import FOOTER_BYTES, HEADER_BYTES, is_whole_record
from shardwright_transforms._storage.spans import read_spans
from shardwright_transforms._versions import Version

from .._reading.splits import RESTORE, missing, read_table, streams_of
from .census import Place

Example = dict[str, NDArray[Any]]

_INFLATED_BYTES = 512 << 20
_CHUNK_BYTES = 8 << 20
_CHUNK_RECORDS = 2048


def fetch(version: Version, places: Iterable[Place]) -> Iterator[tuple[Place, Example]]:
    """In any order, with images still encoded. Those far into compressed shards are left out."""
    manifest = version.manifest
    groups = {
        g[0].file: g for split in manifest.splits.values() for g in streams_of(version, split)
    }
    places = list(dict.fromkeys(places))
    chunks = (
        [places] if manifest.compression or len(manifest.schema._streams) > 1 else _chunks(places)
    )
    for chunk in chunks:
        by_shard: dict[str, list[Place]] = {}
        for place in chunk:
            by_shard.setdefault(place.shard, []).append(place)
        for shard, wanted in by_shard.items():
            if shard not in groups:
                raise DataError(f"The index names {shard}, which the manifest lacks. {RESTORE}")
            reach = _INFLATED_BYTES // len(by_shard)
            yield from _from_shards(version, groups[shard], sorted(wanted), reach)


def _chunks(places: Sequence[Place]) -> Iterator[list[Place]]:
    chunk, held = [], 0
    for place in places:
        chunk.append(place)
        held += place.length
        if held > _CHUNK_BYTES or len(chunk) == _CHUNK_RECORDS:
            yield chunk
            chunk, held = [], 0
    yield chunk


def _from_shards(
    version: Version, shards: Sequence[Shard], places: list[Place], reach: int
) -> Iterator[tuple[Place, Example]]:
    spans = [places, *(_in_stream(version, shard, places) for shard in shards[1:])]
    paths = [version.path(shard.file) for shard in shards]
    streams = [
        _inflated(path, each, reach) if version.manifest.compression else _in_place(path, each)
        for path, each in zip(paths, spans, strict=True)
    ]
    try:
        for place, *payloads in zip(places, *streams, strict=False):
            try:
                example = version.manifest.schema._decode(payloads, pixels=False)
            except DataError as error:
                raise DataError(f"{paths[0]}, at byte {place.offset}: {error}. {RESTORE}") from None
            yield place, example
    except FileNotFoundError as error:
        raise missing(error.filename or paths[0]) from None


def _in_stream(version: Version, shard: Shard, places: list[Place]) -> list[Place]:
    columns = ["offset", f"offset.{shard.stream}", f"length.{shard.stream}"]
    first, offsets, lengths = read_table(version, shard.index, columns).columns
    rows = np.searchsorted(first.to_numpy(), [place.offset for place in places])
    pairs = zip(offsets.take(rows).to_pylist(), lengths.take(rows).to_pylist(), strict=True)
    return [Place(shard.file, offset, length) for offset, length in pairs]


def _in_place(path: str, places: list[Place]) -> Iterator[bytes]:
    for chunk in _chunks(places):
        offsets = np.array([place.offset for place in chunk], np.int64)
        lengths = np.array([place.length for place in chunk], np.int64)
        for place, framed in zip(chunk, read_spans(path, offsets, lengths), strict=True):
            if not is_whole_record(framed):
                raise DataError(f"{path}: the record at byte {place.offset} is damaged. {RESTORE}")
            yield bytes(framed[HEADER_BYTES:-FOOTER_BYTES])


def _inflated(path: str, places: list[Place], reach: int) -> Iterator[bytes]:
    wanted = np.array([place.offset for place in places], np.int64)
    for batch in read_file(path):
        for position in np.flatnonzero(np.isin(batch.offsets, wanted)).tolist():
            yield batch[position]
        if batch.offsets[-1] >= min(wanted[-1], reach):
            return
