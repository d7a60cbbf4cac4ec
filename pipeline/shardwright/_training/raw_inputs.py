"""What `predict` is given, as the values that a build would have stored for it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import BadInput, DataError, UsageError
from shardwright_transforms._images import EXTENSIONS, HEAD_BYTES, sniff
from shardwright_transforms._model.encoding import conform
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.references import References
from shardwright_transforms._model.schema import Feature, Schema
from shardwright_transforms._model.source import Chunk, Files, Layout, Root, Setting, Source
from shardwright_transforms._records.columns import Column
from shardwright_transforms._runtime.arrays import flags, is_set
from shardwright_transforms._sources import open_source
from shardwright_transforms._sources.archives import Mounter
from shardwright_transforms._sources.image_files import read_input
from shardwright_transforms._sources.listing import entries, printable
from shardwright_transforms._steps.converter import Converter
from shardwright_transforms._steps.examples import Example, rejecting
from shardwright_transforms._steps.images import ImageStep, drops_fourth_band, picture_options
from shardwright_transforms._steps.serving import ServedSteps
from shardwright_transforms._storage.patterns import Selection
from shardwright_transforms._versions import Version, is_ours, locate

from .._console.terminal import note
from .._reading.dataset import Steps
from .._reading.pixels import resized
from .._reading.records import Records
from .._reading.serving import preprocess, served_steps
from .._reading.splits import check_shards, find_split, read_table, streams_of
from .._running.tensorflow_import import import_tensorflow
from .kinds import is_photo
from .run_folder import Record

Values = dict[str, NDArray[Any]]

_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class Item:
    id: str
    values: Values = field(default_factory=dict)
    error: str | None = None
    filtered_by: str | None = None


def items_of(
    paths: Sequence[str], record: Record, split: str | None, given: Steps | None = None, *run: str
) -> Iterator[Item]:
    """In the order given. Every path is looked up before the first is read.

    `given` replaces the dataset's steps. Those are never imported from the folder `run`.
    """
    steps = None
    if not all(is_ours(storage.absolute(path)) for path in paths):  # a dataset has had its steps
        steps = served_steps(record.manifest, given, record.dataset, *run)
    if steps and steps.warning:
        note(f"warning: {steps.warning}")
    streams = [_open(path, record.manifest, split, steps) for path in paths]
    size = record.settings["size"]
    return (_sized(item, record.manifest, size) if size else item for item in chain(*streams))


def _open(
    path: str, manifest: Manifest, split: str | None, steps: ServedSteps | None
) -> Iterator[Item]:
    place = storage.absolute(path)
    if is_ours(place):
        return _split_items(locate(place), split, manifest)
    mounter = Mounter(Setting((), Recipe()))
    files = mounter.select(place)
    if files is None:
        raise DataError(f"{path} does not exist. Check the path, and that it is mounted.")
    if split is not None:
        raise UsageError(f"--split is for a dataset, and {path} is not one. Leave it out.")
    files = mounter.unpacked(files)
    if _are_images(files, manifest):
        return _image_items(path, files, manifest, steps)
    # With the folder that stands for them, archives are not listed a second time.
    return _source_items(files.folder if files.kind == "folder" else path, manifest, steps)


def _sized(item: Item, manifest: Manifest, size: Sequence[int]) -> Item:
    """As `load(size=...)` resized the images that the model was trained on."""
    constant, values = import_tensorflow().constant, dict(item.values)
    for feature in filter(is_photo, manifest.schema.inputs if values else ()):
        values[feature.name] = resized(constant(values[feature.name]), (size[0], size[1])).numpy()
    return replace(item, values=values)


def _split_items(version: Version, name: str | None, trained: Manifest) -> Iterator[Item]:
    manifest = version.manifest
    name = find_split(version, name or ("test" if "test" in manifest.splits else None))
    for wanted in trained.schema.inputs:
        if _form(wanted) not in map(_form, manifest.schema.inputs):
            raise DataError(
                f"The model takes {wanted.name!r} as {wanted.dtype} of shape {wanted.shape}, which "
                f"{version.folder} does not hold. Build it like the training set."
            )
    if _treatment(manifest) != _treatment(trained):
        note(f"warning: the images of {version.folder} were resized unlike the training set's.")
    if _step_code(manifest) != _step_code(trained):
        note(f"warning: {version.folder} was built with other steps than the training set.")
    check_shards(version, manifest.splits[name])
    groups = streams_of(version, manifest.splits[name])
    tables = (read_table(version, shards[0].index, ["id"]) for shards in groups)
    ids = chain.from_iterable(table["id"].to_pylist() for table in tables)
    return (
        Item(key, {each.name: _array(example[each.name]) for each in trained.schema.inputs})
        for key, example in zip(ids, Records(version, name), strict=True)
    )


def _form(feature: Feature) -> tuple[object, ...]:
    return feature.name, feature.dtype, feature.shape, feature.scale


def _treatment(manifest: Manifest) -> list[object]:
    options = manifest.detected.get("image") or {}
    return [options.get(name) for name in ("size", "fit", "filter")]


def _step_code(manifest: Manifest) -> list[str]:
    return [identity for _, identity in manifest.detected.get("steps", {}).get("functions", ())]


def _array(value: Any) -> NDArray[Any]:
    return np.asarray(value, object if isinstance(value, bytes) else None)


def _are_images(files: Selection, manifest: Manifest) -> bool:
    if manifest.detected["source"] in ("images", "webdataset"):
        return True
    some = [entry.name for entry in islice(files.entries(), 100) if not entry.problem]
    return 2 * sum(_is_image(files, name) for name in some) > len(some)


def _is_image(files: Selection, name: str) -> bool:
    if os.path.splitext(name)[1].lower() in EXTENSIONS:
        return True
    return sniff(storage.read(files.path(name), 0, HEAD_BYTES)) is not None


def _image_items(
    path: str, files: Selection, manifest: Manifest, steps: ServedSteps | None
) -> Iterator[Item]:
    """A file, or in name order those of a folder or glob that a build would take."""
    inputs = (Schema(steps.stepper.layout.features) if steps else manifest.schema).inputs
    feature, *others = inputs
    if others or not (steps.stepper.layout.files if steps else is_photo(feature)):
        wanted = ", ".join(each.name for each in inputs[:8])
        raise DataError(
            f"{path} holds images, and the model takes {wanted}{', ...' * (len(others) > 7)}. "
            "Give a table or arrays like those it was trained on."
        )
    if files.kind == "file":
        named = [(path, files.path(files.pattern))]
    else:
        root, folder = Root(files), _as_typed(files.folder, path)
        found = sorted(entries(root, Setting((root,), Recipe())))
        names = [each.name for each in found if not each.problem and _is_image(files, each.name)]
        if not names:
            raise DataError(f"{path} holds no images. Check the path, and that it is mounted.")
        if ignored := len(found) - len(names):
            note(f"{path}: ignored {ignored:,} that are hidden or are not images.")
        named = [(f"{folder}/{name}".removeprefix("./"), files.path(name)) for name in names]
    if steps:
        keys = ((printable(key), file) for key, file in named)
        examples = (_with_file(Example(0, key), file, steps) for key, file in keys)
        return (item for each in examples for item in _stepped([each], steps, manifest))
    as_files = _as_from_files(manifest, feature)
    return (_with_picture(Item(printable(key)), file, as_files, feature) for key, file in named)


def _with_file(example: Example, path: str, steps: ServedSteps) -> Example:
    with rejecting(example):
        example.row |= {steps.stepper.layout.files[0]: read_input(path), "source_id": example.name}
    return example


def _stepped(examples: list[Example], steps: ServedSteps, manifest: Manifest) -> Iterator[Item]:
    for each in steps.run(examples):
        if not each.is_alive:
            yield Item(each.name, {}, str(each.reject) if each.reject else None, each.filtered_by)
            continue
        try:
            yield Item(
                each.name, {f.name: steps.value(f, each.row) for f in manifest.schema.inputs}
            )
        except DataError as error:
            yield Item(each.name, error=str(error))


def _as_typed(folder: str, path: str) -> str:
    return folder if storage.is_remote(path) or os.path.isabs(path) else os.path.relpath(folder)


def _with_picture(item: Item, path: str, manifest: Manifest, feature: Feature) -> Item:
    try:
        pixels = preprocess(manifest, read_input(path))
    except DataError as error:
        return Item(item.id, error=str(error))
    flat = len(feature.shape) < pixels.ndim
    return Item(item.id, item.values | {feature.name: pixels[..., 0] if flat else pixels})


def _as_from_files(manifest: Manifest, feature: Feature) -> Manifest:
    """A model trained on arrays of pixels takes files too, brought to those arrays' shape."""
    if manifest.detected.get("image") and feature.name == "image":
        return manifest
    height, width, channels = (*feature.shape, 1)[:3]
    size = (height, width) if height and width else None
    plain = {"size": size, "channels": channels, "encoding": "raw"}
    options = manifest.detected.get("pictures", {}).get(feature.name, plain)
    if feature.dtype != "uint8" and options is plain:
        raise DataError(
            f"The model was trained on arrays of {feature.dtype}, and nothing says how an image "
            "file's pixels map to those. Give it such arrays."
        )
    schema = Schema((replace(feature, image=True, encoding=options["encoding"]),))
    detected = {"image": options, "drops_fourth_band": drops_fourth_band(manifest)}
    return replace(manifest, schema=schema, detected=detected)


