"""FOLDER: where an export goes. It is never written over, and never holds half a model."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError

from ..._reading.outputs import output_path

DESCRIPTION = "export.json"
LABELS = "labels.txt"
TFLITE = "model.tflite"
# A loader starts from one of these, so they are written last.
_ENTRY_POINTS = ("saved_model.pb", TFLITE)


def free_folder(path: str | os.PathLike[str]) -> str:
    folder = output_path(path, "FOLDER", folder=True)
    if any(storage.children(folder)):
        raise _taken(folder)
    return folder


def _taken(folder: str) -> UsageError:
    return UsageError(
        f"{folder} is not empty, and an export replaces nothing. Give a new or empty folder."
    )


def publish(written: Path, folder: str) -> None:
    """Copy a finished export to its folder."""
    if storage.is_remote(folder) or os.path.lexists(folder):
        # A store renames no folder, and one that exists may be a mount or the working directory.
        _copy_files(written, folder)
        return
    # A server that watches the parent for new versions sees this one whole, or not at all.
    os.makedirs(storage.parent(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=storage.parent(folder)) as beside:
        draft = os.path.join(beside, "export")
        _copy_files(written, draft)
        try:
            os.rename(draft, folder)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
                raise _taken(folder) from None
            raise


def _copy_files(written: Path, folder: str) -> None:
    names = [path.relative_to(written).as_posix() for path in written.rglob("*") if path.is_file()]
    names.remove(DESCRIPTION)
    claim = storage.join(folder, DESCRIPTION)
    # Of two exports to one folder, the one that creates this file goes on.
    description = (written / DESCRIPTION).read_bytes()
    if any(storage.children(folder)) or not storage.create_exclusive(claim, description):
        raise _taken(folder)
    try:
        for name in sorted(names, key=lambda name: name in _ENTRY_POINTS):
            with (
                open(written / name, "rb") as source,
                storage.create(storage.join(folder, name), durable=True) as target,
            ):
                shutil.copyfileobj(source, target)
    except BaseException:
        for name in (*names, DESCRIPTION):
            storage.remove(storage.join(folder, name))
        for name in {name.partition("/")[0] for name in names if "/" in name}:
            storage.remove_tree(storage.join(folder, name))
        raise
