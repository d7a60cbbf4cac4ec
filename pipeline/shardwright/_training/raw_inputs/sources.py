"""Tables and arrays, read by the build's own source with the types that it found then."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import BadInput, DataError, UsageError
from shardwright_transforms._model.encoding import conform
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.references import References
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._model.source import Chunk, Files, Layout, Source
from shardwright_transforms._records.columns import Column
from shardwright_transforms._runtime.arrays import flags, is_set
from shardwright_transforms._sources import open_source
from shardwright_transforms._steps.converter import Converter
from shardwright_transforms._steps.examples import Example, rejecting
from shardwright_transforms._steps.images import ImageStep, picture_options
from shardwright_transforms._steps.serving import ServedSteps

from .images import with_picture
from .items import Item, stepped

Row = dict[str, Any]

_BLOCK_ROWS = 1024


def source_items(path: str, manifest: Manifest, steps: ServedSteps | None) -> Iterator[Item]:
    source = _opened(path, manifest)
    yield from _items(source, manifest, steps, lambda _, row: row["id"] or _place(row))


def saved_items(
    save: Callable[[str], str],
    ids: Sequence[str],
    manifest: Manifest,
    steps: ServedSteps | None,
    *temporary: str,
) -> Iterator[Item]:
    """Of values that `save` writes to a file in a folder. `ids` are for rows without their own.

    No id or message names that file, or any in the `temporary` folders.
    """

    def name(position: int, row: Row) -> str:
        is_own = row["id"] and not any(each in row["id"] for each in temporary)
        return str(row["id"]) if is_own else ids[position]

    with tempfile.TemporaryDirectory() as folder:
        path = save(folder)
        file = re.compile(f"({re.escape(folder)}/)?{re.escape(os.path.basename(path))}(:[0-9]+: )?")

        def told(message: str) -> str:
            message = file.sub(lambda match: "" if match[2] else "the input", message)
            return message.replace("the input", "The input", message.startswith("the input"))

        try:
            source = _opened(path, manifest, working_folder=os.getcwd(), scratch=folder)
            for item in _items(source, manifest, steps, name):
                yield replace(item, error=told(item.error)) if item.error else item
        except (DataError, UsageError) as error:
            error.args = (told(str(error)),)
            raise


def _opened(path: str, manifest: Manifest, **places: Any) -> Source:
    declared: dict[str, Any] = manifest.recipe | {"source": storage.absolute(path), "add_split": {}}
    return open_source(Recipe(**declared), previous=manifest.detected, predicting=True, **places)


def _place(row: Row) -> str:
    return f"{row['file']}:{row['row']}"


def _items(
    source: Source, manifest: Manifest, steps: ServedSteps | None, name: Callable[[int, Row], str]
) -> Iterator[Item]:
    """`name` gives the id of the row at a position."""
    layout, chunks = _surveyed(source)
    blocks = [block for chunk in chunks for block in source.read(chunk, layout)]
    rows = References.concat([block.filter(~flags(block.ignored)) for block in blocks])
    # A listing has no order, so the rows are put in that of their files and lines.
    rows = rows.take(rows.order_by("file", "row"))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows.slice(start, start + _BLOCK_ROWS)
        about = block.select(["id", "file", "row", "reason", "detail"]).table.to_pylist()
        named = [row | {"name": name(n, row)} for n, row in enumerate(about, start)]
        if steps:
            converter = Converter(source, layout, steps.stepper.images, steps.stepper)
            yield from _stepped_block(block, named, converter, steps, manifest)
        else:
            yield from _block_items(block, named, source, layout, manifest)


def _surveyed(source: Source) -> tuple[Layout, list[Chunk]]:
    surveys = [source.survey(chunk) for start in source.starts() for chunk in source.chunks(start)]
    if not surveys:
        raise DataError(f"{source.recipe.source} is empty. Check the path, and that it is mounted.")
    layout = source.resolve(reduce(source.merge, (survey.evidence for survey in surveys)))
    return layout, [survey.chunk for survey in surveys]


def _stepped_block(
    block: References, rows: list[Row], converter: Converter, steps: ServedSteps, manifest: Manifest
) -> Iterator[Item]:
    good = block.filter(~is_set(block.reason)).contiguous()
    values = iter(converter.rows(good) if len(good) else ())
    files = _files_of(good, converter.source, converter.layout)
    ids = [f.name for f in steps.stepper.layout.features if (f.role, f.dtype) == ("id", "string")]
    examples = []
    for position, row in enumerate(rows):
        example = Example(position, row["name"])
        if row["reason"]:
            example.reject = BadInput(row["reason"], row["detail"])
        else:
            example.row = dict.fromkeys(ids if row["id"] else (), row["id"]) | next(values)
        if not converter.layout.files:
            examples.append(example)
        else:  # one file at a time is held in memory
            if example.is_alive:
                with rejecting(example):
                    example.row = {"source_id": example.name} | example.row | _data(next(files))
            yield from stepped([example], steps, manifest)
    yield from stepped(examples, steps, manifest)


def _block_items(
    block: References, rows: list[Row], source: Source, layout: Layout, manifest: Manifest
) -> Iterator[Item]:
    good = block.filter(~is_set(block.reason)).contiguous()
    columns = source.load(good, layout) if len(good) else {}
    inputs = [feature for feature in manifest.schema.inputs if feature.name in columns]
    arrays = {each.name: iter(_stored(each, columns[each.name], manifest)) for each in inputs}
    images = [feature for feature in manifest.schema.inputs if feature.name in layout.files]
    files = _files_of(good, source, layout)
    for row in rows:
        name = row["name"]
        if row["reason"]:
            yield Item(name, error=f"{row['reason']}: {row['detail']}")
            continue
        item = Item(name, {key: next(values) for key, values in arrays.items()})
        if images:
            try:
                data = _data(next(files))
                for each in images:
                    item = with_picture(item, data[each.name], manifest, each)
            except DataError as error:
                item = Item(name, error=str(error))
        yield item


def _files_of(good: References, source: Source, layout: Layout) -> Iterator[Files | BadInput]:
    yield from source.read_files(good, layout)  # only once the first is asked for


def _data(files: Files | BadInput) -> dict[str, bytes]:
    if isinstance(files, BadInput):
        raise files
    return files.data


def _stored(feature: Feature, column: Column, manifest: Manifest) -> list[NDArray[Any]]:
    options = picture_options(manifest, feature.name)
    if options is None:
        return conform(feature, column).arrays()
    declared = manifest.recipe.get("features", {}).get(feature.name, {}).get("shape")
    step, pictures = ImageStep(feature, options), []
    for array in column.arrays():
        pictures.append(step.as_read(step.source_image(array.reshape(declared or array.shape))))
    return pictures
