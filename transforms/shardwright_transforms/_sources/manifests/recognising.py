"""Whether a table lists images, judged from its first rows and the files near it."""

import re

from ..._errors import DataError, ShardwrightError
from ..._model.observations import mentions_masks
from ..._model.source import Setting
from ..._model.wording import some
from ..listing import Glimpse
from ..masks import asks_for_masks, may_guess
from ..tables.files import asks_for_table, has_images, is_image, is_workbook, split_in
from ..tables.names import LABEL_NAMES, fold, require
from ..tables.rows import Rows
from .source import Manifest

_ID_NAME = re.compile(r"id|image|img|file|path|name|photo|pic")
_MANIFEST_NAME = re.compile(r"label|manifest|metadata|annotation|train|truth", re.IGNORECASE)
_MAX_TABLES = 12
_MAX_COLUMNS = 50
_FEW_COLUMNS = 4


def recognise(setting: Setting, seen: Glimpse, tables: list[str], sure: bool) -> Manifest | None:
    recipe, folder = setting.recipe, setting.roots[0].files.kind == "folder"
    source = Manifest(setting, tables)
    # Among class folders, a table counts as a manifest only on stronger evidence.
    stray = folder and not sure and not asks_for_table(recipe) and has_class_folders(seen)
    shallow = min(name.count("/") for name in tables)
    listing: dict[str, str] = {}
    unfound = None
    for name in sorted(tables, key=lambda n: (split_in(n) not in (None, "train"), n))[:_MAX_TABLES]:
        if "submission" in name.lower() and len(tables) > 1:
            continue
        if stray and (name.count("/") > min(shallow, 1) or not _MANIFEST_NAME.search(name)):
            continue
        try:
            rows = source.sample(0, name)
        except ShardwrightError:
            if stray and is_workbook(name):
                continue
            if sure or not (folder and has_images(seen)) or _MANIFEST_NAME.search(name):
                raise
            continue
        if stray and not any(fold(column) in LABEL_NAMES for column in rows.cells):
            continue
        column, found = _image_column(source, name, rows, sure)
        if (
            stray
            and column
            and not any("/" in c or "\\" in c for c in source.cells_of(rows, column))
        ):
            continue
        if column and (found or sure):
            listing[name] = column
            if not folder:
                break
        elif column and not stray and len(rows.cells) <= _FEW_COLUMNS:
            unfound = name, column, source.cells_of(rows, column)[0]
        elif sure and len(tables) == 1:
            if not len(rows):
                raise DataError(f"{recipe.source} has no rows of data. Check the export.")
            raise DataError(
                f"No column of {name} names an image under {source.base_of(0, name)}. Check "
                f"--image-root, or name one of {some(list(rows.cells), 12)} with --image-column."
            )
    if listing:
        source.settle(listing)
        return source
    if unfound and not (folder and has_images(seen) and not _MANIFEST_NAME.search(unfound[0])):
        name, column, cell = unfound
        raise DataError(
            f"The column {column!r} of {name} lists images such as {cell!r}, but they are not "
            f"under {source.base_of(0, name)}. Name their folder with --image-root, or store the "
            "table as it is with --source-type table."
        )
    if sure:
        raise DataError(
            f"No table in {recipe.source} lists images that exist. Check the export, "
            "--image-column and --image-root."
        )
    return None


def _image_column(source: Manifest, name: str, rows: Rows, sure: bool) -> tuple[str | None, bool]:
    """The column with paths, if any, and whether their files are there."""
    recipe, previous = source.recipe, source.setting.previous
    wanted = previous["roles"]["image"] if previous and "roles" in previous else recipe.image_column
    if wanted and len(rows):
        try:
            return require(wanted, rows.cells, "--image-column"), True
        except ShardwrightError as error:
            if source.setting.roots[0].files.kind == "folder":
                return None, False
            if previous:
                raise DataError(f"{name} has no column {wanted!r} any more. Restore it.") from None
            raise error from None
    named = None
    candidates = [column for column in rows.cells if column != recipe.label_column][:_MAX_COLUMNS]
    samples = {column: source.cells_of(rows, column) for column in candidates}
    paths = [c for c, cells in samples.items() if 2 * sum(map(is_image, cells)) > len(cells)]
    if may_guess(recipe) or asks_for_masks(recipe):
        paths.sort(key=mentions_masks)  # the masks' column may come first
    ids = [c for n, c in enumerate(candidates) if not n or sure or _ID_NAME.search(fold(c))]
    for column in dict.fromkeys([*paths, *ids]):
        cells = samples[column]
        if column in paths:
            named = named or column
        elif not cells or 2 * len(set(cells)) <= len(cells):
            continue
        hits = source.hits(0, name, cells, bare=column not in paths and not sure)
        if hits and (column in paths or 2 * hits > len(cells)):
            return column, True
    return named, False


def has_class_folders(seen: Glimpse) -> bool:
    siblings: dict[str, set[str]] = {}
    for path in filter(is_image, seen.deeper_files):
        parent, _, folder = path.rpartition("/")[0].rpartition("/")
        if not split_in(folder):
            siblings.setdefault(parent, set()).add(folder)
    return any(len(folders) > 1 for folders in siblings.values())
