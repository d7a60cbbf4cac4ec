"""Parquet files with images in their cells, or with the names of their classes in their schemas."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import DataError
from ..._images import HEAD_BYTES, sniff
from ..._model.source import Chunk, Layout, Setting
from .hugging_face import class_names
from .image_cells import TableWithImages
from .names import LABEL_NAMES, find, fold
from .parquet import schema_of
from .rows import Rows
from .table_stats import TableStats
from .typed import is_list

_SAMPLE_CELLS = 32


class ParquetTables(TableWithImages):
    """`class_column` is the label, if it holds ids that the files have names for."""

    kind = "parquet"

    def __init__(self, setting: Setting, tables: list[str]) -> None:
        super().__init__(setting, tables)
        self._first = tables[0] if tables else None
        path = self._first and setting.roots[0].files.path(self._first)
        schema = schema_of(path) if path else pa.schema([])
        self._has_binary = "binary" in schema.to_string(show_schema_metadata=False)
        named, previous = class_names(schema), setting.previous
        self.class_column = previous["class_column"] if previous else self._label(named, schema)
        self._classes = tuple(named.get(self.class_column or "", ()))

    def _label(self, named: dict[str, list[str]], schema: Any) -> str | None:
        recipe = self.recipe
        if (
            recipe.unlabelled
            or recipe.label_value
            or recipe.label_as_id
            or recipe.task == "regress"
        ):
            return None
        usual = [name for name in schema.names if fold(name) in LABEL_NAMES]
        choices = [recipe.label_column] if recipe.label_column else usual or list(named)
        choices = [name for name in choices if name not in recipe.drop_columns]
        column = find(choices[0], named) if len(choices) == 1 else None
        by_number = column and recipe.classes and set(recipe.classes).isdisjoint(named[column])
        return None if by_number else column

    def holds_images(self) -> bool:
        if not (self._first and self._has_binary):
            return False
        for cells in self.sample(0, self._first).cells.values():
            if cells.type == pa.large_binary():
                some = cells.drop_null()[:_SAMPLE_CELLS].to_pylist()
                if 2 * sum(sniff(data[:HEAD_BYTES]) is not None for data in some) > len(some):
                    return True
        return False

    def chunks(self, start: Any) -> Iterator[Chunk]:
        column = None if self.setting.predicting else self.class_column
        names_in = cache(lambda path: class_names(schema_of(path)).get(column or ""))
        for chunk in super().chunks(start):
            if column and chunk.note and chunk.note.format == "parquet":
                rows, path = Rows.from_block(chunk.block), chunk.note.path
                if column in rows.cells:
                    names = names_in(path) or self._classes
                    rows.cells[column] = _named(rows.cells[column], names, path)
                    chunk = Chunk(chunk.note, rows.to_block())
            yield chunk

    def resolve(self, evidence: TableStats) -> Layout:
        # Drop the `.path` beside an image's `.bytes` if some rows lack it, or if it is the only
        # other column and would be taken for the label.
        kept, rows = self._kept(evidence), evidence.counts["rows"]
        paths = [n for n in kept if n.endswith(".path") and n[:-4] + "bytes" in kept]
        are_alone = len(kept) == 2 * len(paths)
        unused = [n for n in paths if are_alone or evidence.columns[n].counts["present"] < rows]
        changes = {
            "drop_columns": (*self.recipe.drop_columns, *unused),
            "label_column": self.class_column or self.recipe.label_column,
        }
        source = self.using(self.recipe.model_copy(update=changes))
        layout = TableWithImages.resolve(source, evidence)
        layout = replace(layout, detected=layout.detected | {"class_column": self.class_column})
        if self.class_column and layout.task:
            return replace(layout, classes=self._classes, has_class_ids=True)
        return layout


def _named(ids: Any, names: Any, path: str) -> Any:
    """Replace class ids by their names. The id -1 means no label."""
    if is_list(ids.type):
        inner = _named(ids.values, names, path)
        return pa.LargeListArray.from_arrays(ids.offsets, inner, mask=ids.is_null())
    if not pa.types.is_integer(ids.type):
        return ids
    if (most := pc.max(ids).as_py() or 0) >= len(names):
        raise DataError(
            f"{path} has the class id {most}, but names for only {len(names)} classes. To take "
            "the numbers as they are, give --label-as-id."
        )
    return pa.array(names, pa.large_string()).take(pc.if_else(pc.less(ids, 0), None, ids))
