"""Table and array files that a refresh does not parse again.

Their references come from the previous index, and carry no values: `Pack` copies their records.
Whether those are still right is known once the other files have been read, since these may have
changed a column's type or brought a new class.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError
from .._model import typed_json
from .._model.hashing import hash_categories, mix
from .._model.keys import input_hashes
from .._model.labels import has_classes, has_several, names_in
from .._model.references import References
from .._model.renaming import with_renamed_classes
from .._model.source import Scanned, SourceFile, StoredChunk
from .._runtime.arrays import Hashes, find, flags, is_set, numbers
from .._runtime.flow import Counted, Listed, Tally, Totals
from .._runtime.scratch import Scratch, deserialize, serialize
from .._splitting.census import Census, account_for_rejects
from .._splitting.untouched import Arrivals, Candidates, find_candidates, may_pass_by
from .._versions.draft import Parent
from .._versions.index import PARSED, read_blocks, stream_suffixes
from .._versions.parsed_files import (
    INDEX_COLUMNS,
    SOURCE_COLUMNS,
    ParsedChunks,
    as_read,
    with_own_history,
)

_MOST_LEFT_OUT = 10_000  # in a chunk. With more, its file is parsed every time.


@dataclass(frozen=True)
class Seen:
    """What the first pass over the chunks found."""

    unchanged: frozenset[str] = frozenset()  # the files that it passed by
    has_new_class: bool = False
    are_all: bool = False  # whether the previous version had no other file
    candidates: Candidates = field(default_factory=Candidates)

    def __add__(self, other: "Seen") -> "Seen":
        return Seen(self.unchanged | other.unchanged, self.has_new_class or other.has_new_class)


class ChunkRecorder:
    """Makes the row of `ParsedChunks` for a chunk that is being read."""

    def __init__(self, chunk: StoredChunk, scanned: Scanned, parent: Parent | None) -> None:
        self._chunk, self._scanned, self._parent = chunk, scanned, parent
        self._left_out: list[References] = []
        self._usable = 0
        self._labels: set[str] = set()
        self._arrivals = Arrivals()
        self._is_complete = True

    def add(self, references: References) -> None:
        """Usable rows, rejects and ignored rows, in any mixture."""
        references, reasons = references.without_carried(), is_set(references.reason)
        self._left_out.append(references.filter(reasons))
        usable = references.filter(~reasons)
        self._usable += len(usable)
        self._is_complete &= set(usable.compact().schema.names) <= set(SOURCE_COLUMNS)
        if self._parent and has_classes(self._scanned.layout.task):
            self._labels.update(usable.label.unique().drop_null().to_pylist())
        if self._parent and may_pass_by(self._scanned):
            self._arrivals += Arrivals.of(usable, self._scanned.keys)

    def finish(self) -> Iterator[Listed | Tally]:
        file, survey, scanned = self._chunk.file, self._chunk.survey, self._scanned
        assert file is not None
        assert survey is not None
        left_out = References.concat(self._left_out).contiguous()
        is_complete = self._is_complete and len(left_out) <= _MOST_LEFT_OUT
        evidence = scanned.source.evidence_to_store(survey.evidence, scanned.layout)
        row = ParsedChunks.of(
            1,
            file=file.name,
            stamp=file.stamp,
            evidence=zlib.compress(typed_json.dumps(evidence), 1),
            surveyed_rows=survey.rows,
            carried_bytes=survey.carried_bytes,
            usable=self._usable if is_complete else None,
            left_out=bytes(serialize(left_out.compact()))
            if is_complete and len(left_out)
            else None,
        )
        yield Listed("parsed", row)
        if self._parent:
            several = has_several(scanned.layout.task)
            names = {name for label in self._labels for name in names_in(label, several)}
            yield Tally(Seen(has_new_class=not names <= set(self._parent.manifest.classes)))
            yield Tally(self._arrivals)


def choose_unchanged(totals: Totals, _: Scratch, scanned: Scanned, *, parent: Parent) -> Seen:
    """The files whose earlier records are still right."""
    seen, previous = totals[Seen], parent.manifest
    is_read_alike = previous.detected["parsed"]["reading"] == scanned.reading
    lengthens_one_hot = seen.has_new_class and "label_one_hot" in previous.schema
    if lengthens_one_hot or not (is_read_alike and seen.unchanged):
        return Seen()
    earlier = (block["file"].to_pylist() for block in read_blocks(parent.version, PARSED, ["file"]))
    if not all(map(seen.unchanged.issuperset, earlier)):
        return Seen(seen.unchanged)
    candidates = find_candidates(totals[Arrivals], scanned, parent)
    return Seen(seen.unchanged, are_all=True, candidates=candidates)


def needed_columns(scanned: Scanned, seen: Seen, parent: Parent) -> list[str] | None:
    """Those of the earlier index, if not all are. Ids that were made up are most of its bytes."""
    if not (seen.are_all and _pairs_early(scanned)):
        return None
    ends = stream_suffixes(parent.manifest.schema)
    names = ["fingerprint", "size", "label", "split", "extra", *INDEX_COLUMNS]
    return names + [name + end for end in ends for name in ("offset", "length")]


def recall_or_cut(
    stored: StoredChunk, scratch: Scratch, scanned: Scanned, seen: Seen
) -> Iterator[StoredChunk | Listed | Tally | Counted]:
    """Account for what an unchanged file left out, or else give its chunks to be read after all."""
    file = stored.file
    assert file is not None
    if file.name not in seen.unchanged:
        for chunk in scanned.source.chunks_of(file) if stored.note.is_first else ():
            yield StoredChunk.of(chunk, scratch)._replace(file=file)
        return
    parsed = ParsedChunks(stored.fetch(scratch).block)
    yield Listed("parsed", parsed)
    inputs = parsed.column("usable")[0].as_py()
    if data := parsed.column("left_out")[0].as_py():
        rows = References(deserialize(data))
        ignored, rejects = (rows.filter(flags(rows.ignored) == state) for state in (True, False))
        yield Listed("ignored", ignored.replace(id=ignored.names()))
        yield from account_for_rejects(rejects, scanned.recipe.shuffle)
        inputs += len(rejects)
    yield Tally(Census(inputs=inputs))
    yield Counted("inputs", inputs)


def recalled(earlier: References, scanned: Scanned, seen: Seen) -> tuple[References, References]:
    """The references of the unchanged files among some rows of an index, and the earlier rows.

    Where nothing can take an example's place, it is paired with its earlier row here, and that row
    is left out. This spares the join of most of a large table.
    """
    is_unchanged = flags(pc.is_in(earlier.file, pa.array(seen.unchanged, pa.string())))
    own = earlier.filter(is_unchanged)
    new = as_read(own, scanned.keys.has_ids)
    if not _pairs_early(scanned):
        return new, earlier
    return with_own_history(new, own), earlier.filter(~is_unchanged)


def _pairs_early(scanned: Scanned) -> bool:
    recipe = scanned.recipe
    return not (scanned.keys.has_ids or recipe.group_by or recipe.duplicates == "drop")


def parse_again(scanned: Scanned, examples: References) -> References:
    """The same examples with their values, for when their earlier records are of no use."""
    source, names = scanned.source, set(examples.file.unique().to_pylist())
    items = (item for start in source.starts() for item in source.listing(start))
    files = (item for item in items if isinstance(item, SourceFile) and item.name in names)
    wanted, found = _contents(examples), []
    for chunk in (chunk for file in files for chunk in source.chunks_of(file)):
        for rows in source.read(source.survey(chunk).chunk, scanned.layout):
            rows, _ = with_renamed_classes(rows, scanned.recipe.rename_class, scanned.layout.task)
            found.append(rows.filter((find(_contents(rows), wanted) >= 0) & ~is_set(rows.reason)))
    rows = References.concat([*filter(len, found)])
    positions = find(wanted, _contents(rows)) if len(rows) else np.array([-1])
    if (positions < 0).any():
        raise DataError(
            "A record of the previous version is damaged, and its file no longer gives the same "
            "example. Run the command again with --rehash."
        )
    rows = rows.take(positions)
    carried: dict[str, Any] = {name: rows.carried(name) for name in rows.carried_names()}
    return examples.replace(previous_shard=None).carrying(carried)


def _contents(references: References) -> Hashes:
    hashes = mix(input_hashes(references), hash_categories(references.label))
    return mix(hashes, numbers(references.metadata_hash))
