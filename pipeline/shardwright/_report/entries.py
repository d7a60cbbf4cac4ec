"""What the index says of chosen examples: where each came from, and where its record is."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Shard
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.index import read_blocks

from .._reading.splits import RESTORE, streams_of
from .census import Place

# Only the index of a table or of stacked arrays may have the last two.
_COLUMNS = ("id", "label", "offset", "length", "file", "row")


class Entry(NamedTuple):
    id: str
    source: str  # FILE:ROW, if the index has it
    name: str  # the id, or the source where the id is only a hash
    label: str | None
    place: Place


def first_entries(version: Version, shard: Shard, count: int) -> list[Entry]:
    return list(_entries(version, shard, next(read_blocks(version, shard.index, _COLUMNS, count))))


def entries_at(version: Version, split: str, positions: Iterable[int]) -> dict[int, Entry]:
    """By position in a split's stored order. It reads no index that has none of them."""
    wanted, end = np.unique(np.fromiter(positions, np.int64)), 0
    found: dict[int, Entry] = {}
    for shard, *_ in streams_of(version, version.manifest.splits[split]):
        start, end = end, end + shard.examples
        here = wanted[(start <= wanted) & (wanted < end)]
        blocks = read_blocks(version, shard.index, _COLUMNS)
        while len(here):
            if (block := next(blocks, None)) is None:
                raise DataError(f"{shard.index} does not describe {shard.file}. {RESTORE}")
            inside, here = np.split(here, [np.searchsorted(here, start + len(block))])
            entries = _entries(version, shard, block.take(inside - start))
            found.update(zip(inside.tolist(), entries, strict=True))
            start += len(block)
    return found


def _entries(version: Version, shard: Shard, block: Any) -> Iterator[Entry]:
    has_ids = version.manifest.schema._with_role("id") is not None
    for row in block.to_pylist():
        source = "" if row.get("row") is None else f"{row['file']}:{row['row']}"
        name = row["id"] if has_ids else source or row["id"]
        place = Place(shard.file, row["offset"], row["length"])
        yield Entry(row["id"], source, name, row["label"], place)
