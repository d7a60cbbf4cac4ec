"""TFRecord files as a source: our own datasets, TFDS folders and anybody's `Example`s.

    shards -> records -> what they hold -> layout -> references that carry the records

Every build asks `detect`, so the modules that read records are imported only when there are some.
"""

from ... import _storage as storage
from ..._foreign.finding import sniff_records
from ..._model.recipe import Recipe
from ..._model.source import Root, Setting, Source
from ..._storage.patterns import Selection
from ..._versions import is_ours
from ..arrays.naming import is_array_file
from ..listing import Glimpse
from ..tables.files import ending, format_of, is_image

_SNIFFED = 8
_NOTES = (".json", ".txt", ".md", ".pbtxt", ".idx")


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    origin = setting.predicting and (setting.previous or {}).get("origin")
    if origin and not _are_records(setting, seen):
        from .. import open_source

        recipe = Recipe(**origin["recipe"], source=setting.recipe.source)
        return open_source(recipe, previous=origin, predicting=True)
    if not (setting.recipe.source_type or setting.previous or _are_records(setting, seen)):
        return None
    from .source import Records

    return Records(setting)


def our_datasets(files: Selection, setting: Setting) -> dict[str, str]:
    """By relative name: the dataset that a root is, or else those that it holds or matches."""
    if files.kind == "folder" and is_ours(files.folder):
        return {"": files.folder}
    if files.kind == "file" or "/" in files.pattern:
        return {}
    names = sorted(name for name, is_dir in storage.children(files.folder) if is_dir)
    paths = {name: files.path(name) for name in names if files.names(name)}
    return {n: path for n, path in paths.items() if path != setting.dataset and is_ours(path)}


def _are_records(setting: Setting, seen: Glimpse) -> bool:
    """Records beside tables, arrays or many images are taken for a copy of those."""
    root: Root = setting.roots[0]
    if root.files.kind == "folder" and is_ours(root.files.folder):
        return True
    names = [n for n in (*seen.top_files, *seen.deeper_files) if "submission" not in n.lower()]
    # A local listing passes over our datasets, and a store's does not.
    if not names or any(name.endswith("/manifest.json") for name in names):
        ours = our_datasets(root.files, setting)
        names = [name for name in names if name.partition("/")[0] not in ours]
        if ours and all(ending(name) in _NOTES for name in names):
            return True
    if any(format_of(name) or is_array_file(name) for name in names):
        return False
    others = [name for name in names if not is_image(name) and ending(name) not in _NOTES]
    if len(others) <= sum(map(is_image, names)):
        return False
    others.sort(key=lambda name: "rec" not in name.lower())
    try:
        return any(sniff_records(root.files.path(name))[1] for name in others[:_SNIFFED])
    except PermissionError:
        return False
