"""Finding image files and reading them."""

import os
from collections.abc import Iterator

from ... import _storage as storage
from ..._errors import BadInput, DataError, UsageError
from ..._images import EXTENSIONS
from ..._model.recipe import Recipe
from ..._sources.image_files import read_input
from ..._sources.image_layout import FolderLayout, Tree, lay_out, place_of
from ..._sources.listing import clutter, printable
from . import Reject, Row

_DEFAULTS = Recipe()


def list_images(folder: str | os.PathLike[str]) -> Iterator[Row | Reject]:
    """A row of `source_id`, `path` and `label` for each image file under a folder, in any order.

    The label is the name of the top subfolder, or None for a file outside any. Under folders such
    as `train/` and `test/`, rows have a `split`, and the labels that a build finds there.
    Everything else in the folder gives a `Reject`.
    """
    root = storage.absolute(folder)
    if not storage.is_dir(root):
        raise DataError(f"{root} is not a folder. Give the one that holds the class folders.")
    where = _layout_of(root)
    for name in _names_under(root):
        if isinstance(name, Reject):
            yield name
            continue
        row = {"source_id": name, "path": storage.join(root, name)}
        if where.is_split:
            label, split, reason, detail = place_of(name, where, _DEFAULTS)
            yield (
                row | {"label": label, "split": split}
                if split
                else Reject(name, str(reason), str(detail))
            )
        else:
            top, nested, _ = name.partition("/")
            yield row | {"label": top if nested else None}


def _names_under(root: str) -> Iterator[str | Reject]:
    for entry in storage.walk(root, lambda name: clutter(storage.basename(name), folder=True)):
        name = printable(entry.name)
        if problem := entry.problem or clutter(storage.basename(name)):
            yield Reject(name, "ignored", problem)
        elif os.path.splitext(name)[1].lower() not in EXTENSIONS:
            yield Reject(name, "ignored", "its name does not end like an image's")
        elif name != entry.name:
            yield Reject(name, "bad-name", "the name is not valid UTF-8; rename the file")
        else:
            yield name


def _layout_of(root: str) -> FolderLayout:
    tree = Tree()
    for name in _names_under(root):
        if isinstance(name, str):
            tree.add(name, _DEFAULTS)
    if not tree.images:
        raise DataError(f"{root} holds no image files. Check the path, and unpack any archive.")
    try:
        return lay_out(tree, _DEFAULTS, False, set(), None)
    except DataError:
        raise DataError(
            f"Only some folders in {root} are named like splits, so they could be splits or "
            "classes. List each split's folder by itself, or move the others away."
        ) from None


def read_images(rows: list[Row]) -> Iterator[Row | Reject]:
    """Each row with its file's bytes as `image`, in place of `path`."""

    def read(row: Row) -> Row | Reject:
        rest = {key: value for key, value in row.items() if key != "path"}
        try:
            return rest | {"image": read_input(storage.absolute(row["path"]))}
        except BadInput as error:
            return rejected(row, error)

    for row in rows:
        if not isinstance(row.get("path"), str | os.PathLike):
            raise UsageError(f"The row {repr(row)[:200]} has no `path` to read. Give it one.")
    return storage.overlapped(read, rows, near=os.fspath(rows[0]["path"]))


def rejected(row: Row, error: BadInput) -> Reject:
    return Reject(str(row.get("source_id", row.get("path", ""))), error.reason, error.detail)
