"""Listing a source's files, less the clutter that operating systems and editors leave."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from .. import _storage as storage
from .._errors import DataError
from .._model.source import Root, Setting
from .._storage import Entry
from .._versions import MARKER

_CLUTTER_FOLDERS = {
    *("__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found"),
    "_temporary",  # what Spark and Hadoop tasks have written, but not committed
}
_CLUTTER_FILES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "_success"}
_SAMPLE_FOLDERS = 64
_SAMPLE_NAMES = 2000


def clutter(name: str, *, folder: bool = False) -> str | None:
    """Why a file or folder of this name is never an input."""
    if name.startswith("."):
        return "hidden"
    return (
        "system file" if name.lower() in (_CLUTTER_FOLDERS if folder else _CLUTTER_FILES) else None
    )


def entries(root: Root, setting: Setting) -> Iterator[Entry]:
    """Stream a root's files. Those with a `problem` are to be ignored, for that reason."""

    def skip(folder: str) -> str | None:
        return _unwanted(root.files.path(folder), setting)

    try:
        for entry in root.files.entries(skip):
            named = root.files.kind == "file"
            reason = entry.problem or (None if named else clutter(entry.name.rpartition("/")[2]))
            yield entry._replace(problem=reason) if reason else entry
    except PermissionError as error:
        raise DataError(
            f"{error.filename} cannot be listed: permission denied. Grant access, or move it out "
            "of the source."
        ) from None


def printable(name: str) -> str:
    """A name as valid Unicode. It differs from `name` when the file's name is not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


@dataclass(frozen=True)
class Glimpse:
    """A bounded look at a root, for telling which kind of source it is."""

    top_files: tuple[str, ...]  # directly in the folder; or the named file; or a glob's matches
    top_folders: tuple[str, ...]
    deeper_files: tuple[str, ...]  # some of those in subfolders, by relative name


def glimpse(root: Root, setting: Setting) -> Glimpse:
    if root.files.kind != "folder":
        found = (entry.name for entry in entries(root, setting) if not entry.problem)
        return Glimpse(tuple(sorted(islice(found, _SAMPLE_NAMES))), (), ())
    top_files, top_folders = look(root, setting, "", 50 * _SAMPLE_NAMES)
    pending, deeper = top_folders[:_SAMPLE_FOLDERS], list[str]()
    for _ in range(_SAMPLE_FOLDERS):
        if not pending or len(deeper) >= _SAMPLE_NAMES:
            break
        files, folders = look(root, setting, pending.pop(0) + "/", 200)
        deeper += files
        pending += folders[:4]
    return Glimpse(tuple(top_files), tuple(top_folders), tuple(deeper))


def look(root: Root, setting: Setting, prefix: str, limit: int) -> tuple[list[str], list[str]]:
    found = sorted(islice(storage.children(root.files.path(prefix)), limit))
    files = [prefix + name for name, is_dir in found if not is_dir and not clutter(name)]
    folders = [prefix + name for name, is_dir in found if is_dir]
    return files, [name for name in folders if not _unwanted(root.files.path(name), setting)]


def _unwanted(folder: str, setting: Setting) -> str | None:
    if reason := clutter(storage.basename(folder), folder=True):
        return reason
    if folder == setting.dataset:
        return "a Shardwright dataset"
    if not storage.is_remote(folder) and os.path.exists(os.path.join(folder, MARKER)):
        return "a Shardwright dataset"
    if any(root.split and root.files.kind == "folder" and root.files.folder == folder
           for root in setting.roots):  # fmt: skip
        return "read through --add-split"
    return None
