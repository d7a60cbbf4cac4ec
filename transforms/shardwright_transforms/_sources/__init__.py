"""Kinds of raw data. Each is a module with `detect(setting, glimpse) -> Source | None`.

`detect` must return a source, or raise, when the recipe's `source_type` names its kind.
"""

from dataclasses import replace
from importlib import import_module
from typing import Any

from .._errors import DataError
from .._model.recipe import Recipe
from .._model.source import Root, Setting, Source
from . import webdataset
from .archives import Mounter
from .listing import glimpse
from .masks import with_mask_column

# In the order they are asked. Images come last and take whatever is left.
_MODULES = {
    "records": "records",
    "cifar": "cifar",
    "idx": "idx",
    "arrays": "arrays",
    "boxes": "boxes",
    "parquet": "tables.described",
    "manifest": "manifests",
    "table": "tables",
    "masks": "masks",
    "images": "images",
}


def open_source(
    recipe: Recipe,
    *,
    dataset: str | None = None,
    previous: dict[str, Any] | None = None,
    predicting: bool = False,
    working_folder: str | None = None,
    scratch: str | None = None,
) -> Source:
    """The source that a recipe names. `previous` is the `detected` of an earlier manifest."""
    assert recipe.source is not None
    moved = " If it has moved, refresh with --source PATH." if previous and dataset else ""
    layout = previous and previous["layout"]
    setting = Setting((), recipe, dataset, layout, predicting, working_folder, scratch)
    mounter = Mounter(setting)
    added = [_root(mounter, path, split, "") for split, path in recipe.add_split.items()]
    roots = (_root(mounter, recipe.source, None, moved), *added)
    kind = recipe.source_type or (previous and previous["source"])
    kind = kind or (recipe.annotations and "boxes")
    kind = "table" if kind == "rows" else kind  # a file that stands in for rows is a table
    if kind in (None, "webdataset") and (shards := webdataset.detect(mounter.with_roots(roots))):
        return shards
    masks = recipe.masks and not predicting and mounter.select(recipe.masks)
    if masks is None and recipe.masks:
        raise DataError(f"--masks {recipe.masks} does not exist. Check the path.")
    masks = mounter.unpacked(masks) if masks else None
    setting = replace(mounter.applied(roots), masks=masks)
    seen = glimpse(setting.roots[0], setting)
    for name in [kind] if kind else _MODULES:
        source: Source | None = import_module(f".{_MODULES[name]}", __name__).detect(setting, seen)
        if source := source and with_mask_column(source):
            return source
    raise DataError(
        f"{recipe.source} no longer holds a source of type {kind!r}. Check that it is mounted, "
        "or build into a new dataset."
    )


def _root(mounter: Mounter, path: str, split: str | None, hint: str) -> Root:
    files = mounter.select(path)
    if files is None:
        what = f"The source of --add-split {split}" if split else "The source"
        raise DataError(
            f"{what}, {path}, does not exist. Check the path, and that it is mounted.{hint}"
        )
    return Root(files, split)