def _source_items(path: str, manifest: Manifest, steps: ServedSteps | None) -> Iterator[Item]:
    """A table or arrays, read by the build's own source with the types that it found then."""
    declared: dict[str, Any] = manifest.recipe | {"source": storage.absolute(path), "add_split": {}}
    source = open_source(Recipe(**declared), previous=manifest.detected, predicting=True)
    layout, chunks = _surveyed(source)
    blocks = [block for chunk in chunks for block in source.read(chunk, layout)]
    rows = References.concat([block.filter(~flags(block.ignored)) for block in blocks])
    # A listing has no order, so the rows are put in that of their files and lines.
    rows = rows.take(rows.order_by("file", "row"))
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows.slice(start, start + _BLOCK_ROWS)
        if steps:
            converter = Converter(source, layout, steps.stepper.images, steps.stepper)
            yield from _stepped_block(block, converter, steps, manifest)
        else:
            yield from _block_items(block, source, layout, manifest)


def _surveyed(source: Source) -> tuple[Layout, list[Chunk]]:
    surveys = [source.survey(chunk) for start in source.starts() for chunk in source.chunks(start)]
    if not surveys:
        raise DataError(f"{source.recipe.source} is empty. Check the path, and that it is mounted.")
    layout = source.resolve(reduce(source.merge, (survey.evidence for survey in surveys)))
    return layout, [survey.chunk for survey in surveys]


