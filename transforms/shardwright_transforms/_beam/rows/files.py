"""Finding image files and reading them."""

import os
from collections.abc import Iterator

from ... import _storage as storage
from ..._errors import BadInput, DataError, UsageError
from ..._images import EXTENSIONS
from ..._sources.image_files import read_input
from ..._sources.listing import clutter, printable
from . import Reject, Row


def list_images(folder: str | os.PathLike[str]) -> Iterator[Row | Reject]:
    """A row of `source_id`, `path` and `label` for each image file under a folder, in any order.

    The label is the name of the top subfolder, or None for a file outside any. Everything else in
    the folder gives a `Reject`.
    """
    root = storage.absolute(folder)
    if not storage.is_dir(root):
        raise DataError(f"{root} is not a folder. Give the one that holds the class folders.")
    images = 0
    for entry in storage.walk(root, lambda name: clutter(storage.basename(name), folder=True)):
        name = printable(entry.name)
        top, nested, _ = name.partition("/")
        if problem := entry.problem or clutter(storage.basename(name)):
            yield Reject(name, "ignored", problem)
        elif os.path.splitext(name)[1].lower() not in EXTENSIONS:
            yield Reject(name, "ignored", "its name does not end like an image's")
        elif name != entry.name:
            yield Reject(name, "bad-name", "the name is not valid UTF-8; rename the file")
        else:
            images += 1
            path = storage.join(root, name)
            yield {"source_id": name, "path": path, "label": top if nested else None}
    if not images:
        raise DataError(f"{root} holds no image files. Check the path, and unpack any archive.")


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
