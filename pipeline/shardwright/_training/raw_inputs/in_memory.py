"""Values in memory. Each is saved as the file that would hold it, and read as that file would be.

So there is one way from raw data to the model, with one set of errors.
"""

import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import pandas as pd
import pyarrow as pa

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._sources.image_files import read_input
from shardwright_transforms._sources.memory import is_arrow_table
from shardwright_transforms._sources.tables.names import find
from shardwright_transforms._steps.serving import ServedSteps

from . import pixels
from .array_values import ArrayValues
from .given import Given, is_path, named_values
from .images import Images
from .items import Item
from .table_values import TableValues


class InMemory:
    """What a model makes of such values depends on the kind of source that it was trained on."""

    def __init__(
        self, manifest: Manifest, steps: ServedSteps | None, gap_words: Mapping[str, str]
    ) -> None:
        self._images = Images(manifest, steps)
        layout = manifest.detected.get("layout") or {}
        layout = layout["origin"]["layout"] if "origin" in layout else layout
        self._table = TableValues(layout, self._images, gap_words) if "roles" in layout else None
        from_files = self._images.suffice and manifest.detected.get("image")
        is_arrays = "inputs" in layout or not (self._table or from_files)
        self._arrays = ArrayValues(layout, manifest, steps) if is_arrays else None

    def items(self, values: Sequence[Given]) -> Iterator[Item]:
        """Neighbours of one kind are read together, as opening a source costs more than a row."""
        parts = (part for each in values for part in self._parts(each))
        for read, group in groupby(parts, lambda part: part[0]):
            yield from read([part for _, part in group])

    def _parts(self, given: Given) -> Iterator[tuple[Any, Any]]:
        """What reads a value, and the value in the form which that takes."""
        value = given.value
        if pixels.is_image(value):
            yield self._image_items, given
        elif isinstance(value, pd.DataFrame) or is_arrow_table(value):
            value = value if isinstance(value, pd.DataFrame) else pa.table(value)
            labels = value.index if isinstance(value, pd.DataFrame) else range(len(value))
            if len(value):
                yield from self._table_parts(given._replace(value=value), given.names(labels))
        elif (fields := named_values(value)) is not None:
            yield from self._dict_parts(given._replace(value=fields))
        elif self._arrays:
            yield self._arrays.items, self._arrays.of_array(given)
        elif self._table and not self._table.is_of_image_files:
            yield self._table.items, self._table.of_array(given)
        else:
            yield from self._pixel_parts(given)

    def _table_parts(self, given: Given, names: list[str]) -> Iterator[tuple[Any, Any]]:
        if self._table:
            yield self._table.table_items, (given.value, names)
            return
        table = given.value
        if isinstance(table, pd.DataFrame):
            columns = {str(name): column.tolist() for name, column in table.items()}
        else:
            columns = table.to_pydict()
        if self._arrays:
            yield self._arrays.items, self._arrays.of_dict(given._replace(value=columns), names)
        else:
            images = self._image_in(columns, given)
            yield from ((self._image_items, each) for each in map(Given, names, images))

    def _dict_parts(self, given: Given) -> Iterator[tuple[Any, Any]]:
        if self._table:
            yield self._table.items, self._table.of_dict(given)
        elif self._arrays:
            yield self._arrays.items, self._arrays.of_dict(given)
        elif isinstance(value := self._image_in(given.value, given), list | tuple | pd.Series):
            images = map(Given, given.names(range(len(value))), value)
            yield from ((self._image_items, each) for each in images)
        else:
            yield from self._pixel_parts(given._replace(value=value))

    def _image_in(self, fields: dict[str, Any], given: Given) -> Any:
        name = self._images.inputs[0].name
        if (key := find(name, fields)) is None:
            raise DataError(
                f"The model needs an image under {name!r}, but {given.what} has "
                f"{reprlib.repr(list(fields))}. Rename that, or give the images themselves."
            )
        return fields[key]

    def _pixel_parts(self, given: Given) -> Iterator[tuple[Any, Given]]:
        value = given.value
        if not (is_path(value) or pixels.is_image(value) or isinstance(value, Mapping)):
            array = given.as_array()
            if pixels.is_batch(array, self._images.options, given.what.capitalize()):
                images = map(Given, given.names(range(len(array))), array)
                yield from ((self._image_items, each) for each in images)
                return
        yield self._image_items, given

    def _image_items(self, images: list[Given]) -> Iterator[Item]:
        self._images.check(f"{images[0].what.capitalize()} is an image")
        for each in images:
            yield from self._images.items(each.id, partial(self._file_of, each.value))

    def _file_of(self, image: Any) -> bytes:
        if isinstance(image, Mapping):  # as Hugging Face stores one
            image = image.get("bytes") or image.get("path")
        if is_path(image):
            return read_input(os.fspath(image))
        return pixels.as_file(image, self._images.options)
