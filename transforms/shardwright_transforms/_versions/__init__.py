"""Finding the versions in a dataset's folder."""

import os
import re
from typing import NamedTuple

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._model.manifest import MANIFEST, REBUILD, Manifest
from .tags import number_in, tagged_number

MARKER = ".shardwright"
STAGING = ".staging"

_NAME = re.compile(r"v([0-9]{4,})")


class Version(NamedTuple):
    folder: str
    manifest: Manifest

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)


def folder_of(dataset: str, number: int) -> str:
    return storage.join(dataset, f"v{number:04d}")


def claim_of(dataset: str, number: int) -> str:
    """On an object store, the file by which a run reserves a number while it copies its draft."""
    return storage.join(dataset, STAGING, "claims", f"v{number:04d}")


def number_of(name: str) -> int | None:
    match = _NAME.fullmatch(name)
    return int(match[1]) if match else None


def is_version(folder: str) -> bool:
    return storage.stat(storage.join(folder, MANIFEST)) is not None


def published(dataset: str) -> list[int]:
    """The numbers of the versions that have a manifest, oldest first."""
    numbers = [number_of(child.name) for child in storage.children(dataset) if child.is_dir]
    return sorted(n for n in numbers if n is not None and is_version(folder_of(dataset, n)))


def is_ours(path: str) -> bool:
    """Whether a path is a dataset or one of its versions, rather than someone's own files."""
    if not storage.is_dir(path):
        return False
    if is_version(path):
        named = number_of(storage.basename(path)) is not None
        return named or b'"format_version"' in storage.read(storage.join(path, MANIFEST), 0, 64)
    return storage.stat(storage.join(path, MARKER)) is not None or bool(published(path))


def resolve(folder: str, version: int | str | None) -> int | None:
    """The number that a tag, `3` or `v0003` stands for. `folder` is a dataset or a version."""
    if not isinstance(version, str):
        return version
    if (number := number_in(version)) is not None:
        return number
    return tagged_number(storage.parent(folder) if is_version(folder) else folder, version)


def locate(path: str | os.PathLike[str], version: int | str | None = None) -> Version:
    """The version that a dataset's or a version's path means."""
    folder = storage.absolute(path)
    if is_version(folder):
        found = _read(folder)
        if resolve(folder, version) not in (None, found.manifest.version):
            raise UsageError(f"{folder} is version {found.manifest.version}, not {version!r}.")
        return found
    numbers = published(folder)
    if not numbers:
        first = storage.join(folder, "v0001")
        if storage.is_dir(storage.join(first, "index")) and not storage.stat(claim_of(folder, 1)):
            raise DataError(f"{storage.join(first, MANIFEST)} is missing. {REBUILD}")
        state = "holds no published version" if storage.is_dir(folder) else "is not a folder"
        raise DataError(
            f"{folder} {state}. Make a dataset with `shardwright build SOURCE DATASET`."
        )
    number = resolve(folder, version)
    if number is not None and number not in numbers:
        is_tag = isinstance(version, str) and number_in(version) is None
        named = f", which the tag {version!r} names" * is_tag
        raise DataError(f"{folder} has no version {number!r}{named}. It has {numbers}.")
    return _read(folder_of(folder, numbers[-1] if number is None else number))


def _read(folder: str) -> Version:
    return Version(folder, Manifest.read(folder))
