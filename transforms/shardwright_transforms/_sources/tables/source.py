"""Table files as a source."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..._errors import DataError, UsageError
from ..._model.recipe import flag
from ..._model.recipe.arrays import ArrayOptions
from ..._model.references import References
from ..._model.source import Chunk, Layout, Setting, Source, SourceFile, Survey
from ..._model.wording import some
from ..._records.columns import Column
from ..._storage import Entry
from ..listing import entries, printable
from . import segments
from .column_stats import ColumnStats, SampleCell
from .date_columns import DATE, date_stats
from .files import is_table, is_workbook, split_by_name, split_in, table_split
from .label_cells import count_rows, label_tags
from .names import find
from .order_column import order_stats
from .packed_columns import UnpackedColumns
from .plan import TablePlan, make_layout
from .reference_builder import ReferenceBuilder
from .rows import Rows
from .samples import ColumnSample
from .segments import Segment
from .table_formats import check_no_table_format
from .table_stats import Header, TableStats, gather
from .trained_columns import trained_columns

_MAX_PARTITIONS = 16
_IGNORED_PER_CHUNK = 4096
_SAMPLE_BYTES = 1 << 18


class Tables(Source):
    kind = "table"
    evidence_types = TableStats, Header, ColumnStats, ColumnSample, SampleCell
    segment_bytes: int | None = None  # for a table whose rows each take long to survey

    def __init__(self, setting: Setting, tables: list[str]) -> None:
        """`tables` is a sample of the table files in SOURCE."""
        super().__init__(setting)
        recipe, previous = self.recipe, setting.previous
        unfit = ["label_pattern", *ArrayOptions.model_fields]
        unfit += [] if self.may_have_files else ["image_column", "image_root"]
        for name in (name for name in unfit if name in recipe._declared()):
            raise UsageError(f"{flag(name)} does not apply to a {self.kind}. Leave it out.")
        self._partitions = max(1, min(len(tables), _MAX_PARTITIONS))
        self._by_name = split_by_name(setting.roots[0], self._own(tables))
        self._has_train = "train" in map(split_in, tables)
        self._tables = tables
        self._earlier_sheets = tuple(previous.get("sheets", ()) if previous else ())
        # Workbooks in a folder of other tables are mostly notes on those.
        self._reads_workbooks = bool(
            recipe.sheet or self._earlier_sheets or any(map(is_workbook, tables))
        )
        # Early versions kept the space after each delimiter when the header had none.
        self._keeps_padding = previous is not None and previous.get("keeps_padding", True)
        self._image: str | None = None
        self._known = self._expected_names()
        self._trained = trained_columns(setting)
        self._has_ids = bool(recipe.id_column)
        if setting.predicting:
            key = previous["roles"]["id"] if previous else None
            self._by_name = False
            self._has_ids = bool(key and tables and find(key, self.sample(0, tables[0]).cells))
        elif previous:
            self._by_name = previous["split_by_name"]

    @property
    def has_ids(self) -> bool:
        return self._has_ids

    def sample(self, root: int, name: str) -> Rows:
        """The first rows of a file."""
        for chunk in segments.cut(
            self._segment(root, name), self.recipe, self._known, _SAMPLE_BYTES
        ):
            if len(rows := segments.rows_of(chunk, self.recipe)) or chunk.note.last:
                return rows
        return Rows({}, pa.array([], pa.int64()).to_numpy())

    @property
    def image_column(self) -> str | None:
        """The column of images, if that is known before the survey."""
        return self._image or self.recipe.image_column

    def first_rows(self) -> tuple[Segment, Rows]:
        """A sample of the table that comes first, of those for training if any are."""
        name = min(self._sampled_tables, key=lambda n: (split_in(n) not in (None, "train"), n))
        return self._segment(0, name), self.sample(0, name)

    @property
    def _sampled_tables(self) -> Iterable[str]:
        return self._tables

    def starts(self) -> list[Any]:
        check_no_table_format(self.setting, self._tables)  # before any of it is read
        # One worker cuts a file from start to end, so deal the files into partitions that run in
        # parallel.
        added = [(root, 0, 1) for root in range(1, len(self.setting.roots))]
        return [(0, partition, self._partitions) for partition in range(self._partitions)] + added

    def chunks(self, start: tuple[int, int, int]) -> Iterator[Chunk]:
        return self._chunks(start[0], self._partition(*start))

    def listing(self, start: tuple[int, int, int]) -> Iterator[Chunk | SourceFile]:
        return self._listed(start[0], self._partition(*start))

    def _partition(self, root: int, partition: int, partitions: int) -> Iterator[Entry]:
        found = entries(self.setting.roots[root], self.setting)
        return (
            e for e in found if zlib.crc32(printable(e.name).encode()) % partitions == partition
        )

    def _chunks(self, root: int, found: Iterable[Entry]) -> Iterator[Chunk]:
        return self.cut_files(self._listed(root, found))

    def _listed(self, root: int, found: Iterable[Entry]) -> Iterator[Chunk | SourceFile]:
        ignored: dict[str, str] = {}
        for entry in found:
            segment = self._segment(root, entry.name)
            if reason := entry.problem or self._why_not(root, entry.name):
                ignored[segment.file] = reason
            else:
                stamp = repr([entry.size, entry.mtime, segment.split, self._keeps_padding])
                yield SourceFile(segment.file, stamp, segment)
            if len(ignored) == _IGNORED_PER_CHUNK:
                yield _ignoring(ignored)
                ignored = {}
        if ignored:
            yield _ignoring(ignored)

    def chunks_of(self, file: SourceFile) -> Iterator[Chunk]:
        size = self.segment_bytes or segments.SEGMENT_BYTES
        chunks = segments.cut(file.note, self.recipe, self._known, size)
        yield next(chunks, None) or _ignoring({file.name: "an empty table"})
        yield from chunks

    def evidence_to_store(self, evidence: TableStats, layout: Layout) -> TableStats:
        plan: TablePlan = layout.private
        used = {*plan.roles.used, *([plan.order.scale.column] if plan.order else [])}
        return evidence.without_cells(
            {n for n in evidence.columns if plan.spellings[n] not in used}
        )

    def reading(self, layout: Layout) -> Any:
        plan: TablePlan = layout.private
        return replace(plan, labelling=replace(plan.labelling, doubts=()))

    def survey(self, chunk: Chunk) -> Survey:
        if chunk.note is None:
            return Survey(chunk, _about_ignored(chunk.block), len(chunk.block))
        rows = segments.rows_of(chunk, self.recipe)
        evidence = self._gather(rows, chunk.note)
        # Keep parsed numbers in place of their text, if the text can be read from the file again.
        numbers = rows.numbers if chunk.note.span else {}
        rows = replace(rows, cells=rows.cells | numbers)
        segment, block = replace(chunk.note, as_numbers=tuple(numbers)), rows.to_block()
        # A number takes 8 bytes however short its text is.
        size = sum(
            max(cells.nbytes - 4 * len(rows), 8 * len(rows)) for cells in rows.cells.values()
        )
        return Survey(Chunk(segment, block), evidence, len(rows) + len(rows.faults), size)

    def _gather(self, rows: Rows, segment: Segment) -> TableStats:
        evidence = gather(rows, segment, self.recipe)
        if DATE in self.recipe.types.values():
            evidence += date_stats(rows, segment.file, self.recipe)
        if self.recipe.order_by and not self.setting.predicting:
            evidence += order_stats(rows, self.recipe)
        tags = {("root", str(segment.root)), *label_tags(rows, segment.split, self.recipe)}
        if not segment.root and not self._by_name and self.setting.roots[0].files.kind != "file":
            tags.add(("named", split_in(segment.name) or ""))
        counts = evidence.counts + count_rows(rows, segment.split, self.recipe)
        return replace(evidence, counts=counts, tags=evidence.tags | tags)

    def resolve(self, evidence: TableStats) -> Layout:
        for number, root in enumerate(self.setting.roots):
            if str(number) not in evidence.tagged("root"):
                raise DataError(
                    f"{root.files.path(root.files.pattern).rstrip('/')} is empty, or holds no "
                    "table (CSV, TSV, Parquet, JSON or Excel). Check the path and the export."
                )
        doubts = check_no_table_format(self.setting, self._tables)
        if pages := sorted(evidence.tagged("web page")):
            problem = f"A web page or a server's error stands in place of a table in {some(pages)}."
            if not evidence.counts["rows"]:
                raise DataError(f"{problem} Download it again.")
            doubts += (f"{problem} Its rows are missing: download it again, and refresh.",)
        sheets = sorted(evidence.tagged("sheet"))
        if self.recipe.sheet and not sheets and not self.setting.previous:
            raise UsageError(f"{self.recipe.source} has no sheet with data. Check --sheet.")
        if not evidence.counts["rows"] and not (evidence.counts["faults"] and evidence.columns):
            found = "only malformed rows" if evidence.counts["faults"] else "no rows of data"
            raise DataError(f"{self.recipe.source} has {found}. Check the export.")
        layout = make_layout(evidence, self.setting, self._image, self._has_ids)
        warnings, description = layout.warnings, layout.description
        if len(evidence.tagged("named")) > 1 and not self.setting.predicting:
            warnings += (
                "Some files are named like splits, but none is `train`, so all were read as one "
                "table. Give the training file as SOURCE, and the others with --add-split.",
            )
        description += ", split by file name" if self._by_name else ""
        detected = layout.detected | {"split_by_name": self._by_name}
        detected |= {"keeps_padding": self._keeps_padding} | ({"sheets": sheets} if sheets else {})
        return replace(
            layout,
            description=description,
            warnings=warnings,
            doubts=doubts + layout.doubts,
            detected=detected,
        )

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if chunk.note is None:
            names, reasons = chunk.block.columns
            count = len(names)
            yield References.of(count, id=names, file=names, reason=reasons, ignored=[True] * count)
        else:
            yield from self._builder(chunk, layout.private).references()

    def _builder(self, chunk: Chunk, plan: TablePlan) -> ReferenceBuilder:
        segment, rows = chunk.note, Rows.from_block(chunk.block)
        if any(plan.needs_text(name, rows.cells[name].type) for name in segment.as_numbers):
            rows = segments.rows_of(Chunk(segment), self.recipe)
        return ReferenceBuilder(rows, segment, plan, self.setting)

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        plan: TablePlan = layout.private
        roles, columns, carried = plan.roles, {}, set(plan.roles.carried)
        inputs, others, target = (
            UnpackedColumns(packing, block) if packing.types else None
            for packing in (plan.inputs, plan.others, plan.target)
        )
        for key, names in roles.features.items():
            held, packed = others if key in carried else inputs, key in roles.packed
            assert held is not None
            columns[key] = held.as_vectors(names) if packed else held.column(key)
            if key in plan.flags:
                gaps = held.gaps(names)
                columns[f"{key}_missing"] = Column.from_numpy(gaps if packed else gaps[:, 0])
        if target and not block.label.null_count:
            packed = plan.labelling.packed
            columns["label"] = (
                target.as_vectors(roles.label) if packed else target.column(roles.label[0])
            )
        return columns

    def _segment(self, root: int, name: str) -> Segment:
        place, shown = self.setting.roots[root], printable(name)
        split = place.split or (table_split(name) if self._by_name else None)
        file = f"{place.split}/{shown}" if place.split else shown
        guessed = not (root or self.setting.previous or self.recipe.source_type)
        return Segment(
            *(root, shown, place.files.path(name), split, file),
            trained=self._trained,
            predicting=self.setting.predicting,
            earlier_sheets=self._earlier_sheets,
            alone=guessed and place.files.kind == "file",
            keeps_padding=self._keeps_padding,
        )

    def _is_table(self, root: int, name: str) -> bool:
        wanted = self._reads_workbooks and is_workbook(name)
        return wanted or is_table(self.setting.roots[root], name)

    def _why_not(self, root: int, name: str) -> str | None:
        place = self.setting.roots[root]
        if not self._is_table(root, name):
            return "a workbook, which --sheet would read" if is_workbook(name) else "not a table"
        if root or place.files.kind == "file":
            return None
        if not self._own([name]):
            return "read through --add-split"
        if "submission" in name.lower() and self._has_train:
            return "a sample submission"
        return _NO_SPLIT if self._by_name and not table_split(name) else None

    def _own(self, names: Iterable[str]) -> list[str]:
        """Those files of SOURCE that --add-split does not name."""
        first, *added = (root.files for root in self.setting.roots)
        taken = {files.path(files.pattern) for files in added}
        return [name for name in names if first.path(name) not in taken]

    def _expected_names(self) -> list[str]:
        recipe, previous = self.recipe, self.setting.previous
        names = [recipe.label_column, recipe.id_column, recipe.split_column, recipe.image_column]
        names.append(recipe.order_by)
        earlier = [*previous["columns"], *previous["roles"]["left_out"]] if previous else []
        return [*filter(None, names), *(recipe.columns or ()), *recipe.drop_columns, *earlier]


_NO_SPLIT = "a table whose name has no split"
_RENAME = " To read it, put its split in its name, as in train-2.csv."


def _ignoring(reasons: dict[str, str]) -> Chunk:
    return Chunk(None, pa.table({"file": list(reasons), "reason": list(reasons.values())}))


def _about_ignored(block: Any) -> TableStats:
    pairs = zip(block["file"].to_pylist(), block["reason"].to_pylist(), strict=True)
    notes = [
        f"{file} was left out: it is {reason}." + _RENAME * (reason == _NO_SPLIT)
        for file, reason in pairs
        if reason in (_NO_SPLIT, "an empty table")
    ]
    return TableStats() + TableStats(notes=tuple(notes))
