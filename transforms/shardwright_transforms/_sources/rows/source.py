"""Rows as a source."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _storage as storage
from ..._errors import DataError, UsageError
from ..._model.recipe import Recipe, flag
from ..._model.references import References
from ..._model.source import Chunk, Layout, Root, Setting, StoredChunk, Survey
from ..._runtime.scratch import Scratch, deserialize, serialize
from ..._storage.patterns import Selection
from ..tables.image_cells import TableWithImages
from ..tables.names import find
from ..tables.reference_builder import ReferenceBuilder
from ..tables.rows import FILE_STATS, Rows
from ..tables.segments import Segment
from ..tables.table_stats import TableStats
from .batches import Remarks, batches_of, blocks_of
from .cells import Cells, Unstorable
from .objects import HAS_MASKS, OBJECTS, RowReader, as_detection, with_annotations, without_labels

# With a number, it names a reject: `rows:12` is the twelfth row.
_SEGMENT = Segment(0, "rows", "rows", None, "rows")
_PARTITIONS = 16
_ROW_FIX = "give dicts, named tuples, dataclasses or Beam Rows"
_CELL_FIX = "give numbers, text, bytes, dates, lists or arrays, or see --drop-columns"
_NAMING_COLUMNS, _NAMING_CHARACTERS = 6, 40


class RowSource(TableWithImages):
    """With `rows` None, they come from a `PCollection`, through `chunk_batch`."""

    kind = "rows"
    annotates = ("detect",)

    def __init__(self, setting: Setting, rows: Iterable[Any] | None, folder: str) -> None:
        """It writes `rows` into `folder` batch by batch, for the workers to read."""
        for name in {"add_split", "source_type"} & setting.recipe._declared().keys():
            raise UsageError(
                f"{flag(name)} is for files, and this source is rows. Leave it out. A column can "
                "name each row's split: see --split-column."
            )
        super().__init__(replace(setting, roots=(Root(Selection("file", folder, "rows")),)), [])
        self.is_ordered = rows is not None
        self._staged, count = 0, 0
        reader = RowReader(self.recipe, not setting.previous or "masks" in setting.previous)
        for batch in batches_of(map(reader, () if rows is None else rows)):
            for block in blocks_of(batch, count + 1):
                storage.write(self._path(self._staged), serialize(block))
                self._staged += 1
            count += len(batch)

    def _path(self, number: int) -> str:
        return self.setting.roots[0].files.path(f"{number}.arrow")

    def first_rows(self) -> tuple[Segment, Rows]:
        """None are known of a `PCollection`."""
        paths = map(self._path, range(self._staged))
        blocks = (Rows.from_block(deserialize(storage.read(path))) for path in paths)
        return _SEGMENT, next((r for r in blocks if r.cells), Rows({}, np.zeros(0, np.int64)))

    def starts(self) -> list[Any]:
        return list(range(min(_PARTITIONS, self._staged)))

    def chunks(self, start: Any) -> Iterator[Chunk]:
        return map(Chunk, range(start, self._staged, _PARTITIONS))

    def survey(self, chunk: Chunk) -> Survey:
        block = chunk.block
        if block is None:
            block = deserialize(storage.read(self._path(chunk.note)))
        remarks = Remarks.on(block)
        if remarks.not_rows or not len(block):
            tags = frozenset(("not a row", problem) for problem in remarks.not_rows)
            evidence = TableStats(Counter(faults=len(block)), tags=tags)
            return Survey(Chunk(_SEGMENT, block), evidence, len(block))
        found = super().survey(Chunk(_SEGMENT, block))
        first_seen = {
            name: (False, "", 0, position) for name, position in remarks.positions.items()
        }
        dtypes = {
            (f"from {remarks.from_numpy.get(name, 'elsewhere')}", name)
            for name, column in found.evidence.columns.items()
            if column.counts["present"]
        }
        tags = found.evidence.tags | dtypes
        if (
            OBJECTS in block.schema.names
            and pc.any(pc.match_substring(block[OBJECTS], HAS_MASKS)).as_py()
        ):
            tags |= {("objects", "masks")}
        evidence = replace(found.evidence, first_seen=first_seen, tags=tags)
        names = 0 if self.is_ordered else len(block) * _NAMING_COLUMNS * _NAMING_CHARACTERS // 2
        remarked = found.chunk.block.replace_schema_metadata(block.schema.metadata)
        return Survey(Chunk(_SEGMENT, remarked), evidence, found.rows, found.carried_bytes + names)

    def _gather(self, rows: Rows, segment: Segment) -> TableStats:
        if not self.is_ordered:
            rows = replace(rows, lines=np.zeros_like(rows.lines))
        # As in JSON Lines, any row may lack any column.
        return super()._gather(rows, replace(segment, format="jsonl"))

    def resolve(self, evidence: TableStats) -> Layout:
        if not evidence.counts["rows"]:
            if others := evidence.tagged("not a row"):
                raise UsageError(f"The source gave {min(others)}, which is no row; {_ROW_FIX}.")
            raise DataError("The source gave no rows. Check its query and its filters.")
        # A None where other rows have a record is a gap in each of the record's columns.
        records = {name.rpartition(".")[0] for name in evidence.columns}
        empty = {n for n in records & evidence.columns.keys() if not evidence.columns[n].shapes}
        evidence = replace(
            evidence,
            first_seen={name: at for name, at in evidence.first_seen.items() if name not in empty},
            filled={split: names - empty for split, names in evidence.filled.items()},
            samples={name: each for name, each in evidence.samples.items() if name not in empty},
        )
        source = self.using(_keeping_numpy_floats(self.recipe, evidence))
        if OBJECTS not in evidence.columns:
            return super(RowSource, source).resolve(evidence)
        source = source.using(without_labels(source.recipe))
        layout = super(RowSource, source).resolve(evidence)
        return as_detection(layout, has_masks=bool(evidence.tagged("objects")))

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if problems := Remarks.on(chunk.block).not_rows:
            yield References.of(
                len(problems),
                file=_SEGMENT.file,
                row=chunk.block.column(0) if self.is_ordered else None,
                reason="not-a-row",
                detail=[f"it is {problem}; {_ROW_FIX}" for problem in problems],
            )
        elif len(chunk.block):
            builder = self._builder(chunk, layout.private)
            for references in self._references(builder, layout):
                if layout.task == "detect":
                    references = with_annotations(references, chunk.block)
                yield references if self.is_ordered else _named(references, builder, layout)

    def _builder(self, chunk: Chunk, plan: Any) -> ReferenceBuilder:
        names = chunk.block.schema.names
        known = [
            n
            for n, name in enumerate(names)
            if not n or name.removeprefix(FILE_STATS) in plan.spellings
        ]
        builder = super()._builder(Chunk(chunk.note, chunk.block.select(known)), plan)
        for row, column, problem in Remarks.on(chunk.block).unstorable:
            if find(column, plan.roles.left_out) is None:
                detail = f"the column {column!r} holds {problem}; {_CELL_FIX}"
                builder.reject(np.arange(row + 1) == row, "bad-value", detail)
        return builder


def _named(references: References, builder: ReferenceBuilder, layout: Layout) -> References:
    """A row of a `PCollection` has no number, so its first values name it."""
    names = _names(builder, [*builder.plan.roles.used, *layout.detected["images"]])
    rows = np.searchsorted(builder.rows.lines, references.row)
    details = pc.replace_substring_regex(references.detail, r"^rows:\d+: ", "")
    return references.replace(file=names.take(rows), row=None, detail=details)


def chunk_batch(batch: list[Cells | Unstorable], scratch: Scratch) -> Iterator[StoredChunk]:
    for block in blocks_of(batch):
        yield StoredChunk.of(Chunk(None, block), scratch)


def _keeping_numpy_floats(recipe: Recipe, evidence: TableStats) -> Recipe:
    """A table's floats become float32, but a column of NumPy's keeps its own dtype."""
    origins = Counter(name for tag, name in evidence.tags if tag.startswith("from "))
    kept = {
        name: dtype
        for dtype in ("float16", "float64")
        for name in sorted(evidence.tagged(f"from {dtype}"))
        if origins[name] == 1 and name not in recipe.types
    }
    return recipe.model_copy(update={"types": kept | recipe.types})


def _names(builder: ReferenceBuilder, columns: list[str]) -> Any:
    """Such as `{name=Ada, age=36, photo=5120 bytes}`."""
    parts = [pa.repeat("", len(builder.rows))]
    for name in list(dict.fromkeys(columns))[:_NAMING_COLUMNS]:
        cells = builder.cells(name)
        if cells.type == pa.large_binary():
            text = pc.binary_join_element_wise(pc.binary_length(cells).cast("string"), "bytes", " ")
        elif pa.types.is_nested(cells.type):
            continue
        else:
            text = pc.utf8_slice_codeunits(cells.cast("string"), -_NAMING_CHARACTERS)
        parts.append(pc.binary_join_element_wise(f", {name}=", text, ""))
    joined = pc.binary_join_element_wise(*parts, "", null_handling="replace")
    return pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(joined, 2), "}", "")
