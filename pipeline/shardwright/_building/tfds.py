"""A TFDS folder in place of a dataset, for `train` and `report`, which build it first."""

from shardwright_transforms import _storage as storage
from shardwright_transforms._versions import is_ours

from .._console.terminal import note
from .._running.tensorflow_import import in_command

_DEPTH = 2  # NAME/CONFIG/VERSION


def built_if_tfds(path: str, dataset: str) -> str:
    """`path`, or if that is a TFDS folder, `dataset` once it has been built from it."""
    if not is_tfds(path):
        return path
    from .api import build

    note(f"{path} is a TFDS folder. Building it into {dataset}.")
    for warning in build(path, dataset, progress=in_command()).warnings:
        note(f"warning: {warning}")
    return dataset


def is_tfds(path: str) -> bool:
    return storage.is_dir(path) and not is_ours(path) and _has_info(path, _DEPTH)


def _has_info(folder: str, depth: int) -> bool:
    if storage.stat(storage.join(folder, "dataset_info.json")):
        return not is_ours(folder)
    inside = (storage.join(folder, name) for name, is_dir in storage.children(folder) if is_dir)
    return depth > 0 and any(_has_info(each, depth - 1) for each in inside)
