"""Where files that are derived from a dataset may go."""

import os
from contextlib import suppress

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._versions import is_ours, is_version


def enclosing_version(path: str) -> str | None:
    """The version's folder that an absolute path is, or is in."""
    folder = path if storage.is_remote(path) else os.path.realpath(path)
    while folder.rpartition("://")[2].strip("/"):
        # Access may be limited to one prefix of a bucket.
        with suppress(OSError):
            if is_version(folder) and is_ours(folder):
                return folder
        if "/" not in folder.rpartition("://")[2]:
            break
        folder = storage.parent(folder)
    return None


def output_path(path: str | os.PathLike[str], option: str, *, folder: bool) -> str:
    """The absolute path of a file or folder to write. `option` is what the user changes it with."""
    if not os.fspath(path):
        raise UsageError(f"{option} is empty. Give it a path.")
    place = storage.absolute(path)
    if storage.stat(place) is not None if folder else storage.is_dir(place):
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise UsageError(f"{place} is a {found}. Give {option} the name of a {wanted}.")
    if version := enclosing_version(place):
        raise UsageError(
            f"{place} is inside the version {version}, which never changes. "
            f"Give {option} another place."
        )
    return place
