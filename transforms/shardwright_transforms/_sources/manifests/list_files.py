"""Text files such as `train.txt` that list the images of the folder they are in."""

import re
from contextlib import suppress

from ..._errors import ShardwrightError
from ..._model.observations import names_no_class
from ..._model.source import Setting
from ..listing import Glimpse
from ..tables.files import is_image, may_be_list, split_in
from .recognising import has_class_folders, recognise
from .source import Manifest

_TWO_SPLITS = re.compile(r"train[\W_]?val", re.IGNORECASE)
_MAX_LISTS = 24


def from_lists(setting: Setting, seen: Glimpse, tables: list[str], sure: bool) -> Manifest | None:
    """Read the folder through its list files, or return None.

    A table that lists the images wins over list files, and so do class folders that label every
    image. `sure` says that the recipe or the previous version calls for a manifest.
    """
    recipe, previous = setting.recipe, setting.previous
    by_folders = recipe.unlabelled or recipe.label_pattern or recipe.label_value is not None
    if previous:
        wanted = previous.get("image_folders", {}).get("lists")
    else:
        wanted = sure or not (by_folders or recipe.group_by)
    if not wanted or setting.predicting or setting.roots[0].files.kind != "folder":
        return None
    names = sorted(filter(may_be_list, (*seen.top_files, *seen.deeper_files)), key=_shallow_first)
    names = names[:_MAX_LISTS]
    if not sure and has_class_folders(seen) and not _label_a_flat_split(names, seen):
        return None
    source = _read_lists(setting, names)
    if source and tables and not previous:
        with suppress(ShardwrightError):
            return recognise(setting, seen, tables, sure) or source
    return source


def _read_lists(setting: Setting, names: list[str]) -> Manifest | None:
    """The folder as a manifest, if some of the files list its images with their labels."""
    probe = Manifest(setting, names)
    found = {name: each for name in names if (each := _examine(probe, name))}
    by_split = {n: each for n, each in found.items() if split_in(n) and not _TWO_SPLITS.search(n)}
    if "train" in map(split_in, by_split):
        found = by_split
    labelled = [name for name, (_, _, has_labels) in found.items() if has_labels]
    if not any(split_in(name) in (None, "train") for name in labelled):
        return None
    source = Manifest(setting, list(found))
    source.list_folders = {name: folder for name, (folder, _, _) in found.items()}
    first = min(labelled, key=lambda name: split_in(name) not in (None, "train"))
    source.settle({name: found[name][1] for name in (first, *found)})
    return source


def _label_a_flat_split(names: list[str], seen: Glimpse) -> bool:
    """Whether a held-out split has no class folders, and both it and train have a list file."""
    folders = {name.rpartition("/")[0] for name in seen.deeper_files if is_image(name)}
    flat = {split_in(f) for f in folders if names_no_class(f.rpartition("/")[2])}
    listed = set(map(split_in, names))
    return "train" in listed and bool(flat & listed - {"train", None})


def _examine(probe: Manifest, name: str) -> tuple[str, str, bool] | None:
    """Return the folder that a list's paths start from, their column, and whether it has labels."""
    try:
        rows = probe.sample(0, name)
    except ShardwrightError:
        return None
    column = next(iter(rows.cells), None)
    cells = probe.cells_of(rows, column) if column else []
    if not column or 2 * sum(map(is_image, cells)) <= len(cells):
        return None
    parts = name.split("/")[:-1]
    for depth in range(len(parts), -1, -1):  # `meta/train.txt` may list `images/1.jpg`
        probe.list_folders[name] = "/".join(parts[:depth])
        if probe.hits(0, name, cells, bare=False):
            break
    else:
        # Keep a held-out list whose images are all missing, so that they show up as rejects.
        if split_in(name) in (None, "train"):
            return None
    return probe.list_folders[name], column, len(rows.cells) > 1


def _shallow_first(path: str) -> tuple[int, str]:
    return path.count("/"), path
