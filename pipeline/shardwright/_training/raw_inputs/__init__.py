"""What `predict` is given, as the values that a build would have stored for it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.source import Setting
from shardwright_transforms._sources.archives import Mounter
from shardwright_transforms._steps.serving import ServedSteps
from shardwright_transforms._versions import is_ours, locate

from ..._console.terminal import note
from ..._reading.dataset import Steps
from ..._reading.pixels import resized
from ..._reading.serving import served_steps
from ..._running.tensorflow_import import import_tensorflow
from ..kinds import is_photo
from ..run_folder import Record
from .given import Given, is_path, listed
from .images import Images, are_images, file_items
from .in_memory import InMemory
from .items import Item
from .sources import source_items
from .splits import split_items

__all__ = ["Given", "Item", "is_path", "items_of", "listed"]


def items_of(
    inputs: Sequence[Given],
    record: Record,
    split: str | None,
    given: Steps | None = None,
    *run: str,
    gap_words: Mapping[str, str] | None = None,
) -> Iterator[Item]:
    """In the order given. Every path is looked up before the first is read.

    `given` replaces the dataset's steps. Those are never imported from the folder `run`.
    `gap_words` are what NaN stands for in some columns of a DataFrame.
    """
    manifest, steps = record.manifest, None
    # A dataset has had its steps.
    if not all(is_path(value) and is_ours(storage.absolute(value)) for _, value in inputs):
        steps = served_steps(manifest, given, record.dataset, *run)
    if steps and steps.warning:
        note(f"warning: {steps.warning}")
    streams = []
    for are_paths, group in groupby(inputs, lambda each: is_path(each.value)):
        if are_paths:
            streams += [_open(os.fspath(path), manifest, split, steps) for _, path in group]
        elif split is not None:
            raise UsageError("split= is for a dataset, and not for values in memory. Leave it out.")
        else:
            streams.append(InMemory(manifest, steps, gap_words or {}).items(list(group)))
    size = record.settings["size"]
    return (_sized(item, manifest, size) if size else item for item in chain(*streams))


def _open(
    path: str, manifest: Manifest, split: str | None, steps: ServedSteps | None
) -> Iterator[Item]:
    place = storage.absolute(path)
    if is_ours(place):
        return split_items(locate(place), split, manifest)
    mounter = Mounter(Setting((), Recipe()))
    files = mounter.select(place)
    if files is None:
        raise DataError(f"{path} does not exist. Check the path, and that it is mounted.")
    if split is not None:
        raise UsageError(f"--split is for a dataset, and {path} is not one. Leave it out.")
    files = mounter.unpacked(files)
    if are_images(files, manifest):
        return file_items(path, files, Images(manifest, steps))
    # With the folder that stands for them, archives are not listed a second time.
    return source_items(files.folder if files.kind == "folder" else path, manifest, steps)


def _sized(item: Item, manifest: Manifest, size: Sequence[int]) -> Item:
    """As `load(size=...)` resized the images that the model was trained on."""
    constant, values = import_tensorflow().constant, dict(item.values)
    for feature in filter(is_photo, manifest.schema.inputs if values else ()):
        values[feature.name] = resized(constant(values[feature.name]), (size[0], size[1])).numpy()
    return replace(item, values=values)
