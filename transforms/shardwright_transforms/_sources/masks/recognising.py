"""Whether a source's files are images and their masks."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from ... import _storage as storage
from ..._errors import DataError
from ..._model.observations import mentions_masks
from ..._model.source import Root, Setting, Source
from ..listing import clutter, entries
from ..tables.files import is_image
from ..tables.names import LABEL_NAMES, fold
from .discovering import discover
from .folders import PairedFiles
from .naming import Naming
from .rules import File, Rule

_MAX_FOLDERS = 96
_SUBFOLDERS = 8
_MANY_CLASSES = 8
# Names are listed in no order, so two folders' samples share some only if both are large.
_WIDE_LOOK, _NARROW_LOOK, _MAX_NAMES = 4000, 100, 16_000


def recognise(setting: Setting, is_asked: bool) -> PairedFiles | None:
    recipe, naming = setting.recipe, Naming.of(setting)
    earlier = [Rule.from_json(each) for each in (setting.previous or {}).get("rules", ())]
    files = {}
    for root in naming.roots:
        for name in _sample(root, setting):
            file = naming.file(root, name)
            if not naming.is_listed_twice(root, file):
                files[file.name] = file
    found = discover(sorted(files.values()), naming.path, earlier, is_asked)
    folders = {folder for rule in found.rules for folder in rule.mask.folders}
    if found.rules and (is_asked or folders.isdisjoint(recipe.classes or ())):
        return PairedFiles(setting, naming, found)
    if is_asked:
        raise DataError(_why_not(list(files.values()), setting))
    return None


def instead_of_manifest(manifest: Source) -> PairedFiles | None:
    """Mask files come before a table that has the same masks in another form, and no label."""
    from ..manifests.source import Manifest

    assert isinstance(manifest, Manifest)
    columns = manifest.first_rows()[1].cells
    is_about_masks = any(map(mentions_masks, columns))
    has_label = any(fold(name) in LABEL_NAMES for name in columns)
    return recognise(manifest.setting, False) if is_about_masks and not has_label else None


def _sample(root: Root, setting: Setting) -> Iterator[str]:
    """The names of some image files, from all kinds of folders."""
    if root.files.kind != "folder":
        found = (entry.name for entry in entries(root, setting) if not entry.problem)
        yield from islice(filter(is_image, found), _MAX_NAMES)
        return
    pending, count = deque([("", _WIDE_LOOK)]), 0
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        folder, limit = pending.popleft()
        limit = limit if count < _MAX_NAMES else _NARROW_LOOK
        children = sorted(islice(storage.children(root.files.path(folder)), limit))
        names = [n for n, is_dir in children if not is_dir and is_image(n) and not clutter(n)]
        count += len(names)
        yield from (folder + name for name in names)
        inside = [n for n, is_dir in children if is_dir and not clutter(n, folder=True)]
        inside = [name for name in inside if root.files.path(folder + name) != setting.dataset]
        named = list(filter(mentions_masks, inside))[:_SUBFOLDERS]
        is_wide = bool(named) or len(inside) <= _MANY_CLASSES or mentions_masks(folder)
        for name in dict.fromkeys([*named, *inside[: _SUBFOLDERS * (1 + bool(named))]]):
            pending.append((f"{folder}{name}/", _WIDE_LOOK if is_wide else _NARROW_LOOK))


def _why_not(files: list[File], setting: Setting) -> str:
    recipe = setting.recipe
    table = "or give as SOURCE a CSV file with the columns image and mask"
    if not recipe.masks:
        return f"No masks were found in {recipe.source}. Name their folder with --masks, {table}."
    masks, images = ([f.name for f in files if f.is_mask == side] for side in (True, False))
    if not (masks and images):
        return (
            f"{recipe.source} holds no images beside the masks. Check SOURCE and --masks."
            if masks
            else f"--masks {recipe.masks} holds no image files. Check the path."
        )
    return (
        f"No mask is named like an image: the masks are like {min(masks)}, and the images like "
        f"{min(images)}. Give each mask the name of its image, with any suffix, {table}."
    )
