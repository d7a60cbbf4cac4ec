"""Pairing the examples of two versions, by content first and then by id, as a refresh does.

The indexes are partitioned by hash into temporary files, and one partition is in memory at a time.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import example_hashes
from .._model.references import References
from .._runtime.arrays import Hashes, Numbers, bucket_of, count_values, numbers
from .._runtime.temporary import temporary_folder
from . import Version
from .index import read_references, stored_names

KINDS = ("added", "changed", "relabelled", "moved", "deleted", "unchanged")
COLUMNS = ("id", "fingerprint", "piece", "label", "split", "metadata_hash")

_ROWS_PER_PARTITION = 1 << 17
_GENERATED_ID = r"^[0-9a-f]{32}-[0-9]+(#[0-9.]+)?$"  # see `with_ids`
# Among examples with one content, what a pair has in common. The closest likeness goes first.
_LIKENESSES = (
    ("id", "label", "metadata", "split"),
    ("id", "label", "metadata"),
    ("id", "label"),
    ("id",),
    ("label",),
    (),
)


class Indexes(NamedTuple):
    """Index files of a version, with the number of examples in each."""

    version: Version
    sizes: dict[str, int]

    @classmethod
    def of(cls, version: Version) -> "Indexes":
        splits = version.manifest.splits.values()
        return cls(version, {s.index: s.examples for split in splits for s in split.shards})

    def read(self, columns: Sequence[str]) -> Iterator[References]:
        for name in self.sizes:
            for block in read_references(self.version, name, stored_names(columns)):
                yield block.select(columns)


class Pairs(NamedTuple):
    """Examples as they were and as they are, row by row. One side is None if it lacks them."""

    kind: str
    before: References | None
    after: References | None
    same_content: bool = False

    @property
    def rows(self) -> References:
        rows = self.before if self.after is None else self.after
        assert rows is not None
        return rows

    def in_other_split(self) -> "Pairs | None":
        if self.before is None or self.after is None:
            return None
        differs = hash_categories(self.before.split) != hash_categories(self.after.split)
        return Pairs("changed_split", self.before.filter(differs), self.after.filter(differs))


@dataclass
class Changes:
    """The counts of a comparison, as a manifest has them."""

    by_kind: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    by_splits: Counter[str] = field(default_factory=Counter)

    def add(self, pairs: Pairs) -> None:
        self.by_kind[pairs.kind] += len(pairs.rows)
        if (crossed := pairs.in_other_split()) and crossed.before is not None:
            moves = pc.binary_join_element_wise(crossed.before.split, crossed.rows.split, " to ")
            self.by_splits.update({str(move): n for move, n in count_values(moves).items()})


def compare(
    before: Indexes, after: Indexes, changes: Changes, columns: Sequence[str] = COLUMNS
) -> Iterator[Pairs]:
    """Count into `changes`. Index files that both versions have are counted, but not read."""
    shared = _checksums(before) & _checksums(after)
    unshared = _without(before, shared), _without(after, shared)
    changes.by_kind["unchanged"] += sum(after.sizes.values()) - sum(unshared[1].sizes.values())
    for pairs in _compare(unshared, columns):
        if len(pairs.rows):
            changes.add(pairs)
            yield pairs


def _checksums(indexes: Indexes) -> set[str]:
    files = indexes.version.manifest.files
    return {files[name] for name in indexes.sizes if name in files}


def _without(indexes: Indexes, checksums: set[str]) -> Indexes:
    files = indexes.version.manifest.files
    sizes = {name: n for name, n in indexes.sizes.items() if files.get(name) not in checksums}
    return indexes._replace(sizes=sizes)


def _compare(sides: Sequence[Indexes], columns: Sequence[str]) -> Iterator[Pairs]:
    count = max(sum(side.sizes.values()) for side in sides) // _ROWS_PER_PARTITION + 1
    with temporary_folder() as folder:
        by_content, by_id = (
            [_Partitions(os.path.join(folder, f"{name}-{n}"), count, columns, key) for n in (0, 1)]
            for name, key in (("content", example_hashes), ("id", _id_hashes))
        )
        for side, partitions in zip(sides, by_content, strict=True):
            for block in side.read(columns):
                partitions.add(block)
        for old, new in zip(*by_content, strict=True):
            ours, theirs = _Likeness.of(old), _Likeness.of(new)
            left, right = _pair([(ours.key(each), theirs.key(each)) for each in _LIKENESSES])
            kinds = np.full(len(left), KINDS.index("unchanged"))
            for name, kind in (("metadata", "changed"), ("id", "moved"), ("label", "relabelled")):
                kinds[ours.hashes[name][left] != theirs.hashes[name][right]] = KINDS.index(kind)
            for number in np.unique(kinds).tolist():
                chosen = kinds == number
                yield Pairs(KINDS[number], old.take(left[chosen]), new.take(right[chosen]), True)
            by_id[0].add(_others(old, left))
            by_id[1].add(_others(new, right))
        for old, new in zip(*by_id, strict=True):
            left, right = _pair([(_id_hashes(old), _id_hashes(new))])
            yield Pairs("changed", old.take(left), new.take(right))
            yield Pairs("deleted", _others(old, left), None)
            yield Pairs("added", None, _others(new, right))


def _id_hashes(rows: References) -> Hashes:
    return hash_text(rows.id)


def _others(rows: References, positions: Numbers) -> References:
    return rows.take(np.delete(np.arange(len(rows)), positions))


class _Likeness(NamedTuple):
    content: Hashes
    hashes: dict[str, Hashes]

    @classmethod
    def of(cls, rows: References) -> "_Likeness":
        if not len(rows):
            empty = np.zeros(0, np.uint64)
            return cls(empty, dict.fromkeys(_LIKENESSES[0], empty))
        # A generated id only numbers identical rows, so a change in it means nothing.
        generated = pc.match_substring_regex(rows.id, _GENERATED_ID)
        hashes = {
            "id": hash_text(pc.if_else(generated, None, rows.id)),
            "label": hash_categories(rows.label),
            "metadata": numbers(rows.metadata_hash).astype(np.uint64),
            "split": hash_categories(rows.split),
        }
        return cls(example_hashes(rows), hashes)

    def key(self, names: Sequence[str]) -> Hashes:
        keys = self.content
        for name in names:
            keys = mix(keys, self.hashes[name])
        return keys


def _pair(rounds: Sequence[tuple[Hashes, Hashes]]) -> tuple[Numbers, Numbers]:
    """The positions of the pairs. In each round, the nth free row with a key meets the nth."""
    partners = np.full(len(rounds[0][0]), -1)
    taken = np.zeros(len(rounds[0][1]), np.bool_)
    for ours, theirs in rounds:
        left, right = np.flatnonzero(partners < 0), np.flatnonzero(~taken)
        left = left[np.argsort(ours[left], kind="stable")]
        right = right[np.argsort(theirs[right], kind="stable")]
        wanted, offered = ours[left], theirs[right]
        places = np.arange(len(left)) - wanted.searchsorted(wanted) + offered.searchsorted(wanted)
        found = places < offered.searchsorted(wanted, side="right")
        partners[left[found]] = right[places[found]]
        taken[right[places[found]]] = True
    paired = np.flatnonzero(partners >= 0)
    return paired, partners[paired]


class _Partitions:
    """Rows in files by the range of a key. Iterating gives each file's rows, and removes it."""

    def __init__(
        self, path: str, count: int, columns: Sequence[str], key: Callable[[References], Hashes]
    ) -> None:
        self._paths = [f"{path}-{number}" for number in range(count)]
        self._schema = References.of(0).select(columns).table.schema
        self._key = key
        for each in self._paths:
            with open(each, "wb") as file:
                file.write(self._schema.serialize())

    def add(self, rows: References) -> None:
        if not len(rows):
            return
        buckets = bucket_of(self._key(rows), len(self._paths))
        for number in np.unique(buckets).tolist():
            table = rows.filter(buckets == number).table.cast(self._schema)
            with open(self._paths[number], "ab") as file:
                file.writelines(batch.serialize() for batch in table.to_batches())

    def __iter__(self) -> Iterator[References]:
        for path in self._paths:
            with pa.OSFile(path) as file:
                rows = References(pa.ipc.open_stream(file).read_all().combine_chunks())
            os.remove(path)
            yield rows
