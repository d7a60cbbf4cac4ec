"""Recognising idx files, the format of MNIST and its relatives."""

import re

from ..._model.source import Setting, Source
from ..arrays import detect as detect_arrays
from ..arrays.naming import is_array_file
from ..listing import Glimpse

_ENDING = re.compile(r"[-._](idx[0-9]*([-._][a-z]+)??|ubyte)(\.gz)?$", re.IGNORECASE)
_TYPES = ("ubyte", "byte", "short", "int", "float", "double")


def idx_stem(name: str) -> str | None:
    """`train-images` for `train-images-idx3-ubyte.gz`. None unless it is named like an idx file."""
    file = name.rpartition("/")[2]
    ending = _ENDING.search(file)
    if not ending or (ending[2] or "-ubyte")[1:].lower() not in _TYPES:
        return None
    return file[: ending.start()]


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    names = [*seen.top_files, *seen.deeper_files]
    if setting.predicting and setting.previous and any(map(is_array_file, names)):
        return detect_arrays(setting, seen)
    found = [name for name in names if idx_stem(name) is not None]
    # Other programs call their own indexes .idx, so a bare ending is not enough.
    if setting.recipe.source_type or setting.previous or _are_idx(setting, found, len(names)):
        from .source import IdxFiles

        return IdxFiles(setting)
    return None


def _are_idx(setting: Setting, found: list[str], files: int) -> bool:
    if not found or files > 20 * len(found):
        return False
    from .header import is_idx

    return not found[0].lower().endswith(".idx") or is_idx(setting.roots[0].files.path(found[0]))
