"""Recognising NumPy arrays."""

import os

from ..._images import EXTENSIONS
from ..._model.source import Setting, Source
from ..listing import Glimpse
from .naming import is_array_file, looks_per_file

_RIVALS = EXTENSIONS | {".csv", ".tsv", ".parquet", ".jsonl"}


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    names = [*seen.top_files, *seen.deeper_files]
    arrays = [name for name in names if is_array_file(name)]
    recipe, before = setting.recipe, setting.previous or {}
    if not (recipe.source_type or "per_file" in before or _is_ours(setting, names, arrays)):
        return None
    if _is_per_file(setting, arrays):
        from .per_file import ArrayFiles

        return ArrayFiles(setting)
    from .stacked import StackedArrays

    return StackedArrays(setting)


def _is_per_file(setting: Setting, arrays: list[str]) -> bool:
    before = setting.previous or {}
    # In a prediction, one file may hold many examples even if training had one for each.
    if setting.predicting:
        alike = before["per_file"] and len(before["inputs"]) == 1 and len(arrays) > 1
        return bool(alike) or looks_per_file(arrays)
    if setting.recipe.per_file is not None:
        return setting.recipe.per_file
    return bool(before["per_file"]) if "per_file" in before else looks_per_file(arrays)


def _is_ours(setting: Setting, names: list[str], arrays: list[str]) -> bool:
    """Whether to read the source as arrays: they must outnumber its images and tables."""
    rivals = sum(os.path.splitext(n.lower().removesuffix(".gz"))[1] in _RIVALS for n in names)
    files = setting.roots[0].files
    if files.kind == "file" and not arrays and not rivals:
        from .files import is_numpy

        return is_numpy(files.path(files.pattern))
    return len(arrays) > rivals
