"""The previous version's examples, rejects and filtered inputs, as references."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._model.references import References
from .._model.spellings import plain_numbers
from .._runtime.arrays import is_set
from .draft import Parent
from .index import DELETED, FILTERED, REJECTED, read_references


class EarlierTable(NamedTuple):
    name: str
    side: str  # "old" for examples, live or deleted; "filtered"; or "rejected"
    shard: int | None = None
    first_record: int = 0  # see `References.record_number`
    split: str | None = None  # of that shard


def earlier_tables(parent: Parent) -> Iterator[EarlierTable]:
    first_record = 0
    splits = [name for name, split in parent.manifest.splits.items() for _ in split._aligned()]
    for position, files in enumerate(parent.shards()):
        yield EarlierTable(files[0].index, "old", position, first_record, splits[position])
        first_record += files[0].examples
    for name, side in ((DELETED, "old"), (FILTERED, "filtered"), (REJECTED, "rejected")):
        if parent.has(name):
            yield EarlierTable(name, side)


def read_earlier(
    table: EarlierTable,
    parent: Parent,
    numbered: bool = False,
    columns: Sequence[str] | None = None,
) -> Iterator[References]:
    """A live example has its `previous_shard`, and if `numbered` its `record_number`."""
    first = table.first_record
    for references in read_references(parent.version, table.name, columns):
        if table.side == "filtered":  # only what went through the steps says anything of them
            references = references.filter(is_set(references.pieces))
        if numbered and table.shard is not None:
            references = references.replace(record_number=first + np.arange(len(references)))
            first += len(references)
        if references.group.null_count < len(references):  # early releases stored `3.0` as it was
            references = references.replace(group=plain_numbers(references.group))
        yield references.replace(previous_shard=table.shard)
