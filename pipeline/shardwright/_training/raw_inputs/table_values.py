"""Values in memory, for a model that was trained on a table."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from typing import Any

import numpy as np
import pandas as pd

from shardwright_transforms._errors import BadInput, DataError, UsageError
from shardwright_transforms._model.wording import some
from shardwright_transforms._sources.rows.cells import Unstorable, cells_of
from shardwright_transforms._sources.tables import save_frame
from shardwright_transforms._sources.tables.arrow_tables import save_table
from shardwright_transforms._sources.tables.names import find

from . import pixels
from .array_values import is_batch
from .gap_words import with_gap_words
from .given import Given
from .images import Images
from .items import Item
from .sources import saved_items

Rows = list[tuple[str, dict[str, Any]]]  # each with its id

_ROWS_AT_ONCE = 256  # of those whose images are written to temporary files


class TableValues:
    def __init__(
        self, layout: dict[str, Any], images: Images, gap_words: Mapping[str, str]
    ) -> None:
        self._images, roles = images, layout["roles"]
        self._inputs = {
            name: columns
            for name, columns in roles["features"].items()
            if name not in roles["carried"]
        }
        self._packed = roles["packed"]
        self._gap_words = {} if images.steps else gap_words  # steps may have made the column
        # The features' names, by the columns that hold image files.
        self._files: dict[str, str] = layout.get("images") or (
            {roles["image"]: "image"} if roles["image"] else {}
        )
        read = roles["features"] if images.steps else self._inputs
        self._shapes = {
            name: tuple(layout["columns"][name]["shape"]) for name in chain(*read.values())
        }
        self._read = [*self._shapes, *self._files, *filter(None, [roles["id"]])]
        self.is_of_image_files = bool(self._files) and images.suffice

    def of_array(self, given: Given) -> Rows:
        """An array has no names, so it can stand for one feature only."""
        if len(self._inputs) != 1 or self._files:
            columns = [*self._files, *chain(*self._inputs.values())]
            raise UsageError(
                f"The model takes the columns {some(columns, 8)}, and an array does not say which "
                "is which. Give a DataFrame or dicts."
            )
        [(feature, columns)], array = self._inputs.items(), given.as_array()
        wanted = self._shapes[columns[0]]
        if feature in self._packed:
            declared = self._images.manifest.recipe.get("features", {}).get(feature, {})
            is_flat = array.shape[-1:] == (len(columns),)
            wanted = (len(columns),) if is_flat else tuple(declared.get("shape", [len(columns)]))
        several = is_batch(array.shape, wanted, given)
        ids, examples = (
            (given.names(range(len(array))), array) if several else ([given.id], [array])
        )
        if feature in self._packed:
            rows = (dict(zip(columns, each.reshape(-1).tolist(), strict=True)) for each in examples)
        else:
            rows = (
                {columns[0]: each[..., None] if each.ndim < len(wanted) else each}
                for each in examples
            )
        return list(zip(ids, rows, strict=True))

    def of_dict(self, given: Given) -> Rows:
        """It is one row, or columns if its values have an axis more than the table's cells."""
        fields = given.value
        if not any(map(_depth, fields.values())):
            return [(given.id, fields)]
        is_column = {
            key: _depth(fields[key]) > len(shape)
            for name, shape in self._shapes.items()
            if (key := find(name, fields)) and fields[key] is not None
        }
        for key in self._file_keys(fields):
            is_column[key] = self._are_several_images(given._replace(value=fields[key]))
        if not any(is_column.values()):
            return [(given.id, fields)]
        counts = {key: len(fields[key]) if is_column[key] else None for key in is_column}
        if len(set(counts.values())) > 1:
            facts = some(f"{key} has {n or 'one cell'}" for key, n in counts.items())
            raise DataError(
                f"It is not clear how many rows {given.what} has: {facts}. Give each column a "
                "list of one length, or give a list of dicts."
            )
        count = len(fields[next(iter(counts))])
        columns = {k: list(v) for k, v in fields.items() if _depth(v) and len(v) == count}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return list(zip(given.names(range(count)), rows, strict=True))

    def table_items(self, tables: list[tuple[Any, list[str]]]) -> Iterator[Item]:
        """Of DataFrames and Arrow tables, each with its ids."""
        for table, ids in tables:
            is_frame = isinstance(table, pd.DataFrame)
            if not self._files:
                yield from self._saved(
                    self._storable(self._worded(table)) if is_frame else table, ids
                )
                continue
            if is_frame and table.index.name is not None and table.index.name not in table:
                table = table.reset_index()
            rows = table.rename(columns=str).to_dict("records") if is_frame else table.to_pylist()
            yield from self.items([list(zip(ids, rows, strict=True))])

    def items(self, parts: list[Rows]) -> Iterator[Item]:
        rows = [*chain(*parts)]
        step = _ROWS_AT_ONCE if self._files else max(1, len(rows))
        for start in range(0, len(rows), step):
            with tempfile.TemporaryDirectory() as folder:
                some_rows = enumerate(rows[start : start + step])
                cells = [(key, self._cells(row, f"{folder}/{n}")) for n, (key, row) in some_rows]
                # A row may lack any key, as in JSON Lines.
                columns = [*{n: None for _, row in cells if isinstance(row, dict) for n in row}]
                for is_bad, group in groupby(cells, lambda pair: isinstance(pair[1], str)):
                    ids, found = zip(*group, strict=True)
                    if is_bad:
                        yield from (
                            Item(key, error=why) for key, why in zip(ids, found, strict=True)
                        )
                    else:
                        frame = pd.DataFrame(found, columns=columns, dtype=object)
                        yield from self._saved(self._storable(frame), list(ids), folder)

    def _saved(self, table: Any, ids: list[str], *folders: str) -> Iterator[Item]:
        save = save_frame if isinstance(table, pd.DataFrame) else save_table
        manifest, steps = self._images.manifest, self._images.steps
        return saved_items(lambda folder: save(table, folder), ids, manifest, steps, *folders)

    def _cells(self, row: dict[str, Any], prefix: str) -> dict[str, Any] | str:
        """A row's plain cells, or why it has none. Its images go to files that begin alike."""
        row = self._worded(row)
        for number, (key, column) in enumerate(self._file_keys(row).items()):
            image = row.pop(key)
            if isinstance(image, Mapping):  # as Hugging Face stores one
                image = image.get("bytes") or image.get("path")
            if pixels.is_image(image) or _depth(image):
                try:
                    data = pixels.as_file(image, self._images.options_of(self._files[column]))
                except BadInput as error:
                    return str(error)
                with open(image := f"{prefix}-{number}.png", "wb") as file:
                    file.write(data)
            row[column] = os.fspath(image) if isinstance(image, os.PathLike) else image
        cells = cells_of(row)
        assert isinstance(cells, dict)
        for name, cell in cells.items():
            if isinstance(cell, Unstorable) and find(name, self._read):
                return f"bad-value: the column {name!r} holds {cell.problem}; give numbers or text"
        return cells

    def _worded(self, cells: Any) -> Any:
        """A copy of a DataFrame or a row."""
        keys = [key for key in cells if isinstance(key, str)]
        found = {find(name, keys): word for name, word in self._gap_words.items()}
        return with_gap_words(cells, {key: word for key, word in found.items() if key})

    def _file_keys(self, fields: dict[str, Any]) -> dict[str, str]:
        """The table's columns of images, by the keys that stand for them."""
        return {
            key: column
            for column, feature in self._files.items()
            if (key := find(column, fields) or find(feature, fields))
        }

    def _are_several_images(self, given: Given) -> bool:
        if isinstance(given.value, list | tuple | pd.Series):
            return True
        if not _depth(given.value):
            return False
        array = given.as_array()
        what = f"An image in {given.what}"
        return array.dtype.kind in "OU" or pixels.is_batch(array, self._images.options, what)

    def _storable(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A column that is not read may hold anything, so its objects are left out."""
        frame = frame.copy(deep=False)
        for position in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
            name, cells = str(frame.columns[position]), frame.iloc[:, position]
            if all(map(pd.api.types.is_scalar, cells)) or find(name, self._read):
                continue
            if not any(column.startswith(f"{name}.") for column in self._read):
                frame.isetitem(position, None)
        return frame


def _depth(value: Any) -> int:
    """How many axes it has. In lists, that goes by the first value that is there."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.ndim
    if pixels.is_image(value):
        return 0
    if isinstance(value, list | tuple | range | pd.Series):
        return 1 + _depth(next((each for each in value if each is not None), None))
    if hasattr(value, "__array__") and not np.isscalar(value):
        array = np.asarray(value)
        return _depth(array.tolist() if array.dtype == object else array)
    return 0