def _rows(block: References) -> list[dict[str, Any]]:
    names = ["id", "file", "row", "reason", "detail"]
    return list(block.select(names).table.to_pylist())


def _stepped_block(
    block: References, converter: Converter, steps: ServedSteps, manifest: Manifest
) -> Iterator[Item]:
    good = block.filter(~is_set(block.reason)).contiguous()
    values = iter(converter.rows(good) if len(good) else ())
    files = _files_of(good, converter.source, converter.layout)
    ids = [f.name for f in steps.stepper.layout.features if (f.role, f.dtype) == ("id", "string")]
    examples = []
    for position, row in enumerate(_rows(block)):
        example = Example(position, row["id"] or f"{row['file']}:{row['row']}")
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
            yield from _stepped([example], steps, manifest)
    yield from _stepped(examples, steps, manifest)


def _block_items(
    block: References, source: Source, layout: Layout, manifest: Manifest
) -> Iterator[Item]:
    good = block.filter(~is_set(block.reason)).contiguous()
    columns = source.load(good, layout) if len(good) else {}
    inputs = [feature for feature in manifest.schema.inputs if feature.name in columns]
    arrays = {each.name: iter(_stored(each, columns[each.name], manifest)) for each in inputs}
    images = [feature for feature in manifest.schema.inputs if feature.name in layout.files]
    files = _files_of(good, source, layout)
    for row in _rows(block):
        name = row["id"] or f"{row['file']}:{row['row']}"
        if row["reason"]:
            yield Item(name, error=f"{row['reason']}: {row['detail']}")
            continue
        item = Item(name, {key: next(values) for key, values in arrays.items()})
        if images:
            try:
                data = _data(next(files))
                for each in images:
                    pixels = preprocess(_as_from_files(manifest, each), data[each.name])
                    item.values[each.name] = pixels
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
