"""Recognising NumPy arrays."""

import os

from ..._images import EXTENSIONS
from ..base import Setting, Source
from ..listing import Glimpse
from .naming import is_array_file, looks_per_file

_RIVALS = EXTENSIONS | {".csv", ".tsv", ".parquet", ".jsonl"}


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    names = [*seen.top_files, *seen.deeper_files]
    arrays = [name for name in names if is_array_file(name)]
    recipe, before = setting.recipe, setting.previous or {}
    if not (recipe.source_type or "per_file" in before or _is_ours(setting, names, arrays)):
        return None
    per_file = recipe.per_file
    if per_file is None or setting.predicting:
        refreshing = before and not setting.predicting
        per_file = before["per_file"] if refreshing else looks_per_file(arrays)
    if per_file:
        from .per_file import ArrayFiles

        return ArrayFiles(setting)
    from .stacked import StackedArrays

    return StackedArrays(setting)


def _is_ours(setting: Setting, names: list[str], arrays: list[str]) -> bool:
    """A few arrays among images or tables are by-products of those."""
    rivals = sum(os.path.splitext(n.lower().removesuffix(".gz"))[1] in _RIVALS for n in names)
    files = setting.roots[0].files
    if files.kind == "file" and not arrays and not rivals:
        from .files import is_numpy

        return is_numpy(files.path(files.pattern))
    return len(arrays) > rivals
