"""A TFDS folder in place of a dataset, for the commands that build it first."""

from shardwright_transforms import _storage as storage
from shardwright_transforms._versions import is_ours

from .._console.terminal import note

_DEPTH = 2  # NAME/CONFIG/VERSION


def built_if_tfds(path: str, dataset: str) -> str:
    """`path`, or if that is a TFDS folder, `dataset` once it has been built from it."""
    folder = storage.absolute(path)
    if not storage.is_dir(folder) or is_ours(folder) or not _is_tfds(folder, _DEPTH):
        return path
    from .._building.api import build

    note(f"{path} is a TFDS folder. Building it into {dataset}.")
    for warning in build(folder, dataset, progress=True).warnings:
        note(f"warning: {warning}")
    return dataset


def _is_tfds(folder: str, depth: int) -> bool:
    if storage.stat(storage.join(folder, "dataset_info.json")):
        return not is_ours(folder)
    inside = (storage.join(folder, name) for name, is_dir in storage.children(folder) if is_dir)
    return depth > 0 and any(_is_tfds(each, depth - 1) for each in inside)
